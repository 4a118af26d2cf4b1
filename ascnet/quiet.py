"""Starting TensorFlow quickly, and in our own command without its logging."""

import functools
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ascnet.pipelines.support.native_output import OWN_PROCESS, native_output_hidden


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The import makes a million objects and no garbage."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@functools.cache
def start_tensorflow() -> None:
    """Call before importing a module that imports TensorFlow."""
    if "tensorflow" not in sys.modules:  # a caller who started it has made its own choice
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all GPU memory
    with native_output_hidden(), _collector_paused():
        import tensorflow as tf

        tf.config.list_physical_devices()
    for name in ("tensorflow", "absl") if OWN_PROCESS.is_set() else ():
        logging.getLogger(name).setLevel(logging.ERROR)
