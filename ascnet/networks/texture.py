"""Our classifier on band statistics, which needs few clips because it learns little."""

import tensorflow as tf
from keras import KerasTensor

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import dense_norm_relu, logits
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.networks.layers import registered
from ascnet.pipelines.features.chunks import compiled
from ascnet.pipelines.features.layers import Float32Layer
from ascnet.pipelines.features.statistics import band_statistics

HIDDEN_DROPOUT = 0.5


def texture(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    x = Dropout(settings.dropout)(BatchNorm()(BandStatistics()(maps)))
    return logits(Dropout(HIDDEN_DROPOUT)(dense_norm_relu(x, settings.dense_units)), classes)


@registered
class BandStatistics(Float32Layer):
    """(batch, frames, bands, channels) -> (batch, statistics)."""

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        # XLA would compile anew for every batch size, so it gets only training's fixed one.
        return (_compiled_statistics if maps.shape[0] else band_statistics)(maps)


_compiled_statistics = compiled(band_statistics)
