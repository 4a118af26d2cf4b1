"""What deciding and resuming cost `predict`, and how promptly and lightly `listen` runs.

python -m benchmarks.unattended RUN FOLDER [--tflite MODEL.tflite] [--hours 10]

Run it on a quiet machine. `--tflite` is an export of RUN, for `listen`.
"""

import argparse
import io
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import soundfile

import ascnet
from ascnet.inference.decisions import Decider
from ascnet.inference.journal import resuming
from ascnet.inference.model import from_keras
from ascnet.pipelines.corpora.opening import open_inputs

RATE, PIECE_S, REPEATS = 48_000, 0.02, 9


def cost(run: Path, folder: Path) -> None:
    """Against the same model with `probabilities` as its only output, and no journal."""
    model, recordings = ascnet.load(run), open_inputs([folder])
    forward = from_keras(model.keras_model).forward
    plain = replace(model.predictor(("p",)), forward=lambda x: {"p": forward(x)["probabilities"]})

    def without() -> None:
        list(plain.each(recordings))

    def with_all() -> None:
        with (
            tempfile.TemporaryDirectory() as scratch,
            resuming(model.predictor(), [], Path(scratch, "out.csv")) as predictor,
        ):
            for prediction in predictor.each(recordings):
                Decider(model.card).answer(prediction)

    times: dict[str, list] = {"without": [], "with_all": []}
    for work in [without, with_all] * (REPEATS + 1):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times[work.__name__].append((time.perf_counter() - wall, time.process_time() - cpu))
    before, after = (np.median(own[1:], axis=0) for own in times.values())
    for kind, one, other in zip(("wall", "CPU"), before, after):
        print(f"predict, {kind}: {one:.2f} s without, {other:.2f} s with ({other / one - 1:+.1%})")


def listening(model: Path, hours: float) -> None:
    """Four windows in real time, for the delay. Then hours as fast as it takes them, for memory."""
    clip_s, pipes = ascnet.load(model).card.clip.seconds, subprocess.PIPE
    command = [sys.executable, "-m", "ascnet", "listen", str(model)]
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=pipes) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stderr.readline()
        printed: list[float] = []
        lines = process.stdout
        threading.Thread(target=lambda: [printed.append(time.monotonic()) for _ in lines]).start()
        soundfile.write(header := io.BytesIO(), np.zeros(0), RATE, format="WAV")
        process.stdin.write(header.getvalue())
        minute = np.random.default_rng(0).normal(0, 2000, 60 * RATE).astype("<i2")
        began = time.monotonic()
        for number in range(1, round((4 * clip_s + 1) / PIECE_S)):
            time.sleep(max(0, began + number * PIECE_S - time.monotonic()))
            process.stdin.write(minute[: round(PIECE_S * RATE)].tobytes())
            process.stdin.flush()
        delays = [at - began - clip_s * number for number, at in enumerate(printed, 1)]
        print(f"listen: delay {statistics.median(delays):.3f} s, at most {max(delays):.3f} s")
        held = []
        for _ in range(round(60 * hours)):
            process.stdin.write(minute.tobytes())
            held.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        process.stdin.close()
        process.wait()
    print(f"listen: {held[1]:.0f} MB after two minutes, {held[-1]:.0f} MB after {hours:g} hours")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tflite", type=Path)
    parser.add_argument("--hours", type=float, default=10)
    given = parser.parse_args()
    cost(given.run, given.folder)
    if given.tflite:
        listening(given.tflite, given.hours)


if __name__ == "__main__":
    main()
