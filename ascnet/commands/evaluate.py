"""`ascnet evaluate`: scoring and comparing models on labelled recordings that none has met."""

from collections.abc import Mapping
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
from ascnet.inference.card import Card
from ascnet.inference.decisions import Decider
from ascnet.inference.model import Model, load
from ascnet.pipelines.corpora.corpus import Corpus, Recording, spelling_key
from ascnet.pipelines.corpora.groups import with_groups
from ascnet.pipelines.corpora.splits import with_folds
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import digest_of, write_json, write_text
from ascnet.report.summary import print_evaluation
from ascnet.runs.memory import met_recordings
from ascnet.runs.run import METRICS, PREDICTIONS, REPORT
from ascnet.scoring.comparison import Answers, compare
from ascnet.scoring.evaluation import Evaluation
from ascnet.version import FORMAT_VERSION

FILES = (PREDICTIONS, REPORT, METRICS)


def command(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL...", help="Runs or exports. Others are set against the first."
        ),
    ],
    data: options.Data,
    fold: Annotated[int | None, typer.Option(help="Only this fold's test recordings.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write metrics and a report here.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    if out:
        check_output("evaluate", *(out / name for name in FILES))
    opened = {path: load(path) for path in models}
    corpus, recordings, checks = _unmet(opened, data, fold)
    skipped = list(corpus.skipped)
    answers = _answers(opened, recordings, skipped)
    first = answers[str(models[0])]
    metrics = {
        "format_version": FORMAT_VERSION,
        "corpus": corpus.name,
        "synthetic": corpus.synthetic,
        "accuracy": None,
        "log_loss": None,
        "recordings": 0,
        **first.refusals(),
        **checks,
        "skipped": skipped,
    }
    is_shared = np.all([one.is_known for one in answers.values()], axis=0)
    evaluation = first.evaluation(is_shared) if is_shared.any() else None
    if evaluation:
        metrics |= evaluation.summary()
        metrics |= {"models": compare(answers, is_shared)} if len(answers) > 1 else {}
    elif len(answers) > 1:
        raise InputError(f"No class of {corpus.name} is known to all of the models.")
    else:
        warn(f"No label of the data is one of the model's ({first_few(first.labels)}).")
    if out:
        _write(out, metrics, first, evaluation, recordings, opened[models[0]].card)
    print_evaluation(metrics)
    if out:
        print(f"The report is {out / REPORT}.")
    options.exit_if_skipped(skipped)


def _read(data: Sources, card: Card, needs_folds: bool) -> Survey:
    """The corpus, with the classes renamed and the groups found as they were for training."""
    clips = {"map_hop_ms": 1000 / card.sample_rate} if card.bands else {}
    asked = validated(Settings, {"split": card.split, "corpus": card.corpus, "clips": clips})
    survey = read_corpus(data, asked, strict=False)
    corpus = with_groups(survey, asked.split.groups_from_names is not False)
    if needs_folds:
        corpus = with_folds(corpus, asked.split.folds, asked.split.seed)
    return replace(survey, corpus=corpus)


def _unmet(
    models: Mapping[Path, Model], data: Sources, fold: int | None
) -> tuple[Corpus, list[Recording], dict[str, Any]]:
    """The corpus, its recordings whose sound and group no model met, and notes on that check."""
    surveys: dict[str, Survey] = {}
    labels: list[dict[str, str]] = []  # as each model reads them, by title
    met_titles, caveats = set(), []
    for path, model in models.items():
        card = model.card
        if (key := digest_of([card.split, card.corpus, card.bands])) not in surveys:
            surveys[key] = _read(data, card, needs_folds=fold is not None)
        corpus = surveys[key].corpus
        met, unchecked = met_recordings(path, card, surveys[key])
        groups, titles = (np.array(corpus.column(name)) for name in ("group", "title"))
        met_titles.update(titles[np.isin(groups, groups[met])].tolist())
        caveats += [f"{path}: " * (len(models) > 1) + caveat for caveat in unchecked]
        labels.append({one.title: spelling_key(one.label) for one in corpus.recordings})

    corpus = next(iter(surveys.values())).corpus
    wanted = list(corpus.recordings)
    if fold is not None:
        wanted = [wanted[index] for index in corpus.side(corpus.chosen_folds(fold)[0], "test")]
    wanted = [one for one in wanted if all(one.title in own for own in labels)]
    if any(own[one.title] != labels[0][one.title] for one in wanted for own in labels):
        raise InputError("These models rename classes differently, so they cannot be compared.")
    unmet = [one for one in wanted if one.title not in met_titles]
    who = "one of the models" if len(models) > 1 else "the model"
    if not unmet:
        raise InputError(
            f"{who.capitalize()} trained on these recordings of {corpus.name}, on copies of them, "
            "or on others from the same places, so a score on them would mean nothing. Evaluate "
            "it on new recordings."
        )
    if left_out := len(wanted) - len(unmet):
        warn(f"Left out {left_out} recordings: {who} trained on their sound or their groups.")
    return corpus, unmet, {"left_out_as_trained_on": left_out, "not_checked": caveats}


def _answers(
    models: Mapping[Path, Model], recordings: list[Recording], skipped: list[str]
) -> dict[str, Answers]:
    """Each model's answers for the recordings that all of them can read."""
    found = {}
    for path, model in models.items():
        decider, results = Decider(model.card), model.predictor().readable(recordings, skipped)
        found[path] = {one.title: (p.probabilities, decider.state(p)) for one, p in results}
        recordings = [one for one in recordings if one.title in found[path]]
    answers = {}
    for path, model in models.items():
        spelling = {spelling_key(label): label for label in model.labels}
        rows = [
            replace(one, name=one.title, label=spelling.get(spelling_key(one.label), one.label))
            for one in recordings
        ]
        probabilities, states = map(np.array, zip(*(found[path][one.title] for one in recordings)))
        answers[str(path)] = Answers(rows, model.labels, probabilities, states)
    return answers


def _write(
    out: Path,
    metrics: dict[str, Any],
    answers: Answers,
    evaluation: Evaluation | None,
    recordings: list[Recording],
    card: Card,
) -> None:
    from ascnet.report.excerpts import Excerpts
    from ascnet.report.page import evaluation_report

    excerpts = Excerpts(out / REPORT, card.sample_rate, "evaluate")
    page = evaluation_report(evaluation, metrics, recordings, excerpts, card.clip)
    with ExitStack() as stack:  # none is replaced until all are whole
        paths = {name: stack.enter_context(output("evaluate", out / name)) for name in FILES}
        write_table(paths[PREDICTIONS], answers.table())
        write_text(paths[REPORT], page)
        write_json(paths[METRICS], metrics)
    excerpts.remove_stale()
