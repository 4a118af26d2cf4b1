"""Where the allocator's and the garbage collector's defaults cost real time."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
MALLOC_BYTES = {-1: 2**28, -2: 2**26, -3: 2**25}


def keep_freed_memory() -> None:
    """glibc returns each large array to the system, and mapping it again can take half the time."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter, size in MALLOC_BYTES.items():
            mallopt(parameter, size)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a large import, which makes a million objects and no garbage."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
