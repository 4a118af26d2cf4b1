"""Judging a head's answers for held-out groups: which candidate is best, and how sure to be."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

DEFAULT_TEMPERATURE = 0.07  # where no class has a group to spare
TEMPERATURES = (1e-5, 10)
STANDARD_ERRORS = 0.5
COPY_WEIGHT = 0.1


class Judge:
    """Rows with class numbers and group numbers. Every class counts equally.

    A row that `is_copy` of another weighs less and is not judged, since real clips are not like it.
    """

    def __init__(
        self, labels: np.ndarray, groups: np.ndarray, is_copy: np.ndarray, classes: int
    ) -> None:
        self.labels, self.groups, self.is_copy, self.classes = labels, groups, is_copy, classes
        sizes = np.where(is_copy, COPY_WEIGHT, 1)
        counts = np.bincount(labels, sizes)
        self.weights = sizes * sizes.sum() / np.count_nonzero(counts) / counts[labels]
        self.group_size = float(np.median(np.bincount(groups, sizes)[groups]))
        self.targets = np.eye(classes, dtype=np.float32)[labels]
        pairs = np.unique(groups * classes + labels)
        self.judged = (np.bincount(pairs % classes)[labels] > 1) & ~is_copy
        self._shares = self.weights[self.judged] / self.weights[self.judged].sum()
        self._own_groups = np.unique(groups[self.judged], return_inverse=True)[1]

    def of_rows(self, rows: np.ndarray) -> Judge:
        return Judge(self.labels[rows], self.groups[rows], self.is_copy[rows], self.classes)

    def temperature(self, answers: np.ndarray) -> float:
        """What to divide (rows, classes) answers by, for the least log loss."""
        if not self.judged.any():
            return DEFAULT_TEMPERATURE
        found = minimize_scalar(
            lambda log: self._shares @ self._losses(answers / math.exp(log)),
            bounds=np.log(TEMPERATURES),
            options={"xatol": 0.02},
        )
        return math.exp(found.x)

    def best(self, candidates: list[np.ndarray]) -> int:
        """The candidate whose log loss is most surely below the first's, or else the first.

        A few groups would favour some candidate by luck, so each gain is marked down by
        a part of its standard error.
        """
        if not self.judged.any():
            return 0
        losses = np.array([self._losses(one / self.temperature(one)) for one in candidates])
        gains = losses[0] - losses
        means = gains @ self._shares
        by_group = [
            np.bincount(self._own_groups, g) for g in (gains - means[:, None]) * self._shares
        ]
        return int(np.argmax(means - STANDARD_ERRORS * np.linalg.norm(by_group, axis=1)))

    def _losses(self, logits: np.ndarray) -> np.ndarray:
        """Log loss of each judged row, with labels in some doubt.

        By the rule of succession, n groups that are all right leave a chance of 1 / (n + 2) that
        the next is wrong. Without that doubt, they would drive the temperature to zero.
        """
        doubt = 1 / (self._own_groups.max() + 3)
        logits = logits[self.judged]
        logits = logits - logits.max(axis=1, keepdims=True)
        own = logits[np.arange(len(logits)), self.labels[self.judged]]
        others = (logits.sum(axis=1) - own) / (self.classes - 1)
        return np.log(np.exp(logits).sum(axis=1)) - (1 - doubt) * own - doubt * others
