"""Short-time spectra, and the log filter-bank maps made from them."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.catalogue import POWER_FLOOR, MapSpec
from ascnet.pipelines.features.chunks import Chunked, is_portable, size_of
from ascnet.pipelines.features.filterbanks import apply_bank, mel_bank, morlet_bank

Transform = Callable[[tf.Tensor], tf.Tensor]
FFT_VALUES_PER_CHUNK = 2**17
DISTRIBUTION_BINS = 64


def log_floored(values: tf.Tensor) -> tf.Tensor:
    return tf.math.log(tf.maximum(values, POWER_FLOOR))


def from_spectra(spec: MapSpec, finish: Transform) -> Transform:
    """(signals, samples) -> (signals, frames, n), where `finish` maps power spectra to n values."""
    hops_per_window = -(-spec.window // spec.hop)
    constant = {"hann": 0.5, "hamming": 0.54}[spec.taper]
    taper = constant - (1 - constant) * np.cos(2 * np.pi * np.arange(spec.window) / spec.window)

    def kernel(signal: tf.Tensor) -> tf.Tensor:
        hops = tf.reshape(signal, [-1, spec.hop])
        count = hops.shape[0] - hops_per_window + 1
        frames = tf.concat([hops[i : i + count] for i in range(hops_per_window)], axis=1)
        frames = frames[:, : spec.window] * taper.astype(np.float32)  # (frames, window)
        spectra = tf.signal.rfft(tf.pad(frames, [[0, 0], [0, spec.fft_size - spec.window]]))
        return finish(tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra)))

    chunked = Chunked(
        kernel,
        frames=max(12, FFT_VALUES_PER_CHUNK // spec.fft_size),
        stride=spec.hop,
        halo=(hops_per_window - 1) * spec.hop,
    )
    return lambda signals: chunked(signals, size_of(signals, 1) // spec.hop, spec.left_pad)


def _log_bank(spec: MapSpec, bank: np.ndarray) -> Transform:
    def finish(power: tf.Tensor) -> tf.Tensor:
        return log_floored(apply_bank(tf.sqrt(power) if spec.magnitude else power, bank))[..., None]

    return from_spectra(spec, finish)


def log_mel(spec: MapSpec) -> Transform:
    return _log_bank(spec, mel_bank(spec.rate_hz, spec.fft_size, spec.bands))


def scalogram(spec: MapSpec) -> Transform:
    return _log_bank(spec, morlet_bank(spec.fft_size, spec.wavelet_width))


def power_distribution(spec: MapSpec) -> Transform:
    """Per band, the share of frames in each bin of the log-mel map scaled to [0, 1]."""
    mel = log_mel(spec)

    def transform(signals: tf.Tensor) -> tf.Tensor:
        maps = mel(signals)[..., 0]  # (signals, frames, bands)
        low = tf.reduce_min(maps, axis=[1, 2], keepdims=True)
        span = tf.maximum(tf.reduce_max(maps, axis=[1, 2], keepdims=True) - low, POWER_FLOOR)
        bins = tf.minimum(tf.floor((maps - low) / span * DISTRIBUTION_BINS), DISTRIBUTION_BINS - 1)
        return _shares(tf.cast(bins, tf.int32))[..., None]

    return transform


def _shares(bins: tf.Tensor) -> tf.Tensor:
    """(signals, frames, bands) of bin numbers -> (signals, bins, bands)."""
    if is_portable():  # LiteRT has no bincount
        matches = tf.equal(bins[:, None], tf.range(DISTRIBUTION_BINS)[:, None, None])
        return tf.reduce_mean(tf.cast(matches, tf.float32), axis=2)
    signals, frames, bands = (size_of(bins, axis) for axis in range(3))
    cells = (tf.range(signals)[:, None, None] * DISTRIBUTION_BINS + bins) * bands + tf.range(bands)
    size = signals * DISTRIBUTION_BINS * bands
    counts = tf.math.unsorted_segment_sum(tf.ones_like(cells, tf.float32), cells, size)
    return tf.reshape(counts, [-1, DISTRIBUTION_BINS, bands]) / tf.cast(frames, tf.float32)
