"""Learning curves for TensorBoard, written as training goes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import tensorflow as tf

# `tf.summary.scalar` would need TensorBoard installed just to write this.
SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"}).SerializeToString()


@contextmanager
def logging_curves(folder: Path | None) -> Iterator[None]:
    if folder is None:
        yield
        return
    with (
        closing(tf.summary.create_file_writer(str(folder), max_queue=0)) as writer,
        writer.as_default(),
    ):
        yield


def log_epoch(title: str, epoch: int, values: dict[str, float]) -> None:
    """Does nothing outside `logging_curves`."""
    for name, value in values.items():
        tf.summary.write(f"{name}/{title}", value, epoch, SCALAR)
