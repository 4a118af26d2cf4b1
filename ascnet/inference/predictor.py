"""Running a model over recordings: streamed, batched across recordings, several files at once."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ascnet.inference.card import Card
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.decoding import Source
from ascnet.pipelines.audio.levels import LEVEL, VARIATION, levels
from ascnet.pipelines.audio.reading import Reader, open_recording
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.cores import in_threads, usable_cores
from ascnet.pipelines.support.errors import InputError, UnreadableError, first_few
from ascnet.pipelines.support.progress import progress, warn

FAMILIARITY = "familiarity"
VALUES_PER_BATCH, MOST_CLIPS_PER_BATCH = 3_000_000, 32
BATCHES_AT_ONCE = 2  # one alone leaves cores idle between its larger operations
JOB_RECORDINGS, JOB_BYTES, MOST_JOBS_AT_ONCE = 16, 2**22, 16
SHORTEST_HOP_S = 0.01
Outputs = dict[str, np.ndarray]  # a model's outputs by name, each with a row per clip
Forward = Callable[[Iterable[np.ndarray]], Outputs]  # given clips of `card.clip.shape`
Job = Sequence[Recording | Source]  # recordings whose clips share batches


@dataclass(frozen=True)
class Prediction:
    """What a model made of one recording."""

    content: Content
    clips: Outputs
    warnings: list[str]  # what the model relies on and the recording lacks
    energies: Sequence[float] = ()  # of each second, if metered; see `Reader.energies`

    @property
    def probabilities(self) -> np.ndarray:
        """The mean over its clips, (classes,)."""
        return self.clips["probabilities"].mean(axis=0, dtype=np.float64)


Result = Prediction | UnreadableError


class Keeper(Protocol):
    """Keeps the results of finished jobs, for the same predictor to use another time."""

    def kept(self, job: Job, work: Callable[[], list[Result]]) -> list[Result]: ...


@dataclass
class _Batch:
    clips: list[np.ndarray] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # each clip's recording
    ended: list[tuple[int, Result]] = field(default_factory=list)  # as yet without their clips


@dataclass(frozen=True)
class Predictor:
    card: Card
    forward: Forward
    outputs: tuple[str, ...] = ("probabilities",)  # to keep; these bring what `Decider` needs
    hop: int | None = None  # samples from one clip to the next; by default a clip's length
    metered: bool = False  # whether to measure `Prediction.energies`
    keeper: Keeper | None = None

    @property
    def hop_s(self) -> float:
        return (self.hop or self.card.clip_samples) / self.card.sample_rate

    def hopping(self, hop_s: float | None) -> Predictor:
        """The same, with clips that start every `hop_s` seconds."""
        if hop_s is None:
            return self
        clip = self.card.clip
        hop = round(hop_s * clip.rate_hz) if math.isfinite(hop_s) else 0
        if hop_s < SHORTEST_HOP_S or not 0 < hop <= clip.length:
            least = max(SHORTEST_HOP_S, 1 / clip.rate_hz)
            raise InputError(f"--hop must be from {least:g} s to a clip's {clip.seconds:g} s.")
        return replace(self, hop=hop)

    def each(
        self, recordings: Iterable[Recording | Source], advance: Callable = lambda amount: None
    ) -> Generator[Result]:
        """For each recording in order, its prediction or why it has none."""
        jobs, stopped = list(_jobs(recordings)), threading.Event()
        at_once = min(usable_cores(), MOST_JOBS_AT_ONCE)

        def work(job: Job) -> list[Result]:
            done = 0.0

            def reach(amount: float) -> None:
                nonlocal done
                if stopped.is_set():
                    raise CancelledError
                advance(amount - done)
                done = amount

            def results() -> list[Result]:
                return list(self._results(job, reach, has_spare_cores=len(jobs) < at_once))

            found = self.keeper.kept(job, results) if self.keeper else results()
            reach(len(job))
            return found

        pool = ThreadPoolExecutor(at_once)
        try:
            for found in pool.map(work, jobs):
                yield from found
        finally:  # or Ctrl-C would wait for the files that have been begun
            stopped.set()
            pool.shutdown(cancel_futures=True)

    def readable(
        self, recordings: Sequence[Recording], skipped: list[str]
    ) -> Generator[tuple[Recording, Prediction]]:
        """For a command: show progress and warnings, and add what cannot be read to `skipped`."""
        warned, count = defaultdict(list), 0
        with (
            progress("Predicting", len(recordings)) as advance,
            closing(self.each(recordings, advance)) as results,
        ):
            for recording, result in zip(recordings, results):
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

    def live(self, source: Source) -> Iterator[Result]:
        """A prediction of each clip by itself, as soon as it has been read. Nothing is kept."""
        reader = Reader(source)
        for samples in reader.clips(self.card.clip, self.hop):
            yield _with_clips(self._ended(reader), self.run([samples]))

    def run(self, clips: Sequence[np.ndarray]) -> Outputs:
        """The wanted outputs for a batch of clips."""
        found, wanted = self.forward(clips), self.outputs
        if "probabilities" in wanted:
            if LEVEL not in found:  # a model of the first release, or one for MediaPipe
                found = found | levels(np.stack(clips), self.card.clip)
            wanted = (*wanted, LEVEL, VARIATION, *found.keys() & {FAMILIARITY})
        return {name: found[name] for name in wanted}

    def _results(self, job: Job, reach: Callable, has_spare_cores: bool) -> Iterator[Result]:
        def run(batch: _Batch) -> tuple[_Batch, Outputs]:
            return batch, self.run(batch.clips) if batch.clips else {}

        batches = self._batches(job, reach)
        ran = in_threads(run, batches, BATCHES_AT_ONCE) if has_spare_cores else map(run, batches)
        parts: dict[int, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
        for batch, outputs in ran:
            for owner in set(batch.owners):
                for name, values in outputs.items():
                    parts[owner][name].append(values[np.equal(batch.owners, owner)])
            for index, result in batch.ended:
                clips = {name: np.concatenate(own) for name, own in parts.pop(index, {}).items()}
                yield _with_clips(result, clips)

    def _batches(self, job: Job, reach: Callable) -> Iterator[_Batch]:
        clip, batch = self.card.clip, _Batch()
        size = np.clip(VALUES_PER_BATCH // np.prod(clip.shape), 2, MOST_CLIPS_PER_BATCH)
        for index, recording in enumerate(job):
            try:
                with open_recording(recording, clip.rate_hz, self.metered) as reader:
                    file_s = max(reader.source.length, 1) / reader.source.rate_hz
                    for number, samples in enumerate(reader.clips(clip, self.hop), 1):
                        if len(batch.clips) == size:
                            yield batch
                            batch = _Batch()
                        batch.clips.append(samples)
                        batch.owners.append(index)
                        reach(index + min(number * self.hop_s / file_s, 1))
                batch.ended.append((index, self._ended(reader)))
            except UnreadableError as error:
                batch.ended.append((index, error))
        yield batch

    def _ended(self, reader: Reader) -> Prediction:
        content = reader.content()
        return Prediction(content, {}, self.card.input_warnings(content), reader.energies)


def _with_clips(result: Result, clips: Outputs) -> Result:
    if isinstance(result, UnreadableError):
        return result
    if not all(np.isfinite(values).all() for values in clips.values()):
        return UnreadableError("its values are too large to analyse")
    return replace(result, clips=clips)


def _jobs(recordings: Iterable[Recording | Source]) -> Iterator[Job]:
    """A few short recordings, or one long one.

    The size of a batch sways the last digit of its results, so jobs depend on the inputs alone.
    """
    job, total = [], 0
    for recording in recordings:
        job.append(recording)
        if isinstance(recording, Recording) and recording.end_s is None:
            with suppress(OSError, ValueError):  # it is named when it is read
                total += recording.path.stat().st_size
        if len(job) == JOB_RECORDINGS or total >= JOB_BYTES:
            yield job
            job, total = [], 0
    if job:
        yield job
