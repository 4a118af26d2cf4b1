"""Recordings whose label is probably wrong: models that never met them hear another class."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascnet.scoring.evaluation import Evaluation, Labelled


@dataclass(frozen=True)
class Suspect:
    row: Labelled
    predicted: str
    confidence: float  # the probability of `predicted`
    label_probability: float


def mistakes(evaluation: Evaluation) -> list[Suspect]:
    """The rows that got another class than their label, the least probable label first.

    A margin over the likeliest class would miss wrong labels on sounds that are also hard.
    """
    found = [
        Suspect(row, evaluation.labels[p.argmax()], float(p.max()), float(p[truth]))
        for row, p, truth in zip(evaluation.rows, evaluation.probabilities, evaluation.truth)
        if p.argmax() != truth
    ]
    return sorted(found, key=lambda one: one.label_probability)


def find_suspects(held_out: Sequence[Evaluation], corpus: Sequence[Labelled]) -> list[Suspect]:
    """Suspects, likeliest first, by the mean of each recording's scores in `held_out`.

    A model cannot vouch for a class that it lacks, nor for the only group of a class in `corpus`
    once that is held out, so such scores do not count.
    """
    groups = Counter(label for label, _ in {(row.label, row.group) for row in corpus})
    labels = sorted(set().union(*(one.labels for one in held_out)))
    rows: dict[str, Labelled] = {}
    sums: dict[str, np.ndarray] = {}
    for one in held_out:
        columns = np.searchsorted(labels, one.labels)
        for row, scores, known in zip(one.rows, one.probabilities, one.known):
            if known and groups[row.label] > 1:
                rows[row.name] = row
                sums.setdefault(row.name, np.zeros(len(labels)))[columns] += scores
    means = np.array([total / total.sum() for total in sums.values()])
    return mistakes(Evaluation(list(rows.values()), labels, means, np.ones(len(rows), bool)))


def suspects_table(suspects: Sequence[Suspect]) -> Iterator[list[Any]]:
    yield ["filename", "label", "predicted", "label_probability", "group"]
    for one in suspects:
        yield [one.row.name, one.row.label, one.predicted, one.label_probability, one.row.group]
