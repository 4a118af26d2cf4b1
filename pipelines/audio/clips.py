"""Cutting a recording into clips: one rule for training, evaluation and prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from ascnet.pipelines.audio.channels import as_pairs
from ascnet.pipelines.audio.decoding import Source
from ascnet.pipelines.support.errors import UnreadableError

SMALLEST_REMAINDER = 0.25  # of a hop


@dataclass(frozen=True)
class ClipFormat:
    """What a model takes. Precomputed maps have `bands`, and their rate is in frames a second."""

    rate_hz: float
    length: int
    channels: int
    bands: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length, *([self.bands] if self.bands else []), self.channels)

    @property
    def seconds(self) -> float:
        return self.length / self.rate_hz

    @property
    def input_name(self) -> str:
        return "features" if self.bands else "waveform"


def clips_of(
    source: Source, blocks: Iterable[np.ndarray], clip_format: ClipFormat, hop: int | None = None
) -> Iterator[np.ndarray]:
    """The `blocks` of `source` as a model takes them: clips of `clip_format.shape`."""
    return cut(conform(source, blocks, clip_format, align=True), clip_format.length, hop)


def conform(
    source: Source, blocks: Iterable[np.ndarray], clip_format: ClipFormat, *, align: bool = False
) -> Iterator[np.ndarray]:
    """Blocks at the format's rate, with its channels.

    Opposed channels are put in phase before they are mixed to mono, and with `align` in stereo too.
    """
    if source.bands or clip_format.bands:
        if (source.bands, source.channels) != (clip_format.bands, clip_format.channels):
            raise UnreadableError(f"it is {_kind(source)}, where {_kind(clip_format)} is needed")
        yield from blocks
        return
    channels = min(source.channels, clip_format.channels)
    if source.channels > 1:
        blocks = as_pairs(blocks, source.rate_hz, source.note, align=align or channels == 1)
    blocks = (_mix_down(block, channels) for block in blocks)
    if source.rate_hz != clip_format.rate_hz:
        blocks = _resample(blocks, source.rate_hz, clip_format.rate_hz, channels)
    for block in blocks:
        yield block if channels == clip_format.channels else np.hstack([block, block])


def cut(blocks: Iterable[np.ndarray], length: int, hop: int | None = None) -> Iterator[np.ndarray]:
    """Clips that start every `hop` samples, by default end to end, in constant memory.

    A remainder under a quarter of a hop is dropped; a larger one gets a last clip that ends with
    the recording. A recording shorter than a clip is repeated to fill one.
    """
    pending: list[np.ndarray] = []
    previous, waiting, hop = None, 0, hop or length
    for block in blocks:
        while waiting + len(block) >= (needed := length if previous is None else hop):
            rest, block = block[: needed - waiting], block[needed - waiting :]
            if previous is not None and hop < length:
                pending.insert(0, previous[hop:])
            previous = np.concatenate([*pending, rest]) if pending else rest
            yield previous
            pending, waiting = [], 0
        if len(block):
            pending.append(block)
            waiting += len(block)
    if previous is None:
        if not waiting:
            raise UnreadableError("it is too short to hold a sample at the model's rate")
        yield np.resize(np.concatenate(pending), (length, *pending[0].shape[1:]))
    elif waiting >= SMALLEST_REMAINDER * hop:
        yield np.concatenate([previous[waiting:], *pending])


def _kind(thing: Source | ClipFormat) -> str:
    return f"a map of {thing.bands} bands x {thing.channels} channels" if thing.bands else "audio"


def _mix_down(block: np.ndarray, channels: int) -> np.ndarray:
    if channels == 1 and block.shape[1] > 1:
        total = block[:, 0] + block[:, 1]
        return np.multiply(total, 0.5, out=total)[:, None]
    return np.ascontiguousarray(block[:, :channels])


def _resample(
    blocks: Iterable[np.ndarray], from_hz: float, to_hz: float, channels: int
) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(from_hz, to_hz, channels, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(block)
    yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)


def clip_ends(count: int, clip_s: float, seconds: float) -> np.ndarray:
    """When each of `cut`'s clips ends, without a hop. None ends after the recording does."""
    return np.minimum(clip_s * np.arange(1, count + 1), seconds)
