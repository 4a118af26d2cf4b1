"""The devices and machines that train together. One device is a cluster too."""

import atexit
import functools
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ascnet.pipelines.batches import Batches
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import digest_of
from ascnet.quiet import is_in_cluster


class Cluster:
    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        # Batches never run out, and allowing for that would hide their size from the step.
        strategy.extended.experimental_enable_get_next_as_optional = False
        self.replicas: int = strategy.num_replicas_in_sync
        self.has_peers = self.replicas > 1 and self.replicas > len(strategy.extended.worker_devices)
        self.is_chief: bool = not self.has_peers or strategy.extended.should_checkpoint

    def batch_size(self, wanted: int) -> int:
        """The least size from `wanted` up that the replicas can share evenly."""
        return -(-wanted // self.replicas) * self.replicas

    def iterate(self, batches: Batches, first_step: int) -> Iterator:
        """Each replica gets its own rows of every batch, and each machine reads only those."""

        def own_share(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = self.replicas // context.num_input_pipelines
            first = context.input_pipeline_id * local
            return batches.dataset(first_step, self.replicas, range(first, first + local))

        if self.replicas == 1:
            return iter(batches.dataset(first_step))
        return iter(self.strategy.distribute_datasets_from_function(own_share))

    def average(self, variables: Sequence[keras.Variable]) -> None:
        """Make equal what each replica updates by itself, such as batch norm's statistics."""
        if self.replicas == 1:
            return
        for variable in variables:
            if "float" in variable.dtype:
                variable.assign(self._mean(variable.value))

    def join(self, record: dict[str, Any], folder: Path) -> Path:
        """Check that all machines were given the same work, and return the folder to work in.

        Only the chief writes `folder`. The others work in a temporary one.
        """
        identity = digest_of([record["settings"], record["data"]])
        if self.agree(identity) != identity:
            raise InputError("This machine's data or settings differ from the chief's.")
        if self.replicas > 1:
            say(f"Training on {self.replicas} devices.")
        if not self.is_chief:
            folder = Path(tempfile.mkdtemp(prefix="ascnet-worker-"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def agree(self, value: Any) -> Any:
        """The chief's value, on every machine, so that all take the same decision."""
        return json.loads(self._broadcast(json.dumps(value).encode()))

    def mirror(self, folder: Path) -> None:
        """Copy the chief's files into each other machine's `folder`."""
        if not self.has_peers:
            return
        files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        for name in self.agree(files):
            data = self._broadcast((folder / name).read_bytes() if self.is_chief else b"")
            if not self.is_chief:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)

    def _mean(self, variable: tf.Variable) -> tf.Tensor:
        """Not through `strategy.run`, which outside a graph often idles for a second."""
        copies = self.strategy.experimental_local_results(variable)
        spread = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.identity(copies[context.replica_id_in_sync_group % len(copies)])
        )
        return self.strategy.reduce("MEAN", spread, axis=None)

    def _broadcast(self, data: bytes) -> bytes:
        if not self.has_peers:
            return data
        size = int(self._from_chief(np.array([len(data)], np.int64))[0])
        padded = data[:size].ljust(size + 8 - size % 8, b"\0")
        return self._from_chief(np.frombuffer(padded, np.int64)).tobytes()[:size]

    def _from_chief(self, values: np.ndarray) -> np.ndarray:
        def own(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            return tf.constant(values * (context.replica_id_in_sync_group == 0))

        spread = self.strategy.experimental_distribute_values_from_function(own)
        return self.strategy.reduce("SUM", spread, axis=None).numpy()


@functools.cache
def current_cluster() -> Cluster:
    """Several machines if TF_CONFIG is set, else all of this machine's GPUs."""
    if is_in_cluster():
        try:
            return Cluster(tf.distribute.MultiWorkerMirroredStrategy())
        except (ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"The cluster in TF_CONFIG could not be joined: {error}") from error
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return Cluster(tf.distribute.MirroredStrategy([device.name for device in devices]))
    return Cluster(tf.distribute.get_strategy())
