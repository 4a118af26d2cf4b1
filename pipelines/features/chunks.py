"""Running a kernel over time in fixed chunks.

A chunk fits the processor's cache, and its shape never changes, so a kernel compiles once for
recordings of every length and batches of every size.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

do_not_convert = tf.autograph.experimental.do_not_convert
_PORTABLE = ContextVar("portable", default=False)


@contextmanager
def portable_graph() -> Iterator[None]:
    """Trace plain operations, without XLA or loops, as LiteRT needs."""
    token = _PORTABLE.set(True)
    try:
        yield
    finally:
        _PORTABLE.reset(token)


def is_portable() -> bool:
    return _PORTABLE.get()


def size_of(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    """An axis's length, as a Python number where that is known."""
    return tf.shape(tensor)[axis] if tensor.shape[axis] is None else tensor.shape[axis]


def compiled(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Under XLA, except in an export: neither LiteRT nor stock TensorFlow Serving has it.

    Never put an FFT in one: XLA's waits for its own thread pool, so two at once can deadlock.
    """
    fused = tf.function(function, jit_compile=True, autograph=False)
    return lambda *tensors: (function if is_portable() or in_save_context() else fused)(*tensors)


def clip_by_clip(kernel: Callable[[tf.Tensor], tf.Tensor], clips: tf.Tensor) -> tf.Tensor:
    """`kernel` of each clip, stacked. It compiles once, whatever the size of the batch."""
    if is_portable():
        return tf.stack([kernel(clip) for clip in tf.unstack(clips)])
    return _for_each(lambda index: kernel(clips[index]), size_of(clips, 0))  # unstacking copies


def _for_each(work: Callable[[tf.Tensor], tf.Tensor], count: int | tf.Tensor) -> tf.Tensor:
    """`work` of each index, stacked. AutoGraph would spend a second rewriting it for nothing."""
    return tf.map_fn(do_not_convert(work), tf.range(count), fn_output_signature=tf.float32)


class Chunked:
    """Applies `kernel`: (frames * stride + halo, ...) -> (frames, ...) to a batch of signals."""

    def __init__(
        self, kernel: Callable[[tf.Tensor], tf.Tensor], *, frames: int, stride: int = 1, halo: int
    ) -> None:
        self._kernel, self._frames, self._stride, self._halo = kernel, frames, stride, halo

    def __call__(self, signals: tf.Tensor, frames: int | tf.Tensor, left_pad: int = 0) -> tf.Tensor:
        """`frames` outputs per signal, which is zero-padded as far as they need."""

        def in_chunks_of(per_chunk: int) -> tf.Tensor:
            return self._apply(signals, frames, left_pad, per_chunk)

        if isinstance(frames, int):
            count = 1 if is_portable() else math.ceil(frames / self._frames)
            return in_chunks_of(math.ceil(frames / count))
        few = math.ceil(self._frames / 3)  # so that a short signal does not cost a whole chunk
        return tf.cond(frames <= few, lambda: in_chunks_of(few), lambda: in_chunks_of(self._frames))

    def _apply(
        self, signals: tf.Tensor, frames: int | tf.Tensor, left_pad: int, per_chunk: int
    ) -> tf.Tensor:
        count, step = -(-frames // per_chunk), per_chunk * self._stride
        right_pad = count * step + self._halo - left_pad - size_of(signals, 1)
        shape, width = [step + self._halo, *signals.shape[2:]], math.prod(signals.shape[2:])
        rows = tf.reshape(signals, [size_of(signals, 0), -1])  # a short last axis is slow to copy
        padded = tf.pad(rows, [[0, 0], [left_pad * width, tf.maximum(right_pad, 0) * width]])
        if is_portable():
            wholes = (tf.reshape(row[: math.prod(shape)], shape) for row in tf.unstack(padded))
            return tf.stack([self._kernel(whole) for whole in wholes])

        flat = tf.reshape(padded, [-1])  # sliced without a copy
        row_size = tf.shape(padded, tf.int64)[1]

        def one_chunk(index: tf.Tensor) -> tf.Tensor:
            row, chunk = (tf.cast(number, tf.int64) for number in (index // count, index % count))
            first = row * row_size + chunk * (step * width)
            values = tf.slice(flat, [first], tf.constant([math.prod(shape)], tf.int64))
            return self._kernel(tf.reshape(values, shape))

        chunks = _for_each(one_chunk, size_of(signals, 0) * count)
        frame = chunks.shape[2:]
        rows = tf.reshape(chunks, [size_of(signals, 0), -1])[:, : frames * math.prod(frame)]
        return tf.reshape(rows, [size_of(signals, 0), frames, *frame])
