"""From a recording's clip scores to scene segments that cover it without overlap."""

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
) -> list[Segment]:
    """A segment's confidence is the mean probability of its label over its clips."""
    path = likeliest_path(scores, smoothing)
    firsts = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist()]
    edges = np.round([*(span_s[0] + first * clip_s for first in firsts), span_s[1]], 6).tolist()
    return [
        Segment(start, end, labels[path[first]], float(scores[first:last, path[first]].mean()))
        for first, last, start, end in zip(firsts, [*firsts[1:], len(path)], edges, edges[1:])
    ]
