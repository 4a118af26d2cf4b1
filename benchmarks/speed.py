"""ascnet beside its peers, on the same work in the same run: python -m benchmarks.speed [PART]...

Each part runs in a process of its own; `features` is held to one core.
"""

import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile

import ascnet
from ascnet.commands.fuse import fuse
from ascnet.pipelines.support.cores import usable_cores
from ascnet.pipelines.support.progress import console
from ascnet.pipelines.support.storage import remove
from ascnet.quiet import start_tensorflow
from benchmarks import peers
from benchmarks.harness import noise, open_dataset, print_ratios, race, stepper, write_corpus

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
SPAWN = multiprocessing.get_context("spawn")


def features(folder: Path) -> None:
    for name, rate, channels, others in [
        ("fbank", 48_000, 2, {"librosa": peers.fbank(), "audioFlux": peers.fbank_by_audioflux()}),
        ("scalogram", 48_000, 2, {"librosa": peers.scalogram()}),
        ("hpss", 44_100, 1, {"librosa": peers.hpss()}),
        ("spd", 44_100, 1, {"librosa": peers.spd()}),
        ("scattering", 44_100, 1, {"kymatio": peers.scattering(441_000)}),
    ]:
        mix = "leftright" if channels == 2 else "mono"
        ours = partial(ascnet.compute_features, sample_rate=rate, feature=name, channels=mix)
        for seconds in [10] if name == "scattering" else [10, 1, 60]:
            waveform = noise(seconds, rate, channels)
            contestants = {n: partial(f, waveform) for n, f in ({"ascnet": ours} | others).items()}
            is_slow = name in ("hpss", "scattering")
            rounds, repeats = (3, math.ceil(30 / seconds)) if is_slow else (15, 120 // seconds)
            print_ratios(f"{name}, {seconds} s", race(contestants, rounds, repeats))


_peer_fbank = cache(peers.fbank)


def _cache_with_librosa(path: Path) -> None:
    np.save(path.with_suffix(".fbank"), _peer_fbank()(soundfile.read(path, dtype="float32")[0]))


def extraction(folder: Path, files: int = 1000) -> None:
    corpus = write_corpus(folder, files)
    paths = sorted(corpus.rglob("*.wav"))

    def ours() -> None:
        open_dataset(corpus, "fbank-leftright-none-fcnn", {})

    def clear() -> None:
        for path in [folder / "cache", *corpus.rglob("*.npy")]:
            remove(path)
        os.sync()

    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(usable_cores(), SPAWN) as pool:
        contestants = {
            "ascnet": ours,
            "librosa pool": lambda: list(pool.map(_cache_with_librosa, paths, chunksize=10)),
        }
        seconds = race(contestants, 3, before=clear)
        print_ratios(f"{files} files into the cache, per file", seconds, files)


def _serve_torch(*arguments: object) -> None:
    from benchmarks.torch_networks import serve

    serve(*arguments)


def _torch_step(pipe: object, bfloat16: bool) -> None:
    pipe.send(bfloat16)
    pipe.recv()


def training(folder: Path) -> None:
    from ascnet.networks.building import bfloat16_is_fast
    from ascnet.training.trainer import Trainer

    corpus = write_corpus(folder, 40)
    for system, by_frames, rounds, repeats in [
        ("scalogram-avediff-none-dcnn", False, 9, 12),
        ("scalogram-avediff-none-dcnn", True, 9, 24),
        ("fbank-leftright-none-fcnn", False, 5, 2),
        ("delta-mono-none-cnn9", False, 7, 3),
    ]:
        dataset, plan, split, labels = open_dataset(
            corpus, system, {"training.shuffle_frames": by_frames}
        )
        trainer = Trainer(plan, dataset, len(labels))
        batches = trainer.batches(dataset.examples(plan, split.development, labels), 0)
        constant, name = batches.dataset().take(1).cache().repeat(), system.split("-")[-1]
        ours, theirs = SPAWN.Pipe()
        shape = tuple(constant.element_spec["maps"].shape)
        peer = SPAWN.Process(target=_serve_torch, args=(theirs, name, shape), daemon=True)
        peer.start()
        contestants = {
            "ascnet": stepper(trainer.loop, constant),
            "ascnet fed from the cache": stepper(trainer.loop, batches.dataset()),
            "PyTorch float32": partial(_torch_step, ours, False),
        }
        if bfloat16_is_fast():
            contestants["PyTorch bfloat16"] = partial(_torch_step, ours, True)
        print_ratios(f"{name} step on {shape}", race(contestants, rounds, repeats))
        peer.kill()


def prediction(folder: Path) -> None:
    from ascnet.inference.keras_files import load_keras
    from ascnet.pipelines.corpora.opening import open_inputs

    run = ascnet.fit(
        write_corpus(folder, 40), system="scalogram-avediff-none-dcnn", epochs=1, out=folder / "run"
    )
    hour = folder / "hour.wav"
    with soundfile.SoundFile(hour, "w", 48_000, 2, "PCM_24") as file:
        for minute in range(60):
            file.write(noise(60, 48_000, 2, minute))
    network, scalogram = (
        load_keras(run.networks(1, "scalogram-avediff-none-dcnn")[0]),
        peers.scalogram(),
    )

    def clip_by_clip() -> None:
        for clip in soundfile.blocks(hour, 480_000, dtype="float32"):
            maps = scalogram(clip @ np.array([[0.5, 0.5], [0.5, -0.5]], np.float32))
            network.predict_on_batch(maps.T[:, None])

    contestants = {
        "ascnet": lambda: list(run.model.predictor().each(open_inputs([hour]))),
        "librosa and Keras": clip_by_clip,
    }
    print_ratios("predicting an hour, per clip", race(contestants, 3), 360)


def ensemble(folder: Path) -> None:
    corpus, waveform = write_corpus(folder, 40), noise(120, 48_000, 2)
    systems = [f"scalogram-avediff-none-{name}" for name in ("dcnn", "dcnn_dct", "incepgru_v1")]
    runs = [ascnet.fit(corpus, system=name, epochs=1, out=folder / name) for name in systems]
    fused = fuse([run.folder for run in runs], {}, folder / "fused")
    contestants = {
        "ascnet": lambda: fused.model.predict(waveform, 48_000),
        "members in turn": lambda: [run.model.predict(waveform, 48_000) for run in runs],
    }
    print_ratios("three members on one feature, per clip", race(contestants, 5), 12)


PARTS = {part.__name__: part for part in (features, extraction, training, prediction, ensemble)}

if __name__ == "__main__":
    if part := os.environ.get("BENCHMARK_PART"):
        if part == "features":
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        start_tensorflow()
        console.quiet = True
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["ASCNET_CACHE"] = str(Path(scratch, "cache"))
            PARTS[part](Path(scratch))
    else:
        for part in sys.argv[1:] or PARTS:
            # A machine may pin OpenBLAS to a slow kernel, which would handicap the peers.
            variables = {
                key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")
            }
            variables |= {"BENCHMARK_PART": part} | (ONE_THREAD if part == "features" else {})
            if part == "training":  # as the command trains on x86-64
                variables.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
            subprocess.run([sys.executable, "-m", "benchmarks.speed"], env=variables, check=True)
