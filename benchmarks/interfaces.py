"""Each command, Python and both exports, on varied input: python -m benchmarks.interfaces

Commands are timed from process start. The model is `pretrained`, with ten-second stereo clips.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import soundfile

import ascnet as library
from benchmarks.harness import ascnet, noise, race, write_corpus

SINGLE_FILES = [
    ("1 s, 16 kHz mono.wav", 1, 16_000, 1),
    ("60 s, 96 kHz stereo.wav", 60, 96_000, 2),
    ("60 s, 44.1 kHz stereo.mp3", 60, 44_100, 2),
    ("60 s, 16 kHz mono.ogg", 60, 16_000, 1),
]
MIXED, MANY, HOUR = "200 Ogg files of 1 to 21 s", "10,000 files of 1 s", "an hour at 16 kHz.flac"
MODELS = ("run", "saved_model", "model.tflite")


def write_inputs() -> None:
    for name, seconds, rate, channels in SINGLE_FILES:
        soundfile.write(name, noise(seconds, rate, channels), rate)
    for name, count, rate, longer_s, suffix in (
        (MIXED, 200, 44_100, 0.1, "ogg"),
        (MANY, 10_000, 16_000, 0, "wav"),
    ):
        for index in range(count):
            path = Path(name, f"class{index % 4}", f"{index}.{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, noise(1 + index * longer_s, rate, 1, index), rate)
    with soundfile.SoundFile(HOUR, "w", 16_000, 1) as file:
        for minute in range(60):
            file.write(noise(60, 16_000, 1, minute))
    write_corpus(Path(), 200)


def timed(*arguments: object) -> None:
    seconds, peak = ascnet(*arguments)
    print(f"{' '.join(map(str, arguments))}: {seconds:.2f} s, {peak:.0f} MB", flush=True)


def learning() -> None:
    for _ in range(2):  # The second finds the run finished.
        timed("train", "--data", "corpus", "--system", "pretrained", "--out", "run")
    timed("train", "--data", "corpus", "--system", "scratch", "--epochs", 1, "--out", "scratch")
    timed("fuse", "scratch", "--fusion", "weighted", "--out", "fused")
    timed("tune", "--data", "corpus", "--epochs", 1, "--trials", 2, "--out", "job")
    for data in (MIXED, MANY):
        timed("check", "--data", data)
        timed("train", "--data", data, "--system", "pretrained")
    for system in ("scalogram-avediff-acgan-dcnn", "scalogram-avediff-cvae-dcnn"):
        timed("train", "--data", "corpus", "--system", system, "--epochs", 5)


def using() -> None:
    for export in MODELS[1:]:
        timed("export", "run", "--out", export)
    timed("export", "run", "--format", "mediapipe", "--out", "mediapipe.tflite")
    for model in MODELS:
        for name in (SINGLE_FILES[0][0], MIXED, MANY):
            timed("predict", model, name)
        timed("predict", model, HOUR, "--timeline")
    for name, *_ in SINGLE_FILES[1:]:
        timed("predict", "model.tflite", name)
    timed("evaluate", "run", "--data", MIXED, "--out", "evaluation")
    for name in (SINGLE_FILES[0][0], MIXED, MANY):
        timed("features", name, "--feature", "fbank", "--out", "maps")
    for name in (MIXED, HOUR):
        timed("embed", name, "--out", "embeddings.npz")
        timed("review", name, "--model", "run", "--out", "review.html")
    for command in ("--help", "systems", "cache"):
        timed(command)


def in_python() -> None:
    waveforms = {name: (noise(s, rate, c), rate) for name, s, rate, c in SINGLE_FILES[:2]}
    calls = {"compute_features": partial(library.compute_features, feature="fbank")}
    calls["embed"] = library.embed
    calls |= {f"{path}: predict": library.load(path).predict for path in MODELS}
    for title, call in calls.items():
        started = time.perf_counter()
        call(*waveforms[SINGLE_FILES[0][0]])
        print(f"{title}, first call: {time.perf_counter() - started:.2f} s")
        seconds = race({name: partial(call, *given) for name, given in waveforms.items()}, 5)
        for name, value in seconds.items():
            print(f"{title}, {name.removesuffix('.wav')}: {1000 * value:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ASCNET_CACHE"] = f"{scratch}/.cache"
        write_inputs()
        learning()
        using()
        in_python()
