"""Every classifier and augmentation with its traits, system names, and parts that users add."""

import importlib
import importlib.util
import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascnet.pipelines.features.catalogue import CHANNELS, FEATURES, Feature
from ascnet.pipelines.support.errors import InputError, suggestion
from ascnet.tuning.spaces import Range

DROPOUT = {"network.dropout": Range(min=0.1, max=0.5)}
DENSE_UNITS = {"network.dense_units": [256, 512, 1024]}


@dataclass(frozen=True)
class Augmentation:
    """`Augmenter` has a method of the same name, unless it is a generator."""

    summary: str
    generator: bool = False  # a GAN, which adds samples before training starts
    needs_time_axis: bool = True
    needs_whole_clips: bool = False  # so batches cannot be made of single frames
    needs_mel_bands: bool = False
    hardens: bool = False  # the member copes with mono files and missing upper bands
    space: dict[str, Any] = field(default_factory=dict)  # what `tune` searches by default


_GAN_SPACE = {"gan.scene_weight": Range(min=0.3, max=3.0, log=True)}
AUGMENTATIONS = {
    "none": Augmentation(""),
    "vary": Augmentation("shift the bands a little, and colour them as another microphone would"),
    "roll": Augmentation("start at a random frame, and wrap around", needs_whole_clips=True),
    "degrade": Augmentation(
        "at times remove the upper bands or the stereo image", needs_mel_bands=True, hardens=True
    ),
    "mixstyle": Augmentation("mix two clips' band means and deviations", needs_whole_clips=True),
    "mixmask": Augmentation(
        "average with another clip inside one time and one frequency band", needs_whole_clips=True
    ),
    "specaugment": Augmentation("blank one time and one frequency band", needs_whole_clips=True),
    "mixup": Augmentation(
        "mix two clips and their labels",
        needs_time_axis=False,
        space={"augmentation.mixup_alpha": Range(min=0.1, max=1.0, log=True)},
    ),
    "acgan": Augmentation("samples from an ACGAN", generator=True, space=_GAN_SPACE),
    "cvae": Augmentation("samples from a CVAE/ACGAN", generator=True, space=_GAN_SPACE),
}


@dataclass(frozen=True)
class Classifier:
    summary: str
    # (maps, classes, network settings) -> logits; or where in `ascnet.networks` to find that.
    builder: str | Callable[..., Any]
    defaults: dict[str, Any] = field(default_factory=dict)  # settings that differ from IOA's
    space: dict[str, Any] = field(default_factory=dict)  # what `tune` also searches by default
    frame_wise: bool = False  # it gives logits for each frame
    frames_independent: bool = False  # and looks at no other frame for them
    adversary: bool = False
    solved: bool = False  # it is solved in one step, not trained by epochs
    calibrated: bool = False  # it learns its activations' ranges, so it can compute in 8 bits
    pretrained_on: str = ""
    external: bool = False  # building it depends on a user's code or on downloaded weights

    def build(self, *arguments: Any) -> Any:
        if callable(self.builder):
            return self.builder(*arguments)
        module, name = self.builder.split(":")
        return getattr(importlib.import_module(f"ascnet.networks.{module}"), name)(*arguments)


def _dcnn(summary: str, builder: str, **traits: Any) -> Classifier:
    space = DROPOUT | DENSE_UNITS
    if traits.get("adversary"):
        space |= {"network.adversary_weight": Range(min=0.01, max=3.0, log=True)}
        # Not the setting's own default, which every stored member holds, adversary or not.
        traits["defaults"] = {"network": {"adversary_weight": 0.3}}
    return Classifier(summary, f"dcnn:{builder}", space=space, frame_wise=True, **traits)


def _cosine(**training: Any) -> dict[str, Any]:
    cosine = {"schedule": "cosine", "batch_size": 32, "learning_rate": 3e-3, "weight_decay": 0.05}
    return {"training": cosine | training}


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
    "cnn9": Classifier(
        "I2R: four blocks and a dense layer", "convolutional:cnn9", space=DENSE_UNITS
    ),
    "baseline": Classifier(
        "the challenge's baseline",
        "convolutional:baseline",
        {"training": {"schedule": "constant", "patience": 0}},
    ),
    "compact": Classifier(
        "ours: a small residual CNN", "compact:compact", _cosine(epochs=60, crop_s=2.56), DROPOUT
    ),
    "texture": Classifier(
        "ours: a dense layer on band statistics",
        "texture:texture",
        _cosine(epochs=60, crop_s=5) | {"network": {"dense_units": 512}},
        DROPOUT | DENSE_UNITS,
    ),
    "student": Classifier(
        "ours: a CNN and band statistics in 128 kB",
        "student:student",
        _cosine(epochs=100, learning_rate=5e-3) | {"network": {"dropout": 0.1, "filters": 16}},
        calibrated=True,
    ),
    "ridge": Classifier(
        "ours: a linear head that is solved, for the audioset feature",
        "ridge:ridge",
        space={
            "head.penalty": Range(min=0.01, max=100.0, log=True),
            "head.statistics": Range(min=0.03, max=3.0, log=True),
        },
        solved=True,
    ),
    "resnet": Classifier(
        "a pretrained image ResNet, fine-tuned",
        "resnet:resnet",
        _cosine(epochs=20, crop_s=2.56, batch_size=16, learning_rate=1e-3),
        DROPOUT,
        pretrained_on="ImageNet",
        external=True,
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
    def parse(cls, name: str, check: bool = True) -> System:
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

    def augmentations_with(self, trait: str) -> list[str]:
        """The names of its augmentations that have this trait of `Augmentation`."""
        return [name for name in self.augmentations if getattr(AUGMENTATIONS[name], trait)]

    @property
    def outside_data(self) -> list[str]:
        """What its parts were pretrained on."""
        parts = (FEATURES.get(self.feature), CLASSIFIERS.get(self.classifier))
        return [part.pretrained_on for part in parts if part and part.pretrained_on]

    def __str__(self) -> str:
        augmentation = "+".join(self.augmentations) or "none"
        return f"{self.feature}-{self.channels}-{augmentation}-{self.classifier}"


_BUILT_IN = frozenset([*CLASSIFIERS, *FEATURES, "mel"])
LOADED_PLUGINS: list[str] = []


def register_classifier[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """Decorate `build(maps, classes)`, which applies Keras layers to maps and returns logits.

    `maps` is a standardised (batch, frames, bands, channels) tensor. The logits are
    (batch, classes), or (batch, frames, classes) to score each frame.
    """

    def register(build: Function) -> Function:
        CLASSIFIERS[_free(name)] = Classifier(
            "yours", lambda maps, n, _: build(maps, n), external=True
        )
        return build

    return register


def register_feature[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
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
