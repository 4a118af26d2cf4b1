"""From a recording's clip scores to segments that cover it without overlap."""

import itertools
import math
import statistics
from dataclasses import dataclass

import numpy as np

from ascnet.inference.decisions import SILENCE, UNKNOWN, Decider
from ascnet.inference.predictor import Prediction

FLOOR = 0.01  # added to each probability, so that no one clip can outweigh two changes of scene
AS_QUIET = 2  # times the power


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    label: str
    confidence: float


def likeliest_path(scores: np.ndarray, smoothing: float) -> np.ndarray:
    """Viterbi's class per clip, where each change of class costs `smoothing` in log probability."""
    gains = np.log(scores + FLOOR)
    totals, came_from = gains[0], np.zeros(scores.shape, np.int16)
    for clip in range(1, len(scores)):
        changed = totals.max() - smoothing
        came_from[clip] = np.where(totals >= changed, np.arange(len(totals)), totals.argmax())
        totals = np.maximum(totals, changed) + gains[clip]
    path = np.full(len(scores), totals.argmax())
    for clip in range(len(scores) - 1, 0, -1):
        path[clip - 1] = came_from[clip, path[clip]]
    return path


def segments(
    prediction: Prediction, decider: Decider, hop_s: float, smoothing: float, start_s: float = 0
) -> list[Segment]:
    """The timeline of a recording that begins at `start_s`, from clips `hop_s` apart.

    A clip stands for the time that is nearest to its middle. One that is unknown or silence stays
    so, and the clips between those are smoothed. A segment's confidence is the mean of its clips'.
    If the prediction has `energies`, the ends of silence are found to the second.
    """
    scores, clip_s = prediction.clips["probabilities"], decider.card.clip.seconds
    overlap = clip_s / hop_s  # the number of clips that hear each moment
    states = _without_changes(decider.clip_states(prediction), scores, decider, overlap)
    states = _shared(states, int(overlap / 2 + 1e-6))
    names: list[str] = []
    confidences: list[float] = []
    first = 0
    for state, run in itertools.groupby(states.tolist()):
        own = scores[first : (first := first + len(list(run)))]
        path = own.argmax(axis=1) if state else likeliest_path(own, smoothing * overlap)
        if state:
            names += [decider.written(state)] * len(own)
        else:
            names += [decider.card.labels[number] for number in path]
        confidences += [1] * len(own) if state == SILENCE else own[range(len(own)), path].tolist()
    firsts = [clip for clip, name in enumerate(names) if not clip or name != names[clip - 1]]
    inner = [(clip_s - hop_s) / 2 + first * hop_s for first in firsts[1:]]
    edges = [0, *inner, prediction.content.seconds]
    if len(prediction.energies) and hop_s > 1:
        silent = [names[first] == decider.written(SILENCE) for first in firsts]
        edges = _to_the_second(edges, silent, np.asarray(prediction.energies), hop_s)
    edges = np.round(np.add(start_s, edges), 6).tolist()
    return [
        Segment(start, end, names[first], statistics.fmean(confidences[first:last]))
        for first, last, start, end in zip(firsts, [*firsts[1:], len(names)], edges, edges[1:])
    ]


def _without_changes(
    states: np.ndarray, scores: np.ndarray, decider: Decider, overlap: float
) -> np.ndarray:
    """Clips that straddle a change hear two things at once, so being unfamiliar says nothing.

    They are known by lying between two different labels, for no longer than a clip, and by having
    one of those two as their likeliest class.
    """
    heard = np.where(states == SILENCE, -1, scores.argmax(axis=1))
    is_sure, states = scores.max(axis=1) >= decider.min_confidence, states.copy()
    edges = np.flatnonzero(np.diff(states == UNKNOWN, prepend=False, append=False))
    for first, end in edges.reshape(-1, 2):
        if first and end < len(states) and end - first <= math.ceil(overlap):
            sides, own = {heard[first - 1], heard[end]}, slice(first, end)
            if len(sides) == 2 and sides >= set(heard[own]):
                states[own][is_sure[own]] = ""
    return states


def _to_the_second(
    edges: list[float], silent: list[bool], energies: np.ndarray, hop_s: float
) -> list[float]:
    """A clip with any sound is no silence, so silence takes the quiet seconds beside it."""
    moved = list(edges)
    for number in itertools.compress(itertools.count(), silent):
        first, end = math.ceil(edges[number]), math.floor(edges[number + 1])
        if first >= end:
            continue
        most = AS_QUIET * energies[first:end].max()
        earliest = max(first - hop_s, moved[number - 1] + 1) if number else 0
        latest = min(end + hop_s, edges[min(number + 2, len(edges) - 1)] - 1)
        while first - 1 >= earliest and energies[first - 1] <= most:
            first -= 1
        while end + 1 <= latest and energies[end] <= most:
            end += 1
        moved[number], moved[number + 1] = min(first, edges[number]), max(end, edges[number + 1])
    return moved


def _shared(states: np.ndarray, reach: int) -> np.ndarray:
    """Each moment's state, by the clips within `reach` of it, which all hear it.

    It is silence if any of them is, and unknown if most are.
    """

    def count(mask: np.ndarray) -> np.ndarray:
        return np.convolve(mask, np.ones(2 * reach + 1))[reach : reach + len(mask)]

    is_unknown = count(states == UNKNOWN) > count(states == "")
    return np.where(count(states == SILENCE) > 0, SILENCE, np.where(is_unknown, UNKNOWN, ""))
