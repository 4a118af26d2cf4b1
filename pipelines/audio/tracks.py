"""An audio track open in FFmpeg: its decoded frames, with their times, from any point."""

import bisect
import functools
import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any

import av
import numpy as np

from ascnet.pipelines.audio.files import Stamp, Window
from ascnet.pipelines.audio.mpeg import retimed
from ascnet.pipelines.support.errors import UnreadableError

# No playlists: a file must not be able to name other files or addresses to open.
OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,eac3,flac,flv,gsm,ircam,"
    "loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,ogg,oma,qcp,rm,shn,sox,tak,tta,voc,"
    "w64,wav,wv",
    "protocol_whitelist": "file",
}
UNTIMED_FORMATS = ("mp3", "aac")
PADDING_PACKETS = 5  # an encoder's end padding lies within this many
LEAD_S = 0.5  # lossy decoders need some audio before the wanted sample to settle
LONGEST_PAGE_S = 1.5
PACKETS_PER_MARK = 8
MOST_FAILURES = 1000  # to find a packet, before the rest of a file is given up
MOST_IDLE_TRACKS = 32
# Frames are multiples of these sizes. Those of other codecs are all one size.
FRAME_GRIDS = {"opus": 120, "vorbis": 64}
Frames = Iterator[tuple[float, Any]]  # seconds, and a frame or None for a loss

_marking, _lending = threading.Lock(), threading.Lock()
_idle: list["Track"] = []


class Track:
    """The first audio track of a file, or of the `span` of its bytes, that can be decoded."""

    def __init__(self, stamp: Stamp, span: range | None, ignore_length: bool = False) -> None:
        self.stamp, self.span, self._ignore_length = stamp, span, ignore_length
        self._stack, self.has_sought = ExitStack(), False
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
        if start_s > 2 * LEAD_S and (packets := self._seek(start_s - LEAD_S)):
            frames, self.has_sought = self._decode(packets), True
        elif frames is None or start_s > 2 * LEAD_S:  # only a new decoder drops the encoder's delay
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
        options = OPTIONS | ({"ignore_length": "1"} if self._ignore_length else {})
        try:
            self._container, self.seconds = _open_container(target, options)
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
        packets = _demux(self._container, self._stream)
        if self.format in UNTIMED_FORMATS:
            packets = self._retime(packets)
        frames, ahead = itertools.tee(self._decode(packets))
        opening = list(itertools.islice(filter(None, ahead), 2))
        if not opening:
            raise UnreadableError("it has no samples" if codec.channels else "it holds no audio")
        first, second = opening[0], opening[-1]
        self._unread: Iterator | None = frames
        self._first = first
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
        for frame in frames:
            if frame and frame.pts is not None and frame is not self._first:
                samples = (frame.pts - anchor_pts) * self._tick_s * self.rate_hz
                if self._grid and frame.rate == self.rate_hz:
                    samples = round(samples / self._grid) * self._grid
                seconds = (anchor_sample + samples) / self.rate_hz
            yield seconds, frame
            seconds += frame.samples / frame.rate if frame else 0

    def _seek(self, seconds: float) -> Iterator | None:
        """The packets from the one that holds `seconds`, or None if the file allows no seeking."""
        target = self._anchor[0] + int((seconds - self._anchor[1] / self.rate_hz) / self._tick_s)
        # In Ogg FLAC, the page that a seek lands on gets the times of the next.
        is_ogg_flac = self.format == "ogg" and self._stream.codec_context.name == "flac"
        early = is_ogg_flac * int(LONGEST_PAGE_S / self._tick_s)
        try:
            if self.format in UNTIMED_FORMATS:
                return self._seek_by_marks(target)
            if early and target - early < self._anchor[0]:
                return None
            self._container.seek(target - early, stream=self._stream)
        except av.FFmpegError:
            return None
        packets = _demux(self._container, self._stream)
        if early and (landed := next(packets, None)):
            packets = itertools.dropwhile(lambda p: not p or p.pos == landed.pos, packets)
        # A seek can land far earlier, and what lies between need not be decoded.
        passed, later = [], []
        for packet in filter(None, packets):
            if packet.pts is not None and packet.pts <= target:
                passed = [packet]
            elif packet.pts is None:
                passed += [packet] if passed else []
            else:
                later = [packet]
                break
        if not passed and not (later and (later[0].pts - target) * self._tick_s < LEAD_S):
            return None
        return itertools.chain(passed, later, packets)

    def _seek_by_marks(self, target: int) -> Iterator | None:
        with _marking:
            marks = _marks(self.stamp)
        if (index := bisect.bisect(marks["tick"], target) - 1) < 1:
            return None
        tick, _, byte = marks[index].item()
        # FFmpeg's own count can differ by a frame between passes, so the byte decides.
        self._container.seek(int(marks["pts"][index - 1]), stream=self._stream)
        packets = filter(None, _demux(self._container, self._stream))
        first = next((packet for packet in packets if packet.pos >= byte), None)
        if first is None or first.pos != byte:
            return None
        return self._retime(itertools.chain([first], packets), tick, int(marks["byte"][0]))

    def _retime(self, packets: Iterator, *resumed_at: int) -> Iterator:
        ticks_per_s = round(1 / self._tick_s)
        for tick, packet in retimed(filter(None, packets), ticks_per_s, *resumed_at):
            if packet:
                packet.pts = packet.dts = tick
            yield packet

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


@functools.lru_cache(maxsize=256)
def _marks(stamp: Stamp) -> np.ndarray:
    """Of every few packets of an MP3 or ADTS file: its true tick, FFmpeg's, and its first byte."""
    with _open_container(stamp.path, OPTIONS)[0] as container:
        stream = container.streams.audio[0]
        timed = retimed(filter(None, _demux(container, stream)), stream.time_base.denominator)
        marked = itertools.islice(timed, 0, None, PACKETS_PER_MARK)
        marks = ((tick, packet.pts, packet.pos) for tick, packet in marked if packet)
        return np.fromiter(marks, [("tick", "i8"), ("pts", "i8"), ("byte", "i8")])


def _open_container(target: Any, options: dict[str, str]) -> tuple[Any, float]:
    """The container, and its length in seconds by the header or the bit rate."""
    container = av.open(target, "r", options=options)
    seconds = max(0, container.duration or 0) / av.time_base
    if container.format.name == "aac":
        container.close()  # its parser would leave skipped bytes out of the packets' positions
        container = av.open(target, "r", options=options | {"fflags": "+noparse"})
    return container, seconds


def _demux(container: Any, stream: Any) -> Iterator:
    """Packets, with None for each failure to read one."""
    for _ in range(MOST_FAILURES):
        try:
            yield from filter(attrgetter("size"), container.demux(stream))
            return
        except av.FFmpegError:
            yield None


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
