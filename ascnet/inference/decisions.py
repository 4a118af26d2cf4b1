"""Whether the answer for a clip or a recording is a class, `unknown` or `silence`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascnet.inference.card import Card
from ascnet.inference.predictor import FAMILIARITY, Prediction
from ascnet.pipelines.audio.levels import FLOOR_DB, LEVEL, VARIATION

UNKNOWN, SILENCE = "unknown", "silence"
STATES = (UNKNOWN, SILENCE)


class Answer(NamedTuple):
    """A label as it is printed, and the probability of the likeliest class (1 for silence)."""

    label: str
    confidence: float


@dataclass(frozen=True)
class Decider:
    """The rule. A *state* is UNKNOWN, SILENCE, or "" where the answer is a class."""

    card: Card
    min_confidence: float = 0  # what is less sure is unknown
    always_answer: bool = False  # no state, except by `min_confidence`

    def answer(self, prediction: Prediction) -> Answer:
        """A recording's label. A class is chosen by the clips that are in no state."""
        state, scores = self._decided(prediction)
        label = self.written(state) if state else self.card.labels[scores.argmax()]
        return Answer(label, 1.0 if state == SILENCE else float(scores.max()))

    def state(self, prediction: Prediction) -> str:
        """A recording is silence if all its clips are, and unknown if most of the others are."""
        return self._decided(prediction)[0]

    def clip_states(self, prediction: Prediction) -> np.ndarray:
        """Each clip's state, (clips,)."""
        states = self._by_sound(prediction)
        is_unsure = prediction.clips["probabilities"].max(axis=1) < self.min_confidence
        return np.where(is_unsure & (states == ""), UNKNOWN, states)

    def written(self, state: str) -> str:
        """A state as a label: in brackets if the model has a class of that name."""
        return f"[{state}]" if state in _folded(self.card.labels) else state

    def _decided(self, prediction: Prediction) -> tuple[str, np.ndarray]:
        states = self._by_sound(prediction)
        known, unknown = states == "", states == UNKNOWN
        if known.sum() < max(1, unknown.sum()):
            return UNKNOWN if unknown.any() else SILENCE, prediction.probabilities
        scores = prediction.clips["probabilities"][known].mean(axis=0, dtype=np.float64)
        return UNKNOWN if scores.max() < self.min_confidence else "", scores

    def _by_sound(self, prediction: Prediction) -> np.ndarray:
        card, clips = self.card, prediction.clips
        if self.always_answer:
            return np.full(len(clips["probabilities"]), "")
        if card.bands:
            silent = clips[LEVEL] < FLOOR_DB + 1
        else:
            is_hiss = (clips[LEVEL] < card.faint_dbfs) & (clips[VARIATION] < card.steady_db)
            silent = is_hiss | (clips[LEVEL] < card.dead_dbfs)
            # A short constant gains clicks when it is resampled and repeated.
            silent |= prediction.content.lowest == prediction.content.highest
        unknown = np.full(len(silent), prediction.content.seconds < card.shortest_s)
        if card.least_familiarity is not None and FAMILIARITY in clips:  # MediaPipe's file lacks it
            unknown |= clips[FAMILIARITY] < card.least_familiarity
        return np.where(silent, SILENCE, np.where(unknown, UNKNOWN, ""))


def _folded(labels: Sequence[str]) -> set[str]:
    return {label.casefold() for label in labels}
