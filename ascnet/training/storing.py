"""Writing a member's networks and scores into its folder of a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ascnet.networks.building import multiply_adds
from ascnet.pipelines.support.storage import is_intact, replacing, write_json
from ascnet.scoring.scores import Scores


def is_stored(stem: Path, ships: bool = True) -> bool:
    suffixes = [".json", ".npz", ".keras"] if ships else [".json", ".npz"]
    return all(is_intact(stem.with_suffix(suffix)) for suffix in suffixes)


def save_network(
    stem: Path,
    network: keras.Model,
    frames: int,
    scores: Scores,
    record: dict[str, Any],
    ships: bool = True,
) -> None:
    """Its scores, itself if it `ships`, and `record` with its size for a clip of `frames`."""
    scores.save(stem.with_suffix(".npz"))
    if ships:
        with replacing(stem.with_suffix(".keras")) as partial:
            network.save(partial)
    size = {"parameters": network.count_params(), "multiply_adds": multiply_adds(network, frames)}
    write_json(stem.with_suffix(".json"), record | size)


def save_member_scores(by_seed: Sequence[Scores], test_clips: int, folder: Path) -> None:
    """The mean over seeds. Each seed has the validation clips first and the test clips last."""
    mean = np.mean([scores.probabilities for scores in by_seed], axis=0)
    is_test = np.arange(len(mean)) >= len(mean) - test_clips
    averaged = replace(by_seed[0], probabilities=mean)
    averaged.where(~is_test).save(folder / "validation.npz")
    averaged.where(is_test).save(folder / "test.npz")
