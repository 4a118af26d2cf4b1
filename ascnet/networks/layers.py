"""The reports' special layers, those that join networks to the front end, and the loss."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.layers import Float32Layer

registered = keras.saving.register_keras_serializable("ascnet")
WINDOW_STEP = 0.75  # of a window, at most


@registered
class GradientReversal(keras.layers.Layer):
    """The identity, whose gradient is multiplied by -strength."""

    def call(self, inputs: tf.Tensor, strength: tf.Tensor | float = 1.0) -> tf.Tensor:
        @tf.custom_gradient
        def reversed_identity(values: tf.Tensor) -> tuple[tf.Tensor, Any]:
            return tf.identity(values), lambda gradient: -tf.cast(strength, values.dtype) * gradient

        return reversed_identity(inputs)


@registered
class DctFilter(Float32Layer):
    """(batch, frames, classes): a DCT over time, a weight per coefficient and class, and back."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.gains = self.add_weight(shape=input_shape[1:], initializer="ones", name="gains")

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        basis = dct_basis(logits.shape[1])  # a matrix, since LiteRT has no DCT
        by_class = tf.transpose(logits, [0, 2, 1])
        filtered = (by_class @ basis.T * tf.transpose(self.gains)) @ basis
        return tf.transpose(filtered, [0, 2, 1])


def dct_basis(size: int) -> np.ndarray:
    """The orthonormal DCT-II, a row per coefficient."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


@registered
class Standardise(Float32Layer):
    """Per band and channel, by statistics that training sets."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = input_shape[-2:]
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self.deviation = self.add_weight(shape=shape, initializer="ones", trainable=False)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return (maps - self.mean) * (1 / self.deviation)


@registered
class Windows(Float32Layer):
    """(batch, frames, ...) -> (batch * windows, size, ...), overlapping to cover a clip."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def starts(self, frames: int) -> np.ndarray:
        count = 1 + math.ceil((frames - self.size) / max(1, WINDOW_STEP * self.size))
        return np.linspace(0, frames - self.size, count).round().astype(np.int32)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        if self.size not in (1, maps.shape[1]):
            positions = self.starts(maps.shape[1])[:, None] + np.arange(self.size, dtype=np.int32)
            maps = tf.gather(maps, positions.ravel(), axis=1)
        return tf.reshape(maps, [-1, self.size, *maps.shape[2:]])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size}


@registered
class WindowMean(Float32Layer):
    """(batch * windows, ..., n) -> (batch, n): the mean over each clip's windows and frames."""

    def __init__(self, windows: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.windows = windows

    def call(self, values: tf.Tensor) -> tf.Tensor:
        shape = [-1, self.windows * math.prod(values.shape[1:-1]), values.shape[-1]]
        return tf.reduce_mean(tf.reshape(values, shape), axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"windows": self.windows}


@registered
class MeanProbabilities(WindowMean):
    """Logits of windows, or of their frames, -> each clip's mean probabilities."""

    def call(self, logits: tf.Tensor) -> tf.Tensor:
        return super().call(tf.nn.softmax(logits))


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The mean over clips, and over frames if the logits have them. A row of zeros counts 0."""
    log_probabilities = tf.nn.log_softmax(tf.cast(logits, tf.float32))
    if logits.shape.rank == 3:
        log_probabilities = tf.reduce_mean(log_probabilities, axis=1)
    return -tf.reduce_mean(tf.reduce_sum(targets * log_probabilities, axis=-1))
