"""A coarse spectrogram in NumPy, for pictures and rough comparisons. No model takes it."""

import numpy as np

WINDOW_S, LOWEST_HZ, KNEE_HZ = 0.032, 30, 700


def spectrogram_db(samples: np.ndarray, rate_hz: float, frames: int, bands: int) -> np.ndarray:
    """(samples,) -> (frames, bands) of power in decibels, in bands evenly spaced in mels."""
    size = max(2 ** round(np.log2(WINDOW_S * rate_hz)), 64)
    padded = np.pad(samples, (0, max(size - len(samples), 0)))
    repeats = -(-2 * len(padded) // (frames * size))  # windows a frame, so that none skips a click
    starts = np.linspace(0, len(padded) - size, frames * repeats).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(padded, size)[starts]
    spectra = np.fft.rfft(windows * np.hanning(size).astype(np.float32))
    power = (spectra.real**2 + spectra.imag**2).reshape(frames, repeats, -1).mean(axis=1)
    edges_hz = np.geomspace(KNEE_HZ + min(LOWEST_HZ, rate_hz / 8), KNEE_HZ + rate_hz / 2, bands + 1)
    firsts = np.rint((edges_hz[:-1] - KNEE_HZ) * size / rate_hz).astype(int)
    widths = np.maximum(np.diff(firsts, append=power.shape[1]), 1)
    return 10 * np.log10(np.add.reduceat(power, firsts, axis=1) / widths + 1e-12)
