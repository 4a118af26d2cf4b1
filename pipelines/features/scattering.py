"""Second-order wavelet scattering, with kymatio's filters, padding and order of paths.

kymatio multiplies each whole spectrum by each filter, path by path. Here only a filter's band is
used, and paths of one resolution go together. A band may be moved down to 0 Hz, since only the
modulus of its signal is kept.
"""

import functools
import itertools
import warnings
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.spectra import Transform, as_floats, log_floored, mixed

WAVELETS_PER_OCTAVE = (8, 1)  # in each order
NEGLIGIBLE = 1e-7  # of a filter's peak


@dataclass(frozen=True)
class Band:
    """A filter's gains from bin `first`, which may be negative, in a spectrum of `size` bins."""

    first: int
    gains: np.ndarray
    size: int

    @classmethod
    def of(cls, response: np.ndarray) -> Band:
        size, peak = len(response), int(np.abs(response).argmax())
        centred = np.roll(response, size // 2 - peak)
        used = np.flatnonzero(np.abs(centred) > NEGLIGIBLE * abs(response[peak]))
        return cls(
            int(used[0]) + peak - size // 2,
            centred[used[0] : used[-1] + 1].astype(np.float32),
            size,
        )

    def filter(self, spectra: tf.Tensor, size: int) -> tf.Tensor:
        """Spectra of the filtered signals when they are sampled at `size` points, shifted."""
        first, width = self.first % self.size, len(self.gains)
        band = tf.concat(
            [spectra[:, first : first + width], spectra[:, : max(first + width - self.size, 0)]], 1
        )
        filtered = band * tf.cast(self.gains * np.float32(size / self.size), tf.complex64)
        padded = tf.pad(filtered, [[0, 0], [0, -width % size]])
        return (
            tf.reduce_sum(tf.reshape(padded, [spectra.shape[0], -1, size]), 1)
            if width > size
            else padded
        )


class Bank:
    """For signals padded to `size`, a power of two, so that most lengths share a bank."""

    def __init__(self, size: int, octaves: int) -> None:
        from kymatio.scattering1d.filter_bank import scattering_filter_factory

        self._size, self._octaves = size, octaves
        phi, first, second = scattering_filter_factory(
            size, octaves, WAVELETS_PER_OCTAVE, 2**octaves
        )
        self._first = [(psi["j"], Band.of(psi["levels"][0])) for psi in first]
        self._second = [(psi["j"], [Band.of(level) for level in psi["levels"]]) for psi in second]
        self._low_pass = [Band.of(level) for level in phi["levels"]]
        self.scatter = tf.function(self._scatter, autograph=False)

    def _scatter(self, signal: tf.Tensor) -> tf.Tensor:
        """(size,) -> (frames, paths), without order 0, which is only the signal's offset."""
        spectrum, frames = _spectra(signal[None]), self._size >> self._octaves
        first_order, second_order = [], []
        for scale, wavelets in itertools.groupby(self._first, lambda wavelet: wavelet[0]):
            level = min(scale, self._octaves)
            bands = [band.filter(spectrum, self._size >> level) for _, band in wavelets]
            envelopes = _envelopes(tf.concat(bands, axis=0))
            first_order.append(self._averaged(envelopes, level))
            children = []
            for slower, by_level in self._second:
                if slower > scale:
                    coarser = min(slower, self._octaves)
                    filtered = by_level[level].filter(envelopes, self._size >> coarser)
                    children.append(self._averaged(_envelopes(filtered), coarser))
            if children:
                second_order.append(tf.reshape(tf.stack(children, axis=1), [-1, frames]))
        return tf.transpose(tf.concat(first_order + second_order, axis=0))

    def _averaged(self, envelopes: tf.Tensor, level: int) -> tf.Tensor:
        low_pass, size = self._low_pass[level], self._size >> self._octaves
        spectra = tf.roll(low_pass.filter(envelopes, size), low_pass.first, axis=1)
        return tf.math.real(tf.signal.ifft(spectra))


def _spectra(signals: tf.Tensor) -> tf.Tensor:
    return tf.signal.fft(tf.cast(signals, tf.complex64))


def _envelopes(spectra: tf.Tensor) -> tf.Tensor:
    """The spectra of the moduli of the signals with these spectra."""
    return _spectra(tf.sqrt(tf.reduce_sum(tf.square(as_floats(tf.signal.ifft(spectra))), axis=-1)))


_bank = functools.lru_cache(maxsize=4)(Bank)


def scattering(spec: MapSpec) -> Transform:
    from kymatio.scattering1d.frontend.base_frontend import ScatteringBase1D

    octaves = spec.hop.bit_length() - 1

    def transform(signals: tf.Tensor) -> tf.Tensor:
        layout = ScatteringBase1D(octaves, signals.shape[1], WAVELETS_PER_OCTAVE)
        with warnings.catch_warnings(action="ignore"):  # about border effects in short clips
            layout.build()
        padded = tf.pad(signals, [[0, 0], [layout.pad_left, layout.pad_right]], "REFLECT")
        maps = tf.map_fn(_bank(padded.shape[1], octaves).scatter, padded, parallel_iterations=1)
        kept = maps[:, layout.ind_start[octaves] :][:, : signals.shape[1] // spec.hop]
        return log_floored(kept)[..., None]

    return lambda waveforms: tf.concat([transform(s) for s in mixed(waveforms, spec.channels)], -1)
