"""Training a GAN on some clips, and drawing samples from its late epochs."""

import math
from pathlib import Path

import numpy as np

from ascnet.config.settings import GanSettings, TrainingSettings
from ascnet.gans.models import GANS
from ascnet.gans.networks import GanShape
from ascnet.networks.building import seeded
from ascnet.pipelines.batches import Batches, Examples
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.training.cluster import current_cluster
from ascnet.training.loop import Loop
from ascnet.training.schedules import Schedule

FRAMES_PER_BATCH, CROPS_PER_BATCH = 256, 32
LATE_SHARES = (0.8, 0.85, 0.9, 0.95, 1.0)  # of the epochs
SAMPLES_PER_PASS = 32


def training_batches(examples: Examples, shape: GanShape, classes: int, seed: int) -> Batches:
    size = current_cluster().batch_size(FRAMES_PER_BATCH if shape.frame_wise else CROPS_PER_BATCH)
    steps = math.ceil(len(examples) * (examples.store.shape[0] // shape.crop[0]) / size)
    return Batches(examples, classes, size, shape.crop[0], steps, seed)


def generate(
    kind: str,
    examples: Examples,
    spec: MapSpec,
    classes: int,
    settings: GanSettings,
    seed: int,
    checkpoint: Path,
    title: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Train a GAN of this kind on the examples, and sample every class equally often.

    Returns (samples, frames, bands, channels) in the cache's encoding, and each one's class.
    """
    frames = examples.store.shape[0]
    shape = GanShape.for_maps(spec, examples.store.shape)
    with seeded(seed), current_cluster().strategy.scope():
        gan = GANS[kind](shape, classes, settings, seed)
    gan.adapt(examples)
    training = TrainingSettings(
        epochs=settings.epochs, learning_rate=settings.learning_rate, schedule="constant"
    )
    _, snapshots = Loop(gan).run(
        training_batches(examples, shape, classes, seed),
        Schedule(training),
        checkpoint,
        title,
        keep_epochs={math.ceil(share * settings.epochs) for share in LATE_SHARES},
    )
    present = np.unique(examples.labels)
    labels = np.resize(present, max(len(present), round(settings.samples_per_clip * len(examples))))
    random, stored = np.random.default_rng(seed), []
    for weights, wanted in zip(snapshots, np.array_split(labels, len(snapshots))):
        gan.set_weights(weights)
        for first in range(0, len(wanted), SAMPLES_PER_PASS):
            maps = gan.sample(wanted[first : first + SAMPLES_PER_PASS], frames, random)
            stored.append(cache.encode(maps, spec))
    return np.concatenate(stored), labels
