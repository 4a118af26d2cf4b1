import json
from collections import Counter
from concurrent.futures import Future

import keras_tuner
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.tuning import oracles
from ascnet.tuning.hyperband import schedule
from ascnet.tuning.search import search
from ascnet.tuning.spaces import SearchSettings

SPACE = {"x": {"min": 0.0, "max": 1.0}}


def searched(trials, epochs, space=SPACE, state=None, fails=lambda trial: False):
    """The trials and the last state, where the cost is x."""
    states = []

    def evaluate(trial):
        (result := Future()).set_result({} if fails(trial) else {"cost": trial.values["x"]})
        return result

    settings = SearchSettings(search="hyperband", trials=trials, space=space)
    found = search(settings, epochs, evaluate, state, lambda new: states.append(json.dumps(new)))
    return found, json.loads(states[-1])


def least(trials):
    return min(trial.values["x"] for trial in trials)


def fully_trained(trials, epochs):
    return [trial for trial in trials if trial.epochs == epochs and trial.scores]


@given(st.integers(1, 500), st.integers(1, 1000))
def test_any_budget_ends_with_a_full_training(trials, epochs):
    planned = [own for own, _ in schedule(trials, epochs)]
    assert (len(planned), planned[-1], max(planned)) == (trials, epochs, epochs)


def test_the_default_budget_promotes_the_best_third():
    found, _ = searched(20, 200)
    assert [trial.epochs for trial in found[:13]] == [23] * 9 + [67] * 3 + [200]
    assert Counter(trial.epochs for trial in found) == {23: 9, 67: 6, 200: 5}
    xs = [trial.values["x"] for trial in found]
    assert xs[9:13] == [*sorted(xs[:9])[:3], min(xs[:9])]
    assert len({trial.values["x"] for trial in fully_trained(found, 200)}) == 5


@pytest.mark.parametrize("trials", [1, 2, 4, 5, 14])
@pytest.mark.parametrize("space", [SPACE, {"x": [3, 1, 2]}, {"x": [1]}])
def test_the_best_settings_are_trained_fully(trials, space):
    found, _ = searched(trials, 60, space)
    assert least(fully_trained(found, 60)) == least(found)
    assert len({(trial.values["x"], trial.epochs) for trial in found}) == len(found)


def test_failed_trials_are_not_promoted_and_do_not_stall_a_bracket():
    found, _ = searched(13, 9, fails=lambda trial: int(trial.name) < 9)
    assert least(fully_trained(found, 9)) == least([trial for trial in found if trial.scores])


def test_a_job_that_keras_tuners_own_hyperband_began_keeps_its_trials(monkeypatch):
    with monkeypatch.context() as patch:
        stock = keras_tuner.oracles.HyperbandOracle.populate_space
        patch.setattr(oracles.Hyperband, "populate_space", stock)
        before, state = searched(20, 200)
    assert {trial.epochs for trial in before} == {3}
    found, _ = searched(21, 200, state=state)
    assert found[:20] == before
    assert least(fully_trained(found, 200)) == least(before)


def test_a_promotion_waits_for_other_workers_trials(tmp_path):
    settings = SearchSettings(search="hyperband", trials=4, space=SPACE)
    oracle = oracles.new_oracle(settings, 3, lambda state: None)
    oracle._set_project_dir(str(tmp_path), "job")
    for trial, cost in zip([oracle.create_trial(worker) for worker in "abc"], [2, 3, 1]):
        assert oracle.create_trial("d").status == "IDLE"
        oracle.update_trial(trial.trial_id, {"cost": cost})
        trial.status = "COMPLETED"
        oracle.end_trial(trial)
    assert oracle.create_trial("d").hyperparameters["x"] == trial.hyperparameters["x"]
