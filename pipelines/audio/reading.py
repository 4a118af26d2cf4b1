"""One pass over a recording, which gives its samples or clips and measures its `Content`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import xxhash

from ascnet.pipelines.audio.channels import as_pairs
from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.content import Content, bandwidth_hz
from ascnet.pipelines.audio.decoding import Source, open_source
from ascnet.pipelines.corpora.corpus import Recording

FULL_SCALE = 0.99


class Reader:
    """If it is `metered`, `energies` gets the integral of the power over each second."""

    def __init__(
        self, source: Source, start_s: float = 0, end_s: float | None = None, metered: bool = False
    ) -> None:
        self.source, self._span_s, self._metered = source, (start_s, end_s), metered
        self.energies: list[float] = []
        self._hash = xxhash.xxh3_64()
        self._length = self._at_full_scale = 0
        self._lowest, self._highest, self._bandwidth_hz = math.inf, -math.inf, 0.0
        self._stereo = False

    def blocks(self) -> Iterator[np.ndarray]:
        """Blocks of (samples, 1 or 2) at the recording's rate, or of (frames, bands, channels)."""
        source, blocks = self.source, map(self._measured, self.source.blocks(*self._span_s))
        if source.bands:
            return blocks
        if source.channels > 2:
            return map(
                self._measured_mix, as_pairs(blocks, source.rate_hz, source.note, align=True)
            )
        return map(self._measured_mix, blocks)

    def clips(self, clip_format: ClipFormat, hop: int | None = None) -> Iterator[np.ndarray]:
        """Clips of `clip_format.shape`."""
        return clips_of(self.source, self.blocks(), clip_format, hop)

    def content(self) -> Content:
        """The content of all that has been read so far."""
        source = self.source
        return Content(
            digest=self._hash.hexdigest(),
            seconds=self._length / source.rate_hz,
            rate_hz=source.rate_hz,
            channels=source.channels,
            bands=source.bands,
            stereo=self._stereo,
            bandwidth_hz=self._bandwidth_hz,
            lowest=self._lowest,
            highest=self._highest,
            full_scale_share=self._at_full_scale / max(self._length * source.channels, 1),
            notes=list(source.notes),
        )

    def _measured(self, block: np.ndarray) -> np.ndarray:
        self._hash.update(np.ascontiguousarray(block).data)
        self._length += len(block)
        lowest, highest = float(block.min()), float(block.max())
        self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)
        if max(highest, -lowest) >= FULL_SCALE and not self.source.bands:
            self._at_full_scale += int(np.count_nonzero(np.abs(block) >= FULL_SCALE))
        return block

    def _measured_mix(self, block: np.ndarray) -> np.ndarray:
        self._bandwidth_hz = self._bandwidth_hz or bandwidth_hz(block[:, 0], self.source.rate_hz)
        if not self._stereo and block.shape[1] > 1:
            self._stereo = bool((block[::61, 0] != block[::61, 1]).any())
        if self._metered:
            self._meter(block)
        return block

    def _meter(self, block: np.ndarray) -> None:
        rate, start = round(self.source.rate_hz), self._length - len(block)
        for second in range(start // rate, math.ceil(self._length / rate)):
            own = block[max(0, second * rate - start) : (second + 1) * rate - start].ravel()
            self.energies += [0.0] * (second == len(self.energies))
            self.energies[second] += float(own @ own) / block.shape[1] / rate


@contextmanager
def open_recording(
    recording: Recording | Source, map_rate_hz: float, metered: bool = False
) -> Iterator[Reader]:
    """A reader for a file or a stretch of one, or for an array or stream that is already open."""
    if isinstance(recording, Source):
        yield Reader(recording, metered=metered)
    else:
        with open_source(recording.path, map_rate_hz) as source:
            yield Reader(source, recording.start_s, recording.end_s, metered)
