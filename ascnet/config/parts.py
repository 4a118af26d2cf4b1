"""The classifiers and augmentations by name, system names, and parts that users add."""

import importlib
import importlib.util
import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ascnet.pipelines.augmentation_settings import BATCH_AUGMENTATIONS
from ascnet.pipelines.features.catalogue import CHANNELS, FEATURES, Feature
from ascnet.pipelines.support.errors import InputError, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])
GENERATORS = {"acgan": "samples from an ACGAN", "cvae": "samples from a CVAE/ACGAN"}
AUGMENTATIONS = {"none": "", **GENERATORS, **BATCH_AUGMENTATIONS}


@dataclass(frozen=True)
class Classifier:
    summary: str
    # (maps, classes, network settings) -> logits; or where in `ascnet.networks` to find that.
    builder: str | Callable[..., Any]
    defaults: dict[str, Any] = field(default_factory=dict)  # over IOA's protocol
    frame_wise: bool = False
    frames_independent: bool = False
    adversary: bool = False

    @property
    def is_external(self) -> bool:
        """Whether building it depends on a user's code or on downloaded weights."""
        return callable(self.builder) or self.builder == "resnet:resnet"

    def build(self, *arguments: Any) -> Any:
        if callable(self.builder):
            return self.builder(*arguments)
        module, name = self.builder.split(":")
        return getattr(importlib.import_module(f"ascnet.networks.{module}"), name)(*arguments)


def _dcnn(summary: str, builder: str, **traits: Any) -> Classifier:
    return Classifier(summary, f"dcnn:{builder}", frame_wise=True, **traits)


def _ours(summary: str, builder: str, network: dict[str, Any], **training: Any) -> Classifier:
    cosine = {"schedule": "cosine", "batch_size": 32, "learning_rate": 3e-3, "weight_decay": 0.05}
    return Classifier(summary, builder, {"network": network, "training": cosine | training})


CLASSIFIERS = {
    "fcnn": Classifier("IOA Table 1: fully convolutional", "convolutional:fcnn"),
    "dcnn": _dcnn("IOA Table 2: frame by frame", "plain", frames_independent=True),
    "dcnn_dct": _dcnn("dcnn with the DCT temporal module", "with_dct"),
    "city_adversary": _dcnn(
        "dcnn with a domain adversary", "plain", frames_independent=True, adversary=True
    ),
    "city_adversary_dct": _dcnn("dcnn with both", "with_dct", adversary=True),
    "inceplstm": _dcnn("dcnn with Inception modules I, I and LSTMs", "inceplstm"),
    "incepgru_v1": _dcnn("dcnn with Inception modules II, II and GRUs", "incepgru_v1"),
    "incepgru_v2": _dcnn("dcnn with Inception modules I, II and GRUs", "incepgru_v2"),
    "incepgru_v3": _dcnn("incepgru_v1 with 2-D convolutions in its modules", "incepgru_v3"),
    "cnn9": Classifier("I2R: four blocks and a dense layer", "convolutional:cnn9"),
    "baseline": Classifier(
        "the challenge's baseline",
        "convolutional:baseline",
        {"training": {"schedule": "constant", "patience": 0}},
    ),
    "compact": _ours("ours: a small residual CNN", "compact:compact", {}, epochs=60, crop_s=2.56),
    "texture": _ours(
        "ours: a dense layer on band statistics",
        "texture:texture",
        {"dense_units": 512},
        epochs=60,
        crop_s=5,
    ),
    "resnet": _ours(
        "a pretrained image ResNet, fine-tuned",
        "resnet:resnet",
        {},
        epochs=20,
        crop_s=2.56,
        batch_size=16,
        learning_rate=1e-3,
    ),
}


@dataclass(frozen=True)
class System:
    """The four parts of a name such as `scalogram-avediff-acgan-dcnn`."""

    feature: str
    channels: str
    augmentations: tuple[str, ...]
    classifier: str

    @classmethod
    def parse(cls, name: str, check: bool = True) -> "System":
        """Without `check`, parts need not be registered: a stored network needs no builder."""
        parts = name.strip().lower().replace("cvae/acgan", "cvae").split("-")
        if len(parts) != 4:
            raise InputError(f"{name!r} is not FEATURE-CHANNELS-AUGMENTATION-CLASSIFIER.")
        feature, channels, augmentation, classifier = parts
        augmentations = tuple(dict.fromkeys(augmentation.split("+")))
        named: list[tuple[str, str, Any]] = [
            ("feature", feature, FEATURES),
            ("channels", channels, CHANNELS),
            *(("augmentation", one, AUGMENTATIONS) for one in augmentations),
            ("classifier", classifier, CLASSIFIERS),
        ]
        for kind, part, known in named:
            if check and part not in known:
                raise InputError(f"Unknown {kind} {part!r} in {name}. {suggestion(part, known)}")
        return cls(feature, channels, tuple(a for a in augmentations if a != "none"), classifier)

    @property
    def generators(self) -> list[str]:
        return [name for name in self.augmentations if name in GENERATORS]

    def __str__(self) -> str:
        augmentation = "+".join(self.augmentations) or "none"
        return f"{self.feature}-{self.channels}-{augmentation}-{self.classifier}"


_BUILT_IN = frozenset([*CLASSIFIERS, *FEATURES, "mel"])
LOADED_PLUGINS: list[str] = []


def register_classifier(name: str) -> Callable[[Function], Function]:
    """Decorate `build(maps, classes)`, which applies Keras layers to maps and returns logits.

    `maps` is a standardised (batch, frames, bands, channels) tensor. The logits are
    (batch, classes), or (batch, frames, classes) to score each frame.
    """

    def register(build: Function) -> Function:
        CLASSIFIERS[_free(name)] = Classifier("yours", lambda maps, n, settings: build(maps, n))
        return build

    return register


def register_feature(name: str) -> Callable[[Function], Function]:
    """Decorate `compute(waveforms, sample_rate)`, written in TensorFlow operations.

    It maps (batch, samples, channels) to (batch, frames, bands, channels).
    """

    def register(compute: Function) -> Function:
        FEATURES[_free(name)] = Feature("yours", name, function=compute)
        return compute

    return register


def load_plugin(source: str) -> None:
    """Import a .py file or a module that registers parts."""
    if source in LOADED_PLUGINS:
        return
    is_file = source.endswith(".py")
    if not (Path(source).is_file() if is_file else importlib.util.find_spec(source)):
        raise InputError(f"The plugin {source} does not exist.")
    if is_file:
        runpy.run_path(source)
    else:
        importlib.import_module(source)
    LOADED_PLUGINS.append(source)


def _free(name: str) -> str:
    if name in _BUILT_IN or not re.fullmatch(r"[a-z0-9_]+", name):
        raise InputError(f"{name!r} is taken, or has more than small letters, digits and _.")
    return name
