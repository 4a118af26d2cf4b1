"""How good each GAN's samples are on TUT 2016 fold 1: python -m benchmarks.gans [acgan] [cvae]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ascnet.quiet import start_tensorflow
from benchmarks.harness import data_folder, open_dataset

start_tensorflow()
from ascnet.pipelines.batches import Examples  # noqa: E402
from ascnet.pipelines.features import cache  # noqa: E402
from ascnet.scoring.metrics import accuracy  # noqa: E402
from ascnet.scoring.scores import per_recording  # noqa: E402
from ascnet.training.dataset import Samples  # noqa: E402
from ascnet.training.gan_sampling import generate  # noqa: E402
from ascnet.training.schedules import Schedule  # noqa: E402
from ascnet.training.trainer import Trainer  # noqa: E402

QUICK_DCNN = {"training.schedule": "cosine", "training.epochs": 4, "network.dense_units": 256}


def maps_of(examples: Examples) -> np.ndarray:
    return examples.store.whole(examples.clips)


def spread(examples: Examples) -> float:
    """The deviation of each band within a class, averaged."""
    maps = maps_of(examples)
    return float(np.mean([maps[examples.labels == c].std((0, 1)) for c in set(examples.labels)]))


def nearest(training: np.ndarray, others: np.ndarray) -> float:
    """The median distance from a row of `others` to the closest row of `training`."""
    some = others[:: max(1, len(others) // 1000)]
    return float(np.median(NearestNeighbors(n_neighbors=1).fit(training).kneighbors(some)[0]))


def main(kinds: list[str], folder: Path) -> None:
    data = data_folder() / "tut2016" / "clips.csv"
    dataset, plan, split, labels = open_dataset(data, "precomputed-mono-none-dcnn", QUICK_DCNN)
    real, test = (dataset.examples(plan, side, labels) for side in (split.development, split.test))
    trainer, checkpoint = Trainer(plan, dataset, len(labels)), folder / "checkpoint.npz"

    def train_and_test(examples: Examples) -> float:
        checkpoint.unlink(missing_ok=True)
        batches = trainer.batches(examples, 0, steps_like=real)
        trainer.fit(batches, Schedule(plan.member.training), None, checkpoint, "DCNN")
        scores = per_recording(
            trainer.score(test.store, test.clips), test.store.entry_of_clip[test.clips]
        )
        return accuracy(scores, np.searchsorted(labels, dataset.column("label", split.test)))

    for kind in kinds:
        started, settings = time.perf_counter(), plan.member.gan
        stored, classes = generate(
            kind,
            real,
            plan.spec,
            len(labels),
            settings,
            0,
            folder / f"{kind}.npz",
            kind,
        )
        seconds = time.perf_counter() - started
        samples = Samples(cache.write_entry(folder / kind, stored), [labels[c] for c in classes])
        fake = dataset.examples(plan, np.empty(0, int), labels, [samples])
        on_real = train_and_test(real)
        intended = accuracy(trainer.score(fake.store, fake.clips), fake.labels)
        distances = []
        for width in (np.prod(stored.shape[1:]), stored.shape[2]):  # whole maps, then frames
            training, made, unseen = (maps_of(e).reshape(-1, width) for e in (real, fake, test))
            distances.append(nearest(training, made) / nearest(training, unseen))
        print(
            f"{kind} ({seconds:.0f} s): intended label {intended:.1%}; trained on samples "
            f"{train_and_test(fake):.1%}, on real clips {on_real:.1%}; spread "
            f"{spread(fake) / spread(real):.2f}; "
            f"nearest map {distances[0]:.2f}, frame {distances[1]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["acgan", "cvae"], Path(scratch))
