"""Features by themselves: `ascnet.compute_features` and `ascnet features`."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ascnet.layering import validated
from ascnet.pipelines.clips import ClipFormat, conform
from ascnet.pipelines.cores import usable_cores
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.decoding import Source, from_array, open_source
from ascnet.pipelines.errors import InputError, UnreadableError
from ascnet.pipelines.features.catalogue import (
    Feature,
    FeatureSettings,
    MapSpec,
    feature_named,
    map_spec,
)
from ascnet.pipelines.progress import progress, warn
from ascnet.pipelines.storage import replacing
from ascnet.quiet import start_tensorflow


def compute_features(
    waveform: np.ndarray,
    sample_rate: int,
    *,
    feature: str = "logmel",
    channels: str = "mono",
    **settings: float,
) -> np.ndarray:
    """The (frames, bands, channels) map of a whole waveform, at its own rate, unstandardised.

    `settings` are those of `[features]`, such as `bands=64`.
    """
    extractor = Extractor(feature, channels, validated(FeatureSettings, settings))
    return extractor(from_array(waveform, sample_rate))


@dataclass(frozen=True)
class Extractor:
    feature: str
    channels: str
    settings: FeatureSettings
    rate_hz: int | None = None

    def __post_init__(self) -> None:
        if self.feature == "precomputed":
            raise InputError("precomputed maps are features already. Name one such as logmel.")
        map_spec(self.feature, self.channels, self.settings, ClipFormat(48_000, 2**30, 1))

    def __call__(
        self, source: Source, start_s: float = 0, end_s: float | None = None
    ) -> np.ndarray:
        clip = ClipFormat(self.rate_hz or source.rate_hz, 0, 1 if self.channels == "mono" else 2)
        blocks = list(conform(source, source.blocks(start_s, end_s), clip))
        waveform = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        try:
            spec = map_spec(
                self.feature, self.channels, self.settings, replace(clip, length=len(waveform))
            )
        except InputError:
            raise UnreadableError(f"it is shorter than one {self.feature} frame") from None
        feature = feature_named(self.feature)
        # Only scattering's filters, and perhaps a user's feature, depend on the length.
        length = len(waveform) if feature.function or spec.transform == "scattering" else None
        return _traced(spec, feature, length, clip.channels)(waveform[None]).numpy()[0]


@functools.lru_cache(maxsize=16)
def _traced(spec: MapSpec, feature: Feature, length: int | None, channels: int) -> Callable:
    start_tensorflow()
    import tensorflow as tf

    from ascnet.pipelines.features.layers import Deltas, FeatureMap

    layer, deltas = FeatureMap(spec.model_dump()), Deltas() if feature.deltas else tf.identity
    signature = [tf.TensorSpec((1, length, channels))]
    return tf.function(lambda waveforms: deltas(layer(waveforms)), signature, autograph=False)


def write_features(inputs: Sequence[str], extractor: Extractor, out: Path, plot: bool) -> list[str]:
    """A STEM.npy for each recording. Returns what was skipped."""
    recordings, skipped = open_inputs(inputs), []

    def write(recording: Recording, stem: str) -> np.ndarray | str:
        try:
            with open_source(recording.path) as source:
                maps = extractor(source, recording.start_s, recording.end_s)
        except UnreadableError as error:
            return recording.complaint(str(error))
        with replacing(out / f"{stem}.npy") as partial:
            np.save(partial, maps)
        return maps

    stems = _stems(recordings)
    start_tensorflow()
    with ThreadPoolExecutor(usable_cores()) as pool, progress("Features", len(stems)) as advance:
        for stem, outcome in zip(stems, pool.map(write, recordings, stems)):
            if isinstance(outcome, str):
                skipped.append(outcome)
                warn(f"Skipped {outcome}")
            elif plot:
                from ascnet.report.plots import feature_map, save

                save(feature_map(outcome, f"{stem}: {extractor.feature}"), out / f"{stem}.png")
            advance()
    if len(skipped) == len(recordings):
        raise InputError("No recording could be read.")
    return skipped


def _stems(recordings: Sequence[Recording]) -> list[str]:
    """File stems; where two are the same, with the folder's name and then with a number."""
    stems = [r.path.stem + (f"_{r.start_s:g}" if r.start_s or r.end_s else "") for r in recordings]
    for prefixes in ([r.path.absolute().parent.name for r in recordings], range(1, len(stems) + 1)):
        counts = Counter(stem.casefold() for stem in stems)
        stems = [
            f"{prefix}_{s}" if counts[s.casefold()] > 1 else s for prefix, s in zip(prefixes, stems)
        ]
    return stems
