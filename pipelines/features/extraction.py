"""Filling the cache: a tf.data pipeline that decodes each recording once for all its features."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from ascnet.pipelines.audio.clips import ClipFormat, clips_of
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.chunks import do_not_convert
from ascnet.pipelines.features.layers import FeatureMap
from ascnet.pipelines.support.callbacks import Callbacks
from ascnet.pipelines.support.cores import in_threads, usable_cores
from ascnet.pipelines.support.errors import UnreadableError
from ascnet.pipelines.support.progress import progress, say


def extract(
    survey: Survey, wanted: Mapping[MapSpec, Sequence[int]], clip: ClipFormat
) -> tuple[dict[MapSpec, dict[int, cache.Entry]], dict[int, str]]:
    """Find or compute each feature for the recordings whose indices it is wanted for.

    Returns each feature's cache entries by index, and why each recording that failed has none.
    """
    names = [cache.entry_name(content) for content in survey.contents]
    unique = dict(zip(names, survey.corpus.recordings))
    specs = {spec: {names[index] for index in own} for spec, own in wanted.items()}
    folders = {spec: cache.entry_folder(spec, clip) for spec in specs}
    entries: dict[tuple[MapSpec, str], cache.Entry] = {}
    lacking: dict[tuple[MapSpec, ...], list[str]] = defaultdict(list)

    def look_up(name: str) -> dict[MapSpec, cache.Entry | None]:
        return {
            spec: cache.read_entry(folders[spec] / name) for spec in specs if name in specs[spec]
        }

    with progress("Checking the cache", len(unique)) as advance:
        for name, found in zip(unique, in_threads(look_up, unique)):
            entries |= {(spec, name): entry for spec, entry in found.items() if entry}
            if absent := tuple(spec for spec, entry in found.items() if not entry):
                lacking[absent].append(name)
            advance()
    cached, causes = len(entries), {}
    with progress("Features", sum(map(len, lacking.values()))) as advance:
        for absent, own in lacking.items():
            for index, maps in _compute([unique[name] for name in own], absent, clip):
                name = own[index]
                if isinstance(maps, str):
                    causes[name] = maps
                else:
                    for spec, stored in zip(absent, maps):
                        entries[spec, name] = cache.write_entry(folders[spec] / name, stored)
                advance()
    say(f"Features: {len(entries) - cached} computed, {cached} from the cache.")
    by_index = {
        spec: {index: entries[spec, names[index]] for index in own if names[index] not in causes}
        for spec, own in wanted.items()
    }
    return by_index, {index: causes[name] for index, name in enumerate(names) if name in causes}


def _compute(
    recordings: Sequence[Recording], specs: Sequence[MapSpec], clip: ClipFormat
) -> Iterator[tuple[int, list[np.ndarray] | str]]:
    """Each recording's index, with its encoded maps or with why it has none."""
    cores = usable_cores()
    layers = [FeatureMap(spec.model_dump()) for spec in specs]
    failures: dict[int, str] = {}
    callbacks = Callbacks()

    def numbered_clips(index: int) -> Iterator[tuple[int, bool, np.ndarray]]:
        """Recording, whether this is its last clip, clip."""
        try:
            recording = recordings[index]
            with open_source(recording.path, clip.rate_hz) as source:
                clips = clips_of(source, source.blocks(recording.start_s, recording.end_s), clip)
                current = next(clips)
                for following in clips:
                    yield index, False, current
                    current = following
            yield index, True, current
        except UnreadableError as error:
            failures[index] = str(error)

    queue = iter(range(len(recordings)))
    streams = [itertools.chain.from_iterable(map(numbered_clips, queue)) for _ in range(cores)]

    @callbacks.watched()
    def next_clip(core: int) -> tuple[int, bool, np.ndarray]:
        return next(streams[core], (-1, True, np.empty(0, np.float32)))

    @do_not_convert
    def decoded(core: tf.Tensor) -> tf.data.Dataset:
        # Not `from_generator`, which makes malloc map every array anew for the rest of the process.
        calls = tf.data.Dataset.from_tensors(core).repeat()
        kinds = [tf.int64, tf.bool, tf.float32]
        clips = calls.map(lambda core: tuple(tf.numpy_function(next_clip, [core], kinds)))
        return clips.take_while(lambda index, *_: tf.reshape(index, []) >= 0)

    @do_not_convert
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
                yield index, [np.concatenate(clips) for clips in zip(*pending.pop(index))]
    yield from failures.items()
