"""Weighted ridge regression with a free intercept, and its answers for held-out groups."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

ReadRows = Callable[[np.ndarray], np.ndarray]  # row numbers -> (rows, values)
BATCH_ROWS = 2048
INNER_FOLDS = 4
LEAST_PENALTY_PER_ROW = 3e-7  # to outweigh the rounding of a float32 Gram matrix
FREE_INTERCEPT = 1e5  # as a constant in the kernel, so large that the penalty leaves it alone


def batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[first : first + BATCH_ROWS] for first in range(0, len(rows), BATCH_ROWS))


class Dual:
    """For few rows. One decomposition of their inner products serves every penalty and group."""

    def __init__(
        self, products: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None:
        self._roots, self._targets = np.sqrt(weights)[:, None], targets
        kernel = (products + FREE_INTERCEPT) * self._roots * self._roots.T
        self._values, self._vectors = np.linalg.eigh(kernel)
        self._projected = self._vectors.T @ (self._roots * targets)
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)[groups]
        self._groups_by_size = [order[sizes[order] == n].reshape(-1, n) for n in np.unique(sizes)]

    def coefficients(self, penalty: float) -> np.ndarray:
        """(rows, classes). The kernel is the rows' sum, weighted by these."""
        return self._roots * (self._vectors @ (self._projected / (self._values + penalty)[:, None]))

    def held_out(self, penalty: float) -> np.ndarray:
        """(rows, classes): each row's answer from the regression that lacks its group.

        With G the inverse of the penalised kernel, a group g's residuals are inv(G[g, g]) G[g] y.
        """
        halves = self._vectors / np.sqrt(self._values + penalty)
        residuals = self.coefficients(penalty) / self._roots
        for members in self._groups_by_size:  # (groups, size)
            own = halves[members]
            residuals[members] = np.linalg.solve(own @ own.swapaxes(1, 2), residuals[members])
        return self._targets - residuals / self._roots


class Primal:
    """For many rows. It reads them in batches, and keeps a Gram matrix for each inner fold."""

    def __init__(
        self, read_rows: ReadRows, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> None:
        self._read_rows, self._shape = read_rows, targets.shape
        self._folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        width = self._with_ones(np.arange(1)).shape[1]
        self._grams = [np.zeros((width, width), np.float32, "F") for _ in self._folds]
        self._moments = np.zeros((len(self._folds), width, targets.shape[1]), np.float32)
        for rows, gram, moments in zip(self._folds, self._grams, self._moments):
            for batch in batches(rows):
                roots = np.sqrt(weights[batch, None]).astype(np.float32)
                weighted = self._with_ones(batch) * roots
                linalg.blas.ssyrk(
                    1, weighted.T, 1, gram, overwrite_c=True
                )  # adds to the upper half
                moments += weighted.T @ (roots * targets[batch])

    def solution(self, penalty: float, without_fold: int | None = None) -> np.ndarray:
        """(values + 1, classes): the kernel, then the intercept."""
        used = [fold for fold in range(len(self._folds)) if fold != without_fold]
        gram = np.zeros_like(self._grams[0])
        for fold in used:
            gram += self._grams[fold]
        penalties = np.full(len(gram), max(penalty, LEAST_PENALTY_PER_ROW * self._shape[0]))
        penalties[-1] /= FREE_INTERCEPT
        gram[np.diag_indices_from(gram)] += penalties
        factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, self._moments[used].sum(axis=0), check_finite=False)

    def held_out(self, penalties: list[float]) -> np.ndarray:
        """(penalties, rows, classes): each row's answer from the regression that lacks its fold."""
        answers = np.empty((len(penalties), *self._shape), np.float32)
        for fold, rows in enumerate(self._folds):
            solutions = np.array([self.solution(penalty, fold) for penalty in penalties])
            for batch in batches(rows):
                answers[:, batch] = self._with_ones(batch) @ solutions
        return answers

    def _with_ones(self, rows: np.ndarray) -> np.ndarray:
        return np.pad(self._read_rows(rows), [(0, 0), (0, 1)], constant_values=1)


def inner_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A fold for each row. Groups are dealt out class by class, so that no fold takes a class."""
    _, firsts = np.unique(groups, return_index=True)
    places = np.lexsort((-np.bincount(groups), labels[firsts])).argsort()
    return (places % INNER_FOLDS)[groups]
