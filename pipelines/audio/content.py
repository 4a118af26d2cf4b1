"""What a recording holds: its identity, format, level, bandwidth and stereo image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SPECTRUM_SIZE, SPECTRUM_FRAMES, SPECTRUM_BANDS = 1024, 16, 64
TAPER = np.hanning(SPECTRUM_SIZE)
CLIFF_DB = 25
SILENT_PEAK = 1e-4  # -80 dBFS


@dataclass(frozen=True)
class Content:
    digest: str  # of the decoded samples, so that a lossless copy in any container is recognised
    seconds: float
    rate_hz: float
    channels: int
    bands: int  # 0 for audio
    stereo: bool  # whether the channels differ
    bandwidth_hz: float
    lowest: float
    highest: float
    full_scale_share: float  # of the samples
    notes: Sequence[str] = ()  # what was lost or changed in reading

    @property
    def peak(self) -> float:
        return max(self.highest, -self.lowest)

    @property
    def is_flat(self) -> bool:
        """Whether it is silence, a constant offset or a constant map."""
        return self.highest - self.lowest <= (0 if self.bands else 2 * SILENT_PEAK)


def bandwidth_hz(samples: np.ndarray, rate_hz: float) -> float:
    """Where the spectrum falls off a cliff, as after resampling or coding; else half the rate."""
    if len(samples) < SPECTRUM_SIZE:
        return rate_hz / 2
    starts = np.linspace(0, len(samples) - SPECTRUM_SIZE, SPECTRUM_FRAMES).astype(int)
    frames = samples[starts[:, None] + np.arange(SPECTRUM_SIZE)] * TAPER
    power = np.abs(np.fft.rfft(frames)[:, 1:]) ** 2
    levels_db = 10 * np.log10(power.mean(0).reshape(SPECTRUM_BANDS, -1).mean(1) + 1e-20)
    loudest_above = np.maximum.accumulate(levels_db[::-1])[::-1]
    cliffs = np.flatnonzero(levels_db[4:-3] - loudest_above[7:] > CLIFF_DB) + 5
    return float(cliffs[-1] / SPECTRUM_BANDS if len(cliffs) else 1) * rate_hz / 2
