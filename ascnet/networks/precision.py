"""True float32 for scoring.

Recent NVIDIA GPUs multiply float32 as TF32, with 10 bits of mantissa, unless told otherwise. That
would make a model's scores depend on the device.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

_LOCK = threading.Lock()
_found: list[bool] = []  # the setting that each open block found; the first is the caller's own


@contextmanager
def without_tf32() -> Iterator[None]:
    """The setting is the whole process's, so it is put back when the last thread leaves."""
    settings = tf.config.experimental
    with _LOCK:
        _found.append(settings.tensor_float_32_execution_enabled())
        settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _LOCK:
            settings.enable_tensor_float_32_execution(_found.pop())
