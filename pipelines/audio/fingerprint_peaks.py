"""The peaks of a spectrogram, placed so finely that it hardly matters where the frames fall."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

RATE_HZ, FRAME, HOP = 8000, 512, 100
BINS = 224  # up to 3.5 kHz, which a copy at 8 kHz still holds
WINDOW = np.hanning(FRAME).astype(np.float32)
NOISE_POWER = 3e-8  # in one bin, a little above the rounding noise of 16 bits
LEVEL_WEIGHTS = np.hanning(11)[1:-1].astype(np.float32) / 5
CONTEXT_DOUBLINGS = 5  # a bin's usual power is its mean over 32 frames
FAINTEST_POWER = 1e-6  # against a frame's mean
PROMINENCE = 2.3  # over the usual power; two steady tones that beat reach 2
SHARP_BEND = 0.5  # of log power at a peak; a flatter one is hard to place


def spectral_peaks(signal: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time in ms, frequency in Hz and strength of each peak of a float32 mono signal.

    A steady tone makes no peak. The stronger a peak, the likelier a copy is to have it too.
    """
    power = _spectrogram(signal, rate)
    usual = _usual(power)
    cells = np.flatnonzero(_is_maximum(power) & (power > PROMINENCE * usual))
    steps = np.arange(-1, 2)[:, None]
    frame_shift, bin_shift, heights = _summits(power.take(cells + steps + BINS * steps[:, None]))
    # Halfway between the loudest peaks, which last best, and the most prominent, which vary most.
    strengths = heights - np.log(usual.take(cells)) / 2
    frames, bins = np.divmod(cells, BINS)
    times_ms = ((frames + frame_shift) * HOP + FRAME / 2) * (1000 / RATE_HZ)
    return times_ms.astype(np.float32), (bins + bin_shift) * (RATE_HZ / FRAME), strengths


def with_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Each end repeated. On a short recording, `np.pad` would cost more than the FFT."""
    return values.take(np.arange(-count, len(values) + count), mode="clip")


def _spectrogram(signal: np.ndarray, rate: int) -> np.ndarray:
    """(frames, bins) of power over the level at the time, so that soft moments count too."""
    from scipy import fft  # faster than NumPy's on float32, but slow to import

    frames = sliding_window_view(soxr.resample(signal, rate, RATE_HZ, "MQ"), FRAME)[::HOP]
    power = np.abs(fft.rfft(frames * WINDOW)[:, :BINS])
    power *= power
    power += NOISE_POWER
    level = with_edges(power[:, 2:].mean(1), len(LEVEL_WEIGHTS) // 2)  # DC fills two bins
    power /= np.convolve(level, LEVEL_WEIGHTS, "valid")[:, None]
    return power


def _usual(power: np.ndarray) -> np.ndarray:
    """Each bin's moving mean. Summing by doubling is exact in faint bins, unlike a running sum."""
    frames = 2**CONTEXT_DOUBLINGS
    cycle = np.arange(-(frames // 2), len(power) + frames // 2 - 1) % (2 * len(power))
    total = power[np.minimum(cycle, 2 * len(power) - 1 - cycle)]  # mirrored at both ends
    for step in 2 ** np.arange(CONTEXT_DOUBLINGS):
        total = total[:-step] + total[step:]
    return total / frames + FAINTEST_POWER


def _is_maximum(power: np.ndarray) -> np.ndarray:
    highest = np.maximum(np.maximum(power[:-2], power[2:]), power[1:-1])
    highest = np.maximum(np.maximum(highest[:, :-2], highest[:, 2:]), highest[:, 1:-1])
    found = np.zeros(power.shape, bool)
    found[1:-1, 1:-1] = power[1:-1, 1:-1] == highest
    return found


def _summits(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where a quadratic surface through each of (3, 3, peaks) patches of power is highest.

    Returns its shifts in frames and in bins, and its log power less a penalty for being flat.
    """
    top = patches[1, 1]
    drop = 2 * (np.sqrt(patches / top) - 1)  # like the logarithm, but finite at a null
    slopes = np.stack([drop[2, 1] - drop[0, 1], drop[1, 2] - drop[1, 0]]) / 2
    bends = 1e-4 - np.stack([drop[2, 1] + drop[0, 1], drop[1, 2] + drop[1, 0]])
    frame_shift, bin_shift = shifts = slopes / bends
    gains = slopes * shifts / 2 + np.log(np.minimum(bends / SHARP_BEND, 1))
    # A gliding peak has moved to another frequency by its true time.
    twist = (drop[2, 2] + drop[0, 0] - drop[2, 0] - drop[0, 2]) / 4
    glide = np.clip(twist * frame_shift / bends[1], -0.5, 0.5)
    return frame_shift, bin_shift + glide, np.log(top) + gains.sum(0)
