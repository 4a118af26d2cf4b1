"""Power spectra by matrix products, which LiteRT runs four times as fast as its own FFT.

It is one step of Cooley and Tukey. A frame of N = A * B samples is read as A rows of B. With
n = B a + b and k = p + A q, X[k] = sum_b w^(k b) sum_a w^(B p a) x[n], where w = exp(-2 pi i / N).
Real input needs only p <= A / 2, since bin N - k mirrors bin k.
"""

import math

import numpy as np
import tensorflow as tf

SIZES = frozenset(2**power for power in range(6, 13))  # above these, the FFT needs far less work
CHUNK_VALUES, MOST_CHUNKS = 2**18, 16  # a chunk stays in the cache, but adds its own operations


def power_spectra(frames: tf.Tensor) -> tf.Tensor:
    """(..., size) -> (..., size // 2 + 1), for a size in `SIZES` and a shape that is known."""
    size = frames.shape[-1]
    columns = 2 ** (size.bit_length() // 2 - 1)
    rows = size // columns
    kept, flat = rows // 2 + 1, tf.reshape(frames, [-1, size])
    # Tables that depend on the input are neither stored in the file nor rounded to 8 bits.
    zero = tf.minimum(tf.abs(flat[0, 0]), 0)

    cosines, sines = _roots(columns * np.arange(kept), rows, size, zero)
    down = tf.reshape(tf.concat([cosines, sines], 1), [2 * kept, rows])
    bins = np.arange(kept)[:, None] + rows * np.arange(columns)
    cosines, sines = _roots(bins, columns, size, zero)
    across = tf.concat([tf.concat([cosines, -sines], 2), tf.concat([sines, cosines], 2)], 1)
    order = np.empty(size // 2 + 1, np.int32)
    order[np.minimum(bins, size - bins).ravel()] = np.arange(bins.size)

    def power(chunk: tf.Tensor) -> tf.Tensor:
        sums = down @ tf.reshape(tf.transpose(chunk), [rows, -1])  # (p and part, b and frame)
        parts = across @ tf.reshape(sums, [kept, 2 * columns, -1])  # (p, part and q, frame)
        powers = tf.reshape(tf.add(*tf.split(tf.square(parts), 2, axis=1)), [bins.size, -1])
        return tf.transpose(tf.gather(powers, order))

    count = min(math.ceil(math.prod(flat.shape) / CHUNK_VALUES), MOST_CHUNKS)
    step = math.ceil(flat.shape[0] / count)
    powers = [power(flat[first : first + step]) for first in range(0, flat.shape[0], step)]
    return tf.reshape(tf.concat(powers, 0), [*frames.shape[:-1], -1])


def _roots(bins: np.ndarray, count: int, size: int, zero: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The real and imaginary parts of w^(bin * n) for n below `count`, along a new last axis."""
    turns = (bins[..., None] / size + zero) * np.arange(count)  # exact, as size is a power of two
    angles = -2 * math.pi * (turns - tf.floor(turns))
    return tf.cos(angles), tf.sin(angles)
