"""Running part of a TensorFlow graph through LiteRT.

On a CPU, LiteRT is two to three times as fast at a small network. Its program is converted from
the same code, so there is still one definition, and is cached beside the features.
"""

import contextlib
import io
import queue
import threading
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import xxhash
from tensorflow.python.saved_model.save_context import in_save_context

from ascnet.pipelines.features import cache
from ascnet.pipelines.features.chunks import is_portable
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.native_output import native_output_hidden
from ascnet.pipelines.support.storage import digest_of

RowWise = Callable[[tf.Tensor], tf.Tensor]
_CONVERTING = threading.Lock()


def accelerated(function: RowWise, network: keras.Model, batch: tf.Tensor, name: str) -> tf.Tensor:
    """`function(batch)`, for a function that treats each row alone and has `network`'s weights.

    `name` tells the function from others in the cache. An export cannot call back into Python, so
    it gets the plain operations, as does a GPU.
    """
    if is_portable() or in_save_context() or tf.config.list_logical_devices("GPU"):
        return function(batch)
    with _CONVERTING, tf.init_scope():
        interpreters = _Interpreters(_program(function, network, [1, *batch.shape[1:]], name))
    return tf.numpy_function(interpreters.run, [batch], tf.float32, stateful=False)


def _program(function: RowWise, network: keras.Model, shape: list[int], name: str) -> bytes:
    weights = xxhash.xxh3_64_hexdigest(b"".join(w.tobytes() for w in network.get_weights()))
    path = cache.features_folder() / digest_of([cache.VERSION, name, weights, shape]) / "program"
    with contextlib.suppress(OSError):
        if entry := cache.read_entry(path):
            return entry.stored().tobytes()
    owner = tf.Module()
    owner.weights = [variable.value for variable in network.weights]
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    with native_output_hidden(), contextlib.redirect_stdout(io.StringIO()):
        program = tf.lite.TFLiteConverter.from_concrete_functions([traced], owner).convert()
    with contextlib.suppress(OSError):  # a model must also run where nothing can be written
        cache.write_entry(path, np.frombuffer(program, np.uint8).reshape(1, 1, -1, 1))
    return program


class _Interpreters:
    """One for each thread that is at work at the same time."""

    def __init__(self, program: bytes) -> None:
        self._program = program
        self._idle: queue.SimpleQueue = queue.SimpleQueue()
        with native_output_hidden():  # the first announces itself
            self._idle.put(self._new())

    def run(self, batch: np.ndarray) -> np.ndarray:
        rows = in_threads(self._run_row, batch) if len(batch) > 1 else map(self._run_row, batch)
        return np.concatenate(list(rows))

    def _run_row(self, row: np.ndarray) -> np.ndarray:
        try:
            interpreter = self._idle.get_nowait()
        except queue.Empty:
            interpreter = self._new()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], row[None])
        interpreter.invoke()
        values = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        self._idle.put(interpreter)
        return values

    def _new(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=self._program, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter
