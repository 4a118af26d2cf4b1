"""The reports' two-dimensional networks, and the challenge's baseline."""

from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import convolve, logits, norm_relu, pool
from ascnet.networks.fast import Dropout

# IOA Table 1: kernel, stride, padded, filters per input channel, dropout, 2x2 pooling.
FCNN_TABLE = [
    (5, 2, True, 14, 0.0, False),  # Conv1
    (3, 1, True, 14, 0.0, True),
    (3, 1, True, 28, 0.0, False),  # Conv2
    (3, 1, True, 28, 0.0, True),
    (3, 1, True, 56, 0.3, False),  # Conv3
    (3, 1, True, 56, 0.3, False),
    (3, 1, True, 56, 0.3, False),
    (3, 1, True, 56, 0.0, True),
    (3, 1, False, 128, 0.5, False),  # Conv4
    (3, 1, False, 128, 0.5, False),
]
CNN9_FILTERS = (32, 64, 128, 256)
BASELINE_TABLE = [(32, (5, 5)), (64, (100, 4))]  # filters, pool of (frames, bands)


def fcnn(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    x, channels = maps, maps.shape[-1]
    for kernel, stride, padded, filters, dropout, pooled in FCNN_TABLE:
        x = norm_relu(
            convolve(x, filters * channels, (kernel, kernel), padded=padded, stride=stride)
        )
        x = Dropout(dropout)(x) if dropout else x
        x = pool(x, (2, 2)) if pooled else x
    return layers.GlobalAveragePooling2D(dtype="float32")(norm_relu(convolve(x, classes, (1, 1))))


def cnn9(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    x = maps
    for filters in CNN9_FILTERS:
        x = convolve(norm_relu(x), filters, (3, 3))
        x = convolve(norm_relu(x), filters, (3, 3))
        x = pool(x, (3, 3))
    x = layers.GlobalAveragePooling2D(dtype="float32")(x)
    return logits(layers.Dense(settings.dense_units, activation="relu")(x), classes)


def baseline(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    x = maps
    for filters, size in BASELINE_TABLE:
        x = Dropout(0.3)(pool(norm_relu(convolve(x, filters, (7, 7))), size))
    return logits(Dropout(0.3)(layers.Dense(100, activation="relu")(layers.Flatten()(x))), classes)
