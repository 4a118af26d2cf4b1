"""Finding the backbone's checkpoint, and turning its tensors into the kernels of our layers."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ascnet.pipelines.corpora.downloads import Archive, corpora_folder, download
from ascnet.pipelines.features.state_dicts import read_state_dict
from ascnet.pipelines.support.errors import InputError, first_few

OFFICIAL = Archive(
    "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1/mn04_as_mAP_432.pt",
    "mn04_as_mAP_432.pt",
    4_066_513,
    "sha256:899a8c6217063f6941793102a2780b3dd788ab11fce468d9cf5f0577c453321c",
)
RESIDUAL_BLOCKS = range(1, 16)
NORM_EPSILON = 1e-3
Tensors = dict[str, np.ndarray]
Widths = tuple[tuple[int, ...], ...]


class NoWeightsError(InputError):
    """No checkpoint was named, and the makers' cannot be downloaded."""


@dataclass(frozen=True, eq=False)
class Weights:
    """A checkpoint. `layers` has each layer's kernel and bias, with batch norm folded in.

    A kernel is (frames, bands, inputs, outputs); a depthwise one has one input.
    """

    path: Path
    digest: str
    layers: dict[str, tuple[np.ndarray, np.ndarray]]

    @property
    def widths(self) -> Widths:
        """The stem's; each block's expansion, squeeze and output (0 if absent); the last three."""
        blocks = [[f"{p}{n}" for p in ("expand", "squeeze", "project")] for n in RESIDUAL_BLOCKS]
        return tuple(
            tuple(len(self.layers[name][1]) if name in self.layers else 0 for name in names)
            for names in (["stem"], *blocks, ["last", "hidden", "logits"])
        )


def checkpoint_path() -> Path:
    """The file that ASCNET_WEIGHTS names, or else the makers', which is downloaded once."""
    if named := os.environ.get("ASCNET_WEIGHTS"):
        if not (path := Path(named).expanduser()).is_file():
            raise InputError(f"ASCNET_WEIGHTS names {path}, which is not a file.")
        return path
    try:
        return download(OFFICIAL, corpora_folder() / "weights", fail_fast=True)
    except (InputError, OSError) as error:
        raise NoWeightsError(
            f"The pretrained weights cannot be had. {error}\nSet ASCNET_WEIGHTS to a copy of "
            f"{OFFICIAL.name}, or train without weights: --system scratch."
        ) from error


def load_weights(expected: str = "") -> Weights:
    """The checkpoint at `checkpoint_path`, which must have the `expected` digest if one is given.

    One that is damaged or holds code is refused.
    """
    path = checkpoint_path()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if expected not in ("", digest):
        raise InputError(
            f"This run began with other weights than {path}. Set ASCNET_WEIGHTS to the file whose "
            f"SHA-256 starts with {expected}, or train a new run."
        )
    return _read(path, digest)


@functools.lru_cache(maxsize=2)
def _read(path: Path, digest: str) -> Weights:
    tensors = {
        name: tensor.astype(np.float32)
        for name, tensor in read_state_dict(path).items()
        if not str(name).endswith("num_batches_tracked")
    }
    try:
        with np.errstate(all="ignore"):
            layers = _take_layers(tensors)
        if tensors:
            raise ValueError(f"it also holds {first_few(list(map(str, tensors)), limit=3)}")
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not one of EfficientAT's MobileNets: {cause}.") from error
    if not all(np.isfinite(part).all() for layer in layers.values() for part in layer):
        raise InputError(f"{path} is damaged: some of its weights are not finite.")
    return Weights(path, digest, layers)


def _take_layers(tensors: Tensors) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Removes from `tensors` what it uses."""
    layers = {"stem": _convolution(tensors, "features.0")}
    for block in RESIDUAL_BLOCKS:
        stages = [f"features.{block}.block.{stage}" for stage in range(4)]
        convolutions = [stage for stage in stages if f"{stage}.0.weight" in tensors]
        parts = ["expand"] * (len(convolutions) > 2) + ["depthwise", "project"]
        for part, stage in zip(parts, convolutions + stages[len(convolutions) :]):
            layers[f"{part}{block}"] = _convolution(tensors, stage)
        gate = f"{stages[len(parts) - 1]}.conc_se_layers.0"
        if f"{gate}.fc1.weight" in tensors:
            layers[f"squeeze{block}"] = _linear(tensors, f"{gate}.fc1")
            layers[f"excite{block}"] = _linear(tensors, f"{gate}.fc2")
    return layers | {
        "last": _convolution(tensors, "features.16"),
        "hidden": _linear(tensors, "classifier.2"),
        "logits": _linear(tensors, "classifier.5"),
    }


def _convolution(tensors: Tensors, name: str) -> tuple[np.ndarray, np.ndarray]:
    kernel = tensors.pop(f"{name}.0.weight").transpose(3, 2, 1, 0)  # theirs has bands first
    gain, shift, mean, variance = (
        tensors.pop(f"{name}.1.{part}")
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + NORM_EPSILON)
    return kernel * scale, shift - mean * scale


def _linear(tensors: Tensors, name: str) -> tuple[np.ndarray, np.ndarray]:
    return tensors.pop(f"{name}.weight").T[None, None], tensors.pop(f"{name}.bias")
