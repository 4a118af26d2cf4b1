"""`ascnet evaluate`: scoring a model on labelled recordings that it has not met."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from ascnet.commands import options
from ascnet.config.experiment import Sources, read_corpus
from ascnet.config.layering import validated
from ascnet.config.settings import Settings
from ascnet.inference.model import Model, load
from ascnet.pipelines.corpora.corpus import Recording, spelling_key
from ascnet.pipelines.corpora.groups import with_groups
from ascnet.pipelines.corpora.splits import with_folds
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import write_json, write_text
from ascnet.report.summary import print_score, print_table, score_row
from ascnet.runs.memory import met_recordings
from ascnet.runs.run import METRICS, PREDICTIONS, REPORT
from ascnet.scoring.evaluation import Evaluation
from ascnet.version import FORMAT_VERSION

FILES = (PREDICTIONS, REPORT, METRICS)


def command(
    model: options.ModelPath,
    data: options.Data,
    fold: Annotated[int | None, typer.Option(help="Only this fold's test recordings.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics and a report here.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    if out:
        check_output("evaluate", *(out / name for name in FILES))
    opened = load(model)
    survey = _read(data, opened, needs_folds=fold is not None)
    met, caveats = met_recordings(model, opened.card, survey)
    recordings, left_out = _unmet(survey, met, fold)
    skipped = list(survey.corpus.skipped)
    evaluation = _evaluate(opened, recordings, skipped)
    metrics = {
        "format_version": FORMAT_VERSION,
        "corpus": survey.corpus.name,
        "synthetic": survey.corpus.synthetic,
        **evaluation.summary(),
        "left_out_as_trained_on": left_out,
        "not_checked": caveats,
        "skipped": skipped,
    }
    if out:
        _write(evaluation, metrics, recordings, opened, out)
    rows = [score_row(name, figures) for name, figures in metrics["by_class"].items()]
    print_table(["class", "accuracy", "log loss"], rows)
    print_score(metrics)
    print(*caveats, *([f"The report is {out / REPORT}."] if out else []), sep="\n")
    options.exit_if_skipped(skipped)


def _read(data: Sources, model: Model, needs_folds: bool) -> Survey:
    """The corpus, with the classes renamed and the groups found as they were for training."""
    card = model.card
    clips = {"map_hop_ms": 1000 / card.sample_rate} if card.bands else {}
    asked = validated(Settings, {"split": card.split, "corpus": card.corpus, "clips": clips})
    survey = read_corpus(data, asked, strict=False)
    corpus = with_groups(survey, asked.split.groups_from_names is not False)
    if needs_folds:
        corpus = with_folds(corpus, asked.split.folds, asked.split.seed)
    return replace(survey, corpus=corpus)


def _unmet(survey: Survey, met: np.ndarray, fold: int | None) -> tuple[list[Recording], int]:
    """The recordings to score, and how many are left out with the groups of those in `met`."""
    corpus, groups = survey.corpus, np.array(survey.corpus.column("group"))
    wanted = (
        np.arange(len(groups)) if fold is None else corpus.side(*corpus.chosen_folds(fold), "test")
    )
    unmet = wanted[~np.isin(groups[wanted], groups[met])]
    if not len(unmet):
        raise InputError(
            f"The model trained on these recordings of {corpus.name}, on copies of them, or on "
            "others from the same places, so a score on them would mean nothing. Evaluate it on "
            "new recordings."
        )
    if left_out := len(wanted) - len(unmet):
        warn(f"Left out {left_out} recordings: the model trained on their sound or their groups.")
    return [corpus.recordings[index] for index in unmet], left_out


def _evaluate(model: Model, recordings: list[Recording], skipped: list[str]) -> Evaluation:
    spelling = {spelling_key(label): label for label in model.labels}
    if not any(spelling_key(recording.label) in spelling for recording in recordings):
        raise InputError(
            f"No label of the data ({first_few(sorted({r.label for r in recordings}))}) is one of "
            f"the model's ({first_few(model.labels)})."
        )
    rows, probabilities = [], []
    for recording, prediction in model.predictor().readable(recordings, skipped):
        label = spelling.get(spelling_key(recording.label), recording.label)
        rows.append(replace(recording, name=recording.title, label=label))
        probabilities.append(prediction.probabilities)
    return Evaluation.pooled([(rows, model.labels, np.stack(probabilities))])


def _write(
    evaluation: Evaluation,
    metrics: dict[str, Any],
    recordings: list[Recording],
    model: Model,
    out: Path,
) -> None:
    from ascnet.report.excerpts import Excerpts
    from ascnet.report.page import evaluation_report

    excerpts = Excerpts(out / REPORT, model.card.sample_rate, "evaluate")
    page = evaluation_report(evaluation, metrics, recordings, excerpts, model.card.clip)
    with ExitStack() as stack:  # none is replaced until all are whole
        paths = {name: stack.enter_context(output("evaluate", out / name)) for name in FILES}
        write_table(paths[PREDICTIONS], evaluation.table())
        write_text(paths[REPORT], page)
        write_json(paths[METRICS], metrics)
    excerpts.remove_stale()
