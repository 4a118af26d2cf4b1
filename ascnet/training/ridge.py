"""The solved head: ridge regression from blocks of values to one-hot labels, then a temperature."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ascnet.config.head import HeadSettings
from ascnet.pipelines.support.errors import InputError
from ascnet.training.held_out import Judge
from ascnet.training.least_squares import Dual, Primal, ReadRows, batches, inner_folds

BLOCKS = ("embedding", "hidden", "inner", "statistics", "stereo")
# The blocks' weights to choose from. The first of these, and of the penalties, is the default.
MIXES = (
    (0.7, 0.7, 1, 0.1, 0.1),
    (1, 0, 0, 0, 0),
    (0.3, 0.3, 1, 1, 0.3),
    (0.1, 0.1, 0.3, 1, 1),
)
# For each row of a typical group, because a group's rows mostly repeat each other.
PENALTIES = (0.1, 0.01, 0.03, 0.3, 1, 3, 10)
DUAL_ROWS, SAMPLE_ROWS = 2000, 1200  # past the first, a sample of rows chooses the mix
VARIANCE_FLOOR = 0.01  # of the block's mean, so that a value that hardly varied cannot dominate


@dataclass(frozen=True)
class Head:
    """`rows @ kernel + bias` are calibrated logits."""

    kernel: np.ndarray  # (values, classes)
    bias: np.ndarray
    held_out_logits: np.ndarray  # (rows, classes), each from a head that never met the row's group
    judged: np.ndarray  # the rows whose class has another group, so that they could be got right
    penalty: float
    block_weights: dict[str, float]
    temperature: float
    mean: np.ndarray  # (rows - mean) * scale gives each block a total variance of about 1
    scale: np.ndarray


@dataclass(frozen=True)
class _Choice:
    mix: dict[str, float]
    penalty: float
    answers: np.ndarray  # held out
    coefficients: np.ndarray


def solve(
    read_rows: ReadRows,
    labels: ArrayLike,
    groups: ArrayLike,
    blocks: Mapping[str, slice],
    settings: HeadSettings | None = None,
    classes: int | None = None,
    is_copy: ArrayLike = False,
) -> Head:
    """Fit a head in which all classes count equally.

    `read_rows` maps ascending row numbers to (rows, values), and is asked for a few thousand at
    most. `labels` are class numbers, below `classes` if that is given, and `groups` say which rows
    are held out together. `blocks` says where the values named in `BLOCKS` lie. `is_copy` marks the
    rows that are degraded copies of others.
    """
    settings, labels = settings or HeadSettings(), np.asarray(labels)
    groups = np.unique(np.asarray(groups), return_inverse=True)[1]
    copies = np.broadcast_to(np.asarray(is_copy, bool), labels.shape)
    judge = Judge(labels, groups, copies, classes or int(labels.max()) + 1)
    mean, scale = _standardisation(read_rows, judge.weights, blocks)

    is_few = len(labels) <= DUAL_ROWS
    sample = np.arange(len(labels)) if is_few else _balanced_sample(judge.weights)
    values = (read_rows(sample) - mean) * scale
    sample_judge = judge if is_few else judge.of_rows(sample)
    choices = list(_choices(values, sample_judge, blocks, settings))
    choice = choices[sample_judge.best([one.answers for one in choices])]
    gains = np.zeros_like(scale)
    for name, block in blocks.items():
        gains[block] = math.sqrt(choice.mix[name] / sum(choice.mix.values()))

    if is_few:
        penalty, answers = choice.penalty, choice.answers
        kernel = gains[:, None] * (values.T @ choice.coefficients)
        errors = judge.targets - (values * gains) @ kernel
        intercept = np.average(errors, axis=0, weights=judge.weights)
    else:
        used, factors = np.flatnonzero(gains), scale * gains
        primal = Primal(
            lambda rows: ((read_rows(rows) - mean) * factors).take(used, axis=1).astype(np.float32),
            judge.targets,
            judge.weights,
            inner_folds(labels, groups),
        )
        # More rows want the same penalty if they are news, and one in proportion if they repeat.
        powers = [0] if settings.penalty else [0.5, 0, 1]
        penalties = [choice.penalty * (len(labels) / len(sample)) ** power for power in powers]
        held_out = primal.held_out(penalties)
        best = judge.best(list(held_out))
        penalty, answers = penalties[best], held_out[best]
        kernel, solution = np.zeros((len(mean), judge.classes)), primal.solution(penalty)
        kernel[used], intercept = solution[:-1], solution[-1]

    temperature = judge.temperature(answers)
    kernel = kernel * (scale * gains)[:, None]
    return Head(
        kernel=(kernel / temperature).astype(np.float32),
        bias=((intercept - mean @ kernel) / temperature).astype(np.float32),
        held_out_logits=(answers / temperature).astype(np.float32),
        judged=judge.judged,
        penalty=float(penalty),
        block_weights=choice.mix,
        temperature=temperature,
        mean=mean,
        scale=scale,
    )


def _standardisation(
    read_rows: ReadRows, weights: np.ndarray, blocks: Mapping[str, slice]
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's mean, and the factor that gives each block a total variance of about 1."""
    origin, sums = read_rows(np.arange(1))[0], np.zeros(())
    for batch in batches(np.arange(len(weights))):
        values = np.subtract(read_rows(batch), origin, dtype=float)
        sums = sums + np.array([weights[batch] @ values, weights[batch] @ values**2])
    mean, square = sums / weights.sum()
    variance, scale = np.maximum(square - mean**2, 0), np.zeros(len(mean), np.float32)
    for block in blocks.values():
        own = variance[block]
        scale[block] = 1 / np.sqrt(len(own) * (own + VARIANCE_FLOOR * own.mean() + 1e-6))
    return (origin + mean).astype(np.float32), scale


def _balanced_sample(weights: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.sort(random.choice(len(weights), SAMPLE_ROWS, False, weights / weights.sum()))


def _choices(
    values: np.ndarray, judge: Judge, blocks: Mapping[str, slice], settings: HeadSettings
) -> Iterator[_Choice]:
    penalties = [settings.penalty] if settings.penalty else np.multiply(PENALTIES, judge.group_size)
    wide = values.astype(float)
    products = {name: wide[:, block] @ wide[:, block].T for name, block in blocks.items()}
    for mix in _mixes(blocks, settings):
        kernel = sum(w / sum(mix.values()) * products[name] for name, w in mix.items() if w)
        dual = Dual(np.asarray(kernel), judge.targets, judge.weights, judge.groups)
        for penalty in penalties:
            yield _Choice(mix, penalty, dual.held_out(penalty), dual.coefficients(penalty))


def _mixes(blocks: Mapping[str, slice], settings: HeadSettings) -> list[dict[str, float]]:
    fixed, mixes = settings.model_dump(exclude_none=True), []
    for weights in MIXES:
        mix = {name: float(fixed.get(name, weights[BLOCKS.index(name)])) for name in blocks}
        if any(mix.values()) and mix not in mixes:
            mixes.append(mix)
    if not mixes:
        raise InputError(f"The head needs a weight above 0 for one of: {', '.join(blocks)}.")
    return mixes
