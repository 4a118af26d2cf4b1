import json
import socket
from concurrent.futures import Future

import numpy as np
import pytest

from ascnet.tuning.search import search
from ascnet.tuning.spaces import SearchSettings
from ascnet.tuning.vote import search_weights

SPACE = {
    "rate": {"min": 1e-4, "max": 1.0, "log": True},
    "kind": ["a", True],
    "size": {"min": 1, "max": 9},
}
MEMBER = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
from ascnet.tuning.search import search
from ascnet.tuning.spaces import SearchSettings
def cost(trial):
    print(trial.name, flush=True)
    if os.environ["KERASTUNER_TUNER_ID"] == "doomed":
        os._exit(9)
    return {"cost": trial.values["x"]}
settings = SearchSettings(trials=6, worker_timeout_s=3, space={"x": {"min": 0.0, "max": 1.0}})
pool = ThreadPoolExecutor()
for trial in search(settings, 1, lambda trial: pool.submit(cost, trial), None, lambda state: None):
    print(trial.scores["cost"])
"""


def searched(algorithm, trials, state=None, stop_at=None):
    evaluated, states = [], []

    def evaluate(trial):
        if len(evaluated) == stop_at:
            raise KeyboardInterrupt
        evaluated.append(trial)
        (result := Future()).set_result({"cost": abs(np.log10(trial.values["rate"]) + 2)})
        return result

    settings = SearchSettings(search=algorithm, trials=trials, space=SPACE)
    try:
        return search(
            settings, 9, evaluate, state, lambda new: states.append(json.dumps(new))
        ), evaluated
    except KeyboardInterrupt:
        return json.loads(states[-1]), evaluated


@pytest.mark.parametrize(
    ("algorithm", "trials"), [("random", 12), ("bayesian", 6), ("hyperband", 18)]
)
def test_an_interrupted_search_goes_on_without_repeating(algorithm, trials):
    state, before = searched(algorithm, trials, stop_at=4)
    found, after = searched(algorithm, trials, state)
    assert [trial.name for trial in before + after] == [str(number + 1) for number in range(trials)]
    assert min(trial.scores["cost"] for trial in found) < 0.5
    assert {(type(t.values["size"]), t.values["kind"]) for t in found} == {(int, "a"), (int, True)}
    if algorithm != "bayesian":
        assert found == searched(algorithm, trials)[0]


def test_a_search_survives_the_loss_of_a_worker(spawn):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = {
            "KERASTUNER_ORACLE_IP": "127.0.0.1",
            "KERASTUNER_ORACLE_PORT": str(server.getsockname()[1]),
        }
    chief, doomed = (
        spawn("-c", MEMBER, KERASTUNER_TUNER_ID=name, **address) for name in ("chief", "doomed")
    )
    assert doomed.communicate(timeout=200)[0].split() == ["1"]
    survivor = spawn("-c", MEMBER, KERASTUNER_TUNER_ID="survivor", **address)
    assert sorted(survivor.communicate(timeout=200)[0].split()) == list("123456")
    assert len(set(chief.communicate(timeout=200)[0].split())) == 6


def test_the_vote_search_finds_a_known_optimum():
    target = np.array([0.5, 0, 0.2, 0.3])
    assert search_weights(lambda weights: np.sum((weights - target) ** 2), 4) == pytest.approx(
        target, abs=0.01
    )
