"""How like its training clips a clip is: the distance of its summary to the nearest class.

Summaries are standardised, and split into a direction and the log of a length. The direction
tells classes apart, and the length shows what lies far from a corpus of similar sounds. Distance
is Mahalanobis's, with a covariance that all classes share and that has only a few main axes.
"""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ascnet.networks.layers import registered
from ascnet.pipelines.features.audioset_blocks import BACKBONE_BLOCKS, blocks_of
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.filterbanks import mel_centres_hz
from ascnet.pipelines.features.layers import LEVEL_BELOW_HZ, Float32Layer
from ascnet.pipelines.support.storage import replacing

FILE = "familiarity.npz"  # in a member's folder
MOST_BANDS, TIME_SCALES = 10, (1, 4, 16)  # in frames
LEAST_SPREAD = 0.03
HIGHEST_AUDIO_RATE_HZ = 96_000
TINY = 1e-4


@dataclass(frozen=True)
class Reference:
    """What is kept of the training clips. No clip can be had back from it."""

    mean: np.ndarray  # (values,)
    scale: np.ndarray
    axes: np.ndarray  # (values + 1, axes), scaled so that `whitened` needs nothing else
    centres: np.ndarray  # (classes, values + 1), whitened

    def familiarity(self, summaries: Any, ops: Any = np) -> Any:
        """(clips,): minus the log squared distance to the nearest class, plus its mean over all.

        A known sound is nearer to one class than to the rest. That mean counts for less where
        there are few classes, and for nothing with two. `ops` is NumPy or `keras.ops`.
        """
        points = whitened(placed(summaries, self.mean, self.scale, ops), self.axes, ops)
        own, theirs = (ops.sum(ops.square(x), axis=1) for x in (points, self.centres))
        products = ops.matmul(points, ops.transpose(self.centres))
        logs = ops.log(ops.maximum(own[:, None] + theirs - 2 * products, TINY))  # (clips, classes)
        share = max(0, 1 - 2 / self.centres.shape[0])
        return share * ops.mean(logs, axis=1) - ops.min(logs, axis=1)


def placed(summaries: Any, mean: Any, scale: Any, ops: Any = np) -> Any:
    """(clips, values) -> (clips, values + 1): a unit vector, and the log of the length."""
    standard = (summaries - mean) * scale
    length = ops.sqrt(ops.sum(ops.square(standard), axis=1, keepdims=True) + TINY)
    return ops.concatenate([standard / length, ops.log(length)], axis=1)


def whitened(points: Any, axes: Any, ops: Any = np) -> Any:
    """Shrunk along the axes on which clips of one class differ most."""
    return points - ops.matmul(ops.matmul(points, axes), ops.transpose(axes))


@dataclass(frozen=True)
class Fitted:
    """A member's reference, and the card's thresholds that go with it."""

    reference: Reference
    thresholds: dict[str, float]

    @classmethod
    def load(cls, path: Path) -> Fitted:
        with np.load(path) as file:
            arrays = dict(file)
        reference = Reference(*(arrays.pop(one.name) for one in fields(Reference)))
        return cls(reference, {name: float(value) for name, value in arrays.items()})

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = vars(self.reference) | self.thresholds
        with replacing(path) as partial:
            np.savez(partial, **arrays)


def summarise(maps: Any, spec: MapSpec) -> tf.Tensor:
    """(clips, frames, bands, channels) -> (clips, values).

    It is the backbone's view where there is one. Otherwise it is each of a few wide bands' mean,
    spread, peak, skew and rates of change, in the first channel. A trained network's own embedding
    would not do: it has met every group, so none is left to set a threshold on.
    """
    if spec.transform == "audioset":
        return maps[:, 0, : blocks_of(spec)[BACKBONE_BLOCKS[-1]].stop, 0]
    bands = maps.shape[2]
    if spec.transform == "mel" and spec.rate_hz <= HIGHEST_AUDIO_RATE_HZ and spec.range_db:
        # A network that is hardened against a low-pass must not be overruled for one.
        bands = max(1, int((mel_centres_hz(spec) < LEVEL_BELOW_HZ).sum()))
    cell = (1, math.ceil(bands / MOST_BANDS) if maps.shape[1] > 1 else 1)
    coarse = tf.nn.avg_pool2d(maps[:, :, :bands, :1], cell, cell, "SAME")[..., 0]
    mean = tf.reduce_mean(coarse, axis=1)  # (clips, bands)
    centred = coarse - mean[:, None]
    deviation = tf.sqrt(tf.reduce_mean(tf.square(centred), axis=1)) + LEAST_SPREAD
    unit = centred / deviation[:, None]
    statistics = [
        mean - tf.reduce_mean(mean, axis=1, keepdims=True) if spec.is_log_power else mean,
        tf.math.log(deviation),
        tf.reduce_max(centred, axis=1),
        tf.reduce_mean(unit * unit * unit, axis=1),
    ]
    for frames in TIME_SCALES:
        if (runs := coarse.shape[1] // frames) > 1:
            grouped = tf.reshape(coarse[:, : runs * frames], [-1, runs, frames, coarse.shape[2]])
            means = tf.reduce_mean(grouped, axis=2)
            activity = tf.reduce_mean(tf.abs(means[:, 1:] - means[:, :-1]), axis=1)
            statistics.append(tf.math.log(activity + LEAST_SPREAD / 3))
    return tf.concat(statistics, axis=1)


@registered
class Familiarity(Float32Layer):
    """A member's maps -> (batch,). Its weights are a `Reference`'s arrays."""

    def __init__(self, spec: dict[str, Any], shapes: list[list[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec, self.shapes = MapSpec(**spec), [list(shape) for shape in shapes]

    def build(self, input_shape: tuple[int, ...]) -> None:
        for shape in self.shapes:
            self.add_weight(shape=tuple(shape), initializer="zeros", trainable=False)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[:1]

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return Reference(*self.weights).familiarity(summarise(maps, self.spec), keras.ops)

    def get_config(self) -> dict[str, Any]:
        spec = self.spec.model_dump(mode="json")
        return super().get_config() | {"spec": spec, "shapes": self.shapes}
