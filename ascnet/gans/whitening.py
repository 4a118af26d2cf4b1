"""The space that the GANs work in."""

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.layers import Float32Layer

SMALLEST_VARIANCE = 1e-2  # of a standardised band's


class Whiten(Float32Layer):
    """Decorrelates a frame's bands (ZCA).

    Neighbouring bands rise and fall together. Left so, a GAN learns the loudness and the slope
    of a spectrum, and misses the fine structure that tells scenes apart.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        size = input_shape[-2] * input_shape[-1]
        self.mean = self.add_weight(shape=(size,), initializer="zeros", trainable=False)
        self.matrix = self.add_weight(shape=(size, size), initializer="identity", trainable=False)

    def adapt(self, frames: np.ndarray) -> None:
        """To (frames, bands * channels)."""
        mean, deviation = frames.mean(0), frames.std(0)
        deviation = np.maximum(deviation, 1e-6 * deviation.max() + 1e-30)
        unit = (frames - mean) / deviation
        variances, axes = np.linalg.eigh(unit.T @ unit / len(unit))
        matrix = axes / np.sqrt(np.maximum(variances, 0) + SMALLEST_VARIANCE) @ axes.T
        self.set_weights([mean, matrix / deviation[:, None]])

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        frames = tf.reshape(maps, [-1, self.mean.shape[0]])
        return tf.reshape((frames - self.mean) @ self.matrix, tf.shape(maps))

    def undo(self, maps: np.ndarray) -> np.ndarray:
        mean, matrix = self.get_weights()
        frames = maps.reshape(-1, len(mean)) @ np.linalg.inv(matrix.astype(float)) + mean
        return frames.reshape(maps.shape).astype(np.float32)
