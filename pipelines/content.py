"""What a recording holds, noted while it is decoded: its identity, bandwidth and stereo image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from ascnet.pipelines.decoding import Source

SPECTRUM_SIZE, SPECTRUM_FRAMES, SPECTRUM_BANDS = 1024, 16, 64
CLIFF_DB = 25


@dataclass(frozen=True)
class Content:
    digest: str  # of the decoded samples, so that a lossless copy in any container is recognised
    seconds: float
    stereo: bool
    bandwidth_hz: float


class Listener:
    """Passes a source's blocks on unchanged, and afterwards tells their `Content`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._hash = xxhash.xxh3_64()
        self._length = 0
        self._stereo = False
        self._bandwidth_hz = 0.0

    def hear(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._hash.update(np.ascontiguousarray(block).data)
            if not self._source.bands:
                if not self._bandwidth_hz:
                    self._bandwidth_hz = bandwidth_hz(block[:, 0], self._source.rate_hz)
                if not self._stereo and block.shape[1] > 1:
                    self._stereo = bool((block[::61, 0] != block[::61, 1]).any())
            self._length += len(block)
            yield block

    def content(self) -> Content:
        seconds = self._length / self._source.rate_hz
        return Content(self._hash.hexdigest(), seconds, self._stereo, self._bandwidth_hz)


def bandwidth_hz(samples: np.ndarray, rate_hz: float) -> float:
    """Where the spectrum falls off a cliff, as after resampling or coding; else half the rate."""
    if len(samples) < SPECTRUM_SIZE:
        return rate_hz / 2
    starts = np.linspace(0, len(samples) - SPECTRUM_SIZE, SPECTRUM_FRAMES).astype(int)
    frames = samples[starts[:, None] + np.arange(SPECTRUM_SIZE)] * np.hanning(SPECTRUM_SIZE)
    power = np.abs(np.fft.rfft(frames)[:, 1:]) ** 2
    levels_db = 10 * np.log10(power.mean(0).reshape(SPECTRUM_BANDS, -1).mean(1) + 1e-20)
    loudest_above = np.maximum.accumulate(levels_db[::-1])[::-1]
    cliffs = np.flatnonzero(levels_db[4:-3] - loudest_above[7:] > CLIFF_DB) + 5
    return float(cliffs[-1] / SPECTRUM_BANDS if len(cliffs) else 1) * rate_hz / 2
