"""An image ResNet with basic blocks, from weights in torchvision's and timm's layout."""

import functools
import itertools
from pathlib import Path

import numpy as np
import safetensors.numpy
from keras import KerasTensor, layers

from ascnet.config.settings import NetworkSettings
from ascnet.networks.blocks import by_frame, convolve, logits, mean_and_max
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.pipelines.corpora.downloads import is_offline
from ascnet.pipelines.support.errors import InputError

WEIGHTS_FILE = "model.safetensors"


def resnet(maps: KerasTensor, classes: int, settings: NetworkSettings) -> KerasTensor:
    weights = pretrained_weights(settings.pretrained_from)

    def step(x: KerasTensor, name: str, norm: str, stride: int = 1) -> KerasTensor:
        kernel = weights[f"{name}.weight"].transpose(3, 2, 1, 0)  # time is the picture's width
        if x is maps:  # the first channel is a grey picture; others start with no say
            kernel = np.pad(
                kernel.sum(2, keepdims=True), [(0, 0), (0, 0), (0, x.shape[3] - 1), (0, 0)]
            )
        normalisation = BatchNorm(epsilon=1e-5)
        x = convolve(x, kernel.shape[3], kernel.shape[:2], stride=stride, weights=kernel)
        x = normalisation(x)
        parts = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    x = layers.ReLU()(step(maps, "conv1", "bn1", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, settings.stages + 1):
        for block in itertools.count():
            at = f"layer{stage}.{block}"
            if f"{at}.conv1.weight" not in weights:
                break
            stride = 2 if f"{at}.downsample.0.weight" in weights else 1
            inner = layers.ReLU()(step(x, f"{at}.conv1", f"{at}.bn1", stride))
            inner = step(inner, f"{at}.conv2", f"{at}.bn2")
            if stride > 1:
                x = step(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = layers.ReLU()(x + inner)
    x = by_frame(layers.AveragePooling2D((1, x.shape[2]), dtype="float32")(x))
    return logits(Dropout(settings.dropout)(mean_and_max(x)), classes)


@functools.lru_cache(maxsize=1)
def pretrained_weights(source: str) -> dict[str, np.ndarray]:
    path = Path(source).expanduser()
    try:
        if not path.exists():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(source, WEIGHTS_FILE, local_files_only=is_offline()))
        weights = safetensors.numpy.load_file(path / WEIGHTS_FILE if path.is_dir() else path)
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise InputError(
            f"The pretrained network {source} could not be loaded: {error}\nWithout a network "
            f"connection, set network.pretrained_from to a folder that holds its {WEIGHTS_FILE}."
        ) from error
    if not {"conv1.weight", "layer1.0.conv2.weight"} <= weights.keys() or any(
        "conv3" in name or "downsample.2" in name for name in weights
    ):
        raise InputError(f"{source} is not a plain ResNet-18 or ResNet-34 in timm's layout.")
    return weights
