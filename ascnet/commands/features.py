"""Features by themselves: `ascnet.compute_features` and `ascnet features`."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from ascnet.commands import options
from ascnet.config.layering import parse_assignments, validated
from ascnet.pipelines.audio.clips import ClipFormat, conform
from ascnet.pipelines.audio.decoding import Source, from_array, open_source
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.survey import check_stretches
from ascnet.pipelines.features.catalogue import (
    FEATURES,
    FeatureSettings,
    MapSpec,
    check_bands,
    check_request,
    map_spec,
)
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.progress import progress, warn
from ascnet.quiet import start_tensorflow

_TRACING = threading.Lock()  # or each thread would trace the same function


def command(
    inputs: options.Inputs,
    feature: Annotated[str, typer.Option(metavar="NAME", help="See `ascnet systems`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets STEM.npy for each recording.")],
    channels: Annotated[
        Literal["mono", "leftright", "avediff"], typer.Option(help="How to mix.")
    ] = "mono",
    sample_rate: Annotated[
        int | None, typer.Option(min=1000, max=768_000, help="By default each file's own.")
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Also draw STEM.png.")] = False,
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
) -> None:
    given = parse_assignments(assignments or ())
    given = {key.removeprefix("features."): value for key, value in given.items()}
    settings = validated(FeatureSettings, given, "features.")
    extractor = Extractor(feature.lower(), channels, settings, sample_rate)
    options.exit_if_skipped(_write_features(inputs, extractor, out, plot))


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
    return _extractor(feature, channels, **settings)(from_array(waveform, sample_rate))


@dataclass(frozen=True, eq=False)
class Extractor:
    feature: str
    channels: str
    settings: FeatureSettings
    rate_hz: int | None = None

    def __post_init__(self) -> None:
        if self.feature == "precomputed":
            raise InputError("precomputed maps are features already. Name one such as logmel.")
        check_request(self.feature, self.channels, self.settings)

    def __call__(
        self, source: Source, start_s: float = 0, end_s: float | None = None
    ) -> np.ndarray:
        rate_hz = self.rate_hz or FEATURES[self.feature].rate_hz or source.rate_hz
        clip = ClipFormat(rate_hz, 0, 1 if self.channels == "mono" else 2)
        blocks = list(conform(source, source.blocks(start_s, end_s), clip))
        waveform = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        return _front_end(self, clip.rate_hz, *waveform.shape)(waveform[None])[0]

    def spec(self, rate_hz: float, length: int = 2**40) -> MapSpec:
        spec = map_spec(self.feature, self.channels, self.settings, ClipFormat(rate_hz, length, 1))
        check_bands(spec, self.settings)
        return spec


@functools.lru_cache(maxsize=16)
def _extractor(feature: str, channels: str, /, **settings: float) -> Extractor:
    return Extractor(feature, channels, validated(FeatureSettings, settings))


@functools.lru_cache(maxsize=16)
def _front_end(extractor: Extractor, rate_hz: float, length: int, channels: int) -> Callable:
    if length < extractor.spec(rate_hz).hop:
        raise UnreadableError(f"it is shorter than one {extractor.feature} frame")
    with _TRACING:
        return _traced(
            extractor.spec(rate_hz, length), FEATURES[extractor.feature].deltas, channels
        )


@functools.lru_cache(maxsize=16)
def _traced(spec: MapSpec, deltas: bool, channels: int) -> Callable[[np.ndarray], np.ndarray]:
    start_tensorflow()
    import tensorflow as tf

    from ascnet.pipelines.features.layers import ANY_LENGTH, Deltas, FeatureMap

    layer = FeatureMap(spec.model_dump())
    function = (lambda waveforms: Deltas()(layer(waveforms))) if deltas else layer
    if spec.transform in ANY_LENGTH:
        signature = tf.TensorSpec((1, None, channels))
        traced = tf.function(function, autograph=False).get_concrete_function(signature)
        function = traced.inference_fn
    return lambda waveforms: function(tf.constant(waveforms)).numpy()


def _write_features(
    inputs: Sequence[str], extractor: Extractor, out: Path, plot: bool
) -> list[str]:
    """A STEM.npy for each recording. Returns what was skipped."""
    recordings, skipped = open_inputs(inputs), []
    stems = _stems(recordings)
    suffixes = ["npy", "png"] if plot else ["npy"]
    check_output("features", *(out / f"{stem}.{suffix}" for stem in stems for suffix in suffixes))
    check_stretches(recordings, 1)

    def write(index: int) -> np.ndarray | str:
        recording, stem = recordings[index], stems[index]
        try:
            with open_source(recording.path) as source:
                maps = extractor(source, recording.start_s, recording.end_s)
        except UnreadableError as error:
            return recording.complaint(str(error))
        with output("features", out / f"{stem}.npy") as partial:
            np.save(partial, maps)
        return maps

    start_tensorflow()
    with progress("Features", len(stems)) as advance:
        for stem, outcome in zip(stems, in_threads(write, range(len(stems)))):
            if isinstance(outcome, str):
                skipped.append(outcome)
                warn(f"Skipped {outcome}")
            elif plot:
                from ascnet.report.plots import feature_map, save

                with output("features", out / f"{stem}.png") as partial:
                    save(feature_map(outcome, f"{stem}: {extractor.feature}"), partial)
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
