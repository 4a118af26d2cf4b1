"""A member's network, and what turns its logits into a clip's probabilities."""

import functools
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf

from ascnet.config.plans import MemberPlan
from ascnet.networks.layers import MeanProbabilities, Standardise, WindowMean, Windows
from ascnet.pipelines.support.errors import InputError

STANDARDISE = "standardise"


def build_network(
    plan: MemberPlan, shape: tuple[int, ...], classes: int, precision: str = "float32"
) -> keras.Model:
    """Maps of `shape` -> logits."""
    with _precision(precision):
        maps = keras.Input(shape)
        logits = plan.classifier.build(
            Standardise(name=STANDARDISE)(maps), classes, plan.member.network
        )
    if getattr(logits, "shape", ())[-1:] != (classes,) or len(logits.shape) > 3:
        raise InputError(f"{plan.system.classifier} must return logits for {classes} classes.")
    return keras.Model(maps, logits)


def clip_outputs(network: keras.Model, maps: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
    """Apply a network to windows that cover each of (batch, frames, bands, channels).

    Returns the means over a clip's windows: `probabilities`, (batch, classes), and `embedding`,
    (batch, values).
    """
    windows = Windows(network.input_shape[1])
    count, outputs = len(windows.starts(maps.shape[1])), with_named_outputs(network)(windows(maps))
    return {
        "probabilities": MeanProbabilities(count)(outputs["logits"]),
        "embedding": WindowMean(count)(outputs["embedding"]),
    }


def with_named_outputs(network: keras.Model) -> keras.Model:
    """The network with `logits`, and as `embedding` the input of its last layer with a kernel."""
    last = next((x for x in reversed(network.layers) if hasattr(x, "kernel")), network.layers[-1])
    outputs = {"logits": network.output, "embedding": last.input}
    return keras.Model(network.input, outputs, name=network.name)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds its layers from Python's generator. The caller's state is put back afterwards."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def multiply_adds(network: keras.Model, frames: int) -> int:
    """For one clip, in the layers that have kernels."""
    total = 0
    for layer in network.layers:
        kernels = [w for w in layer.trainable_weights if w.name.endswith("kernel")]
        if kernels:
            positions = math.prod(layer.output.shape[1:-1])
            total += positions * sum(math.prod(kernel.shape) for kernel in kernels)
    return total * len(Windows(network.input_shape[1]).starts(frames))


@contextmanager
def _precision(precision: str) -> Iterator[None]:
    previous = keras.config.dtype_policy()
    mixed = precision == "bfloat16" or (precision == "auto" and bfloat16_is_fast())
    keras.config.set_dtype_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


@functools.cache
def bfloat16_is_fast() -> bool:
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(detail.get("compute_capability", (0,)) >= (8,) for detail in details)
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()
