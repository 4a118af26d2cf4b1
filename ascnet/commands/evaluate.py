"""`ascnet evaluate`: scoring a model on labelled recordings that it has not met."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from ascnet.commands import options
from ascnet.inference.model import load
from ascnet.pipelines.corpora.corpus import spelling_key
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import merge_groups, with_folds
from ascnet.pipelines.corpora.survey import survey_corpus
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import write_json, write_text
from ascnet.report.summary import print_score, print_table, score_row
from ascnet.runs.run import METRICS, PREDICTIONS, RECORD, REPORT
from ascnet.scoring.evaluation import Evaluation
from ascnet.version import FORMAT_VERSION


def command(
    model: options.ModelPath,
    data: options.Data,
    fold: Annotated[int | None, typer.Option(help="Only this fold's test recordings.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics and a report here.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    metrics = evaluate(model, data, fold, out)
    rows = [score_row(name, figures) for name, figures in metrics["by_class"].items()]
    print_table(["class", "accuracy", "log loss"], rows)
    print_score(metrics)
    if out:
        print(f"The report is {out / REPORT}.")
    options.exit_if_skipped(metrics["skipped"])


def evaluate(model_path: Path, data: str, fold: int | None, out: Path | None) -> dict[str, Any]:
    """Recordings that the model trained on are left out, with the rest of their groups."""
    if out and (out / RECORD).exists():
        raise InputError(f"{out} is a run, whose results would be lost. Choose another --out.")
    model = load(model_path)
    split = model.card.split
    corpus = open_labelled(data, split["group_pattern"], strict=False)
    recordings = list(corpus.recordings)
    if fold is not None:
        corpus = with_folds(
            merge_groups(survey_corpus(corpus, model.card.clip.rate_hz).corpus),
            split["folds"],
            split["seed"],
        )
        recordings = [
            corpus.recordings[i] for i in corpus.side(corpus.chosen_folds(fold)[0], "test")
        ]
    skipped, trained_on = list(corpus.skipped), set(model.card.trained_on)
    scored = list(model.predictor().readable(recordings, skipped))
    met = {r.group or r.name for r, one in scored if one.content.digest in trained_on}
    fresh = [(r, one) for r, one in scored if (r.group or r.name) not in met]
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
        for r, _ in fresh
    ]
    evaluation = Evaluation.pooled(
        [(rows, model.labels, np.stack([one.probabilities for _, one in fresh]))]
    )
    if not evaluation.known.any():
        raise InputError(
            f"No label of {data} ({first_few(sorted({row.label for row in rows}))}) is one of the "
            f"model's ({first_few(model.labels)})."
        )
    metrics = {
        "format_version": FORMAT_VERSION,
        "corpus": corpus.name,
        "synthetic": corpus.synthetic,
        **evaluation.summary(),
        "left_out_as_trained_on": left_out,
        "skipped": skipped,
    }
    if out:
        from ascnet.report.page import evaluation_report

        write_table(out / PREDICTIONS, evaluation.table())
        write_text(out / REPORT, evaluation_report(evaluation, metrics))
        write_json(out / METRICS, metrics)
    return metrics
