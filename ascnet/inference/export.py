"""A SavedModel, LiteRT or MediaPipe file, checked against its source before it is kept."""

import contextlib
import errno
import io
import re
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from ascnet.config.registry import System
from ascnet.inference.card import CARD_FILE
from ascnet.inference.litert import write_litert
from ascnet.inference.mediapipe import LABELS_FILE, label_lines, with_metadata
from ascnet.inference.model import SAVED_MODEL_CARD, Model, load
from ascnet.networks.building import STANDARDISE
from ascnet.networks.precision import without_tf32
from ascnet.pipelines.features.catalogue import FEATURES
from ascnet.pipelines.features.chunks import portable_graph
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.native_output import native_output_hidden
from ascnet.pipelines.support.storage import remove, replacing, size_in_bytes, write_json

TOLERANCE, QUANTISED_TOLERANCE = 1e-3, 0.25
PROBES = 6
Function: TypeAlias = tf.types.experimental.PolymorphicFunction


@dataclass(frozen=True)
class Exported:
    size: int
    latency_s: float
    largest_difference: float


def export(source: Path, out: Path, form: str, quantise: bool = False) -> Exported:
    """Write the model at `source` to `out`. `form` is savedmodel, litert or mediapipe."""
    if quantise and form == "savedmodel":
        raise InputError("--quantise is for --format litert or mediapipe.")
    if form != "savedmodel" and out.suffix == ".keras":
        raise InputError(f"Give a {form} export the suffix .tflite.")
    _check_replaceable(out)
    model = load(source)
    if model.graph is None:
        raise InputError(f"{source} is an export. Export from the run or its model.keras.")
    if form == "mediapipe" and model.card.bands:
        raise InputError("MediaPipe supplies audio, and this model takes precomputed features.")
    _make_recurrence_portable(model.graph, unroll=form == "mediapipe")
    with replacing(out) as partial:
        if form == "savedmodel":
            _write_saved_model(model, partial)
        elif form == "litert":
            program = _converted(model, _serving_function(model, 1), quantise)
            write_litert(partial, program, model.card)
        else:
            program = _converted(model, _mediapipe_function(model), quantise)
            labels = {LABELS_FILE: label_lines(model.card)}
            write_litert(partial, with_metadata(program, model.card), model.card, labels)
        exported = _compare(model, partial)
        if not exported.largest_difference <= (QUANTISED_TOLERANCE if quantise else TOLERANCE):
            raise InputError(
                f"The export's probabilities differ from the model's by up to "
                f"{exported.largest_difference:.2g}, so it was not kept."
            )
        remove(out)
    return exported


def _check_replaceable(out: Path) -> None:
    """Only an earlier export, or an empty folder, may be replaced."""
    if Path.cwd().is_relative_to(out.resolve()):
        raise InputError(
            f"An export needs a folder of its own, such as --out {out / 'saved_model'}."
        )
    if out.is_dir():
        ours = (
            r"(saved_model|fingerprint)\.pb|variables/variables\.[^/]+|assets\.extra/ascnet\.json"
        )
        names = [path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()]
        is_export = (out / SAVED_MODEL_CARD).exists() and all(re.fullmatch(ours, n) for n in names)
        replaceable = not names or is_export
    elif out.is_file() and zipfile.is_zipfile(out):  # as are others' models, such as YAMNet
        with zipfile.ZipFile(out) as appended, out.open("rb") as file:
            replaceable = file.read(8)[4:] == b"TFL3" and CARD_FILE in appended.namelist()
    else:
        replaceable = not out.exists()
    if not replaceable:
        raise InputError(f"{out} exists and is not an earlier export. Choose another --out.")


def _make_recurrence_portable(graph: keras.Model, unroll: bool) -> None:
    """With a GPU in sight, Keras would trace cuDNN's operations. MediaPipe also refuses loops."""
    for layer in graph._flatten_layers():
        if isinstance(layer, keras.layers.RNN):
            layer.use_cudnn, layer.unroll = False, layer.unroll or unroll


def _serving_function(model: Model, batch: int | None) -> Function:
    clip, network = model.card.clip, model.graph
    return tf.function(
        lambda clips: network(clips),
        input_signature=[tf.TensorSpec((batch, *clip.shape), name=clip.input_name)],
        autograph=False,
    )


def _mediapipe_function(model: Model) -> Function:
    """MediaPipe's versions shape a clip differently. It takes every output for class scores."""
    shape, network = (1, *model.card.clip.shape), model.graph
    return tf.function(
        lambda clip: {"probabilities": network(tf.reshape(clip, shape))["probabilities"]},
        input_signature=[tf.TensorSpec((None, None), name="waveform")],
        autograph=False,
    )


def _write_saved_model(model: Model, path: Path) -> None:
    card, module = model.card, tf.Module()
    module.weights = [variable.value for variable in model.graph.weights]
    module.serve = _serving_function(model, None)
    for name in ("labels", "sample_rate", "clip_samples", "channels"):
        setattr(module, name, tf.Variable(getattr(card, name), trainable=False))
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(path), {"serving_default": module.serve}, options)
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.rpartition("; ")[2]) from error
    write_json(path / SAVED_MODEL_CARD, card.to_dict())


def _converted(model: Model, function: Function, quantise: bool) -> bytes:
    if any(
        not FEATURES[System.parse(system, check=False).feature].converts_to_litert
        for system in model.card.systems
    ):
        raise InputError(
            "LiteRT has no operations for this model's feature. Use --format savedmodel."
        )
    module = tf.Module()
    module.weights = [variable.value for variable in model.graph.weights]
    with portable_graph():
        traced = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantise else []
    try:
        with native_output_hidden(), contextlib.redirect_stdout(io.StringIO()):
            return converter.convert()
    except Exception as error:  # the converter's error class is not public
        raise InputError(f"The model cannot be converted to LiteRT: {str(error)[:600]}") from error


@without_tf32()
def _compare(model: Model, path: Path) -> Exported:
    exported, clips, seconds, scores = load(path), _probe_clips(model), [], []
    for clip in clips:
        started = time.perf_counter()
        scores.append(exported.forward(clip[None])["probabilities"][0])
        seconds.append(time.perf_counter() - started)
    difference = float(np.abs(np.stack(scores) - model.forward(clips)["probabilities"]).max())
    return Exported(size_in_bytes(path), float(np.median(seconds)), difference)


def _probe_clips(model: Model) -> np.ndarray:
    """Noise of several colours that swells and fades; for maps, noise like the training data."""
    clip, random = model.card.clip, np.random.default_rng(0)
    noise = random.normal(size=(PROBES, *clip.shape))
    if clip.bands:
        network = next(layer for layer in model.graph.layers if hasattr(layer, "layers"))
        mean, deviation = network.get_layer(STANDARDISE).get_weights()
        return (mean + deviation * noise).astype(np.float32)
    frequencies = np.maximum(np.fft.rfftfreq(clip.length), 2e-3)[:, None]
    colours = frequencies ** -np.linspace(0, 1.2, PROBES)[:, None, None]
    coloured = np.fft.irfft(np.fft.rfft(noise, axis=1) * colours, clip.length, axis=1)
    swell = 1.2 + np.sin(np.linspace(0, 30, clip.length))[:, None]
    return (0.02 * swell * coloured / coloured.std(axis=(1, 2), keepdims=True)).astype(np.float32)
