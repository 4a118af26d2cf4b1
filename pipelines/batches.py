"""Training batches as a function of seed and step alone, so that runs resume and shard exactly."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from ascnet.pipelines.augmentation import Augmenter, Batch
from ascnet.pipelines.features.chunks import compiled, do_not_convert
from ascnet.pipelines.features.layers import DELTA_REACH, deltas_within
from ascnet.pipelines.features.maps import MapStore
from ascnet.pipelines.support.callbacks import Callbacks


@dataclass(frozen=True)
class Examples:
    """Clips of a store, with the class and domain of each by number. -1 is no domain."""

    store: MapStore
    clips: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    answers: np.ndarray | None = None  # a teacher's, which are learned in place of `labels`

    def __len__(self) -> int:
        return len(self.clips)

    def at_most(self, count: int) -> Examples:
        """An evenly spread sample."""
        kept = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        answers = None if self.answers is None else self.answers[kept]
        return Examples(
            self.store, self.clips[kept], self.labels[kept], self.domains[kept], answers
        )

    def targets(self, rows: np.ndarray, classes: int) -> np.ndarray:
        """One-hot labels, or else the answers."""
        if self.answers is None:
            return np.equal.outer(self.labels[rows], np.arange(classes)).astype(np.float32)
        return self.answers[rows]


@dataclass(frozen=True)
class Batches:
    examples: Examples
    classes: int
    size: int  # over all replicas
    frames: int
    steps_per_epoch: int
    seed: int
    domains: int = 0
    balanced: bool = True
    deltas: bool = False
    augmenter: Augmenter | None = None
    callbacks: Callbacks = field(default_factory=Callbacks)

    def epoch_order(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Each step's examples and crop starts. Every class gets an equal share, if `balanced`."""
        random = np.random.default_rng([self.seed, epoch])
        order, count = random.permutation(len(self.examples)), self.size * self.steps_per_epoch
        labels = self.examples.labels[order]
        weights = 1 / np.bincount(labels)[labels] if self.balanced else np.ones(len(order))
        # Evenly spaced draws: each example comes up its due number of times, give or take one.
        draws = (random.random() + np.arange(count)) / count * weights.sum()
        chosen = order[np.searchsorted(weights.cumsum()[:-1], draws, side="right")]
        starts = random.integers(self.examples.store.shape[0] - self.frames + 1, size=count)
        return random.permutation(chosen).reshape(-1, self.size), starts.reshape(-1, self.size)

    def dataset(
        self, first_step: int = 0, replicas: int = 1, own: range = range(1)
    ) -> tf.data.Dataset:
        """Endless batches from `first_step` on: each step, one for each of our `own` replicas."""
        examples, margin = self.examples, DELTA_REACH * self.deltas
        shape = (self.size // replicas, self.frames + 2 * margin, *examples.store.shape[1:])
        width = self.classes if examples.answers is None else examples.answers.shape[1]
        order = functools.lru_cache(maxsize=2)(self.epoch_order)

        @self.callbacks.watched()
        def read(step: int, replica: int) -> tuple[np.ndarray, ...]:
            epoch, row = divmod(int(step), self.steps_per_epoch)
            chosen, starts = (values[row, replica::replicas] for values in order(epoch))
            maps = examples.store.crops(examples.clips[chosen], starts - margin, shape[1])
            return maps, examples.targets(chosen, self.classes), examples.domains[chosen]

        @do_not_convert
        def batch_at(index: tf.Tensor) -> Batch:
            step, replica = index // len(own), index % len(own) + own.start
            maps, labels, domains = tf.numpy_function(
                read, [step, replica], [tf.float32, tf.float32, tf.int64], stateful=False
            )
            batch = {
                "maps": tf.ensure_shape(maps, shape),
                "labels": tf.ensure_shape(labels, (shape[0], width)),
                "domains": tf.one_hot(tf.ensure_shape(domains, shape[:1]), max(self.domains, 1)),
            }
            seed = tf.stack([self.seed, step * replicas + replica])
            is_plain = not (self.augmenter or self.deltas)
            return batch if is_plain else _finishing(self.augmenter, self.deltas)(batch, seed)

        indices = tf.data.Dataset.range(first_step * len(own), 2**62)
        return indices.map(batch_at).prefetch(2 * len(own))


@functools.lru_cache(maxsize=8)
def _finishing(augmenter: Augmenter | None, deltas: bool) -> Callable[[Batch, tf.Tensor], Batch]:
    """Augmentation, then deltas, compiled once for all of a member's trainings."""

    def finish(batch: Batch, seed: tf.Tensor) -> Batch:
        batch = augmenter(batch, seed) if augmenter else batch
        return batch | {"maps": deltas_within(batch["maps"])} if deltas else batch

    return compiled(finish)
