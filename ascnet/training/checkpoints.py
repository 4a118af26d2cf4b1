"""A training's state between epochs, in one file."""

import json
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.storage import replacing
from ascnet.training.schedules import History

MOST_TIME_SPENT_SAVING = 0.015
Arrays = list[np.ndarray]


@dataclass
class State:
    history: History = field(default_factory=list)
    variables: Arrays = field(default_factory=list)  # weights, random state and optimisers
    kept: Arrays = field(default_factory=list)  # the weights of the epochs worth keeping, in a row


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._next_save = 0.0

    def is_due(self) -> bool:
        """After every epoch, unless epochs are so short that saving would slow them."""
        return time.monotonic() >= self._next_save

    def save(self, state: State) -> None:
        started = time.monotonic()
        record = json.dumps([state.history, len(state.variables), len(state.kept)])
        with replacing(self.path) as partial:
            np.savez(partial, *state.variables, *state.kept, record=record)
        self._next_save = started + (time.monotonic() - started) / MOST_TIME_SPENT_SAVING

    def load(self) -> State:
        if not self.path.exists():
            return State()
        try:
            with np.load(self.path) as file:
                history, variables, kept = json.loads(str(file["record"]))
                arrays = [file[f"arr_{index}"] for index in range(variables + kept)]
        except zipfile.BadZipFile, ValueError, KeyError, EOFError:
            warn(f"{self.path} is damaged, so this network starts again.")
            return State()
        return State(history, arrays[:variables], arrays[variables:])
