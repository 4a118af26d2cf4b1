"""Timing side by side, running the command, and making audio to time it on."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import soundfile

ASCNET = [sys.executable, "-m", "ascnet"]


def race(
    contestants: dict[str, Callable[[], object]],
    rounds: int,
    repeats: int = 1,
    before: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Median seconds a call, taking turns so that all meet the same conditions."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, work in contestants.items():
            before()
            started = time.perf_counter()
            for _ in range(repeats):
                work()
            seconds[name].append((time.perf_counter() - started) / repeats)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def print_ratios(work: str, seconds: dict[str, float], per: int = 1) -> None:
    ours = seconds["ascnet"]
    peers = [
        f"{name} {1000 * s / per:.1f} ms ({s / ours:.2f}x)"
        for name, s in seconds.items()
        if name != "ascnet"
    ]
    print(f"{work}: ascnet {1000 * ours / per:.1f} ms; {', '.join(peers)}", flush=True)


def ascnet(*arguments: object, **environment: object) -> tuple[float, float]:
    """Run the command. Returns its seconds, and its peak memory in MB with that of its children.

    As in a shell, the arguments may end with `<` and a file.
    """
    command, source = [*ASCNET, *map(str, arguments)], os.devnull
    if command[-2] == "<":
        *command, _, source = command
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    started, peak = time.perf_counter(), 0
    with open(source, "rb") as stdin:
        process = psutil.Popen(command, env=variables, stdin=stdin, stdout=subprocess.DEVNULL)
    while True:
        try:
            status = process.wait(0.02)
            break
        except psutil.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak, sum(p.memory_info().rss for p in [process, *process.children(True)])
                )
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started, peak / 2**20


def noise(seconds: float, rate: int, channels: int, seed: int = 0) -> np.ndarray:
    return (
        np.random.default_rng(seed).standard_normal((int(seconds * rate), channels), np.float32)
        / 10
    )


def write_corpus(folder: Path, files: int) -> Path:
    """Ten classes of distinct files like TAU's: ten seconds of 24-bit stereo at 48 kHz."""
    for index in range(files):
        path = folder / "corpus" / f"class{index % 10}" / f"{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, noise(10, 48_000, 2, index), 48_000, "PCM_24")
    return folder / "corpus"


def data_folder() -> Path:
    """Holds esc10.csv, tut2016/clips.csv and tau2022-scores.npz; see docs/results.md."""
    return Path(os.environ["ASCNET_TEST_DATA"])


def open_dataset(data: Path, system: str, settings: dict[str, object]) -> tuple:
    """The dataset, plan, split and labels that `train` would use for one system."""
    from ascnet.config.experiment import Experiment, read_corpus, with_groups_and_folds
    from ascnet.config.layering import nested
    from ascnet.config.request import Request
    from ascnet.training.members import extract_features

    request = Request([system], [nested(settings)])
    asked = request.run_settings()
    experiment = Experiment.plan(with_groups_and_folds(read_corpus(data, asked), asked), request)
    experiment, dataset = extract_features(experiment)
    (plan,), (split,) = experiment.plans.values(), experiment.splits.values()
    return dataset, plan, split, sorted(set(dataset.corpus.column("label")))


def stepper(loop: object, dataset: object) -> Callable[[], object]:
    batches = iter(dataset)
    return lambda: loop.step(batches, np.float32(1e-4), np.float32(0.5))["loss"].numpy()


def sets(settings: dict[str, object]) -> list[str]:
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
