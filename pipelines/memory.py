"""Keeping freed memory for the next batch."""

import ctypes
import sys

# mallopt's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
MALLOC_BYTES = {-1: 2**28, -2: 2**26, -3: 2**25}


def keep_freed_memory() -> None:
    """glibc returns each large array to the system, and mapping it again can take half the time."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter, size in MALLOC_BYTES.items():
            mallopt(parameter, size)
