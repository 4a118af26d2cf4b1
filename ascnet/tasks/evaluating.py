"""`ascnet evaluate`: scoring a model on labelled recordings that it has not met."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.inference.formats import write_table
from ascnet.inference.labelling import Labelling
from ascnet.inference.model import load
from ascnet.pipelines.corpora.corpus import spelling_key
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import with_folds
from ascnet.pipelines.corpora.survey import survey
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.storage import write_json, write_text
from ascnet.report.page import evaluation_report
from ascnet.runs.run import METRICS, PREDICTIONS, RECORD, REPORT
from ascnet.scoring.outcomes import Outcome
from ascnet.version import FORMAT_VERSION


def evaluate(model_path: Path, data: str, fold: int | None, out: Path | None) -> dict[str, Any]:
    """Recordings that the model trained on are left out, with the rest of their groups."""
    if out and (out / RECORD).exists():
        raise InputError(f"{out} is a run, whose results would be lost. Choose another --out.")
    model = load(model_path)
    split = model.card.split
    corpus = open_labelled(data, split["group_pattern"], strict=False)
    recordings = list(corpus.recordings)
    if fold is not None:
        corpus = with_folds(survey(corpus)[0], split["folds"], split["seed"])
        recordings = [
            corpus.recordings[i] for i in corpus.side(corpus.chosen_folds(fold)[0], "test")
        ]
    labelling = Labelling(model, recordings)
    scored, trained_on = list(labelling), set(model.card.trained_on)
    met = {one.recording.group for one in scored if one.content.digest in trained_on}
    fresh = [one for one in scored if one.recording.group not in met]
    if not fresh:
        raise InputError(
            f"The model trained on these recordings of {data}, or on others from the same places, "
            "so a score on them would mean nothing. Evaluate it on new recordings."
        )
    if left_out := len(scored) - len(fresh):
        warn(f"Left out {left_out} recordings: the model trained on them or on their groups.")
    spelling = {spelling_key(label): label for label in model.labels}
    rows = [
        replace(r, name=r.title, label=spelling.get(spelling_key(r.label), r.label))
        for r in (one.recording for one in fresh)
    ]
    outcome = Outcome.pooled([(rows, model.labels, np.stack([one.probabilities for one in fresh]))])
    if not outcome.known.any():
        raise InputError(
            f"No label of {data} ({first_few(sorted({row.label for row in rows}))}) is one of the "
            f"model's ({first_few(model.labels)})."
        )
    metrics = {
        "format_version": FORMAT_VERSION,
        "corpus": corpus.name,
        "synthetic": corpus.synthetic,
        **outcome.summary(),
        "left_out_as_trained_on": left_out,
        "skipped": [*corpus.skipped, *labelling.skipped],
    }
    if out:
        write_table(out / PREDICTIONS, outcome.table())
        write_text(out / REPORT, evaluation_report(outcome, metrics))
        write_json(out / METRICS, metrics)
    return metrics
