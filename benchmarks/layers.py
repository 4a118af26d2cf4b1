"""Our batch norm, dropout and Adam against Keras's own: python -m benchmarks.layers

Each row times a training step with all of ours, then with one of them, or all, put back to stock.
"""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterable
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from ascnet.config.plans import MemberPlan
from ascnet.config.settings import Member
from ascnet.networks.building import bfloat16_is_fast, build_network
from ascnet.networks.fast import BatchNorm, Dropout
from ascnet.networks.optimisers import FusedAdam
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.training.steps import ClassifierStep

CLASSES, ROUNDS, STEPS = 10, 5, 3
# Each classifier's default batch: crops of a 64-band log-mel map, and frames of a stereo scalogram.
BATCHES = {"compact": (32, 128, 64, 1), "dcnn": (256, 1, 290, 2)}
STOCK = {
    "BatchNormalization": (BatchNorm, "call", keras.layers.BatchNormalization.call),
    "Dropout": (Dropout, "call", keras.layers.Dropout.call),
    "Adam": (FusedAdam, "apply", keras.optimizers.Adam.apply),
}


def traced_step(classifier: str, precision: str, stock: Iterable[str]) -> Callable[[], object]:
    """A training step on a constant batch, with Keras's own code for the parts named in `stock`."""
    shape, member = BATCHES[classifier], Member(system=f"precomputed-mono-none-{classifier}")
    plan = MemberPlan(member, MapSpec(transform="precomputed", channels="mono", rate_hz=50))
    labels = tf.one_hot(np.arange(shape[0]) % CLASSES, CLASSES)
    batch = {"maps": tf.random.normal(shape), "labels": labels}
    with contextlib.ExitStack() as patches:
        for name in stock:
            patches.enter_context(mock.patch.object(*STOCK[name]))
        model = ClassifierStep(build_network(plan, shape[1:], CLASSES, precision), member, 0)
        step = tf.function(model.train_step, autograph=False)
        step(batch)
    return lambda: step(batch)["loss"].numpy()


def cpu_seconds(step: Callable[[], object]) -> float:
    started = time.process_time()
    for _ in range(STEPS):
        step()
    return (time.process_time() - started) / STEPS


def compare(classifier: str, precision: str) -> str:
    variants = {"ours": [], **{f"Keras's {name}": [name] for name in STOCK}, "all three": [*STOCK]}
    steps = [traced_step(classifier, precision, stock) for stock in variants.values()]
    rounds = [[cpu_seconds(step) for step in steps] for _ in range(ROUNDS)]  # they take turns
    medians = [statistics.median(times) for times in zip(*rounds)]
    return ", ".join(
        f"{name} {1000 * seconds:.0f} ({seconds / medians[0]:.2f}x)"
        for name, seconds in zip(variants, medians)
    )


if __name__ == "__main__":
    for classifier in BATCHES:
        for precision in ("float32", "bfloat16") if bfloat16_is_fast() else ("float32",):
            print(f"{classifier}, {precision}, CPU ms a step: {compare(classifier, precision)}")
