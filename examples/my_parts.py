"""A feature and a classifier of your own.

ascnet train --plugin examples/my_parts.py --system spectrum-mono-mixup-linear
"""

import keras
import tensorflow as tf

import ascnet


@ascnet.register_feature("spectrum")
def spectrum(waveforms: tf.Tensor, sample_rate: int) -> tf.Tensor:
    """(batch, samples, channels) -> (batch, frames, bands, channels)."""
    spectra = tf.signal.stft(tf.transpose(waveforms, [0, 2, 1]), 256, sample_rate // 50)
    return tf.transpose(tf.math.log(tf.abs(spectra) + 1e-5), [0, 2, 3, 1])


@ascnet.register_classifier("linear")
def linear(maps: keras.KerasTensor, classes: int) -> keras.KerasTensor:
    """Standardised maps -> logits."""
    return keras.layers.Dense(classes)(keras.layers.Flatten()(keras.ops.mean(maps, axis=1)))
