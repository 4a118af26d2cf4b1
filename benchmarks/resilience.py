"""Kills, clusters and tuning, through the command: python -m benchmarks.resilience [PART]..."""

import csv
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ascnet.runs.run import Run
from benchmarks.harness import ASCNET, ascnet, data_folder, sets

SMALL = {"training.schedule": "cosine", "network.dense_units": 128}
DCNN = ["--system", "mel40-mono-none-dcnn"]


def _start(*arguments: object, **environment: object) -> subprocess.Popen:
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    command = [*ASCNET, *map(str, arguments)]
    return subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kills(folder: Path) -> None:
    """Each kill comes a random moment after some stage has begun to write."""
    settings = SMALL | {"training.epochs": 60, "gan.epochs": 200, "gan.rounds": 1, "seeds": 2}
    command = ["train", "--system", "scalogram-avediff-acgan+mixup-dcnn", *sets(settings), "--out"]
    ascnet(*command, folder / "calm", ASCNET_CACHE=folder / "calm-cache")
    stages = ["cache/features/*/*"] * 2 + ["run/fold1/gans/*/*checkpoint.npz"] * 2
    stages += ["run/fold1/gans/*/*checkpoint-A.npz", "run/*/members/*/seed0-checkpoint.npz"]
    stages += ["run/*/members/*/seed0.npz", "run/*/members/*/seed1-checkpoint.npz"]
    stages += ["run/*/members/*/test.npz", "run/model.keras"]
    delays, killed = random.Random(0), 0
    for stage in stages:
        began, process = (
            time.time(),
            _start(*command, folder / "run", ASCNET_CACHE=folder / "cache"),
        )
        while process.poll() is None and not _written_since(folder, stage, began):
            time.sleep(0.01)
        time.sleep(delays.uniform(0, 0.3))
        killed += process.poll() is None
        process.kill()
        process.communicate()
    ascnet(*command, folder / "run", ASCNET_CACHE=folder / "cache")
    calm, disturbed = ((folder / name / "predictions.csv").read_text() for name in ("calm", "run"))
    print(f"killed {killed} times; predictions identical: {calm == disturbed}")


def _written_since(folder: Path, pattern: str, moment: float) -> bool:
    try:
        return any(path.stat().st_mtime > moment for path in folder.glob(pattern))
    except FileNotFoundError:
        return False


def workers(folder: Path) -> None:
    data = data_folder() / "tut2016" / "clips.csv"
    command = [
        "train",
        "--data",
        data,
        "--system",
        "precomputed-mono-none-dcnn",
        "--epochs",
        4,
        *sets(SMALL),
        "--out",
    ]
    ascnet(*command, folder / "one")
    cluster = {"worker": [f"127.0.0.1:{_free_port()}" for _ in range(2)]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in range(2)
    ]
    for process in [_start(*command, folder / "two", TF_CONFIG=config) for config in configs]:
        process.communicate()
    for name in ("one", "two"):
        metrics = Run(folder / name).metrics
        print(f"{name}: {metrics['accuracy']:.1%}, interval {metrics['accuracy_interval']}")


def lost_worker(folder: Path) -> None:
    address = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": _free_port()}
    command = [
        "tune",
        *DCNN,
        "--epochs",
        3,
        "--trials",
        8,
        *sets({"tune.worker_timeout_s": 8}),
        "--out",
        folder,
    ]
    chief, doomed, survivor = (
        _start(*command, KERASTUNER_TUNER_ID=name, **address) for name in ("chief", "a", "b")
    )
    lines = [next(line for line in doomed.stderr if line.startswith("Trial"))]
    time.sleep(0.8)
    doomed.kill()
    lines += [line for one in (doomed, survivor) for line in one.stderr if line.startswith("Trial")]
    chief.communicate()
    with (folder / "trials.csv").open() as file:
        scored = sum(
            bool(row["log_loss"]) and row["trial"] != "start" for row in csv.DictReader(file)
        )
    print(f"{scored} trials scored; workers ran {sorted(line.split(':')[0] for line in lines)}")


def tuning_memory(folder: Path) -> None:
    for trials in (5, 50):
        seconds, peak = ascnet(
            "tune", *DCNN, "--epochs", 1, "--trials", trials, "--out", folder / str(trials)
        )
        print(f"{trials} trials: {seconds:.0f} s, peak {peak:.0f} MB")


def tuning_gain(folder: Path) -> None:
    data = ["--data", data_folder() / "esc10.csv"]
    poor = [*DCNN, *sets(SMALL | {"training.learning_rate": 1e-5, "training.epochs": 20})]
    ascnet("train", *data, *poor, "--out", folder / "poor")
    ascnet("tune", *data, *poor, "--trials", 4, "--out", folder / "job")
    ascnet("train", *data, "--config", folder / "job" / "best.toml", "--out", folder / "tuned")
    print({name: Run(folder / name).metrics["accuracy"] for name in ("poor", "tuned")})


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (kills, workers, lost_worker, tuning_memory, tuning_gain)
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
