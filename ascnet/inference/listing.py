"""Every audible clip of some recordings, with a short embedding of it, for choosing among them."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ascnet.inference.card import Card
from ascnet.inference.decisions import SILENCE, Decider
from ascnet.inference.predictor import Outputs, Predictor
from ascnet.pipelines.audio.clips import clip_ends
from ascnet.pipelines.audio.spectrogram import spectrogram_db
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.survey import check_stretches
from ascnet.scoring.selection import unit

MOST_VALUES = 384  # a wider embedding is projected down, so that ten hours take a few megabytes
RATE_HZ, FRAMES, BANDS, RANGE_DB = 32_000, 256, 40, 60


@dataclass(frozen=True)
class Listing:
    """A row per clip."""

    recordings: list[Recording]  # each clip, as a stretch or as all of a short recording
    digests: np.ndarray  # of the recordings that they are cut from
    outputs: Outputs  # `probabilities`, `embedding` of length 1, and `state`; see `Decider`
    seconds: float  # of all that was read, silence included

    def where(self, mask: np.ndarray) -> Listing:
        recordings = [self.recordings[row] for row in np.flatnonzero(mask)]
        outputs = {name: values[mask] for name, values in self.outputs.items()}
        return Listing(recordings, self.digests[mask], outputs, self.seconds)


def list_clips(
    predictor: Predictor, recordings: Sequence[Recording], skipped: list[str]
) -> Listing:
    """The clips that are not silent. What cannot be read is added to `skipped`."""
    check_stretches(recordings, predictor.card.sample_rate)
    clips, digests, parts, seconds = [], [], [], 0.0
    for recording, prediction in _compact(predictor).readable(recordings, skipped):
        count, length_s = len(prediction.clips["embedding"]), prediction.content.seconds
        clips += _stretches(recording, count, length_s, predictor.card.clip.seconds)
        digests += [prediction.content.digest] * count
        parts.append(prediction.clips | {"state": Decider(predictor.card).clip_states(prediction)})
        seconds += length_s
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Listing(clips, np.array(digests), outputs, seconds).where(outputs["state"] != SILENCE)


def spectrum_predictor(clip_s: float) -> Predictor:
    """Its `embedding` needs no weights: each band's level, spread and rate of change."""

    def embedding(clip: np.ndarray) -> np.ndarray:
        levels = spectrogram_db(clip[:, 0], RATE_HZ, FRAMES, BANDS)
        levels = levels.clip(levels.max() - RANGE_DB)
        shape = levels.mean(axis=0) - levels.mean()
        return np.r_[shape / 2, levels.std(axis=0), np.abs(np.diff(levels, axis=0)).mean(axis=0)]

    return Predictor(
        Card([], RATE_HZ, round(clip_s * RATE_HZ), 1),
        lambda clips: {"embedding": np.array([embedding(clip) for clip in clips])},
        ("embedding",),
    )


def _compact(predictor: Predictor) -> Predictor:
    """With both `probabilities` and a short `embedding`.

    An embedder has one class, and a model without an embedding has its answers in place of one.
    """

    def forward(clips: Iterable[np.ndarray]) -> Outputs:
        outputs = predictor.forward(clips)
        values = outputs["embedding"] if "embedding" in outputs else outputs["probabilities"] ** 0.5
        if values.shape[1] > MOST_VALUES:
            values = values @ _projection(values.shape[1])
        short = unit(values).astype(np.float32)
        return {"probabilities": np.ones((len(short), 1))} | outputs | {"embedding": short}

    return replace(predictor, forward=forward, outputs=("probabilities", "embedding"))


@functools.cache
def _projection(values: int) -> np.ndarray:
    """A random matrix, which keeps cosines nearly as they were."""
    return np.random.default_rng(0).standard_normal((values, MOST_VALUES), np.float32)


def _stretches(recording: Recording, count: int, length_s: float, clip_s: float) -> list[Recording]:
    if count == 1:
        return [recording]
    ends = recording.start_s + clip_ends(count, clip_s, length_s)
    return [
        replace(recording, start_s=round(e - clip_s, 6), end_s=round(e, 6)) for e in ends.tolist()
    ]
