"""Knowing a user's feature by what it makes of a fixed signal, so that an edit is noticed."""

import math

import numpy as np
import tensorflow as tf
import xxhash

from ascnet.pipelines.features.catalogue import MapSpec, feature_named
from ascnet.pipelines.features.spectra import mixed
from ascnet.pipelines.support.errors import InputError

SKETCH_VALUES = 16
ROUNDING = 1e-4  # of a map's size: well above what two machines' float32 arithmetic differs by
Sketch = tuple[float, ...]


def users_feature(spec: MapSpec, waveforms: tf.Tensor) -> tf.Tensor:
    """(batch, samples, channels) -> what the registered function makes of them."""
    function = feature_named(spec.transform).function
    assert function
    signals = tf.stack(mixed(waveforms, spec.channels), axis=-1)
    return tf.cast(function(signals, int(spec.rate_hz)), tf.float32)


def probe_maps(spec: MapSpec, length: int, channels: int) -> np.ndarray:
    """The feature of noise that swells from silence."""
    noise = np.random.default_rng(0).normal(size=(length, channels)).T
    waveform = (noise * np.geomspace(1e-7, 1, length)).T.astype(np.float32)
    with tf.init_scope():
        maps = users_feature(spec, tf.constant(waveform[None])).numpy()
    if maps.ndim != 4:
        raise InputError(
            f"The feature {spec.transform} gave shape {maps.shape}, "
            "not (batch, frames, bands, channels)."
        )
    return maps


def hash_of(maps: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(maps.tobytes())


def checked_sketch(spec: MapSpec, length: int, channels: int, stored: Sketch) -> Sketch:
    """A few sums of the probe's maps, which rounding hardly moves. An edited feature is refused.

    The feature must give the `stored` sketch or, without one, the very bytes of `spec.probe`.
    """
    maps = probe_maps(spec, length, channels)
    values = np.nan_to_num(maps.astype(float).ravel(), posinf=0, neginf=0)
    signs = np.random.RandomState(0)  # whose numbers no NumPy release changes
    sketch = [float(values @ signs.choice([-1, 1], len(values))) for _ in range(SKETCH_VALUES)]
    if stored:
        unchanged = math.dist(sketch, stored) <= ROUNDING * math.hypot(*stored)
    else:  # a mono member may have been probed in stereo, for the sake of another member
        unchanged = spec.probe == hash_of(maps) or spec.probe == hash_of(
            probe_maps(spec, length, 2)
        )
    if not unchanged:
        raise InputError(
            f"The feature {spec.transform} no longer gives the values that this model was trained "
            "on. Use the plugin as it was then, or train again."
        )
    return stored or tuple(sketch)
