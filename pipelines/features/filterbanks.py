"""Kaldi's mel and Morlet filter banks, as (bins, bands), and applying one quickly."""

import functools
import math

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.chunks import is_portable
from ascnet.pipelines.features.mel_scale import mel_edges_hz

WAVELETS_PER_OCTAVE, GEOMETRIC_WAVELETS, EVEN_WAVELETS = 35, 241, 49
NEGLIGIBLE = 1e-8  # of a Morlet filter's peak
BANDS_PER_BLOCK = 16


def kaldi_mel_edges(bands: int, highest_hz: float) -> np.ndarray:
    """In Hz. A band rises from one edge to the next, and falls to the one after."""
    return 700 * np.expm1(np.linspace(0, math.log1p(highest_hz / 700), bands + 2))


def kaldi_mel_bank(rate_hz: float, fft_size: int, edges_hz: np.ndarray) -> np.ndarray:
    """Triangles of height 1 whose sides are straight on the scale ln(1 + f / 700)."""
    bins, edges = np.log1p(np.fft.rfftfreq(fft_size, 1 / rate_hz) / 700), np.log1p(edges_hz / 700)
    distances = np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(1 - distances, 0).astype(np.float32)


def mel_centres_hz(spec: MapSpec) -> np.ndarray:
    return mel_edges_hz(spec.rate_hz, spec.bands)[1:-1].astype(np.float32)


def wavelet_layout() -> tuple[np.ndarray, np.ndarray]:
    """Centres and Gaussian widths of Andén and Mallat's bank, in cycles per sample."""
    ratio = 2 ** (-1 / WAVELETS_PER_OCTAVE)
    scales = ratio ** np.arange(GEOMETRIC_WAVELETS)[::-1]
    centres, widths = (1 + ratio) / 4 * scales, math.sqrt(3) * (1 - ratio) / (2 * math.pi) * scales
    even = np.linspace((1 - ratio) / 2 * scales[0], centres[0], EVEN_WAVELETS, endpoint=False)
    return np.r_[even, centres], np.r_[np.full(EVEN_WAVELETS, widths[0]), widths]


@functools.cache
def morlet_bank(fft_size: int, width_factor: float) -> np.ndarray:
    from kymatio.scattering1d.filter_bank import morlet_1d

    filters = [
        morlet_1d(fft_size, centre, width * width_factor)[: fft_size // 2 + 1]
        for centre, width in zip(*wavelet_layout())
    ]
    bank = np.abs(np.array(filters, np.float32)).T
    return np.where(bank > NEGLIGIBLE * bank.max(axis=0), bank, 0)


def apply_bank(spectra: tf.Tensor, bank: np.ndarray) -> tf.Tensor:
    """(rows, bins) -> (rows, bands). A bank is nearly all zeros, so only its band is multiplied."""
    outputs = []
    for first in range(0, bank.shape[1], BANDS_PER_BLOCK):
        block = bank[:, first : first + BANDS_PER_BLOCK]
        used = np.flatnonzero(block.any(axis=1))
        low, high = (used[0], used[-1] + 1) if len(used) else (0, 1)
        weights = tf.constant(block[low:high])
        if is_portable():
            # Adds zero, but stops the quantiser, whose 8 bits cannot span a power spectrum.
            weights += tf.minimum(spectra[0, 0], 0)
        outputs.append(spectra[:, low:high] @ weights)
    return tf.concat(outputs, axis=1)
