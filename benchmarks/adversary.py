"""Does the adversary hide the device? python -m benchmarks.adversary [CLASSIFIER | KEY=VALUE]...

Each ESC-10 source recording is heard through one of four simulated devices, whatever its class.
A new linear probe then tries to name the device of test clips from the convolutions' output.
"""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ascnet
from ascnet.config.layering import parse_assignments
from benchmarks.harness import data_folder, open_dataset

# Each device's gain in dB at these frequencies.
FREQUENCIES_HZ = (0, 150, 400, 1000, 2500, 6000, 12_000, 22_050)
DEVICES = {
    "flat": (0, 0, 0, 0, 0, 0, 0, 0),
    "phone": (-30, -20, -4, 2, 6, -6, -25, -30),
    "muffled": (6, 6, 3, -2, -10, -18, -24, -24),
    "bright": (-12, -10, -8, -4, 2, 10, 12, 12),
}
SETTINGS = {
    "training.schedule": "cosine",
    "training.epochs": 30,
    "network.dense_units": 256,
    "network.domain": "device",
}


def simulate_devices(folder: Path) -> Path:
    """Write the corpus, and return its manifest."""
    with (data_folder() / "esc10.csv").open() as file:
        rows = list(csv.DictReader(file))
    random, heard, device_of = np.random.default_rng(0), Counter(), {}
    filters = {
        name: signal.firwin2(1025, FREQUENCIES_HZ, 10 ** (np.array(gains) / 20), fs=44_100)
        for name, gains in DEVICES.items()
    }
    for index, row in enumerate(rows):
        cell = row["label"], row["fold"]
        least_heard = min(random.permutation(list(DEVICES)), key=lambda name: heard[cell, name])
        row["device"] = device_of.setdefault(row["group"], least_heard)
        heard[cell, row["device"]] += 1
        samples, rate = soundfile.read(data_folder() / row["filename"])
        row["filename"] = f"{index}.wav"
        coloured = signal.fftconvolve(samples, filters[row["device"]], "same") / 8
        soundfile.write(folder / row["filename"], coloured, rate, "PCM_24")
    with (folder / "devices.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "devices.csv"


def probe_accuracy(run: ascnet.Run, system: str, manifest: Path, fold: int) -> float:
    import keras

    from ascnet.inference.keras_files import load_keras
    from ascnet.networks.dcnn import CONVOLUTIONS

    dataset, plan, split, _ = open_dataset(manifest, system, SETTINGS | {"fold": fold})
    network, store = load_keras(run.networks(fold, system)[0]), dataset.store(plan.spec)
    trunk = keras.Model(network.input, network.get_layer(CONVOLUTIONS).output)
    sides = []
    for recordings in (split.development, split.test):
        clips = store.clips_of(recordings)
        frames = np.asarray(trunk(store.whole(clips).reshape(-1, *network.input_shape[1:])))
        means = frames.reshape(len(clips), store.shape[0], -1).mean(1)
        sides.append((means, dataset.column("device", store.entry_of_clip[clips])))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    return probe.fit(*sides[0]).score(*sides[1])


def main(folder: Path, classifiers: list[str], settings: dict[str, object]) -> None:
    manifest = simulate_devices(folder)
    systems = [f"scalogram-mono-none-{name}" for name in classifiers]
    run = ascnet.fit(manifest, system=systems, out=folder / "run", settings=SETTINGS | settings)
    for system in systems:
        probes = [probe_accuracy(run, system, manifest, fold) for fold in run.data.folds]
        figures = run.metrics["systems"][system]
        print(
            f"{system}: class accuracy {figures['accuracy']:.1%}; device probe "
            f"{np.mean(probes):.1%} (chance is 25%), by fold {np.round(100 * np.array(probes), 1)}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        names = [word for word in sys.argv[1:] if "=" not in word]
        given = parse_assignments(word for word in sys.argv[1:] if "=" in word)
        main(Path(scratch), names or ["dcnn", "city_adversary"], {"fold": "all"} | given)
