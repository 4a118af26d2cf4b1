"""Fusing members' scores, and fitting the fusion and its calibration on held-out clips."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # it loads a submodule at first use, so predicting waits for none
import tensorflow as tf

from ascnet.config.settings import FusionSettings
from ascnet.scoring.metrics import accuracy, class_weights, log_loss
from ascnet.scoring.scores import per_recording

FLOOR = 1e-12
OFFSET_PENALTY = 1e-6
LARGEST_WEIGHT = 10  # FoCal has no minimum where the held-out clips can all be got right
TEMPERATURES = (0.2, 20)
TEMPERATURE_PRIOR = 1.0  # worth this many recordings, towards 1


@dataclass(frozen=True)
class Fusion:
    method: str
    weights: dict[str, float]  # by member
    offsets: dict[str, float]  # by label; 0 for those not listed
    temperature: float = 1.0

    def apply(self, members: tf.Tensor, labels: list[str]) -> tf.Tensor:
        """(members, clips, classes) -> (clips, classes), both of probabilities."""
        weights = tf.constant(list(self.weights.values()), tf.float32)[:, None, None]
        if self.method == "focal":
            logits = tf.reduce_sum(weights * tf.math.log(tf.maximum(members, FLOOR)), axis=0)
        else:
            logits = tf.math.log(tf.maximum(tf.reduce_sum(weights * members, axis=0), FLOOR))
        offsets = [self.offsets.get(label, 0.0) for label in labels]
        return tf.nn.softmax((logits + offsets) / self.temperature)


@dataclass(frozen=True)
class HeldOut:
    """Members' scores for clips that none of the networks that gave them trained on."""

    members: list[str]
    labels: list[str]
    scores: np.ndarray  # (members, clips, classes)
    owners: np.ndarray  # each clip's recording
    truth: np.ndarray  # each recording's class
    groups: int
    trained_share: float = 1  # of the shipped networks' training clips, that these networks had


def fit_fusion(held_out: HeldOut, settings: FusionSettings) -> Fusion:
    count, truth = len(held_out.members), held_out.truth
    weights = np.full(count, 1 / count)
    offsets: dict[str, float] = {}
    if not len(truth):
        return Fusion(settings.method, dict(zip(held_out.members, weights.tolist())), offsets)
    means = np.stack([per_recording(scores, held_out.owners) for scores in held_out.scores])
    if settings.method == "focal":
        pull = settings.shrinkage / held_out.groups
        weights, by_class = fit_focal(held_out.scores, truth[held_out.owners], pull)
        offsets = dict(zip(held_out.labels, by_class.tolist()))
    elif settings.method == "best":
        merits = [(accuracy(scores, truth), -log_loss(scores, truth)) for scores in means]
        weights = np.eye(count)[merits.index(max(merits))]
    elif settings.method == "weighted" and count > 1:
        weights = fit_vote(means, truth, settings.objective)
    fusion = Fusion(settings.method, dict(zip(held_out.members, weights.tolist())), offsets)
    return _calibrated(fusion, held_out) if settings.calibrate else fusion


def fit_vote(scores: np.ndarray, truth: np.ndarray, objective: str) -> np.ndarray:
    from ascnet.tuning.vote import search_weights

    row_weights = class_weights(truth)
    of_truth = scores[:, np.arange(len(truth)), truth]

    def cost(weights: np.ndarray) -> float:
        loss = float(-np.log(np.maximum(weights @ of_truth, FLOOR)) @ row_weights)
        if objective == "log_loss":
            return loss
        correct = np.tensordot(weights, scores, 1).argmax(1) == truth
        return 1e-6 * loss - float(row_weights @ correct)  # the loss only breaks ties

    return search_weights(cost, len(scores))


def fit_focal(
    scores: np.ndarray, truth: np.ndarray, pull: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """FoCal Multi-class: a weight per member and an offset per class.

    A class with no held-out clip keeps an offset of 0, and takes no part in the cost, which would
    otherwise gain by ruling it out.
    """
    count, offsets = len(scores), np.zeros(scores.shape[2])
    present, truth = np.unique(truth, return_inverse=True)
    logs = np.log(np.maximum(scores[..., present], FLOOR), dtype=np.float64)
    row_weights, rows = class_weights(truth), np.arange(len(truth))
    start = np.r_[np.full(count, 1 / count), np.zeros(len(present))]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shifts = parameters[:count], parameters[count:]
        fused = scipy.special.log_softmax(np.tensordot(weights, logs, 1) + shifts, axis=1)
        errors = np.exp(fused)
        errors[rows, truth] -= 1
        errors *= row_weights[:, None]
        # The weights' common scale is calibration, so only their differences are pulled in.
        away = np.r_[weights - weights.mean(), shifts]
        penalties = np.r_[np.full(count, pull), np.full(len(shifts), pull + OFFSET_PENALTY)]
        value = -row_weights @ fused[rows, truth] + penalties @ away**2 / 2
        return value, np.r_[np.tensordot(logs, errors, 2), errors.sum(0)] + penalties * away

    lowest = 0.1 / count if pull else -LARGEST_WEIGHT  # few clips are no reason to invert a member
    bounds = [(lowest, LARGEST_WEIGHT)] * count + [(-np.inf, np.inf)] * len(present)
    options = {"ftol": 1e-13, "gtol": 1e-8}
    best = scipy.optimize.minimize(cost, start, jac=True, bounds=bounds, options=options).x
    offsets[present] = best[count:]
    return best[:count], offsets


def _calibrated(fusion: Fusion, held_out: HeldOut) -> Fusion:
    """One temperature, fitted on recordings' mean scores, which is what users are given."""
    truth, weights = held_out.truth, class_weights(held_out.truth)
    fused = fusion.apply(held_out.scores, held_out.labels).numpy()
    logits = np.log(np.maximum(fused, 1e-37), dtype=np.float64)
    # Platt's smoothing: n right answers in n do not prove that there will never be a wrong one.
    smoothing = 1 / (len(truth) + 2)

    def cost(log_temperature: float) -> float:
        clips = scipy.special.softmax(logits / np.exp(log_temperature), axis=1)
        scores = per_recording(clips, held_out.owners)
        wrong = np.maximum(1 - scores[np.arange(len(truth)), truth], FLOOR)
        loss = (1 - smoothing) * log_loss(scores, truth, weights) - smoothing * weights @ np.log(
            wrong
        )
        return loss + TEMPERATURE_PRIOR * smoothing * log_temperature**2 / 2

    best = scipy.optimize.minimize_scalar(cost, bounds=np.log(TEMPERATURES))
    # Networks trained on more clips are right more often than their held-out stand-ins were.
    return replace(fusion, temperature=float(np.exp(best.x) * np.sqrt(held_out.trained_share)))
