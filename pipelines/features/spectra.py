"""Short-time spectra, and the log filter-bank maps made from them."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features import matrix_dft
from ascnet.pipelines.features.catalogue import POWER_FLOOR, MapSpec
from ascnet.pipelines.features.chunks import Chunked, compiled, is_portable, size_of
from ascnet.pipelines.features.filterbanks import apply_bank, morlet_bank
from ascnet.pipelines.features.mel_scale import mel_bank

Transform = Callable[[tf.Tensor], tf.Tensor]
# Each call of the FFT plans it anew, so chunks are long; but they should stay in the cache.
MONO_CHUNK_S, STEREO_CHUNK_S, MOST_FFT_VALUES = 5, 3.34, 2**20
DISTRIBUTION_BINS = 64


def log_floored(values: tf.Tensor) -> tf.Tensor:
    return tf.math.log(tf.maximum(values, POWER_FLOOR))


def mixed(waveforms: tf.Tensor, channels: str) -> list[tf.Tensor]:
    """(..., samples, channels) -> the signals to analyse, each (..., samples)."""
    if is_portable():  # LiteRT takes a last axis apart one value at a time
        waveforms = tf.linalg.matrix_transpose(waveforms)
    signals = tf.unstack(waveforms, axis=-2 if is_portable() else -1)
    if len(signals) == 1 or channels == "leftright":
        return signals
    left, right = signals
    return [(left + right) / 2, (left - right) / 2][: 2 if channels == "avediff" else 1]


def from_spectra(spec: MapSpec, finish: Transform) -> Transform:
    """Waveforms -> (batch, frames, n, channels), where `finish` maps power spectra to n values."""
    constant = 0.54 if spec.taper == "hamming" else 0.5
    period = spec.window - (spec.taper == "symmetric_hann")
    taper = constant - (1 - constant) * np.cos(2 * np.pi * np.arange(spec.window) / period)
    pieces = np.split(taper.astype(np.float32), range(spec.hop, spec.window, spec.hop))

    @compiled
    def tapered_frames(waveform: tf.Tensor) -> tf.Tensor:
        signals = tf.stack(mixed(waveform, spec.channels))
        hops = tf.reshape(signals, [signals.shape[0], -1, spec.hop])
        count = hops.shape[1] - len(pieces) + 1
        tapered = [hops[:, i : i + count, : len(piece)] * piece for i, piece in enumerate(pieces)]
        if is_portable():  # the zeros would be stored in the file
            return tf.pad(tf.concat(tapered, 2), [[0, 0], [0, 0], [0, spec.fft_size - spec.window]])
        zeros = tf.zeros([signals.shape[0], count, spec.fft_size - spec.window])
        # Adding padded parts would save a pass, but in XLA it is at times twenty times slower.
        return tf.concat([*tapered, zeros], axis=2)  # (channels, frames, FFT size)

    def by_frame(power: tf.Tensor) -> tf.Tensor:
        values = finish(tf.reshape(power, [-1, power.shape[2]]))
        return tf.transpose(tf.reshape(values, [*power.shape[:2], -1]), [1, 2, 0])

    finished = compiled(lambda parts: by_frame(power_of(parts)))

    def kernel(waveform: tf.Tensor) -> tf.Tensor:
        if is_portable() and spec.fft_size in matrix_dft.SIZES:
            return by_frame(matrix_dft.power_spectra(tapered_frames(waveform)))
        return finished(as_floats(tf.signal.rfft(tapered_frames(waveform))))

    chunk_s = MONO_CHUNK_S if spec.channels == "mono" else STEREO_CHUNK_S
    chunked = Chunked(
        kernel,
        frames=min(math.ceil(chunk_s * spec.rate_hz / spec.hop), MOST_FFT_VALUES // spec.fft_size),
        stride=spec.hop,
        halo=(len(pieces) - 1) * spec.hop,
    )
    return lambda waveforms: chunked(waveforms, size_of(waveforms, 1) // spec.hop, spec.left_pad)


def per_channel(transform: Transform, values: tf.Tensor) -> tf.Tensor:
    """Apply a transform that gives (batch, frames, bands, parts) to each of the last axis."""
    return tf.concat([transform(channel) for channel in tf.unstack(values, axis=-1)], axis=-1)


def as_floats(spectra: tf.Tensor) -> tf.Tensor:
    """With a last axis of two, which XLA vectorises as it does not complex numbers."""
    return spectra if is_portable() else tf.bitcast(spectra, tf.float32)


def power_of(parts: tf.Tensor) -> tf.Tensor:
    """The squared modulus of what `as_floats` gave."""
    if parts.dtype.is_complex:
        return tf.square(tf.math.real(parts)) + tf.square(tf.math.imag(parts))
    return tf.square(parts[..., 0]) + tf.square(parts[..., 1])


def _log_bank(spec: MapSpec, bank: np.ndarray) -> Transform:
    def finish(power: tf.Tensor) -> tf.Tensor:
        return log_floored(apply_bank(tf.sqrt(power) if spec.magnitude else power, bank))

    return from_spectra(spec, finish)


def log_mel(spec: MapSpec) -> Transform:
    return _log_bank(spec, mel_bank(spec.rate_hz, spec.fft_size, spec.bands))


def scalogram(spec: MapSpec) -> Transform:
    return _log_bank(spec, morlet_bank(spec.fft_size, spec.wavelet_width))


def power_distribution(spec: MapSpec) -> Transform:
    """Per band, the share of frames in each bin of the log-mel map scaled to [0, 1]."""
    mel = log_mel(spec)

    def distribution(maps: tf.Tensor) -> tf.Tensor:  # (batch, frames, bands)
        values = tf.reshape(maps, [size_of(maps, 0), -1])
        low = tf.reduce_min(values, axis=1, keepdims=True)
        span = tf.maximum(tf.reduce_max(values, axis=1, keepdims=True) - low, POWER_FLOOR)
        bins = tf.cast((values - low) / (span / DISTRIBUTION_BINS), tf.int32)
        bins = tf.clip_by_value(bins, 0, DISTRIBUTION_BINS - 1)  # an overflow casts to anything
        return _shares(tf.reshape(bins, [size_of(maps, axis) for axis in range(3)]))[..., None]

    return lambda waveforms: per_channel(distribution, mel(waveforms))


def _shares(bins: tf.Tensor) -> tf.Tensor:
    """(signals, frames, bands) of bin numbers -> (signals, bins, bands)."""
    if is_portable():  # LiteRT has no bincount
        matches = tf.equal(bins[:, None], tf.range(DISTRIBUTION_BINS)[:, None, None])
        return tf.reduce_mean(tf.cast(matches, tf.float32), axis=2)
    signals, frames, bands = (size_of(bins, axis) for axis in range(3))
    firsts = tf.reshape(tf.range(signals * bands) * DISTRIBUTION_BINS, [-1, 1, bands])
    size = signals * bands * DISTRIBUTION_BINS
    counts = tf.raw_ops.Bincount(arr=firsts + bins, size=size, weights=tf.zeros(0))
    by_band = tf.reshape(counts, [-1, bands, DISTRIBUTION_BINS])
    return tf.transpose(by_band, [0, 2, 1]) / tf.cast(frames, tf.float32)
