"""Hyperband (Li et al. 2018), with its brackets fitted to a number of trials."""

import math
from typing import Any

import keras_tuner
from keras_tuner.engine.trial import Trial

FACTOR = 3
EPOCHS, PARENT = "tuner/epochs", "tuner/trial_id"  # Keras Tuner's names, which stored jobs use


def schedule(trials: int, epochs: int) -> list[tuple[int, bool]]:
    """Each trial's epochs, and whether it promotes an earlier trial if there is one.

    A bracket of depth 2 is 9, 3 and 1 trials, the last for all the epochs. Each bracket is one
    shallower than the one before, and begins only if it can finish.
    """
    planned: list[tuple[int, bool]] = []
    depth = 0
    while left := trials - len(planned):
        fitting = [
            d for d in range(epochs.bit_length()) if _size(d) <= left and FACTOR**d <= epochs
        ]
        depth = min(depth - 1, max(fitting)) if depth else max(fitting)
        for rung in range(depth, -1, -1):
            step = math.ceil(epochs / FACTOR**rung), rung < depth or not rung
            planned += [step] * FACTOR**rung
    return planned


def _size(depth: int) -> int:
    return sum(FACTOR**rung for rung in range(depth + 1))


class FittedHyperband(keras_tuner.oracles.HyperbandOracle):
    """Keras Tuner's own opens with more short trials than most budgets hold.

    The next trial depends only on the trials so far, so a job can be extended.
    """

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        epochs, promotes = schedule(self.max_trials, self.max_epochs)[len(self.trials)]
        if not promotes or not self._promotable(epochs):
            if values := self._random_values():
                return {"status": "RUNNING", "values": values | {EPOCHS: epochs}}
            epochs = self.max_epochs  # every choice has been tried, so the best are trained fully
        candidates = self._promotable(epochs)
        if not candidates:
            return {"status": "STOPPED"}
        if any(trial.status != "COMPLETED" for trial in candidates):
            return {"status": "IDLE"}
        # Scores after different numbers of epochs cannot be compared.
        best = min(candidates, key=lambda trial: (-trial.hyperparameters[EPOCHS], trial.score))
        values = best.hyperparameters.values | {EPOCHS: epochs, PARENT: best.trial_id}
        return {"status": "RUNNING", "values": values}

    def _promotable(self, epochs: int) -> list[Trial]:
        """The shorter trials, finished or not, that have neither failed nor been promoted."""
        promoted = {trial.hyperparameters.values.get(PARENT) for trial in self.trials.values()}
        return [
            trial
            for name, trial in self.trials.items()
            if name not in promoted
            and trial.status != "FAILED"
            and trial.hyperparameters[EPOCHS] < epochs
        ]
