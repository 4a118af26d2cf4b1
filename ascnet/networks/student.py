"""Our smallest classifier: five convolutions and the band statistics, made to run in 8 bits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
import tensorflow as tf
from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import convolve, dense_norm_relu, logits, norm_relu, pool
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.networks.layers import registered
from ascnet.networks.texture import BandStatistics

MOST_PARAMETERS = 120_000  # a byte each, and a few take four: 128 kB in all
STATISTICS_BANDS = 64  # over all channels
STATISTICS_WEIGHTS = 128  # times the square of `filters`, as the convolutions' weights grow
STATISTICS_DROPOUT = 0.2
LAST_BANDS = 4
RANGE_MOMENTUM = 0.9

_EIGHT_BITS = ContextVar("eight_bits", default=False)


def student(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    """As wide as `settings.filters` asks and the limit on parameters allows."""
    for width in range(settings.filters, 0, -1):
        x = layers.Concatenate()([_convolved(maps, width), _summarised(maps, width)])
        x = logits(Dropout(settings.dropout)(ActivationRange()(x)), classes)
        if keras.Model(maps, x).count_params() <= MOST_PARAMETERS:
            break
    # This step has no range, so what follows it stays in float32: 8-bit probabilities are coarse.
    return layers.Rescaling(2.0, dtype="float32")(ActivationRange(dtype="float32")(x))


def _convolved(maps: KerasTensor, width: int) -> KerasTensor:
    """(batch, frames, bands, channels) -> (batch, 12 * width): each filter's mean and maximum."""
    x = layers.Conv2D(width, 5, strides=2, padding="same", use_bias=False)(ActivationRange()(maps))
    x = ActivationRange()(pool(norm_relu(x), (2, 2)))
    x = ActivationRange()(pool(norm_relu(convolve(x, 2 * width, (3, 3))), (2, 2)))
    bands = max(2, math.ceil(x.shape[2] / LAST_BANDS))
    x = ActivationRange()(pool(norm_relu(convolve(x, 3 * width, (3, 3))), (2, bands)))
    x = ActivationRange()(norm_relu(convolve(x, 4 * width, (3, 3))))
    x = layers.Reshape((x.shape[1], 1, -1))(x)  # bands become channels
    x = ActivationRange()(norm_relu(convolve(x, 6 * width, (1, 1))))
    poolings = (layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D)
    return layers.Concatenate()([pooling()(x) for pooling in poolings])


def _summarised(maps: KerasTensor, width: int) -> KerasTensor:
    if (cell := min(math.ceil(math.prod(maps.shape[2:]) / STATISTICS_BANDS), maps.shape[2])) > 1:
        maps = layers.AveragePooling2D((1, cell), dtype="float32")(maps)
    x = BatchNorm()(BandStatistics()(maps))
    units = max(1, min(2 * width, STATISTICS_WEIGHTS * width**2 // x.shape[1]))
    return dense_norm_relu(Dropout(STATISTICS_DROPOUT)(ActivationRange()(x)), units)


@contextmanager
def in_eight_bits() -> Iterator[None]:
    """Trace each `ActivationRange` as a rounding, which LiteRT turns into integer arithmetic."""
    token = _EIGHT_BITS.set(True)
    try:
        yield
    finally:
        _EIGHT_BITS.reset(token)


@registered
class ActivationRange(layers.Layer):
    """The identity. In training it follows its input's extremes, which calibrates it for 8 bits."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.extremes = self.add_weight(
            shape=(2,), initializer="zeros", trainable=False, autocast=False
        )

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training:
            found = tf.cast([tf.reduce_min(values), tf.reduce_max(values)], tf.float32)
            self.extremes.assign(RANGE_MOMENTUM * self.extremes + (1 - RANGE_MOMENTUM) * found)
        elif _EIGHT_BITS.get():
            with tf.init_scope():
                lowest, highest = self.extremes.numpy().tolist()
            return tf.quantization.fake_quant_with_min_max_args(
                values, min(lowest, 0), max(highest, 1e-3)
            )
        return values
