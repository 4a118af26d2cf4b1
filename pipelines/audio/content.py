"""What a recording holds: its identity, format, level, bandwidth and stereo image."""

from dataclasses import dataclass

import numpy as np

SPECTRUM_SIZE, SPECTRUM_FRAMES, SPECTRUM_BANDS = 1024, 16, 64
CLIFF_DB = 25


@dataclass(frozen=True)
class Content:
    digest: str  # of the decoded samples, so that a lossless copy in any container is recognised
    seconds: float
    rate_hz: float
    channels: int
    bands: int  # 0 for audio
    stereo: bool  # whether the channels differ
    bandwidth_hz: float
    peak: float
    full_scale_share: float  # of the samples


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
