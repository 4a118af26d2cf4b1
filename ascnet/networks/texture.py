"""Our classifier on band statistics, which needs few clips because it learns little."""

import tensorflow as tf
from keras import KerasTensor

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import dense_norm_relu, logits
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.networks.layers import registered
from ascnet.pipelines.features.chunks import compiled
from ascnet.pipelines.features.layers import Float32Layer

BAND_DISTANCES = (1, 2, 4, 8, 16)
TIME_SCALES = 5  # each twice the last
DETAILED_SCALES = (0, 2)
HIDDEN_DROPOUT = 0.5


def texture(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    x = Dropout(settings.dropout)(BatchNorm()(BandStatistics()(maps)))
    return logits(Dropout(HIDDEN_DROPOUT)(dense_norm_relu(x, settings.dense_units)), classes)


@registered
class BandStatistics(Float32Layer):
    """(batch, frames, bands, channels) -> (batch, statistics).

    Each band's level, spread, extremes and skew; how fast it changes at several time scales; and
    how closely its neighbours follow it.
    """

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        # XLA would compile anew for every batch size, so it gets only training's fixed one.
        return (_compiled_statistics if maps.shape[0] else _statistics)(maps)


def _statistics(maps: tf.Tensor) -> tf.Tensor:
    channels = maps.shape[-1]
    levels = tf.reshape(maps, [-1, maps.shape[1], maps.shape[2] * channels])
    mean = _mean(levels)
    centred = levels - mean[:, None]
    statistics = [mean, tf.reduce_max(centred, 1), tf.reduce_min(centred, 1)]
    statistics += _shape_of(centred, channels)
    for scale in range(min(TIME_SCALES, maps.shape[1].bit_length() - 1)):
        changes = levels[:, 1:] - levels[:, :-1]
        statistics.append(activity := tf.math.log(_mean(tf.abs(changes)) + 1e-2))
        if scale in DETAILED_SCALES:
            log_deviation, *others = _shape_of(changes, channels)
            statistics += [log_deviation - activity, *others]
        count, width = levels.shape[1] // 2, levels.shape[2]
        pairs = tf.reshape(levels[:, : 2 * count], [-1, count, 2 * width])  # a stride is slow
        levels = (pairs[..., :width] + pairs[..., width:]) / 2
    return tf.concat(statistics, axis=1)


_compiled_statistics = compiled(_statistics)


def _mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=1)


def _shape_of(values: tf.Tensor, channels: int) -> list[tf.Tensor]:
    """Log deviation, skew, and correlations between bands, of values that lie around zero."""
    deviation = tf.sqrt(_mean(tf.square(values)) + 1e-3)
    unit = values / deviation[:, None]
    shifts = [d * channels for d in BAND_DISTANCES if d * channels < values.shape[-1]]
    correlations = [_mean(unit[..., shift:] * unit[..., :-shift]) for shift in shifts]
    return [tf.math.log(deviation), _mean(unit * unit * unit), *correlations]
