"""A corpus of TAU 2019's size: python -m benchmarks.scale FOLDER [CLIPS] [TRAIN'S OPTION]...

Each clip is a ten-second stereo FLAC file of its own noise at 48 kHz, so 14,400 take 11 GB. They
are written into FOLDER once. `train` then runs on an empty cache, and again on the full one.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from ascnet.pipelines.support.cores import in_threads
from benchmarks.harness import ascnet


def write_clip(folder: Path, index: int) -> str:
    if not (path := folder / f"{index}.flac").exists():
        samples = np.random.default_rng(index).integers(-30, 31, (480_000, 2), np.int16)
        soundfile.write(path, samples, 48_000, compression_level=0)
    return f"{path.name},class{index % 10},place{index % 510}"


def main(folder: Path, clips: int, options: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = in_threads(partial(write_clip, folder), range(clips))
    (folder / "clips.csv").write_text("\n".join(["filename,label,group", *rows]))
    with tempfile.TemporaryDirectory() as scratch:
        for cache in ("empty", "full"):
            arguments = ["--data", folder / "clips.csv", *options, "--out", Path(scratch, cache)]
            seconds, peak = ascnet("train", *arguments, ASCNET_CACHE=Path(scratch, "cache"))
            print(
                f"{clips} clips, {cache} cache: {seconds:.0f} s, {peak / 1024:.1f} GB", flush=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 14_400, sys.argv[3:])
