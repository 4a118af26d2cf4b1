"""Learning curves for TensorBoard."""

import tensorflow as tf

from ascnet.folders import read_json
from ascnet.pipelines.storage import remove
from ascnet.runs import Run


def write_tensorboard(run: Run) -> None:
    root = run.folder / "tensorboard"
    remove(root)
    for path in sorted(run.folder.glob("*/members/*/seed*.json")):
        writer = tf.summary.create_file_writer(
            str(root / path.relative_to(run.folder).with_suffix(""))
        )
        with writer.as_default():
            for epoch, values in enumerate(read_json(path)["history"], 1):
                for name, value in values.items():
                    tf.summary.scalar(name, value, step=epoch)
        writer.close()
