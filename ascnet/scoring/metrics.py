"""Metrics over (rows, classes) probabilities and the true class of each row, by number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10
RESAMPLES = 2000


def class_weights(truth: np.ndarray) -> np.ndarray:
    """A weight per row, such that each class has an equal share of a total of 1."""
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return 1 / (counts[classes] * len(counts))


def accuracy(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean of class-wise accuracies."""
    return min(1.0, float(class_weights(truth) @ (probabilities.argmax(1) == truth)))


def log_loss(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None
) -> float:
    of_truth = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    return float(np.average(-np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)), weights=weights))


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
    """Confidence against the share correct, for the top label, in bins of equal count."""
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == truth
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(CALIBRATION_BINS, len(truth)))
    return [
        {
            "confidence": float(confidence[b].mean()),
            "correct": float(correct[b].mean()),
            "count": len(b),
        }
        for b in bins
    ]


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    bins = reliability(probabilities, truth)
    return sum(abs(b["confidence"] - b["correct"]) * b["count"] for b in bins) / len(truth)


def interval(values: np.ndarray, truth: np.ndarray, groups: Sequence[str]) -> list[float]:
    """A 95 % interval for the mean of class-wise means of `values`, resampling whole groups.

    Clips of one place are not independent, so resampling clips would give too narrow an interval.
    """
    from scipy import sparse

    cells = (np.unique(groups, return_inverse=True)[1], np.unique(truth, return_inverse=True)[1])
    sums = sparse.csr_array((values.astype(float), cells))  # (groups, classes)
    counts = sparse.csr_array((np.ones(len(truth)), cells))
    random, size, means = np.random.default_rng(0), counts.shape[0], []
    for _ in range(RESAMPLES // 50):
        draws = np.stack(
            [np.bincount(row, minlength=size) for row in random.integers(size, size=(50, size))]
        )
        drawn = draws @ counts
        means += list((draws @ sums / np.maximum(drawn, 1)).sum(1) / (drawn > 0).sum(1))
    return np.percentile(means, [2.5, 97.5]).tolist()
