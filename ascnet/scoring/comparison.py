"""Models' answers for the same labelled recordings, and how they compare."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascnet.scoring.evaluation import Evaluation, Labelled


@dataclass(frozen=True)
class Answers:
    """What one model made of each row."""

    rows: Sequence[Labelled]
    labels: list[str]  # the model's
    probabilities: np.ndarray
    states: np.ndarray  # unknown or silence where it refused to answer, and otherwise empty

    @property
    def is_known(self) -> np.ndarray:
        return np.isin([row.label for row in self.rows], self.labels)

    def evaluation(self, mask: np.ndarray) -> Evaluation:
        rows = [row for row, is_chosen in zip(self.rows, mask) if is_chosen]
        return Evaluation.pooled([(rows, self.labels, self.probabilities[mask])])

    def refusals(self) -> dict[str, Any]:
        """The shares refused: of its own classes, where few should be, and of foreign ones."""
        is_refused, is_known = self.states != "", self.is_known
        truth = np.array([row.label for row in self.rows])

        def share(mask: np.ndarray) -> float | None:
            return float(is_refused[mask].mean()) if mask.any() else None

        return {
            "known_refused": share(is_known),
            "foreign_refused": share(~is_known),
            "foreign_recordings": int((~is_known).sum()),
            "foreign_classes": {c: share(truth == c) for c in np.unique(truth[~is_known]).tolist()},
        }

    def table(self) -> Iterator[list[Any]]:
        rows = self.evaluation(np.ones(len(self.rows), bool)).table()
        return ([*row, state] for row, state in zip(rows, ["refused_as", *self.states.tolist()]))


def compare(models: Mapping[str, Answers], mask: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each model's figures on the rows in `mask`, with the interval of its lead over the first."""
    evaluations = {name: answers.evaluation(mask) for name, answers in models.items()}
    first = next(iter(evaluations.values()))
    return {
        name: {
            **evaluation.headline(),
            "accuracy_interval": evaluation.interval(),
            "lead_interval": evaluation.interval(against=first),
            **models[name].refusals(),
        }
        for name, evaluation in evaluations.items()
    }
