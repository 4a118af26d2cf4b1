"""The solved head, as a network. `ascnet.training.solved` sets its weights."""

from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import logits


def ridge(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    return logits(layers.Flatten()(maps), classes)
