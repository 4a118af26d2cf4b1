"""Starting TensorFlow, with its native logging kept off the user's screen."""

import functools
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def native_output_hidden() -> Iterator[None]:
    """Drop what is written to standard error, which is the only way to stop some of it."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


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
    with native_output_hidden(), _collector_paused():
        import tensorflow as tf

        tf.config.list_physical_devices()
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
