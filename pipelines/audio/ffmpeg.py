"""Decoding with FFmpeg: one unbroken run of samples, at one rate, from whatever frames survive."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import av
import numpy as np
import soxr

from ascnet.pipelines.audio.channels import with_channels
from ascnet.pipelines.audio.files import Stamp
from ascnet.pipelines.audio.headers import ogg_links
from ascnet.pipelines.audio.integers import to_float
from ascnet.pipelines.audio.packets import UNTIMED_FORMATS
from ascnet.pipelines.audio.tracks import Frames, Track, borrowed
from ascnet.pipelines.support.errors import UnreadableError

BLOCK_SAMPLES = 2**16
JITTER_S = 0.05  # a frame stamped later than this follows a gap
EXACT_FORMATS, EXACT_JITTER_S = ("flac", *UNTIMED_FORMATS), 0.001
# No more silence is put in than this and the audio so far, whatever a damaged stamp says.
SPARE_SILENCE_S = 120
RESAMPLER_LEAD_S = 0.05
Note = Callable[[str], None]


class Decoder:
    """A file that stays open as long as `stack`. The first frame sets the rate and channels."""

    def __init__(self, stamp: Stamp, stack: ExitStack, *, ignore_length: bool = False) -> None:
        self._links = _links(stamp)
        span = self._links[0].span if self._links else None
        track = self._track = stack.enter_context(borrowed(stamp, span, ignore_length))
        self.rate_hz, self.channels = track.rate_hz, track.channels
        self.length = round((self._links[-1].end_s if span else track.seconds) * self.rate_hz)

    def read(self, start: int, stop: int | None, note: Note) -> Iterator[np.ndarray]:
        """Blocks of (samples, channels) from `start`, to `stop` or a little beyond."""
        if self._track.others:
            note(f"Only the first of its {self._track.others + 1} audio tracks is read.")
        at = start
        for position, block in self._placed(start, stop, note):
            if at < position + len(block):
                yield block[max(0, at - position) :]
                at = position + len(block)

    def _placed(self, start: int, stop: int | None, note: Note) -> Iterator[tuple[int, np.ndarray]]:
        """Blocks end to end, each with its position. The first may lie before `start`.

        Frames follow one another, unless one is stamped too late: then silence fills the gap.
        """
        rate, start_s = self.rate_hz, start / self.rate_hz
        stop_s = np.inf if stop is None else stop / rate
        jitter_s = EXACT_JITTER_S if self._track.format in EXACT_FORMATS else JITTER_S
        run, damaged = None, False
        now_s = start_s  # where the next frame belongs
        jumped_s = silence_s = 0.0  # how far the stamps have strayed; what has been filled
        for stamp_s, frame in self._frames(start_s):
            if frame is None:
                damaged = True
                continue
            form = frame.rate, frame.layout.nb_channels, frame.format.name
            time_s, frame_s = stamp_s - jumped_s, frame.samples / form[0]
            if run is None and time_s + frame_s <= start_s:  # the decoder is still settling
                damaged = False
                continue
            gap_s = time_s - now_s
            has_gap = gap_s > (EXACT_JITTER_S if damaged else jitter_s)
            if run and (has_gap or form != run.form):
                yield from run.finish()
            if has_gap and silence_s + gap_s <= SPARE_SILENCE_S + (now_s - silence_s):
                note(f"{gap_s:.2f} s are lost at {now_s:.2f} s; silence stands in for them.")
                yield from self._silence(round(now_s * rate), round(min(time_s, stop_s) * rate))
                now_s, silence_s = time_s, silence_s + gap_s
            elif run is None and gap_s <= 0:
                now_s = time_s
            elif abs(gap_s) > JITTER_S:
                note(f"Its clock jumps by {gap_s:+.2f} s at {now_s:.2f} s; the audio runs on.")
                jumped_s += gap_s
            elif damaged:
                note(f"Damaged data is skipped at {now_s:.2f} s.")
            if run is None or run.finished:
                if form[:2] != (run.form[:2] if run else (rate, self.channels)):
                    note(f"From {now_s:.2f} s it has {form[1]} channel(s) at {form[0]} Hz.")
                run = _Run(form, round(now_s * rate), rate, self.channels)
            if placed := run.add(frame):
                yield placed
            now_s, damaged = now_s + frame_s, False
            if now_s >= stop_s + (RESAMPLER_LEAD_S if form[0] != rate else 0):
                break
        if run:
            yield from run.finish()
        if damaged:
            note(f"What follows {now_s:.2f} s is damaged or cut off.")

    def _frames(self, start_s: float) -> Frames:
        if not self._links:
            yield from self._track.frames(start_s)
        for link in self._links:
            if link.end_s <= start_s and link is not self._links[-1]:
                continue
            with ExitStack() as stack:
                track = self._track
                if link.span != track.span:
                    track = stack.enter_context(borrowed(track.stamp, link.span))
                for seconds, frame in track.frames(start_s - link.start_s):
                    yield link.start_s + seconds, frame

    def _silence(self, first: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        for at in range(first, end, BLOCK_SAMPLES):
            yield at, np.zeros((min(BLOCK_SAMPLES, end - at), self.channels), np.float32)


class _Run:
    """Unbroken frames of one form, gathered into blocks of the recording's rate and channels."""

    def __init__(self, form: tuple[int, int, str], position: int, rate_hz: int, channels: int):
        self.form, self.finished = form, False
        self._position, self._channels = position, channels
        self._fifo, self._waiting = av.AudioFifo(), 0
        self._resampler = form[0] != rate_hz and soxr.ResampleStream(form[0], rate_hz, channels)

    def add(self, frame: av.AudioFrame) -> tuple[int, np.ndarray] | None:
        frame.pts = None  # or the queue would check it
        self._fifo.write(frame)
        self._waiting += frame.samples
        return self._take() if self._waiting >= BLOCK_SAMPLES else None

    def finish(self) -> Iterator[tuple[int, np.ndarray]]:
        if not self.finished:
            self.finished = True
            yield self._take()

    def _take(self) -> tuple[int, np.ndarray]:
        block = np.empty((0, self._channels), np.float32)
        if self._waiting and (frame := self._fifo.read()):
            samples = frame.to_ndarray()
            samples = samples.T if frame.format.is_planar else samples.reshape(-1, self.form[1])
            block = with_channels(to_float(samples), self._channels)
        if self._resampler:
            block = self._resampler.resample_chunk(block, last=self.finished)
        self._position, self._waiting = self._position + len(block), 0
        return self._position - len(block), block


@dataclass(frozen=True)
class _Link:
    span: range
    start_s: float
    end_s: float


@functools.lru_cache(maxsize=1024)
def _links(stamp: Stamp) -> tuple[_Link, ...]:
    """The readable streams of a chained Ogg file, in which FFmpeg cannot seek. Else nothing."""
    with stamp.path.open("rb") as file:
        spans = ogg_links(file) if file.read(4) == b"OggS" else []
    links: list[_Link] = []
    for span in spans if len(spans) > 1 else ():
        start_s = links[-1].end_s if links else 0.0
        try:
            with closing(Track(stamp, span)) as track:
                links.append(_Link(span, start_s, start_s + track.end_s()))
        except UnreadableError:
            continue  # cut off before its first sample
    return tuple(links)
