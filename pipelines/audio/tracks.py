"""An audio track open in FFmpeg: its decoded frames, with their times, from any point."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import av

from ascnet.pipelines.audio.files import Stamp, Window
from ascnet.pipelines.audio.packets import UNTIMED_FORMATS, from_start, from_tick, open_container
from ascnet.pipelines.support.errors import UnreadableError

PADDING_PACKETS = 5  # an encoder's end padding lies within this many
LEAD_S = 0.5  # lossy decoders need some audio before the wanted sample to settle
MOST_IDLE_TRACKS = 32
# Frames are multiples of these sizes. Those of other codecs are all one size.
FRAME_GRIDS = {"opus": 120, "vorbis": 64}
Frames = Iterator[tuple[float, Any]]  # seconds, and a frame or None for a loss

_lending = threading.Lock()
_idle: list[Track] = []


class Track:
    """The first audio track of a file, or of the `span` of its bytes, that can be decoded."""

    def __init__(self, stamp: Stamp, span: range | None, ignore_length: bool = False) -> None:
        self.stamp, self.span, self._ignore_length = stamp, span, ignore_length
        self._stack, self.has_sought = ExitStack(), False
        self._unread: Iterator | None = None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stack.close()

    def frames(self, start_s: float) -> Frames:
        """From a little before `start_s`. Time counts from the track's first sample."""
        frames, self._unread = self._unread, None
        if start_s > 2 * LEAD_S:
            ticks = self._tick(start_s - LEAD_S), self._tick(start_s)
            packets, self.has_sought = from_tick(self._stream, self.stamp, *ticks), True
            frames = packets and self._decode(packets)
        if frames is None:  # only a new decoder drops the encoder's delay
            self.close()
            self._open()
            return self.frames(0)
        return self._timed(frames)

    def end_s(self) -> float:
        """Where the last frame ends, which may differ from `seconds` by the encoder's padding."""
        timed = ((at, frame) for at, frame in self.frames(self.seconds) if frame)
        return max((at + frame.samples / frame.rate for at, frame in timed), default=self.seconds)

    def _open(self) -> None:
        target: Any = self.stamp.path
        if self.span:
            target = Window(self._stack.enter_context(target.open("rb")), self.span)
        try:
            self._container, self.seconds = open_container(
                target, ignore_length=self._ignore_length
            )
        except av.FFmpegError as error:
            raise UnreadableError("it is not audio in a known format, or is damaged") from error
        self._stack.enter_context(self._container)
        streams = self._container.streams.audio
        usable = [stream for stream in streams if stream.codec_context]
        if not usable:
            raise UnreadableError("its codec is not supported" if streams else "it holds no audio")
        self._stream, self.others = usable[0], len(usable) - 1
        codec, self.format = self._stream.codec_context, self._container.format.name
        for stream in self._container.streams:
            if stream is not self._stream:
                stream.discard = av.stream.Discard.all
        if codec.name == "flac":
            codec.options = {"err_detect": "crccheck+explode"}
        self._tick_s = float(self._stream.time_base or 1)
        self._start(codec)

    def _start(self, codec: Any) -> None:
        """Decode the first frames, which tell the format better than a header does."""
        frames, ahead = itertools.tee(self._decode(from_start(self._stream)))
        opening = list(itertools.islice(filter(None, ahead), 2))
        if not opening:
            raise UnreadableError("it has no samples" if codec.channels else "it holds no audio")
        first, second = opening[0], opening[-1]
        self._unread, self._first = frames, first
        self.rate_hz, self.channels = first.rate, first.layout.nb_channels
        # The first frame may have been trimmed, so times are counted from the second.
        self._anchor = second.pts or 0, 0 if second is first else first.samples
        # Some containers round times to milliseconds, and phones stamp AAC by their own clock.
        is_rough = self._tick_s * self.rate_hz > 1.001 or codec.name == "aac"
        is_rough &= self.format not in UNTIMED_FORMATS
        self._grid = FRAME_GRIDS.get(codec.name, second.samples) if is_rough else 0

    def _timed(self, frames: Iterator) -> Frames:
        """A frame without a stamp follows the one before it."""
        seconds, (anchor_pts, anchor_sample) = 0.0, self._anchor
        snapped = _Snapping(self._grid, self._tick_s * self.rate_hz)
        for frame in frames:
            if frame and frame.pts is not None and frame is not self._first:
                samples = (frame.pts - anchor_pts) * self._tick_s * self.rate_hz
                if self._grid and frame.rate == self.rate_hz:
                    samples = snapped(samples, frame.samples)
                seconds = (anchor_sample + samples) / self.rate_hz
            yield seconds, frame
            seconds += frame.samples / frame.rate if frame else 0

    def _tick(self, seconds: float) -> int:
        return self._anchor[0] + int((seconds - self._anchor[1] / self.rate_hz) / self._tick_s)

    def _decode(self, packets: Iterator) -> Iterator:
        """Frames, with None for each loss. End padding is trimmed only at the true end."""
        codec = self._stream.codec_context
        packets, ahead = itertools.tee(packets)
        later = itertools.islice(filter(None, ahead), PADDING_PACKETS, None)
        for index, packet in enumerate(packets):
            if packet is None:
                yield None
                continue
            if next(later, None) and index and packet.has_sidedata("skip_samples"):
                untrimmed = av.Packet(bytes(packet))
                untrimmed.pts = packet.pts
                packet = untrimmed
            try:
                for frame in codec.decode(packet):
                    if self.format == "mp3":  # its decoder marks a frame with the last one's rate
                        frame.rate = codec.rate
                    yield frame
            except av.FFmpegError:
                yield None
        try:
            yield from codec.decode(None)
        except av.FFmpegError:
            yield None


@dataclass
class _Snapping:
    """Exact positions from rounded stamps, whose errors average out over unbroken frames."""

    grid: int
    tick: float  # in samples
    counted: int = 0
    offset: float = 0  # the mean of stamp minus count
    frames: int = 0

    def __call__(self, stamped: float, samples: int) -> int:
        error = stamped - self.counted - self.offset
        self.frames = self.frames + 1 if abs(error) <= self.tick else 1
        self.offset += error / self.frames
        position = round((self.counted + self.offset) / self.grid) * self.grid
        self.counted += samples
        return position


@contextmanager
def borrowed(stamp: Stamp, span: range | None, ignore_length: bool = False) -> Iterator[Track]:
    """A track for one reader. One that has sought stays open for the next stretch of its file.

    Opening a long file again would cost as much as FFmpeg's index of it, for every stretch.
    """
    with _lending:
        kept = next((t for t in reversed(_idle) if (t.stamp, t.span) == (stamp, span)), None)
        if kept:
            _idle.remove(kept)
    track = kept or Track(stamp, span, ignore_length)
    try:
        yield track
    finally:
        with _lending:
            if not track.has_sought:
                track.close()
            else:
                _idle.append(track)
                if len(_idle) > MOST_IDLE_TRACKS:
                    _idle.pop(0).close()
