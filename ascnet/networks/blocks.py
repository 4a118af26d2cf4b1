"""Steps that the classifiers share. Tensors are (batch, frames, bands, channels).

One rule fits every network to a small input: along an axis too short for it, an unpadded
convolution pads, and a pool shrinks to what is left.
"""

import numpy as np
from keras import KerasTensor, layers

from ascnet.networks.fast import BatchNorm

Pair = tuple[int, int]


def convolve(
    x: KerasTensor,
    filters: int,
    kernel: Pair,
    *,
    padded: bool = True,
    stride: int = 1,
    weights: np.ndarray | None = None,
) -> KerasTensor:
    """Without a bias, since batch norm follows."""
    # With fewer frames than its kernel, oneDNN trains a `same` convolution far more slowly.
    is_same = padded and stride == 1 and x.shape[1] >= kernel[0]
    padding = [size // 2 * (padded or length < size) for size, length in zip(kernel, x.shape[1:])]
    if any(padding) and not is_same:
        x = layers.ZeroPadding2D(tuple(padding))(x)
    layer = layers.Conv2D(filters, kernel, stride, "same" if is_same else "valid", use_bias=False)
    x = layer(x)
    if weights is not None:
        layer.set_weights([weights])
    return x


def norm_relu(x: KerasTensor) -> KerasTensor:
    return layers.ReLU()(BatchNorm()(x))


def pool(x: KerasTensor, size: Pair) -> KerasTensor:
    return layers.MaxPooling2D((min(size[0], x.shape[1]), min(size[1], x.shape[2])))(x)


def dense_norm_relu(x: KerasTensor, units: int) -> KerasTensor:
    return norm_relu(layers.Dense(units, use_bias=False)(x))


def by_frame(x: KerasTensor, name: str | None = None) -> KerasTensor:
    """(batch, frames, bands, channels) -> (batch, frames, bands * channels)."""
    return layers.Reshape((x.shape[1], x.shape[2] * x.shape[3]), name=name)(x)


def mean_and_max(x: KerasTensor) -> KerasTensor:
    """(batch, frames, n) -> (batch, 2n): a scene shows in the mean, an event in the maximum."""
    poolings = (layers.GlobalAveragePooling1D, layers.GlobalMaxPooling1D)
    return layers.Concatenate(dtype="float32")(
        [pooling(dtype="float32")(x) for pooling in poolings]
    )


def logits(x: KerasTensor, classes: int) -> KerasTensor:
    return layers.Dense(classes, dtype="float32")(x)
