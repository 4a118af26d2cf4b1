"""`run.json` and `job.json`: what work a folder holds, and taking that work up again.

A stored run goes on with the settings, groups and folds that it began with, whatever today's
defaults would choose.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascnet.config.experiment import Experiment, resolve, with_groups_and_folds
from ascnet.config.layering import validated
from ascnet.config.presets import PRESETS
from ascnet.config.request import Request
from ascnet.config.settings import Settings
from ascnet.pipelines.corpora.columns import column_name
from ascnet.pipelines.corpora.splits import in_folds
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import digest_of
from ascnet.runs import migrations
from ascnet.runs.folders import STAGING, Layout, Record, read_record

RUNS = Path("runs")


def find_or_plan(
    survey: Survey, request: Request, out: Path | None, layout: Layout, overwrite: bool
) -> tuple[Experiment, Record, Path]:
    """The experiment that the request began earlier, or else a new one; its record; its folder.

    Without `out`, the same request finds its folder in `runs/` again, and another never does.
    """
    name = re.sub(r"[^\w-]+", "_", Path(survey.corpus.name).stem) or "run"
    for folder, stored in _stored([out] if out else sorted(RUNS.glob(f"{name}-*")), layout):
        if experiment := _resumed(stored, survey, request):
            if not overwrite:
                return experiment, stored, folder
            out = folder
    experiment = Experiment.plan(with_groups_and_folds(survey, request.run_settings()), request)
    record = record_of(experiment)
    return experiment, record, out or RUNS / f"{name}-{digest_of(record)[:6]}"


def record_of(experiment: Experiment) -> Record:
    survey, corpus = experiment.survey, experiment.survey.corpus
    return {
        "settings": experiment.settings.model_dump(mode="json"),
        "data": _data_identity(survey, experiment.settings),
        "request": _as_stored(experiment.request),
        "groups": corpus.column("group"),
        # The fold that tests each recording, or 0, unless the corpus has folds of its own.
        "folds": None
        if survey.listed.folds
        else [next((n for n, s in r.sides.items() if s == "test"), 0) for r in corpus.recordings],
        "notes": corpus.notes,
    }


def _stored(folders: Iterable[Path], layout: Layout) -> Iterable[tuple[Path, Record]]:
    for folder in folders:
        for path in (folder / STAGING / layout.record, folder / layout.record):
            with suppress(OSError, InputError):  # `claimed` names a damaged record
                yield folder, read_record(path)


def _resumed(record: Record, survey: Survey, request: Request) -> Experiment | None:
    """The stored experiment, if this request on this data is the one that began it."""
    settings = validated(Settings, record["settings"])
    if "audio" not in record["data"]:  # written by `fuse`
        return None
    if "request" not in record:
        record = migrations.with_groups_and_folds(record, survey, settings)
    if record["data"] != _data_identity(survey, settings):
        return None
    if len(record["groups"]) != len(survey.contents):
        return None
    recordings = (replace(r, group=g) for r, g in zip(survey.corpus.recordings, record["groups"]))
    corpus = replace(survey.corpus, recordings=tuple(recordings), notes=tuple(record["notes"]))
    survey = replace(
        survey, corpus=in_folds(corpus, record["folds"]) if record["folds"] else corpus
    )
    if record.get("request") == _as_stored(request):
        return Experiment.of(survey, request, settings)
    # Another request is the same work if it comes to the same settings.
    by_name = replace(request, presets={"auto": PRESETS["pretrained"]})
    for alike in (replace(request, presets={}), by_name, migrations.with_old_defaults(request)):
        with suppress(InputError):
            if resolve(survey, alike) == settings:
                return Experiment.of(survey, alike, settings)
    return None


def _data_identity(survey: Survey, settings: Settings) -> dict[str, Any]:
    domains = (column_name(member.network.domain) for member in settings.members.values())
    return survey.identity({"city", "device", *domains})


def _as_stored(request: Request) -> Any:
    layers = ({k: v for k, v in layer.items() if k != "tune"} for layer in request.layers)
    return json.loads(
        json.dumps([request.names, list(filter(None, layers)), request.epoch_cap], default=str)
    )
