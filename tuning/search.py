"""A search over a function, on one machine or with Keras Tuner's chief and workers."""

import tempfile
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import grpc
import keras_tuner
from keras_tuner.engine.base_tuner import BaseTuner
from keras_tuner.src.distribute import oracle_client, utils

from ascnet.tuning.hyperband import EPOCHS
from ascnet.tuning.oracles import Durable, State, new_oracle
from ascnet.tuning.spaces import Range, SearchSettings

CHIEF_TIMEOUT_S = 600


@dataclass(frozen=True)
class Trial:
    name: str
    values: dict[str, Any]
    epochs: int | None  # Hyperband's allowance
    scores: dict[str, float]  # `cost` and others; none if it failed


Evaluate = Callable[[Trial], "futures.Future[dict[str, float]]"]


def is_worker() -> bool:
    return utils.has_chief_oracle() and not utils.is_chief_oracle()


def search(
    settings: SearchSettings,
    epochs: int,
    evaluate: Evaluate,
    state: State | None,
    keep: Callable[[State], None],
) -> list[Trial]:
    """Go on from `state`, handing each new state to `keep`. A worker gets no trials back."""
    oracle, over = new_oracle(settings, epochs, keep), threading.Event()
    oracle_client.TIMEOUT = CHIEF_TIMEOUT_S  # its default is to wait an hour
    with tempfile.TemporaryDirectory() as scratch:
        try:
            tuner = _Tuner(oracle, settings, evaluate, scratch)
            if state:
                oracle.restore(state)
            if utils.is_chief_oracle():
                threading.Thread(target=_watch, args=(oracle, over), daemon=True).start()
            if not (utils.is_chief_oracle() and len(oracle.end_order) >= settings.trials):
                tuner.search()
        except grpc.RpcError as error:
            raise ConnectionError("The chief of the search cannot be reached.") from error
        finally:
            over.set()
    return [_described(trial, settings) for trial in oracle.trials.values()]


def _watch(oracle: Durable, over: threading.Event) -> None:
    while not over.wait(1):
        oracle.drop_silent_workers()


def _described(trial: keras_tuner.engine.trial.Trial, settings: SearchSettings) -> Trial:
    chosen = trial.hyperparameters.values
    values = {
        key: chosen[key] if isinstance(dimension, Range) else dimension[chosen[key]]
        for key, dimension in settings.space.items()
    }
    names = trial.metrics.metrics if trial.status == "COMPLETED" else ()
    scores = {name: float(trial.metrics.get_best_value(name)) for name in names}
    return Trial(str(int(trial.trial_id) + 1), values, chosen.get(EPOCHS), scores)


class _Tuner(BaseTuner):
    def __init__(
        self, oracle: Durable, settings: SearchSettings, evaluate: Evaluate, folder: str
    ) -> None:
        self._settings, self._evaluate = settings, evaluate
        oracle.verbose = 0
        super().__init__(oracle, directory=folder)

    def save(self) -> None:
        """The oracle keeps all there is to keep."""

    def pre_create_trial(self) -> None:
        if is_worker():
            time.sleep(0.2)  # an idle worker would otherwise ask without pause

    def _try_run_and_update_trial(self, trial: keras_tuner.engine.trial.Trial) -> None:
        """In place of Keras Tuner's, which would take a full disk for a bad trial."""
        result = self._evaluate(_described(trial, self._settings))
        while futures.wait([result], self._settings.worker_timeout_s / 4).not_done:
            self.oracle.create_trial(self.tuner_id)
        if scores := result.result():
            self.oracle.update_trial(trial.trial_id, scores)
        trial.status = "COMPLETED" if scores else "FAILED"
