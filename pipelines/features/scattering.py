"""Second-order wavelet scattering, by kymatio."""

import functools
import warnings
from typing import Any

import tensorflow as tf

from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.spectra import Transform, log_floored

WAVELETS_PER_OCTAVE = 8


@functools.lru_cache(maxsize=4)
def kymatio_transform(samples: int, hop: int) -> Any:
    from kymatio.scattering1d.frontend.tensorflow_frontend import ScatteringTensorFlow1D

    with warnings.catch_warnings(action="ignore"):  # about border effects in short clips
        return ScatteringTensorFlow1D(J=hop.bit_length() - 1, shape=samples, Q=WAVELETS_PER_OCTAVE)


def scattering(spec: MapSpec) -> Transform:
    def transform(signals: tf.Tensor) -> tf.Tensor:
        samples = signals.shape[1]
        paths = kymatio_transform(samples, spec.hop)(signals)  # (signals, paths, frames)
        maps = tf.transpose(paths[:, 1:, : samples // spec.hop], [0, 2, 1])  # order 0 is the DC
        return log_floored(maps)[..., None]

    return transform
