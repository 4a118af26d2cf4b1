"""Batch norm and dropout with faster training on a CPU, where Keras's take most of a step.

On a GPU, and for a batch of unknown size, both are Keras's own.
"""

import math
from typing import Any

import keras
import tensorflow as tf

from ascnet.networks.layers import registered
from ascnet.pipelines.features.chunks import compiled

MOMENTUM = 0.9  # Keras's 0.99 lags far behind on short runs
VECTOR_LANES = 16  # the fused kernel is up to 30 times slower unless channels are a multiple
WORTH_COMPILING, ROW_VALUES = 2**15, 1024
Tensors = tuple[tf.Tensor, ...]


def on_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def _has_fast_path(inputs: tf.Tensor) -> bool:
    return on_cpu() and inputs.shape.is_fully_defined()


@registered
class BatchNorm(keras.layers.BatchNormalization):
    """Over the last axis, by whichever kernel is quick for its length."""

    def __init__(self, momentum: float = MOMENTUM, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, **kwargs)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.trainable):
            scale = self.gamma * tf.math.rsqrt(self.moving_variance + self.epsilon)
            offset = self.beta - self.moving_mean * scale
            return inputs * tf.cast(scale, inputs.dtype) + tf.cast(offset, inputs.dtype)
        if not _has_fast_path(inputs):
            return super().call(inputs, training=True)
        ragged = inputs.shape[-1] % VECTOR_LANES and math.prod(inputs.shape) >= WORTH_COMPILING
        normalise = _by_xla if ragged else _by_fused_kernel
        gamma, beta = tf.convert_to_tensor(self.gamma), tf.convert_to_tensor(self.beta)
        outputs, mean, variance = normalise(inputs, gamma, beta, self.epsilon)
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * value)
        return outputs


def _by_fused_kernel(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> Tensors:
    images = x if x.shape.rank == 4 else tf.reshape(x, [-1, 1, 1, x.shape[-1]])
    outputs, *moments = tf.compat.v1.nn.fused_batch_norm(images, gamma, beta, epsilon=epsilon)
    return outputs if x.shape.rank == 4 else tf.reshape(outputs, x.shape), *moments


def _by_xla(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> Tensors:
    @tf.custom_gradient
    def normalise(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[Tensors, Any]:
        outputs, mean, variance = _forward(x, gamma, beta, epsilon)
        return (outputs, mean, variance), lambda slope, *_: _backward(
            slope, x, gamma, mean, variance, epsilon
        )

    return normalise(x, gamma, beta)


class _Rows:
    """A tensor reshaped so that each row holds many positions. Short rows vectorise badly."""

    def __init__(self, like: tf.Tensor) -> None:
        self._like, self._channels = like, like.shape[-1]
        self.count = math.prod(like.shape[:-1])
        self._per_row = max(
            n for n in range(1, max(ROW_VALUES // self._channels, 1) + 1) if self.count % n == 0
        )

    def widen(self, values: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reshape(values, [-1, self._per_row * self._channels]), tf.float32)

    def restore(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(rows, self._like.dtype), self._like.shape)

    def spread(self, per_channel: tf.Tensor) -> tf.Tensor:
        return tf.tile(per_channel, [self._per_row])

    def mean(self, rows: tf.Tensor) -> tf.Tensor:
        return (
            tf.reduce_sum(tf.reshape(tf.reduce_sum(rows, 0), [-1, self._channels]), 0) / self.count
        )


@compiled
def _forward(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> Tensors:
    rows = _Rows(x)
    values = rows.widen(x)
    mean = rows.mean(values)
    variance = tf.maximum(rows.mean(tf.square(values)) - tf.square(mean), 0)
    scale = gamma * tf.math.rsqrt(variance + epsilon)
    return (
        rows.restore(values * rows.spread(scale) + rows.spread(beta - mean * scale)),
        mean,
        variance,
    )


@compiled
def _backward(
    slope: tf.Tensor,
    x: tf.Tensor,
    gamma: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    epsilon: float,
) -> Tensors:
    rows, inverse = _Rows(x), tf.math.rsqrt(variance + epsilon)
    slope, unit = rows.widen(slope), (rows.widen(x) - rows.spread(mean)) * rows.spread(inverse)
    of_beta, of_gamma = rows.mean(slope), rows.mean(slope * unit)
    of_x = (slope - rows.spread(of_beta) - unit * rows.spread(of_gamma)) * rows.spread(
        gamma * inverse
    )
    return rows.restore(of_x), of_gamma * rows.count, of_beta * rows.count


@registered
class Dropout(keras.layers.Dropout):
    """Spends one random byte on a value, not four, so the rate is rounded to 256ths."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or not (dropped := round(self.rate * 256)):
            return inputs
        if not _has_fast_path(inputs):
            return super().call(inputs, training=True)
        size, seed = math.prod(inputs.shape), self.seed_generator.next()
        words = tf.random.stateless_uniform([-(-size // 4)], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], inputs.shape)
        return inputs * (tf.cast(draws >= dropped, inputs.dtype) * (256 / (256 - dropped)))
