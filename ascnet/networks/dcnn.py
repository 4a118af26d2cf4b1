"""IOA's DCNN (Table 2), and the variants that share its definition. All score each frame."""

from functools import partial

from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import by_frame, convolve, dense_norm_relu, logits, norm_relu, pool
from ascnet.networks.fast import Dropout
from ascnet.networks.layers import DctFilter

CONVOLUTIONS = "convolutions"  # the layer whose output the adversary takes
# Filters per input channel, the pool's padding, dropout.
CONVOLUTION_TABLE = [(2, 1, False), (4, 0, True), (8, 0, False), (16, 0, True)]
DENSE_DROPOUT = (True, True, False)
# Each branch's kernel sizes in order; 0 is max pooling over 3.
INCEPTION_I = ((1,), (1, 3), (1, 5), (0, 1))
INCEPTION_II = ((1,), (1, 3), (1, 3, 3), (0, 1))
Module = tuple[tuple[int, ...], ...]


def plain(
    maps: KerasTensor,
    classes: int,
    settings: NetworkSettings,
    modules: tuple[Module, ...] = (),
    recurrent: type[layers.Layer] | None = None,
    two_dimensional: bool = False,
) -> KerasTensor:
    """`modules` replace the last convolutions; `recurrent` layers run beside the dense ones."""
    x, channels = maps, maps.shape[-1]
    replaced = [None] * (len(CONVOLUTION_TABLE) - len(modules)) + list(modules)
    for (filters, padding, dropout), module in zip(CONVOLUTION_TABLE, replaced):
        if module:
            x = _inception(x, filters * channels, module, two_dimensional)
        else:
            x = norm_relu(convolve(x, filters * channels, (1, 3), padded=False))
        x = pool(layers.ZeroPadding2D((0, padding))(x) if padding else x, (1, 2))
        x = Dropout(settings.dropout)(x) if dropout else x
    convolved = by_frame(x, name=CONVOLUTIONS)
    x = layers.Concatenate()([by_frame(maps), convolved])  # (batch, frames, 1092)
    for dropout in DENSE_DROPOUT:
        x = dense_norm_relu(x, settings.dense_units)
        x = Dropout(settings.dropout)(x) if dropout else x
    if recurrent:
        sequence = convolved
        for _ in range(2):
            sequence = recurrent(settings.recurrent_units, return_sequences=True)(sequence)
        x = layers.Concatenate()([x, sequence])
    return logits(x, classes)


def with_dct(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    return DctFilter()(plain(maps, classes, settings))


inceplstm = partial(plain, modules=(INCEPTION_I, INCEPTION_I), recurrent=layers.LSTM)
incepgru_v1 = partial(plain, modules=(INCEPTION_II, INCEPTION_II), recurrent=layers.GRU)
incepgru_v2 = partial(plain, modules=(INCEPTION_I, INCEPTION_II), recurrent=layers.GRU)
incepgru_v3 = partial(incepgru_v1, two_dimensional=True)


def _inception(x: KerasTensor, filters: int, module: Module, two_dimensional: bool) -> KerasTensor:
    branches = []
    for sizes in module:
        branch = x
        for size in sizes:
            kernel = ((size or 3) if two_dimensional else 1, size or 3)
            if size:
                branch = norm_relu(convolve(branch, filters // len(module), kernel))
            else:
                branch = layers.MaxPooling2D(kernel, strides=1, padding="same")(branch)
        branches.append(branch)
    return layers.Concatenate()(branches)
