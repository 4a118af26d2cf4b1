"""Errors of the Python code that tf.data calls, which TensorFlow would turn into text."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


class Callbacks:
    def __init__(self) -> None:
        self._error: Exception | None = None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around the code that is called."""
        try:
            yield
        except Exception as error:
            self._error = error
            raise

    @contextmanager
    def unwrapped(self) -> Iterator[None]:
        """Around the code that consumes the dataset, which then gets the error as it was raised."""
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError from error
        except tf.errors.OpError as error:
            raise self._error or error from None

    def iterate(self, dataset: tf.data.Dataset) -> Iterator:
        with self.unwrapped():
            yield from dataset.as_numpy_iterator()
