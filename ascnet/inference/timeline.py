"""From a recording's clip scores to scene segments that cover it without overlap."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FLOOR = 0.01  # added to each probability, so that no one clip can outweigh two changes of scene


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
    scores: np.ndarray,
    labels: list[str],
    clip_s: float,
    span_s: tuple[float, float],
    smoothing: float,
    states: Sequence[str] = (),
) -> list[Segment]:
    """Segments from (clips, classes) of probabilities.

    A clip with a non-empty entry in `states`, such as "unknown", keeps it as its label. The clips
    between those are smoothed. A segment's confidence is the mean probability of its label over its
    clips, or for a state, of their likeliest classes.
    """
    names, confidences, first = [], [], 0
    for state, run in itertools.groupby(states or [""] * len(scores)):
        own = scores[first : (first := first + len(list(run)))]
        path = own.argmax(axis=1) if state else likeliest_path(own, smoothing)
        names += [state or labels[number] for number in path]
        confidences += own[np.arange(len(own)), path].tolist()
    firsts = [clip for clip, name in enumerate(names) if not clip or name != names[clip - 1]]
    edges = np.round([*(span_s[0] + first * clip_s for first in firsts), span_s[1]], 6).tolist()
    return [
        Segment(start, end, names[first], statistics.fmean(confidences[first:last]))
        for first, last, start, end in zip(firsts, [*firsts[1:], len(names)], edges, edges[1:])
    ]
