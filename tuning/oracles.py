"""Keras Tuner's oracles, made to survive a kill and the loss of a worker."""

import time
from collections.abc import Callable
from typing import Any

import keras_tuner
from keras_tuner.engine.trial import Trial

from ascnet.tuning.hyperband import FittedHyperband
from ascnet.tuning.spaces import Range, SearchSettings

COST = keras_tuner.Objective("cost", "min")
State = dict[str, Any]


class Durable(keras_tuner.Oracle):
    """Hands its whole state to `keep`, since Keras Tuner's own files can be left half written."""

    keep: Callable[[State], None]
    timeout_s: float
    heard: dict[str, float]
    ongoing_trials: dict[str, Trial]

    def save(self) -> None:
        trials = [trial.get_state() for trial in self.trials.values()]
        self.keep({"oracle": self.get_state(), "trials": trials})

    def restore(self, state: State) -> None:
        self.trials = {one["trial_id"]: Trial.from_state(one) for one in state["trials"]}
        self.set_state(state["oracle"])
        self.ongoing_trials = {}
        self._retry_queue = [name for name in self.trials if name not in self.end_order]

    @keras_tuner.synchronized
    def create_trial(self, tuner_id: str) -> Trial:
        """A worker asks again while it works, gets the same trial, and so shows that it lives."""
        self.heard[tuner_id] = time.monotonic()
        trial = super().create_trial(tuner_id)
        if trial.status == "STOPPED" and self.ongoing_trials:  # one may yet need a new worker
            self.tuner_ids.add(tuner_id)
            trial.status = "IDLE"
        return trial

    @keras_tuner.synchronized
    def end_trial(self, trial: Trial) -> None:
        if trial.trial_id in self._retry_queue:  # from a worker that was only slow
            self._retry_queue.remove(trial.trial_id)
        if trial.trial_id not in self.end_order:
            super().end_trial(trial)
        self.ongoing_trials = {
            worker: own
            for worker, own in self.ongoing_trials.items()
            if own.trial_id != trial.trial_id
        }

    @keras_tuner.synchronized
    def drop_silent_workers(self) -> None:
        for worker in [w for w, at in self.heard.items() if time.monotonic() - at > self.timeout_s]:
            del self.heard[worker]
            self.tuner_ids.discard(worker)
            if trial := self.ongoing_trials.pop(worker, None):
                self._retry_queue.append(trial.trial_id)


class Random(Durable, keras_tuner.oracles.RandomSearchOracle):
    pass


class Bayesian(Durable, keras_tuner.oracles.BayesianOptimizationOracle):
    pass


class Hyperband(Durable, FittedHyperband):
    pass


def new_oracle(settings: SearchSettings, epochs: int, keep: Callable[[State], None]) -> Durable:
    """A choice is searched by its position, so that it can be of any type."""
    space = keras_tuner.HyperParameters()
    for key, values in settings.space.items():
        if not isinstance(values, Range):
            space.Choice(key, list(range(len(values))), ordered=False)
        else:
            kind = space.Int if isinstance(values.min + values.max, int) else space.Float
            kind(key, values.min, values.max, sampling="log" if values.log else "linear")
    shared = {
        "objective": COST,
        "hyperparameters": space,
        "seed": 1 + 100_000 * settings.seed,  # Keras Tuner takes 0 for none, and counts upwards
        "max_consecutive_failed_trials": 2**31,
    }
    oracle: Durable
    if settings.search == "hyperband":
        oracle = Hyperband(max_epochs=epochs, **shared)
    elif settings.search == "bayesian":
        oracle = Bayesian(num_initial_points=max(3, settings.trials // 4), **shared)
    else:
        oracle = Random(**shared)
    oracle.max_trials, oracle.timeout_s = settings.trials, settings.worker_timeout_s
    oracle.keep, oracle.heard = keep, {}
    return oracle
