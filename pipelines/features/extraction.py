"""Filling the cache: a tf.data pipeline that decodes each recording once for all its features."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.listening import listening
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.layers import FeatureMap
from ascnet.pipelines.support.callbacks import Callbacks
from ascnet.pipelines.support.cores import in_threads, usable_cores
from ascnet.pipelines.support.errors import UnreadableError
from ascnet.pipelines.support.progress import progress, say


def extract(
    corpus: Corpus, specs: Sequence[MapSpec], clip: ClipFormat
) -> tuple[Corpus, dict[MapSpec, list[cache.Entry]]]:
    """A surveyed corpus without what cannot be decoded, and each feature's entries for the rest."""
    specs = list(dict.fromkeys(specs))
    unique = {recording.digest: recording for recording in corpus.recordings}
    folders = {spec: cache.entry_folder(spec, clip) for spec in specs}
    entries: dict[tuple[MapSpec, str], cache.Entry] = {}
    lacking: dict[tuple[MapSpec, ...], list[Recording]] = defaultdict(list)

    def look_up(digest: str) -> dict[MapSpec, cache.Entry | None]:
        return {spec: cache.read_entry(folders[spec] / digest) for spec in specs}

    with progress("Checking the cache", len(unique)) as advance:
        for digest, found in zip(unique, in_threads(look_up, unique)):
            entries |= {(spec, digest): entry for spec, entry in found.items() if entry}
            if absent := tuple(spec for spec, entry in found.items() if not entry):
                lacking[absent].append(unique[digest])
            advance()
    cached, causes = len(entries), {}
    with progress("Features", sum(map(len, lacking.values()))) as advance:
        for absent, recordings in lacking.items():
            for recording, outcome in _compute(recordings, absent, clip):
                if isinstance(outcome, str):
                    causes[recording.digest] = outcome
                else:
                    for spec, stored in zip(absent, outcome[0]):
                        path = folders[spec] / recording.digest
                        entries[spec, recording.digest] = cache.write_entry(
                            path, stored, outcome[1]
                        )
                advance()
    say(f"Features: {len(entries) - cached} computed, {cached} from the cache.")
    digests = corpus.column("digest")
    corpus = corpus.without({i: causes[d] for i, d in enumerate(digests) if d in causes})
    return corpus, {spec: [entries[spec, d] for d in corpus.column("digest")] for spec in specs}


def _compute(
    recordings: Sequence[Recording], specs: Sequence[MapSpec], clip: ClipFormat
) -> Iterator[tuple[Recording, tuple[list[np.ndarray], Content] | str]]:
    """Each recording with its encoded maps and content, or with why it has none."""
    cores = usable_cores()
    layers = [FeatureMap(spec.model_dump()) for spec in specs]
    contents: dict[int, Content] = {}
    failures: dict[int, str] = {}
    callbacks = Callbacks()

    def clips_of(index: int) -> Iterator[tuple[int, bool, np.ndarray]]:
        """Recording, whether this is its last clip, clip."""
        try:
            with listening(recordings[index], clip.rate_hz) as listener:
                clips = listener.clips(clip)
                current = next(clips)
                for following in clips:
                    yield index, False, current
                    current = following
            contents[index] = listener.content()
            yield index, True, current
        except UnreadableError as error:
            failures[index] = str(error)

    queue = iter(range(len(recordings)))
    streams = [itertools.chain.from_iterable(map(clips_of, queue)) for _ in range(cores)]

    @callbacks.watched()
    def next_clip(core: int) -> tuple[int, bool, np.ndarray]:
        return next(streams[core], (-1, True, np.empty(0, np.float32)))

    def decoded(core: tf.Tensor) -> tf.data.Dataset:
        # Not `from_generator`, which makes malloc map every array anew for the rest of the process.
        calls = tf.data.Dataset.from_tensors(core).repeat()
        kinds = [tf.int64, tf.bool, tf.float32]
        clips = calls.map(lambda core: tuple(tf.numpy_function(next_clip, [core], kinds)))
        return clips.take_while(lambda index, *_: tf.reshape(index, []) >= 0)

    def features(index: tf.Tensor, last: tf.Tensor, samples: tf.Tensor) -> tuple:
        batch = tf.ensure_shape(samples, clip.shape)[None]
        return index, last, tuple(layer(batch) for layer in layers)

    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1  # each core has a clip of its own
    options.autotune.enabled = False  # at the end, it would be waited for, up to a minute
    dataset = (
        tf.data.Dataset.range(cores)
        .interleave(decoded, cycle_length=cores, num_parallel_calls=cores, deterministic=False)
        .map(features, num_parallel_calls=cores)
        .prefetch(cores)
        .with_options(options)
    )
    pending: dict[int, list[list[np.ndarray]]] = defaultdict(list)
    for index, last, maps in callbacks.iterate(dataset):
        if not all(np.isfinite(one).all() for one in maps):
            failures[index] = "its features overflow or are NaN"
        elif index not in failures:
            pending[index].append([cache.encode(one, spec) for one, spec in zip(maps, specs)])
            if last:
                stored = [np.concatenate(clips) for clips in zip(*pending.pop(index))]
                yield recordings[index], (stored, contents.pop(index))
    for index, cause in failures.items():
        yield recordings[index], cause
