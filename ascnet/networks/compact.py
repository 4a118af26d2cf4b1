"""Our efficient CNN: it shrinks the map early, and keeps the position of the bands to the end."""

from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import by_frame, convolve, logits, mean_and_max, norm_relu, pool
from ascnet.networks.fast import BatchNorm, Dropout


def compact(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    width = settings.filters
    x = layers.Conv2D(width, 5, strides=2, padding="same", use_bias=False)(maps)
    x = (_slim_blocks if settings.slim else _blocks)(x, width)
    x = layers.Reshape((x.shape[1], 1, -1))(x)  # bands become channels
    x = by_frame(norm_relu(convolve(x, 8 * width, (3, 1))))
    return logits(Dropout(settings.dropout)(mean_and_max(x)), classes)


def _blocks(x: KerasTensor, width: int) -> KerasTensor:
    x = pool(norm_relu(x), (2, 2))
    x = pool(norm_relu(convolve(x, 2 * width, (3, 3))), (2, 2))
    return pool(_residual(norm_relu(convolve(x, 4 * width, (3, 3)))), (2, 2))


def _slim_blocks(x: KerasTensor, width: int) -> KerasTensor:
    """Pooling first leaves batch norm and the residual block a quarter of the values."""
    x = norm_relu(pool(x, (2, 2)))
    for filters in (3 * width // 2, 4 * width):
        x = norm_relu(pool(convolve(x, filters, (3, 3)), (2, 2)))
    return _residual(x)


def _residual(x: KerasTensor) -> KerasTensor:
    return layers.ReLU()(x + BatchNorm()(convolve(x, x.shape[-1], (3, 3))))
