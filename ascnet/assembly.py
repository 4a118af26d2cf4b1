"""One Keras model from a run: waveform in, probabilities out."""

import functools
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import ascnet.networks.fast  # registers layers that stored networks name
import ascnet.networks.texture  # noqa: F401
from ascnet.card import Card
from ascnet.folders import is_intact
from ascnet.fusion import Fusion
from ascnet.networks.building import clip_probabilities
from ascnet.networks.layers import registered
from ascnet.parts import System
from ascnet.pipelines.clips import ClipFormat
from ascnet.pipelines.errors import InputError
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.layers import Deltas, FeatureMap, Float32Layer
from ascnet.runs import Run

OUTPUT = "probabilities"
TYPICAL_PERCENTILE = 20


@registered
class Fuse(Float32Layer):
    """The last layer: it fuses the members, and carries the model's card."""

    def __init__(self, fusion: dict[str, Any], card: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fusion, self.card = Fusion(**fusion), Card.from_dict(card)

    def call(self, members: list[tf.Tensor]) -> tf.Tensor:
        return self.fusion.apply(tf.stack(members), self.card.labels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fusion": asdict(self.fusion), "card": self.card.to_dict()}


def assemble(run: Run, fold: int | None, fusion: Fusion) -> keras.Model:
    """A fold's model, or with None the refit's.

    Members without a say are left out, and each distinct feature is computed once.
    """
    fusion = replace(fusion, weights={name: w for name, w in fusion.weights.items() if w})
    card = _card(run, fold, list(fusion.weights))
    clips = keras.Input(card.clip.shape, name=card.clip.input_name)

    @functools.cache
    def maps(spec: MapSpec, deltas: bool) -> keras.KerasTensor:
        return Deltas()(maps(spec, False)) if deltas else FeatureMap(spec.model_dump())(clips)

    members: list[keras.KerasTensor] = []
    for name in fusion.weights:
        front_end, by_seed = run.data.front_ends[name], []
        for path in run.networks(fold, name):
            network = load_keras(path)
            network.name = f"member{len(members)}_{path.stem}"
            by_seed.append(clip_probabilities(network, maps(front_end.spec, front_end.deltas)))
        members.append(keras.layers.Average()(by_seed) if len(by_seed) > 1 else by_seed[0])
    return keras.Model(
        clips, Fuse(asdict(fusion), card.to_dict(), name=OUTPUT)(members), name="ascnet"
    )


def load_keras(path: Path) -> keras.Model:
    """Safe mode builds only Keras's and registered layers, so a file cannot bring code to run."""
    if not is_intact(path):
        raise InputError(f"{path} is damaged. Run the same `train` again to rebuild it.")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError) as error:
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, InputError):
            cause = cause.__context__
        raise InputError(f"{path} cannot be loaded: {str(cause)[:400]}") from error


def _card(run: Run, fold: int | None, members: list[str]) -> Card:
    data, settings = run.data, run.settings
    rows = data.rows if fold is None else [data.rows[i] for i in data.folds[fold].development]
    systems = [System.parse(settings.members[name].system, check=False) for name in members]
    fragile = [system for system in systems if "degrade" not in system.augmentations]
    clip = ClipFormat(**data.clip)
    stereo = [s for s in systems if s.channels != "mono" and not clip.bands]
    relies_on_stereo = any(s in fragile or s.channels != "avediff" for s in stereo)
    bandwidth_hz = np.percentile([row.bandwidth_hz for row in rows], TYPICAL_PERCENTILE)
    return Card(
        labels=sorted({row.label for row in rows}),
        sample_rate=clip.rate_hz if clip.bands else int(clip.rate_hz),
        clip_samples=clip.length,
        channels=clip.channels if clip.bands or stereo else 1,
        bands=clip.bands,
        systems=[str(system) for system in systems],
        licence=data.licence,
        synthetic=data.synthetic,
        needs_stereo=relies_on_stereo
        and bool(np.percentile([int(r.stereo) for r in rows], TYPICAL_PERCENTILE)),
        needs_bandwidth_hz=min(float(bandwidth_hz), clip.rate_hz / 2) if fragile else 0,
        split=settings.split.model_dump(),
        trained_on=sorted({row.digest for row in rows}),
    )
