"""Statistics over time of each band of a map."""

import tensorflow as tf

BAND_DISTANCES = (1, 2, 4, 8, 16)
TIME_SCALES = 5  # each twice the last
DETAILED_SCALES = (0, 2)


def band_statistics(maps: tf.Tensor) -> tf.Tensor:
    """(batch, frames, bands, channels) -> (batch, statistics).

    Each band's level, spread, extremes and skew; how fast it changes at several time scales; and
    how closely its neighbours follow it.
    """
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


def _mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=1)


def _shape_of(values: tf.Tensor, channels: int) -> list[tf.Tensor]:
    """Log deviation, skew, and correlations between bands, of values that lie around zero."""
    deviation = tf.sqrt(_mean(tf.square(values)) + 1e-3)
    unit = values / deviation[:, None]
    shifts = [d * channels for d in BAND_DISTANCES if d * channels < values.shape[-1]]
    correlations = [_mean(unit[..., shift:] * unit[..., :-shift]) for shift in shifts]
    return [tf.math.log(deviation), _mean(unit * unit * unit), *correlations]
