"""How soon we pass the challenge's baseline on TUT 2016 fold 1: python -m benchmarks.head_start"""

import tempfile
from pathlib import Path

import ascnet
from benchmarks.harness import data_folder

RECIPES = {
    "precomputed-mono-none-baseline": {
        "clips.length_s": 30,
        "training.crop_s": 10,
        "training.crops_per_clip": 1,
        "training.epochs": 40,
    },
    "precomputed-mono-none-texture": {"training.epochs": 3, "training.crops_per_clip": 1},
}

if __name__ == "__main__":
    for system, settings in RECIPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            data = data_folder() / "tut2016" / "clips.csv"
            figures = ascnet.fit(data, system=system, out=Path(scratch), settings=settings).metrics
        seconds = figures["systems"][system]["training_seconds"]
        print(f"{system}: {figures['accuracy']:.1%} after {seconds:.1f} s of training", flush=True)
