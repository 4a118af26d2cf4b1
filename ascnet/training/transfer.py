"""A transfer set: mixtures of training clips, as a student's maps with a teacher's answers."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from ascnet.inference.model import Model
from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.decoding import from_array
from ascnet.pipelines.audio.reading import open_recording
from ascnet.pipelines.batches import Examples
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.layers import FeatureMap
from ascnet.pipelines.features.maps import MapStore
from ascnet.pipelines.mixtures import mixture
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.pipelines.support.progress import progress
from ascnet.training.steps import HINTS, TEMPERATURE

SKETCH_VALUES = 512  # a longer embedding is projected at random to these, to bound memory
POOL_VALUES = 2**27  # the clips held in memory, among which each finds its partner
CLIPS_PER_BATCH = 16


@dataclass(frozen=True)
class Origin:
    """A recording to draw clips from."""

    recording: Recording
    clips: int  # about how many it has
    weight: float  # its share of the draws
    number: int  # its index in the corpus, or whatever else `TransferSet.examples` will be given


@dataclass(frozen=True)
class TransferSet:
    store: MapStore
    answers: np.ndarray  # (mixtures, classes + HINTS), as `StudentStep` takes them
    origins: np.ndarray  # (mixtures, 2): the `Origin.number` of both its clips

    def examples(self, allowed: np.ndarray) -> Examples:
        """The mixtures whose clips both come from these recordings."""
        kept = np.flatnonzero(np.isin(self.origins, allowed).all(axis=1))
        answers = self.answers[kept]
        return Examples(
            self.store, kept, answers[:, :-HINTS].argmax(1), np.full(len(kept), -1), answers
        )


def make_transfer_set(
    origins: Sequence[Origin],
    teacher: Model,
    spec: MapSpec,
    clip: ClipFormat,
    count: int,
    seed: int,
    folder: Path,
    title: str,
) -> TransferSet:
    """About `count` mixtures. Their maps are written in `folder`, which the caller removes."""
    # The teacher hears all that it knows, even if the student is mono or at a lower rate.
    full = replace(teacher.card.clip, channels=max(teacher.card.channels, clip.channels))
    features = tf.function(
        FeatureMap(spec.model_dump()),
        input_signature=[tf.TensorSpec((None, *clip.shape))],
        autograph=False,
    )

    def teach(job: tuple[int, list[tuple[_Clip, _Clip]]]) -> tuple:
        number, pairs = job
        random = np.random.default_rng([seed, number])
        clips = [mixture(one.samples, other.samples, full, random) for one, other in pairs]
        answers = teacher.forward(_conformed(clips, full, teacher.card.clip))
        maps = cache.encode(features(np.stack(_conformed(clips, full, clip))).numpy(), spec)
        entry = cache.write_entry(folder / str(number), maps)
        numbers = [(one.number, other.number) for one, other in pairs]
        return entry, answers["probabilities"], _sketched(answers["embedding"]), numbers

    parts = []
    with progress(title, count) as advance:
        for part in in_threads(teach, enumerate(_pairs(origins, full, count, seed))):
            parts.append(part)
            advance(len(part[1]))
    entries, answers, sketches, numbers = zip(*parts)
    softened = np.concatenate(answers) ** (1 / TEMPERATURE)
    embeddings = np.concatenate(sketches)
    if not (np.isfinite(softened).all() and np.isfinite(embeddings).all()):
        raise InputError("The teacher's answers are not numbers: some values are far too large.")
    softened /= softened.sum(axis=1, keepdims=True)
    return TransferSet(
        MapStore(entries), np.c_[softened, _hints(embeddings)], np.concatenate(numbers)
    )


def _sketched(embeddings: np.ndarray) -> np.ndarray:
    if embeddings.shape[1] <= SKETCH_VALUES:
        return embeddings
    return tf.matmul(embeddings, _projection(embeddings.shape[1])).numpy()


@functools.lru_cache(maxsize=1)
def _projection(values: int) -> tf.Tensor:
    return tf.random.stateless_normal([values, SKETCH_VALUES], [0, 0])


def _hints(embeddings: np.ndarray) -> np.ndarray:
    """The main components, half whitened, with a mean square of 1."""
    centred = np.pad(
        embeddings - embeddings.mean(0), [(0, 0), (0, max(0, HINTS - embeddings.shape[1]))]
    )
    centred /= np.abs(centred).max() or 1
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -HINTS:]
    components /= np.sqrt(components.std(0) + 1e-6)
    return components / (components.std() or 1)


@dataclass(frozen=True)
class _Clip:
    samples: np.ndarray
    weight: float
    number: int


def _pairs(
    origins: Sequence[Origin], clip: ClipFormat, count: int, seed: int
) -> Iterator[list[tuple[_Clip, _Clip]]]:
    """Batches of pairs of clips, each clip first as often as its weight says."""
    random, total = np.random.default_rng(seed), sum(origin.weight for origin in origins)
    for pool in _pools([origins[i] for i in random.permutation(len(origins))], clip, count / total):
        weights = np.array([one.weight for one in pool])
        size = math.ceil(count * weights.sum() / total)
        # Evenly spaced draws, so that no clip is missed by chance.
        draws = (random.random() + np.arange(size)) / size * weights.sum()
        firsts = random.permutation(np.searchsorted(weights.cumsum()[:-1], draws, side="right"))
        pairs = [(pool[one], pool[other]) for one, other in zip(firsts, random.permutation(firsts))]
        yield from (pairs[at : at + CLIPS_PER_BATCH] for at in range(0, size, CLIPS_PER_BATCH))


def _pools(origins: Sequence[Origin], clip: ClipFormat, draws: float) -> Iterator[list[_Clip]]:
    """All clips, as many at a time as fit in memory. `draws` is per unit of weight."""
    size = max(CLIPS_PER_BATCH, POOL_VALUES // math.prod(clip.shape))
    pool: list[_Clip] = []
    for origin in origins:
        # A long recording with few draws gives only every so many clips, so pools span more.
        step = max(1, int(origin.clips / (draws * origin.weight)))
        weight = origin.weight / math.ceil(origin.clips / step)
        for samples in itertools.islice(_read(origin.recording, clip), 0, None, step):
            if len(pool) == size:
                yield pool
                pool = []
            pool.append(_Clip(samples, weight, origin.number))
    yield pool


def _read(recording: Recording, clip: ClipFormat) -> Iterator[np.ndarray]:
    try:
        with open_recording(recording, clip.rate_hz) as reader:
            yield from map(np.copy, reader.clips(clip))  # a view would hold its whole block
    except UnreadableError as error:
        raise InputError(recording.complaint(str(error))) from error


def _conformed(clips: list[np.ndarray], given: ClipFormat, wanted: ClipFormat) -> list[np.ndarray]:
    if given == wanted:
        return clips
    sources = (from_array(samples, given.rate_hz) for samples in clips)
    return [next(clips_of(source, source.blocks(), wanted)) for source in sources]
