"""`report.html`. It needs no server and no network; its sounds lie in a folder beside it."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.config.layering import to_toml
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.storage import is_intact, read_json
from ascnet.report.advice import advise, worst_groups
from ascnet.report.cards import Card, render
from ascnet.report.embeddings import CachedMaps, learning_curve, map_points
from ascnet.report.excerpts import Excerpts, as_png
from ascnet.report.summary import describe_refusals, describe_student
from ascnet.runs.run import REPORT, Run
from ascnet.scoring.evaluation import Evaluation
from ascnet.scoring.metrics import reliability
from ascnet.scoring.suspects import Suspect, mistakes

MOST_SUSPECTS, MOST_MISTAKES, MOST_GROUPS = 36, 12, 8
MOST_MATRIX_CLASSES, MOST_CONFUSIONS = 50, 25
CARD_S, POINT_S = 10, 3


def run_report(
    run: Run,
    evaluation: Evaluation,
    metrics: dict[str, Any],
    suspects: Sequence[Suspect] = (),
    survey: Survey | None = None,
) -> str:
    """A run's page, whose excerpts are written into the run. Without `survey` it has no sound."""
    clip = ClipFormat(**run.data.clip)
    excerpts = Excerpts(run.folder / REPORT, clip.rate_hz)
    recordings = {r.title: r for r in survey.corpus.recordings} if survey else {}
    names = {one.row.name for one in suspects[:MOST_SUSPECTS]}
    others = [one for one in mistakes(evaluation) if one.row.name not in names]
    shown = [*suspects[:MOST_SUSPECTS], *others[:MOST_MISTAKES]]
    cards, curve, points = _cards(shown, recordings, excerpts, clip), None, []
    if survey:
        costs = {name: one["multiply_adds"] for name, one in metrics["systems"].items()}
        maps = CachedMaps(run, survey, min(costs, key=costs.__getitem__))
        curve, points = learning_curve(maps), _points(maps, costs[maps.member], cards, excerpts)
    excerpts.remove_stale()
    return _render(
        evaluation,
        metrics,
        cards,
        classes=sorted({row.label for row in run.data.rows}),
        advice=advise(evaluation, run.data.rows, suspects, curve),
        unshown=len(suspects[MOST_SUSPECTS:]),
        points=points,
        curve=curve,
        data=run.data,
        student=list(describe_student(metrics, run.data.clip)),
        settings=to_toml(run.settings),
        losses={name: lines for name in run.settings.members if (lines := _losses(run, name))},
        rounds=[
            _gan_round(fold, path)
            for fold in run.data.folds
            for path in sorted(run.gan_folder(fold).glob("*/round*.json"))
        ],
    )


def evaluation_report(
    evaluation: Evaluation | None,
    metrics: dict[str, Any],
    recordings: Sequence[Recording],
    excerpts: Excerpts,
    clip: ClipFormat,
) -> str:
    """The page of `evaluate`. `recordings` are those that the evaluation's rows are named after.

    There is no evaluation where the data holds only classes that the model lacks.
    """
    refusals = describe_refusals(metrics)
    if not evaluation:
        return render("refusals.html", [], [], m=metrics, title=_title(metrics), refusals=refusals)
    by_title = {recording.title: recording for recording in recordings}
    cards = _cards(mistakes(evaluation)[:MOST_SUSPECTS], by_title, excerpts, clip)
    more = {"advice": advise(evaluation), "refusals": refusals}
    return _render(evaluation, metrics, cards, evaluation.labels, **more)


def _cards(
    shown: Sequence[Suspect],
    recordings: Mapping[str, Recording],
    excerpts: Excerpts,
    clip: ClipFormat,
) -> list[Card]:
    own = [recordings.get(one.row.name) for one in shown]
    return [
        Card(one.row.name, recording, sound, one.row.label, one.predicted, f"{one.confidence:.0%}")
        for one, recording, sound in zip(shown, own, excerpts.of(own, max(CARD_S, clip.seconds)))
    ]


def _points(
    maps: CachedMaps, multiply_adds: int, cards: Sequence[Card], excerpts: Excerpts
) -> list[dict[str, Any]]:
    recordings, titles = maps.survey.corpus.recordings, {card.title for card in cards}
    marked = [index for index, recording in enumerate(recordings) if recording.title in titles]
    places = map_points(maps, multiply_adds, marked)
    sounds = excerpts.of([recordings[index] for index in places], POINT_S, pictures=False)
    return [
        {"x": x, "y": y, "of": recordings[index], "sound": one.sound, "is_marked": index in marked}
        for (index, (x, y)), one in zip(places.items(), sounds)
    ]


def _losses(run: Run, member: str) -> list[tuple[str, list[tuple[int, float]]]]:
    """A line of (epoch, loss) for each network, on training clips and on held-out ones."""
    histories = [
        read_json(path)["history"]
        for fold in run.data.folds
        for path in sorted(run.member_folder(fold, member).glob("seed*.json"))
    ]
    return [
        (kind, points)
        for kind, key in (("blue", "loss"), ("warm", "validation_loss"))
        for history in histories
        if (points := [(n, epoch[key]) for n, epoch in enumerate(history, 1) if key in epoch])
    ]


def _gan_round(fold: int, path: Path) -> dict[str, Any]:
    record, example = read_json(path) | {"fold": fold}, path.with_name(f"{path.stem}-example.npz")
    if is_intact(example):
        with np.load(example) as maps:
            picture = as_png(np.concatenate([maps["real"], maps["generated"]]))
        record["picture"] = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    return record


def _title(metrics: dict[str, Any]) -> str:
    return " + ".join(Path(name).name or name for name in metrics["corpus"].split(" + "))


def _render(
    evaluation: Evaluation,
    metrics: dict[str, Any],
    cards: Sequence[Card],
    classes: Sequence[str],
    **more: Any,
) -> str:
    labels, guesses = evaluation.labels, evaluation.probabilities.argmax(1)
    pairs = Counter((labels[one], labels[guess]) for one, guess in zip(evaluation.truth, guesses))
    confusions = [(*pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    bins = reliability(evaluation.probabilities, evaluation.truth)
    return render(
        "report.html",
        cards,
        classes,
        m=metrics,
        title=_title(metrics),
        labels=labels,
        pairs=pairs,
        has_matrix=len(labels) <= MOST_MATRIX_CLASSES,
        confusions=confusions[:MOST_CONFUSIONS],
        groups=worst_groups(evaluation, MOST_GROUPS),
        reliability=[(one["confidence"], one["correct"]) for one in bins],
        **more,
    )
