"""Keeping native libraries' logging off the user's screen."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Set by our command. As a library we leave the caller's standard error and loggers alone.
OWN_PROCESS = threading.Event()


@contextmanager
def native_output_hidden() -> Iterator[None]:
    """Drop what is written to standard error, which is the only way to stop some of it."""
    if not OWN_PROCESS.is_set():
        yield
        return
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
