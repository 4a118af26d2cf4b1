"""Slaney's mel scale, which is librosa's default: straight up to 1 kHz, then logarithmic.

Importing librosa for it would add more than a second to every command.
"""

import math

import numpy as np

KNEE_HZ, KNEE_MELS = 1000, 15
LOG_STEP = math.log(6.4) / 27  # of frequency, for each mel above the knee


def mel_edges_hz(rate_hz: float, bands: int) -> np.ndarray:
    """A band rises from one edge to the next, and falls to the one after."""
    top = rate_hz / 2 / KNEE_HZ
    highest = KNEE_MELS * min(top, 1) + math.log(max(top, 1)) / LOG_STEP
    mels = np.linspace(0, highest, bands + 2)
    curve = np.where(mels < KNEE_MELS, mels / KNEE_MELS, np.exp(LOG_STEP * (mels - KNEE_MELS)))
    return KNEE_HZ * curve


def mel_bank(rate_hz: float, fft_size: int, bands: int) -> np.ndarray:
    """(bins, bands): triangles that each have an area of 1."""
    bins_hz, edges = np.fft.rfftfreq(fft_size, 1 / rate_hz), mel_edges_hz(rate_hz, bands)
    triangles = [
        np.interp(bins_hz, [low, centre, high], [0, 2 / (high - low), 0])
        for low, centre, high in zip(edges, edges[1:], edges[2:])
    ]
    return np.array(triangles, np.float32).T
