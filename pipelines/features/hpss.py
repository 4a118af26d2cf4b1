"""Harmonic-percussive separation, as `librosa.decompose.hpss` does it, with a sorting network."""

import functools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.chunks import Chunked, compiled, size_of
from ascnet.pipelines.features.filterbanks import apply_bank
from ascnet.pipelines.features.mel_scale import mel_bank
from ascnet.pipelines.features.spectra import Transform, from_spectra, log_floored, per_channel

WIDTH = 31
REACH = WIDTH // 2
TINY = np.finfo(np.float32).tiny


def harmonic_percussive(spec: MapSpec) -> Transform:
    """Log-mel maps of the signal, its harmonic part and its percussive part."""
    bank = mel_bank(spec.rate_hz, spec.fft_size, spec.bands)
    spectrogram = from_spectra(spec, tf.identity)

    # Squaring keeps order, so medians of power are the squared medians of magnitude. Each is
    # compiled apart, or XLA computes it again for every use.
    over_time = compiled(
        lambda x: median([x[i : i + x.shape[0] - 2 * REACH] for i in range(WIDTH)])
    )
    over_bins = compiled(lambda x: median([x[:, i : i + len(bank)] for i in range(WIDTH)]))

    @compiled
    def log_mel_parts(power: tf.Tensor, harmonic: tf.Tensor, percussive: tf.Tensor) -> tf.Tensor:
        total = harmonic + percussive
        masks = [tf.where(total > TINY, part / total, 0.5) for part in (harmonic, percussive)]
        parts = [power, *(power * tf.square(mask) for mask in masks)]
        return tf.stack([log_floored(apply_bank(part, bank)) for part in parts], axis=-1)

    def kernel(padded: tf.Tensor) -> tf.Tensor:
        power = padded[REACH:-REACH]  # (frames, bins)
        wide = tf.concat([power[:, REACH - 1 :: -1], power, power[:, : -REACH - 1 : -1]], axis=1)
        return log_mel_parts(power, over_time(padded), over_bins(wide))

    chunked = Chunked(kernel, frames=216, halo=2 * REACH)

    def separated(power: tf.Tensor) -> tf.Tensor:  # (batch, frames, bins)
        frames = size_of(power, 1)
        cycle = tf.range(-REACH, frames + REACH) % (2 * frames)  # mirrored as often as needed
        return chunked(tf.gather(power, tf.minimum(cycle, 2 * frames - 1 - cycle), axis=1), frames)

    return lambda waveforms: per_channel(separated, spectrogram(waveforms))


def median(values: list[tf.Tensor]) -> tf.Tensor:
    """Element-wise median of an odd number of tensors, by minima and maxima alone."""
    values = list(values)
    for low, high in _comparisons(len(values)):
        pair = values[low], values[high]
        values[low], values[high] = tf.minimum(*pair), tf.maximum(*pair)
    return values[len(values) // 2]


@functools.cache
def _comparisons(size: int) -> list[tuple[int, int]]:
    """The part of a sorting network that the middle output depends on."""
    needed, kept = {size // 2}, []
    for pair in reversed(list(_odd_even_merge_sort(size))):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def _odd_even_merge_sort(size: int) -> Iterator[tuple[int, int]]:
    for run in (2**power for power in range((size - 1).bit_length())):
        for gap in (run >> shift for shift in range(run.bit_length())):
            for start in range(gap % run, size - gap, 2 * gap):
                for low in range(start, min(start + gap, size - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
