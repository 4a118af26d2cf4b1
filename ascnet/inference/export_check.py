"""Comparing an export with its source, on made-up clips and on the user's recordings."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ascnet.inference.model import Model, from_keras, load
from ascnet.networks.building import STANDARDISE
from ascnet.networks.student import in_eight_bits
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.storage import size_in_bytes

PROBES = 6


@dataclass(frozen=True)
class Exported:
    size: int
    latency_s: float
    largest_difference: float  # in any probability, of a made-up clip or a recording
    typical_difference: float  # the median, over those, of each one's largest
    changed: list[bool]  # for each recording that was read, whether its likeliest class differs
    skipped: list[str]


def compare(model: Model, path: Path, recordings: Sequence[Recording], quantised: bool) -> Exported:
    """Open the export of `model` at `path`, and run both."""
    exported, clips, seconds, scores = load(path), _probe_clips(model), [], []
    for clip in clips:
        started = time.perf_counter()
        scores.append(exported.forward(clip[None])["probabilities"][0])
        seconds.append(time.perf_counter() - started)
    # In 8 bits a student limits values to their measured ranges, which made-up clips can exceed.
    # So the source gets the same limits here. Real recordings are compared without them.
    with in_eight_bits() if quantised else nullcontext():
        source = from_keras(model.graph) if quantised else model
        differences = list(np.stack(scores) - source.forward(clips)["probabilities"])

    skipped: list[str] = []
    read = model.predictor().readable(recordings, skipped) if recordings else ()
    expected = [(recording, prediction.probabilities) for recording, prediction in read]
    results, changed = exported.predictor().each(one for one, _ in expected), []
    for (_, wanted), result in zip(expected, results):
        found = getattr(result, "probabilities", wanted * np.nan)  # if the export alone failed
        differences.append(found - wanted)
        changed.append(bool(found.argmax() != wanted.argmax()))
    each = np.abs(differences).max(axis=1)
    latency_s, largest, typical = map(float, (np.median(seconds), each.max(), np.median(each)))
    return Exported(size_in_bytes(path), latency_s, largest, typical, changed, skipped)


def _probe_clips(model: Model) -> np.ndarray:
    """Noise of several colours that swells and fades; for maps, noise like the training data."""
    clip, random = model.card.clip, np.random.default_rng(0)
    noise = random.normal(size=(PROBES, *clip.shape))
    if clip.bands:
        network = next(layer for layer in model.graph.layers if hasattr(layer, "layers"))
        mean, deviation = network.get_layer(STANDARDISE).get_weights()
        return (mean + deviation * noise).astype(np.float32)
    frequencies = np.maximum(np.fft.rfftfreq(clip.length), 2e-3)[:, None]
    colours = frequencies ** -np.linspace(0, 1.2, PROBES)[:, None, None]
    coloured = np.fft.irfft(np.fft.rfft(noise, axis=1) * colours, clip.length, axis=1)
    swell = 1.2 + np.sin(np.linspace(0, 30, clip.length))[:, None]
    return (0.02 * swell * coloured / coloured.std(axis=(1, 2), keepdims=True)).astype(np.float32)
