"""A corpus of TAU 2019's size: python -m benchmarks.scale [CLIPS]...

Each clip is a file of its own, of quiet noise in FLAC, so that 14,400 take 5 GB and not 41.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import soundfile

from ascnet.pipelines.support.cores import in_threads
from benchmarks.harness import ASCNET, sets

# fbank makes the largest cache. Short crops keep the epoch about reading it, not about the network.
SYSTEM = ["--system", "fbank-leftright-mixup-compact", "--epochs", "1"]
SETTINGS = {"training.crops_per_clip": 1, "training.crop_s": 1, "network.filters": 16}


def write_clip(folder: Path, index: int) -> str:
    samples = np.random.default_rng(index).integers(-2, 3, (480_000, 2), np.int16)
    soundfile.write(folder / f"{index}.flac", samples, 48_000, compression_level=0)
    return f"{index}.flac,class{index % 10},place{index % 510}"


def write_corpus(folder: Path, clips: int) -> Path:
    rows = in_threads(partial(write_clip, folder), range(clips))
    (folder / "clips.csv").write_text("\n".join(["filename,label,group", *rows]))
    return folder / "clips.csv"


def watch(manifest: Path, run: Path) -> dict[str, float]:
    """Seconds until the cache is full and until the run ends, and the peak memory."""
    command = [
        *ASCNET,
        "train",
        "--data",
        str(manifest),
        *SYSTEM,
        *sets(SETTINGS),
        "--out",
        str(run),
    ]
    started, peak, extracted = time.time(), 0, 0.0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        extracted = extracted or (run / "data.json").exists() * (time.time() - started)
        time.sleep(0.1)
    (record,) = run.glob("fold1/members/*/seed0.json")
    epoch = json.loads(record.read_text())["history"][0]["seconds"]
    return {
        "features s": extracted,
        "epoch s": epoch,
        "all s": time.time() - started,
        "peak GB": peak / 2**30,
    }


FIRST_STEP = """
import os, ascnet.quiet, ascnet.cli
ascnet.quiet.start_tensorflow()
from ascnet.training.loop import Loop
epoch = Loop._epoch
Loop._epoch = lambda loop, batches, schedule, history, steps, advance: epoch(
    loop, batches, schedule, history, steps, lambda: os._exit(0))
ascnet.cli.main()
"""


def warm_start_s(manifest: Path, run: Path) -> float:
    started = time.time()
    arguments = ["train", "--data", str(manifest), *SYSTEM, *sets(SETTINGS), "--out", str(run)]
    subprocess.run([sys.executable, "-c", FIRST_STEP, *arguments], check=True)
    return time.time() - started


if __name__ == "__main__":
    for clips in map(int, sys.argv[1:] or [1440, 14_400]):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["ASCNET_CACHE"] = f"{scratch}/cache"
            manifest = write_corpus(Path(scratch), clips)
            figures = watch(manifest, Path(scratch, "cold"))
            figures["warm start s"] = warm_start_s(manifest, Path(scratch, "warm"))
            print(
                clips, "clips:", ", ".join(f"{name} {value:.1f}" for name, value in figures.items())
            )
