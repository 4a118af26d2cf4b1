"""Running a model over recordings: streamed, batched across recordings, and decoded ahead."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ascnet.inference.card import Card
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.decoding import Source
from ascnet.pipelines.audio.reading import open_recording
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError, first_few
from ascnet.pipelines.support.progress import progress, warn

VALUES_PER_BATCH, MOST_CLIPS_PER_BATCH = 6_000_000, 32
BATCHES_AT_ONCE = 2  # one alone leaves cores idle between its larger operations
Outputs = dict[str, np.ndarray]  # a model's outputs by name, each with a row per clip
Forward = Callable[[Iterable[np.ndarray]], Outputs]  # given clips of `card.clip.shape`


@dataclass(frozen=True)
class Prediction:
    """What a model made of one recording."""

    content: Content
    clips: Outputs
    warnings: list[str]  # what the model relies on and the recording lacks

    @property
    def probabilities(self) -> np.ndarray:
        """The mean over its clips, (classes,)."""
        return self.clips["probabilities"].mean(axis=0, dtype=np.float64)


@dataclass
class _Batch:
    clips: list[np.ndarray] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # each clip's recording
    ended: list[tuple[int, Content | UnreadableError]] = field(default_factory=list)
    progress: float = 0  # in recordings


@dataclass(frozen=True)
class Predictor:
    card: Card
    forward: Forward
    outputs: tuple[str, ...] = ("probabilities",)  # the ones to keep

    def each(
        self, recordings: Iterable[Recording | Source], advance: Callable = lambda amount: None
    ) -> Iterator[Prediction | UnreadableError]:
        """For each recording in order, its prediction or why it has none."""

        def run(batch: _Batch) -> tuple[_Batch, Outputs]:
            return batch, self.forward(batch.clips) if batch.clips else {}

        rows: dict[int, list[list[np.ndarray]]] = defaultdict(list)
        done = 0.0
        for batch, outputs in in_threads(run, self._batches(recordings), BATCHES_AT_ONCE):
            for row, owner in enumerate(batch.owners):
                rows[owner].append([outputs[name][row] for name in self.outputs])
            advance(batch.progress - done)
            done = batch.progress
            for index, ending in batch.ended:
                clips = dict(zip(self.outputs, map(np.array, zip(*rows.pop(index, [])))))
                if isinstance(ending, UnreadableError):
                    yield ending
                elif not all(np.isfinite(values).all() for values in clips.values()):
                    yield UnreadableError("its values are too large to analyse")
                else:
                    yield Prediction(ending, clips, self.card.input_warnings(ending))

    def readable(
        self, recordings: Sequence[Recording], skipped: list[str]
    ) -> Iterator[tuple[Recording, Prediction]]:
        """For a command: show progress and warnings, and add what cannot be read to `skipped`."""
        warned, count = defaultdict(list), 0
        with progress("Predicting", len(recordings)) as advance:
            for recording, result in zip(recordings, self.each(recordings, advance)):
                if isinstance(result, UnreadableError):
                    skipped.append(recording.complaint(str(result)))
                    warn(f"Skipped {skipped[-1]}")
                    continue
                for note in result.content.notes:
                    warn(recording.complaint(note))
                for warning in result.warnings:
                    warned[warning].append(recording.title)
                count += 1
                yield recording, result
        for warning, titles in warned.items():
            warn(f"Do not trust the label of {first_few(titles)}: {warning}.")
        if not count:
            raise InputError("No recording could be read.")

    def _batches(self, recordings: Iterable[Recording | Source]) -> Iterator[_Batch]:
        clip, batch = self.card.clip, _Batch()
        size = np.clip(VALUES_PER_BATCH // np.prod(clip.shape), 1, MOST_CLIPS_PER_BATCH)
        for index, recording in enumerate(recordings):
            try:
                with open_recording(recording, clip.rate_hz) as reader:
                    file_s = max(reader.source.length, 1) / reader.source.rate_hz
                    for number, samples in enumerate(reader.clips(clip)):
                        if len(batch.clips) == size:
                            yield batch
                            batch = _Batch()
                        batch.clips.append(samples)
                        batch.owners.append(index)
                        batch.progress = index + min((number + 1) * clip.seconds / file_s, 1)
                batch.ended.append((index, reader.content()))
            except UnreadableError as error:
                batch.ended.append((index, error))
        yield batch
