"""Probabilities beside the truth, for recordings, and the figures that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ascnet.pipelines.support.spreadsheets import class_header
from ascnet.scoring import metrics


class Labelled(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def group(self) -> str: ...
    @property
    def columns(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Evaluation:
    rows: Sequence[Labelled]
    labels: list[str]  # the model's and the rows'
    probabilities: np.ndarray
    known: np.ndarray  # whether the model had the row's class

    @classmethod
    def pooled(
        cls, parts: Sequence[tuple[Sequence[Labelled], Sequence[str], np.ndarray]]
    ) -> Evaluation:
        """From (rows, a model's labels, its probabilities), for models whose labels may differ."""
        rows = [row for own, _, _ in parts for row in own]
        labels = sorted({row.label for row in rows}.union(*(own for _, own, _ in parts)))
        widened, known = [], []
        for own_rows, own_labels, probabilities in parts:
            widened.append(np.zeros((len(own_rows), len(labels))))
            widened[-1][:, np.searchsorted(labels, own_labels)] = probabilities
            known += np.isin([row.label for row in own_rows], own_labels).tolist()
        return cls(rows, labels, np.concatenate(widened), np.array(known, bool))

    @cached_property
    def truth(self) -> np.ndarray:
        return np.searchsorted(self.labels, [row.label for row in self.rows])

    @cached_property
    def correct(self) -> np.ndarray:
        return self.probabilities.argmax(1) == self.truth

    def headline(self, chosen: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """A class that the model lacks counts against accuracy, but has no log loss."""
        probabilities, truth, known = (
            self.probabilities[chosen],
            self.truth[chosen],
            self.known[chosen],
        )
        return {
            "accuracy": metrics.accuracy(probabilities, truth),
            "log_loss": metrics.log_loss(probabilities[known], truth[known])
            if known.any()
            else None,
            "recordings": len(truth),
        }

    def interval(self, against: Evaluation | None = None) -> list[float]:
        """For the accuracy, or for its lead over another evaluation on the same rows."""
        groups = [row.group for row in self.rows]
        if not against and self.correct.min() == self.correct.max():
            # Resampling would claim certainty. This is Clopper and Pearson's bound.
            bound = 0.025 ** (1 / len(set(groups)))
            return [bound, 1.0] if self.correct[0] else [0.0, 1 - bound]
        values = self.correct.astype(float) - (against.correct if against else 0)
        return metrics.interval(values, self.truth, groups)

    def by(self, values: Sequence[str]) -> dict[str, dict[str, Any]]:
        array = np.array(values)
        return {value: self.headline(array == value) for value in sorted(set(values) - {""})}

    def by_class(self) -> dict[str, dict[str, Any]]:
        """With precision and F1. A class that is never the answer has no precision."""
        parts = self.by([row.label for row in self.rows])
        answered = np.bincount(self.probabilities.argmax(1), minlength=len(self.labels)).tolist()
        right = np.bincount(self.truth[self.correct], minlength=len(self.labels)).tolist()
        for label, answers, hits in zip(self.labels, answered, right):
            if part := parts.get(label):
                part["precision"] = hits / answers if answers else None
                part["f1"] = 2 * hits / (answers + part["recordings"])
        return parts

    def summary(self) -> dict[str, Any]:
        by_class = self.by_class()
        return {
            **self.headline(),
            "right": int(self.correct.sum()),
            "accuracy_interval": self.interval(),
            "calibration_error": metrics.calibration_error(self.probabilities, self.truth),
            "groups": len({row.group for row in self.rows}),
            "unknown_classes": sorted(
                {r.label for r, known in zip(self.rows, self.known) if not known}
            ),
            "f1": float(np.mean([part["f1"] for part in by_class.values()])),
            "by_class": by_class,
            "by_city": self.by([row.columns.get("city", "") for row in self.rows]),
            "by_device": self.by([row.columns.get("device", "") for row in self.rows]),
        }

    def table(self) -> Iterator[list[Any]]:
        yield ["filename", "truth", "label", *map(class_header, self.labels)]
        for row, scores in zip(self.rows, self.probabilities):
            yield [row.name, row.label, self.labels[scores.argmax()], *scores.tolist()]
