"""What a record of format 1 left out, worked out by the rules of the release that wrote it."""

import math
import os
from dataclasses import replace
from functools import partial
from typing import Any

from ascnet.config.presets import Preset
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.config.settings import Settings
from ascnet.pipelines.corpora.splits import grouped_folds, in_folds, link, merge_groups
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.storage import digest_of
from ascnet.runs.folders import Record


def with_groups_and_folds(record: Record, survey: Survey, settings: Settings) -> Record:
    """Format 1 kept together only given groups and identical audio, and stored no folds."""
    listed, data, folds = survey.listed, dict(record["data"]), None
    if not listed.folds:
        groups = [r.group or os.path.normpath(r.name) for r in listed.recordings]
        units = link(groups, survey.listed_digests())
        parts = grouped_folds(
            listed.column("label"), units, settings.split.folds, settings.split.seed
        )
        dealt = in_folds(listed, (parts + 1).tolist())
        # Its digest was of the folds that it made. Today's is of the given ones: here, none.
        if data.get("folds") == digest_of([dict(r.sides) for r in dealt.recordings]):
            data["folds"] = digest_of([{}] * len(groups))
        fold_of = dict(zip(listed.column("title"), (parts + 1).tolist()))
        folds = [fold_of[title] for title in survey.corpus.column("title")]
    named = (
        replace(r, group=r.group or os.path.normpath(r.name)) for r in survey.corpus.recordings
    )
    corpus = replace(survey.corpus, recordings=tuple(named))
    corpus = merge_groups(corpus, [content.digest for content in survey.contents])
    return record | {"data": data, "groups": corpus.column("group"), "folds": folds, "notes": []}


def _preset(classifiers: tuple[str, ...], profile: Profile, clip_s: float) -> dict[str, Any]:
    clips = profile.clips(clip_s)
    preset: dict[str, Any] = {
        "split": {"inner_folds": 2 if clips < 4000 else 0},
        "fusion": {"method": "focal", "shrinkage": 100},
        "augmentation": {"mixup_alpha": 0.3},
        "members": {},
    }
    front = "precomputed-mono-mixup"
    if not profile.bands:
        front = f"logmel-{'avediff' if profile.channels > 1 else 'mono'}-mixup+vary+degrade"
        hop_ms = max(min(20, 1000 * clip_s / 64), 1)
        preset["features"] = {"bands": 64, "hop_ms": hop_ms, "window_ms": 32, "range_db": 60}
        if profile.rate_hz <= 96_000:
            preset["clips"] = {"sample_rate_hz": min(int(profile.rate_hz), 32_000)}
    for name in classifiers:
        most, crops, fewest = BUDGETS[name]
        training = {"epochs": max(min(most, math.ceil(crops / clips)), fewest), "crops_per_clip": 1}
        preset["members"][name] = {"system": f"{front}-{name}", "training": training}
    return preset


BUDGETS = {"texture": (150, 50_000, 20), "compact": (150, 56_000, 20), "resnet": (40, 20_000, 6)}
PRESETS = {
    "auto": Preset("", partial(_preset, ("texture", "compact"))),
    "pretrained": Preset("", partial(_preset, ("texture", "compact", "resnet"))),
}


def with_old_defaults(request: Request) -> Request:
    """Format 1 stored no request, so its runs are recognised by what a request then came to."""
    layers = [{"network": {"adversary_weight": 0.1}}, *request.layers]
    return replace(request, presets=PRESETS, layers=layers)
