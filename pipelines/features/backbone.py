"""EfficientAT's MobileNetV3 (Schmid, Koutini and Widmer, 2023), with batch norm folded in."""

import keras
from keras import KerasTensor, layers, ops

from ascnet.pipelines.features.audioset_blocks import PEAK_BLOCKS, POOLED_BLOCKS
from ascnet.pipelines.features.weights import Weights, Widths
from ascnet.pipelines.support.errors import InputError

BANDS = 128
# Each inverted residual's kernel size, stride and activation. The checkpoint gives the widths.
BLOCKS = (
    (3, 1, "relu"),
    (3, 2, "relu"),
    (3, 1, "relu"),
    (5, 2, "relu"),
    (5, 1, "relu"),
    (5, 1, "relu"),
    (3, 2, "hard_swish"),
    (3, 1, "hard_swish"),
    (3, 1, "hard_swish"),
    (3, 1, "hard_swish"),
    (3, 1, "hard_swish"),
    (3, 1, "hard_swish"),
    (5, 2, "hard_swish"),
    (5, 1, "hard_swish"),
    (5, 1, "hard_swish"),
)
PLAIN = {"dtype": "float32"}


def build_backbone(widths: Widths) -> keras.Model:
    """(batch, frames, 128, 1) -> `embedding`, `hidden`, `logits` and `inner`, each (batch, n).

    `inner` is each channel's mean and deviation after some blocks, and its peak over time inside
    others. All weights start at zero.
    """
    (stem,), *block_widths, (last, hidden_width, classes) = widths
    maps = keras.Input((None, BANDS, 1))
    x, inner = _convolution(maps, "stem", stem, "hard_swish", 3, 2), []
    for number, (block, (expanded, squeezed, out)) in enumerate(zip(BLOCKS, block_widths), 1):
        size, stride, activation = block
        y = _convolution(x, f"expand{number}", expanded, activation) if expanded else x
        y = _convolution(y, f"depthwise{number}", None, activation, size, stride)
        if number in PEAK_BLOCKS:
            inner.append(ops.max(ops.mean(y, axis=2, keepdims=True), axis=1, keepdims=True))
        if squeezed:
            gate = _convolution(_mean(y), f"squeeze{number}", squeezed, "relu")
            y *= _convolution(gate, f"excite{number}", y.shape[-1], "sigmoid")
        y = _convolution(y, f"project{number}", out)
        x = x + y if stride == 1 and x.shape[-1] == out else y
        if number in POOLED_BLOCKS:
            mean = _mean(x)
            inner += [mean, ops.sqrt(_mean(ops.square(x - mean)))]
    embedding = _mean(_convolution(x, "last", last, "hard_swish"))  # (batch, 1, 1, width)
    hidden = _convolution(embedding, "hidden", hidden_width, "hard_swish")
    outputs = {
        "embedding": embedding,
        "hidden": hidden,
        "logits": _convolution(hidden, "logits", classes),
        "inner": ops.concatenate(inner, axis=-1),
    }
    flat = {name: ops.squeeze(values, (1, 2)) for name, values in outputs.items()}
    return keras.Model(maps, flat, name="backbone", trainable=False)


def set_weights(backbone: keras.Model, weights: Weights) -> None:
    """Fill a network that was built with the checkpoint's widths."""
    for name, (kernel, bias) in weights.layers.items():
        layer = backbone.get_layer(name)
        if isinstance(layer, layers.DepthwiseConv2D):
            kernel = kernel.swapaxes(2, 3)
        try:
            layer.set_weights([kernel, bias])
        except ValueError as error:
            raise InputError(f"{weights.path} does not fit the backbone: {error}") from error


def _convolution(
    x: KerasTensor,
    name: str,
    width: int | None,
    activation: str | None = None,
    size: int = 1,
    stride: int = 1,
) -> KerasTensor:
    """Depthwise, if it has no width."""
    if stride > 1:  # Keras's `same` would pad one side more than the other
        x = layers.ZeroPadding2D(size // 2, **PLAIN)(x)
    options = {"activation": activation, "name": name, **PLAIN}
    shape = (size, stride, "valid" if stride > 1 else "same")
    if width is None:
        return layers.DepthwiseConv2D(*shape, depthwise_initializer="zeros", **options)(x)
    return layers.Conv2D(width, *shape, kernel_initializer="zeros", **options)(x)


def _mean(x: KerasTensor) -> KerasTensor:
    return ops.mean(x, axis=(1, 2), keepdims=True)
