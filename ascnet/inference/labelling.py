"""Running a model over many recordings: streamed, batched across files, decoded ahead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ascnet.inference.model import BATCHES_AT_ONCE, Model
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.listening import listening
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError, first_few
from ascnet.pipelines.support.progress import progress, warn


@dataclass(frozen=True)
class Scored:
    recording: Recording
    content: Content
    clip_scores: np.ndarray  # (clips, labels)

    @property
    def probabilities(self) -> np.ndarray:
        return self.clip_scores.mean(axis=0, dtype=np.float64)


@dataclass
class _Batch:
    clips: list[np.ndarray] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    ended: list[tuple[int, Content | str]] = field(default_factory=list)  # or why it failed
    progress: float = 0  # in recordings


class Labelling:
    """Iterate for each readable recording's scores, in order. The rest are named in `skipped`."""

    def __init__(self, model: Model, recordings: Sequence[Recording]) -> None:
        self._model, self._recordings = model, recordings
        self.skipped: list[str] = []

    def __iter__(self) -> Iterator[Scored]:
        doubted = defaultdict(list)
        for index, outcome, scores in self._outcomes():
            recording = self._recordings[index]
            if not isinstance(outcome, str) and not np.isfinite(scores).all():
                outcome = "its values are too large to analyse"
            if isinstance(outcome, str):
                self.skipped.append(recording.complaint(outcome))
                warn(f"Skipped {self.skipped[-1]}")
                continue
            for doubt in self._model.card.doubts(outcome):
                doubted[doubt].append(recording.title)
            yield Scored(recording, outcome, scores)
        for doubt, titles in doubted.items():
            warn(f"Do not trust the label of {first_few(titles)}: {doubt}.")
        if len(self.skipped) == len(self._recordings):
            raise InputError("No recording could be read.")

    def _outcomes(self) -> Iterator[tuple[int, Content | str, np.ndarray]]:
        def scored(batch: _Batch) -> tuple[_Batch, Iterable[np.ndarray]]:
            return batch, self._model.score_clips(batch.clips) if batch.clips else ()

        rows, done = defaultdict(list), 0.0
        with progress("Labelling", len(self._recordings)) as advance:
            for batch, scores in in_threads(scored, self._batches(), BATCHES_AT_ONCE):
                for owner, row in zip(batch.owners, scores):
                    rows[owner].append(row)
                advance(batch.progress - done)
                done = batch.progress
                for index, outcome in batch.ended:
                    yield index, outcome, np.array(rows.pop(index, []))

    def _batches(self) -> Iterator[_Batch]:
        clip, size, batch = self._model.card.clip, self._model.batch_size, _Batch()
        for index, recording in enumerate(self._recordings):
            try:
                with listening(recording, clip.rate_hz) as listener:
                    file_s = max(listener.source.length, 1) / listener.source.rate_hz
                    for number, samples in enumerate(listener.clips(clip)):
                        if len(batch.clips) == size:
                            yield batch
                            batch = _Batch()
                        batch.clips.append(samples)
                        batch.owners.append(index)
                        batch.progress = index + min((number + 1) * clip.seconds / file_s, 1)
                batch.ended.append((index, listener.content()))
            except UnreadableError as error:
                batch.ended.append((index, str(error)))
        yield batch
