"""Batch norm and dropout, which in Keras take most of a training step on a CPU."""

import math
from typing import Any

import keras
import tensorflow as tf

from ascnet.networks.layers import registered

MOMENTUM = 0.9  # Keras's 0.99 lags far behind on short runs


@registered
class BatchNorm(keras.layers.BatchNormalization):
    """Over the last axis, by TensorFlow's fused kernel."""

    def __init__(self, momentum: float = MOMENTUM, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, **kwargs)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            scale = self.gamma * tf.math.rsqrt(self.moving_variance + self.epsilon)
            offset = self.beta - self.moving_mean * scale
            return inputs * tf.cast(scale, inputs.dtype) + tf.cast(offset, inputs.dtype)
        images = (
            inputs if inputs.shape.rank == 4 else tf.reshape(inputs, [-1, 1, 1, inputs.shape[-1]])
        )
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            images, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * value)
        return outputs if inputs.shape.rank == 4 else tf.reshape(outputs, tf.shape(inputs))


@registered
class Dropout(keras.layers.Dropout):
    """Spends one random byte on a value, not four, so the rate is rounded to 256ths."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or not (dropped := round(self.rate * 256)):
            return inputs
        size, seed = math.prod(inputs.shape), self.seed_generator.next()
        words = tf.random.stateless_uniform([-(-size // 4)], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], inputs.shape)
        return inputs * (tf.cast(draws >= dropped, inputs.dtype) * (256 / (256 - dropped)))
