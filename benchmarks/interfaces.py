"""Each command, Python and both exports, on varied input: python -m benchmarks.interfaces RUN

RUN is a finished run on audio. Commands are timed from process start.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import soundfile

import ascnet as library
from benchmarks.harness import ascnet, noise, race


def write_inputs(folder: Path) -> dict[str, Path]:
    for name, seconds, rate, channels in [
        ("1 s, 16 kHz mono.wav", 1, 16_000, 1),
        ("60 s, 96 kHz stereo.wav", 60, 96_000, 2),
        ("60 s, 44.1 kHz stereo.mp3", 60, 44_100, 2),
        ("20 s, 48 kHz mono.ogg", 20, 48_000, 1),
    ]:
        soundfile.write(folder / name, noise(seconds, rate, channels), rate)
    inputs = {path.name: path for path in sorted(folder.iterdir())}
    for name, count, length in (
        ("200 files of 1 to 21 s", 200, 0.1),
        ("10,000 files of 1 s", 10_000, 0),
    ):
        inputs[name] = folder / name
        for index in range(count):
            path = folder / name / f"class{index % 4}" / f"{index}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, noise(1 + index * length, 16_000, 1, index), 16_000)
    return inputs


def timed(title: str, *arguments: object) -> None:
    seconds, peak = ascnet(*arguments)
    print(f"{title}: {seconds:.2f} s, {peak:.0f} MB", flush=True)


def main(run: Path, folder: Path) -> None:
    inputs = write_inputs(folder)
    one, *_, mixed, many = inputs.values()
    models = {"run": run, "SavedModel": folder / "saved", "LiteRT": folder / "model.tflite"}
    timed("--help", "--help")
    for kind in ("SavedModel", "LiteRT"):
        timed(f"export {kind}", "export", run, "--out", models[kind])
    for kind, model in models.items():
        for path in (one, mixed):
            timed(f"predict {kind}, {path.name}", "predict", model, path)
    for name, path in list(inputs.items())[1:]:
        if path != mixed:
            timed(f"predict LiteRT, {name}", "predict", models["LiteRT"], path)
    for minutes in (10, 600):
        with soundfile.SoundFile(folder / "long.wav", "w", 16_000, 1) as file:
            for minute in range(minutes):
                file.write(noise(60, 16_000, 1, minute % 7))
        timed(f"timeline of {minutes} min", "predict", run, folder / "long.wav", "--timeline")
    timed(f"check, {many.name}", "check", "--data", many)
    timed(
        f"features, {mixed.name}", "features", mixed, "--feature", "fbank", "--out", folder / "maps"
    )
    timed(
        f"train --epochs 1, {many.name}",
        "train",
        "--data",
        many,
        "--epochs",
        1,
        "--out",
        folder / "run",
    )
    timed(
        f"evaluate, {mixed.name}",
        "evaluate",
        folder / "run",
        "--data",
        mixed,
        "--out",
        folder / "evaluation",
    )
    timed("fuse, with its report", "fuse", run, "--fusion", "weighted", "--out", folder / "fused")
    for kind, path in models.items():
        started, model = time.perf_counter(), library.load(path)
        loading, waveform = time.perf_counter() - started, noise(60, 96_000, 2)
        seconds = race({"": lambda m=model, w=waveform: m.predict(w, 96_000)}, 3)[""]
        print(
            f"Python, {kind}: load {loading:.2f} s; 60 s at 96 kHz {1000 * seconds:.0f} ms",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ASCNET_CACHE"] = f"{scratch}/.cache"
        main(Path(sys.argv[1]), Path(scratch))
