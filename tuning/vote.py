"""Searching for the weights of a vote: non-negative, and summing to 1."""

import tempfile
from collections.abc import Callable

import keras_tuner
import numpy as np

ROUNDS, TRIALS_PER_ROUND, SHRINK = 10, 32, 0.65


def search_weights(cost: Callable[[np.ndarray], float], members: int) -> np.ndarray:
    """Random search in a box that closes in on the best weights so far.

    Random trials cost Keras Tuner a hundredth of what Bayesian ones do, and the cost is smooth.
    """
    best = min([np.full(members, 1 / members), *np.eye(members)], key=cost)
    for number in range(ROUNDS):
        reach = SHRINK**number / members
        best = min([best, _search_box(cost, best - reach, best + reach, number)], key=cost)
    return best


def _search_box(
    cost: Callable[[np.ndarray], float], low: np.ndarray, high: np.ndarray, number: int
) -> np.ndarray:
    space = keras_tuner.HyperParameters()
    for member, bounds in enumerate(zip(low.tolist(), high.tolist())):
        space.Float(str(member), *bounds)

    def weights_of(trial: keras_tuner.engine.trial.Trial) -> np.ndarray:
        raw = np.array([max(trial.hyperparameters[str(member)], 0) for member in range(len(low))])
        return raw / raw.sum() if raw.any() else np.full(len(raw), 1 / len(raw))

    oracle = keras_tuner.oracles.RandomSearchOracle(
        keras_tuner.Objective("cost", "min"), TRIALS_PER_ROUND, 1 + 10_000 * number, space
    )
    oracle.verbose = 0
    # The oracle is asked directly: a Tuner would join any distributed search in the environment.
    with tempfile.TemporaryDirectory() as folder:
        oracle._set_project_dir(folder, "vote")
        while (trial := oracle.create_trial("vote")).status == "RUNNING":
            oracle.update_trial(trial.trial_id, {"cost": cost(weights_of(trial))})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
    return weights_of(oracle.get_best_trials(1)[0])
