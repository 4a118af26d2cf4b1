"""One Keras model from a run: waveform in, named outputs out."""

import functools
from dataclasses import asdict, replace

import keras
import numpy as np

from ascnet.config.registry import System
from ascnet.inference.card import Card
from ascnet.inference.familiarity import FILE, Familiarity, Fitted
from ascnet.inference.keras_files import Fuse, Levels, load_keras
from ascnet.inference.predictor import FAMILIARITY
from ascnet.networks.building import clip_outputs
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.layers import Deltas, FeatureMap
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import is_intact
from ascnet.runs.run import Run, stage_name
from ascnet.scoring.fusion import Fusion

TYPICAL_PERCENTILE = 20


def assemble(run: Run, fold: int | None, fusion: Fusion) -> keras.Model:
    """A fold's model, or with None the refit's.

    Its outputs are `probabilities`, (batch, classes); `embedding`, (batch, values), which joins the
    members' own; and `level_dbfs`, `variation_db` and, if a member has a reference for this fold,
    `familiarity`, each (batch,). Members of weight 0 are left out, and each distinct feature is
    computed once.
    """
    fusion = replace(fusion, weights={name: w for name, w in fusion.weights.items() if w})
    card = _card(run, fold, list(fusion.weights))
    judge = _familiarity(run, fold, list(fusion.weights))
    card = replace(card, **judge[1].thresholds) if judge else card  # type: ignore[arg-type]
    clips = keras.Input(card.clip.shape, name=card.clip.input_name)

    @functools.cache
    def maps(spec: MapSpec, deltas: bool) -> keras.KerasTensor:
        return Deltas()(maps(spec, False)) if deltas else FeatureMap(spec.model_dump())(clips)

    probabilities, embeddings = [], []
    for number, name in enumerate(fusion.weights):
        front_end, by_seed = run.data.front_ends[name], []
        for path in run.networks(fold, name):
            network = load_keras(path)
            network.name = f"member{number}_{path.stem}"
            by_seed.append(clip_outputs(network, maps(front_end.spec, front_end.deltas)))
        scores = [outputs["probabilities"] for outputs in by_seed]
        probabilities.append(keras.layers.Average()(scores) if len(scores) > 1 else scores[0])
        embeddings.append(by_seed[0]["embedding"])
    outputs = {
        "probabilities": Fuse(asdict(fusion), card.to_dict(), name="probabilities")(probabilities),
        "embedding": keras.layers.Concatenate(name="embedding")(embeddings),
        **Levels(asdict(card.clip), name="levels")(clips),
    }
    if judge:
        spec, arrays = judge[0], list(vars(judge[1].reference).values())
        layer = Familiarity(spec.model_dump(), [one.shape for one in arrays], name=FAMILIARITY)
        outputs[FAMILIARITY] = layer(maps(spec, False))
        layer.set_weights(arrays)
    return keras.Model(clips, outputs, name="ascnet")


def _familiarity(run: Run, fold: int | None, members: list[str]) -> tuple[MapSpec, Fitted] | None:
    """One member's feature and reference. The backbone's is by far the best judge."""
    specs = {name: run.data.front_ends[name].spec for name in members}
    for name in sorted(members, key=lambda name: specs[name].transform != "audioset"):
        if (path := run.member_folder(fold, name) / FILE).exists():
            if not is_intact(path):
                raise InputError(f"{path} is damaged. Delete it and metrics.json, and train again.")
            return specs[name], Fitted.load(path)
    return None


def _card(run: Run, fold: int | None, members: list[str]) -> Card:
    data, settings = run.data, run.settings
    rows = data.rows if fold is None else [data.rows[i] for i in data.folds[fold].development]
    systems = [System.parse(settings.members[name].system, check=False) for name in members]
    fragile = [system for system in systems if not system.augmentations_with("hardens")]
    clip = ClipFormat(**data.clip)
    stereo = [s for s in systems if s.channels != "mono" and not clip.bands]
    relies_on_stereo = any(s in fragile or s.channels != "avediff" for s in stereo)
    bandwidth_hz = np.percentile([row.bandwidth_hz for row in rows], TYPICAL_PERCENTILE)
    unlabelled = (teacher.unlabelled[stage_name(fold)] for teacher in data.teachers.values())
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
        split=settings.split.model_dump(exclude_none=True),
        corpus=settings.corpus.model_dump(mode="json", exclude_none=True),
        trained_on=sorted({row.digest for row in rows}.union(*unlabelled)),
    )
