"""The one training loop, for classifiers and GANs, on one device or many."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from ascnet.pipelines.batches import Batches
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import progress, say
from ascnet.training.checkpoints import Arrays, Checkpoint, State
from ascnet.training.cluster import current_cluster
from ascnet.training.curves import log_epoch
from ascnet.training.schedules import History, Schedule

CURVE_POINTS = 5  # validations in a training that does not depend on them
EXPLODED_LOSS = 500


def diverged(title: str, sign: str) -> InputError:
    return InputError(f"{title} diverged ({sign}), so no model was saved. Lower its learning_rate.")


class Loop:
    """Drives a `keras.Model` that has a `train_step` and its `groups` of parameters.

    `Model.fit` is not used, since it fails under MultiWorkerMirroredStrategy. The step is traced
    once, however many trainings follow.
    """

    def __init__(self, model: keras.Model) -> None:
        self.model, self._cluster = model, current_cluster()
        self._optimiser_variables = [v for one in model.groups for v in one.optimiser.variables]
        self.step = tf.function(self._step, autograph=False)

    def _step(self, batches: Iterator, rate: tf.Tensor, elapsed: tf.Tensor) -> dict[str, tf.Tensor]:
        strategy = self._cluster.strategy
        for group in self.model.groups:
            group.optimiser.learning_rate.assign(group.rate_factor * rate)
        losses = strategy.run(
            lambda b: self.model.train_step(b | {"progress": elapsed}), [next(batches)]
        )
        return {name: strategy.reduce("MEAN", loss, axis=None) for name, loss in losses.items()}

    def run(
        self,
        batches: Batches,
        schedule: Schedule,
        checkpoint_path: Path,
        title: str,
        validate: Callable[[], dict[str, float]] | None = None,
        keep_epochs: Collection[int] = (),
    ) -> tuple[History, list[Arrays]]:
        """Train from the model's present weights, or from the checkpoint if there is one.

        Returns the history, and the weights of `keep_epochs` or else of the best epoch.
        """
        checkpoint, variables = Checkpoint(checkpoint_path), self._variables()
        state = checkpoint.load()
        history, steps = state.history, batches.steps_per_epoch
        if history:
            say(f"{title}: going on after epoch {len(history)}.")
            assign(variables, state.variables)
        else:
            assign(
                self._optimiser_variables, [np.zeros(v.shape) for v in self._optimiser_variables]
            )
        iterator = self._cluster.iterate(batches, len(history) * steps)
        every = 1 if schedule.follows_validation else math.ceil(schedule.epochs / CURVE_POINTS)
        with (
            batches.callbacks.unwrapped(),
            progress(title, schedule.epochs * steps, len(history) * steps) as advance,
        ):
            while not schedule.is_done(history):
                record = self._epoch(iterator, schedule, history, steps, advance)
                if validate and (schedule.epochs - len(history) - 1) % every == 0:
                    record |= self._cluster.agree(validate())
                history.append(record)
                log_epoch(title, len(history), record)
                _check_converging(record, title, len(history))
                is_best = schedule.best_epoch(history) == len(history)
                if len(history) in keep_epochs:
                    state.kept += self.model.get_weights()
                elif validate and is_best and schedule.follows_validation:
                    state.kept = self.model.get_weights()
                if checkpoint.is_due() and not schedule.is_done(history):
                    checkpoint.save(State(history, [v.numpy() for v in variables], state.kept))
                advance(0, f"epoch {len(history)}, loss {record['loss']:.3f}")
        kept, size = state.kept or self.model.get_weights(), len(self.model.weights)
        return history, [kept[first : first + size] for first in range(0, len(kept), size)]

    def _epoch(
        self, batches: Iterator, schedule: Schedule, history: History, steps: int, advance: Callable
    ) -> dict[str, float]:
        started, losses = time.monotonic(), []
        for step in range(len(history) * steps, (len(history) + 1) * steps):
            elapsed = (step + 0.5) / (schedule.epochs * steps)
            rate = schedule.rate(history, elapsed)
            losses.append(self.step(batches, np.float32(rate), np.float32(elapsed)))
            advance()
        self._cluster.average(self.model.non_trainable_weights)
        means = {name: float(np.mean([one[name].numpy() for one in losses])) for name in losses[0]}
        return means | {"learning_rate": rate, "seconds": time.monotonic() - started}

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self._optimiser_variables]


def assign(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _check_converging(record: dict[str, float], title: str, epoch: int) -> None:
    if not all(map(math.isfinite, record.values())) or record["loss"] > EXPLODED_LOSS:
        raise diverged(title, f"loss {record['loss']:.3g} in epoch {epoch}")
