"""The front end. These layers fill the cache, and they stand at the front of every saved model."""

import functools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features import probing, spectra
from ascnet.pipelines.features.audioset import audioset
from ascnet.pipelines.features.audioset_blocks import value_count
from ascnet.pipelines.features.backbone import build_backbone, set_weights
from ascnet.pipelines.features.catalogue import POWER_FLOOR, MapSpec, feature_named
from ascnet.pipelines.features.chunks import Chunked, compiled, size_of
from ascnet.pipelines.features.filterbanks import mel_centres_hz
from ascnet.pipelines.features.hpss import harmonic_percussive
from ascnet.pipelines.features.scattering import scattering
from ascnet.pipelines.features.weights import load_weights

# Traced once for all lengths. Scattering, and perhaps a user's feature, must know the length.
ANY_LENGTH = {
    "mel": spectra.log_mel,
    "scalogram": spectra.scalogram,
    "spd": spectra.power_distribution,
    "hpss": harmonic_percussive,
}
TRANSFORMS = ANY_LENGTH | {"scattering": scattering}
BUILT_IN = (*TRANSFORMS, "audioset", "precomputed")
LEVEL_BELOW_HZ = 3500  # what even a telephone keeps, so that a low-pass leaves the level alone
DELTA_REACH = 4


@functools.lru_cache(maxsize=32)
def _transform(spec: MapSpec) -> spectra.Transform:
    """Shared between layers, so that a process compiles each kernel once."""
    return TRANSFORMS[spec.transform](spec)


class Float32Layer(keras.layers.Layer):
    """Computes in float32 under any mixed-precision policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**(kwargs | {"dtype": "float32"}))


@keras.saving.register_keras_serializable("ascnet")
class FeatureMap(Float32Layer):
    """(batch, samples, channels) -> (batch, frames, bands, channels).

    A new `audioset` layer reads the backbone's checkpoint; one from a saved model has its weights
    there. A layer with a user's feature refuses to be built if that feature has been edited.
    """

    def __init__(
        self,
        spec: dict[str, Any],
        sketch: list[float] | None = None,
        is_saved: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec, self._sketch = MapSpec(**spec), tuple(sketch or ())
        if self.spec.transform not in BUILT_IN:
            feature_named(self.spec.transform)
        if self.spec.transform == "audioset":
            self.backbone = build_backbone(self.spec.widths)
            if not is_saved:
                set_weights(self.backbone, load_weights(self.spec.weights))

    def build(self, shape: tuple[int, ...]) -> None:
        if self.spec.probe:
            self._sketch = probing.checked_sketch(self.spec, shape[1], shape[2], self._sketch)

    def compute_output_spec(self, clips: keras.KerasTensor) -> keras.KerasTensor:
        if self.spec.transform == "audioset":  # without a trace, since it may lack its weights yet
            return keras.KerasTensor((clips.shape[0], 1, value_count(self.spec), 1))
        return super().compute_output_spec(clips)

    def call(self, clips: tf.Tensor) -> tf.Tensor:
        maps = clips if self.spec.transform == "precomputed" else self._transformed(clips)
        if self.spec.average_frames > 1:
            maps = self._averaged(maps)
        return self._relative(maps) if self.spec.range_db else maps

    def _transformed(self, waveforms: tf.Tensor) -> tf.Tensor:
        if self.spec.transform in TRANSFORMS:
            return _transform(self.spec)(waveforms)
        if self.spec.transform == "audioset":
            return audioset(waveforms, self.spec, self.backbone)
        return probing.users_feature(self.spec, waveforms)

    def _averaged(self, maps: tf.Tensor) -> tf.Tensor:
        """The log of the mean power in runs of frames."""
        run, (bands, channels) = self.spec.average_frames, maps.shape[2:]
        runs = size_of(maps, 1) // run
        grouped = tf.reshape(maps[:, : runs * run], [-1, runs, run, bands * channels])
        peak = tf.reduce_max(grouped, axis=2, keepdims=True)
        means = peak + tf.math.log(tf.reduce_mean(tf.exp(grouped - peak), axis=2, keepdims=True))
        return tf.reshape(means, [-1, runs, bands, channels])

    def _relative(self, maps: tf.Tensor) -> tf.Tensor:
        low_bands = max(1, int((mel_centres_hz(self.spec) < LEVEL_BELOW_HZ).sum()))
        power = tf.exp(maps) - POWER_FLOOR
        level = tf.reduce_mean(power[:, :, :low_bands, :1], axis=[1, 2, 3], keepdims=True)
        relative = tf.nn.relu(power) / tf.maximum(level, POWER_FLOOR)
        return tf.math.log(relative + math.exp(self.spec.floor))

    def get_config(self) -> dict[str, Any]:
        spec = self.spec.model_dump(mode="json")
        return super().get_config() | {"spec": spec, "sketch": list(self._sketch), "is_saved": True}


def deltas_within(maps: tf.Tensor) -> tf.Tensor:
    """Maps with their deltas as more channels, less `DELTA_REACH` frames at each end.

    The deltas are the first and second derivatives of a least-squares line and parabola.
    """
    offsets = np.arange(-DELTA_REACH, DELTA_REACH + 1)
    curve = offsets**2 - np.mean(offsets**2)
    frames = maps.shape[-3] - 2 * DELTA_REACH
    shifted = [maps[..., start : start + frames, :, :] for start in range(len(offsets))]
    derivatives = [
        tf.add_n([float(tap) * part for tap, part in zip(taps, shifted) if tap])
        for taps in (offsets / (offsets @ offsets), 2 * curve / (curve @ curve))
    ]
    return tf.concat([shifted[DELTA_REACH], *derivatives], axis=-1)


_chunked_deltas = Chunked(compiled(deltas_within), frames=250, halo=2 * DELTA_REACH)


@keras.saving.register_keras_serializable("ascnet")
class Deltas(Float32Layer):
    """Appends delta and delta-delta channels, with the edge frames repeated."""

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        frames = size_of(maps, 1)
        edged = tf.clip_by_value(tf.range(-DELTA_REACH, frames + DELTA_REACH), 0, frames - 1)
        return _chunked_deltas(tf.gather(maps, edged, axis=1), frames)


def fingerprinted(spec: MapSpec, clip: ClipFormat) -> MapSpec:
    """A user's feature is known by what it computes, so editing it never finds stale maps."""
    if spec.transform in BUILT_IN:
        return spec
    maps = probing.probe_maps(spec, clip.length, clip.channels)
    return spec.model_copy(update={"probe": probing.hash_of(maps)})
