"""Our efficient CNN: it shrinks the map early, and keeps the position of the bands to the end."""

from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import by_frame, convolve, logits, mean_and_max, norm_relu, pool
from ascnet.networks.fast import BatchNorm, Dropout


def compact(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    width = settings.filters
    x = layers.Conv2D(width, 5, strides=2, padding="same", use_bias=False)(maps)
    x = pool(norm_relu(x), (2, 2))
    x = pool(norm_relu(convolve(x, 2 * width, (3, 3))), (2, 2))
    x = norm_relu(convolve(x, 4 * width, (3, 3)))
    x = pool(layers.ReLU()(x + BatchNorm()(convolve(x, 4 * width, (3, 3)))), (2, 2))
    x = layers.Reshape((x.shape[1], 1, -1))(x)  # bands become channels
    x = by_frame(norm_relu(convolve(x, 8 * width, (3, 1))))
    return logits(Dropout(settings.dropout)(mean_and_max(x)), classes)
