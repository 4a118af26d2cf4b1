"""Starting TensorFlow quickly, and in our own command without its logging."""

import functools
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ascnet.pipelines.support.native_output import OWN_PROCESS, native_output_hidden

# Neither Keras nor TensorFlow requires these, but they import them for parts that we never use.
OPTIONAL_IMPORTS = ("matplotlib", "pandas", "pydot_ng", "scipy.signal", "scipy.sparse", "sklearn")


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


@contextmanager
def _optional_imports_hidden() -> Iterator[None]:
    """They are a third of the import's time. A Python caller may want the parts that need them."""
    hidden = [name for name in OPTIONAL_IMPORTS if name not in sys.modules and OWN_PROCESS.is_set()]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails an import
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def prefer_onednn() -> None:
    """TensorFlow leaves oneDNN off without AVX-512, though it halves a convolution's time there.

    Only in our own command, which avoids batches of one clip: those take 200 times as long.
    """
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if is_x86 and OWN_PROCESS.is_set() and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def has_asked_for_onednn() -> bool:
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"


def is_in_cluster() -> bool:
    return bool(os.environ.get("TF_CONFIG"))


@functools.cache
def start_tensorflow() -> None:
    """Call before importing a module that imports TensorFlow."""
    if "tensorflow" not in sys.modules:  # a caller who started it has made its own choice
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all GPU memory
    with native_output_hidden(), _collector_paused(), _optional_imports_hidden():
        import tensorflow as tf

        tf.config.list_physical_devices()
    for name in ("tensorflow", "absl") if OWN_PROCESS.is_set() else ():
        logging.getLogger(name).setLevel(logging.ERROR)
