"""A SavedModel, LiteRT or MediaPipe file, checked against its source before it is kept."""

import contextlib
import errno
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

from ascnet.config.registry import CLASSIFIERS, System
from ascnet.inference.card import CARD_FILE
from ascnet.inference.export_check import Exported, compare
from ascnet.inference.litert import Interpreters, write_litert
from ascnet.inference.mediapipe import LABELS_FILE, label_lines, with_metadata
from ascnet.inference.model import SAVED_MODEL_CARD, Model, load
from ascnet.networks.student import in_eight_bits
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.features.catalogue import FEATURES
from ascnet.pipelines.features.chunks import portable_graph
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.native_output import native_output_hidden
from ascnet.pipelines.support.storage import remove, replacing, write_json

TOLERANCE = 1e-3  # of the largest difference
QUANTISED_TOLERANCE = 0.05  # of the median clip's, since rounding tips a few close calls
type Function = tf.types.experimental.PolymorphicFunction


def export(
    source: Path, out: Path, form: str, quantise: bool = False, check_on: Sequence[Recording] = ()
) -> Exported:
    """Write the model at `source` to `out`. `form` is savedmodel, litert or mediapipe.

    It is kept only if it agrees with the model on made-up clips, and on the recordings `check_on`.
    """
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
            program = _converted(model, _litert_function(model), quantise)
            write_litert(partial, program, model.card)
        else:
            program = _converted(model, _mediapipe_function(model), quantise)
            labels = {LABELS_FILE: label_lines(model.card)}
            write_litert(partial, with_metadata(program, model.card), model.card, labels)
        exported = compare(model, partial, check_on, quantise and is_calibrated(model.card.systems))
        typical, largest = exported.typical_difference, exported.largest_difference
        if not (typical <= QUANTISED_TOLERANCE if quantise else largest <= TOLERANCE):
            raise InputError(
                f"The export's probabilities differ from the model's by up to "
                f"{largest:.2g}, so it was not kept."
            )
        remove(out)
    return exported


def quantised(model: Model) -> Model:
    """The model as `export` writes it with `quantise`, in memory."""
    _make_recurrence_portable(model.graph, unroll=False)
    return Model(model.card, Interpreters(_converted(model, _litert_function(model), True)))


def is_calibrated(systems: Iterable[str]) -> bool:
    """Whether all of them can compute in 8 bits. Otherwise only their weights are quantised."""
    classifiers = (CLASSIFIERS.get(System.parse(one, check=False).classifier) for one in systems)
    return all(classifier and classifier.calibrated for classifier in classifiers)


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


def _litert_function(model: Model) -> Function:
    clip, network = model.card.clip, model.graph
    return tf.function(
        lambda clips: network(clips),
        input_signature=[tf.TensorSpec((1, *clip.shape), name=clip.input_name)],
        autograph=False,
    )


def _frozen_function(model: Model) -> Function:
    """With its weights as constants, which TensorFlow folds and lays out once.

    From variables, oneDNN convolves a batch of one clip up to 200 times more slowly.
    """
    clip, weights = model.card.clip, [(one, one.numpy()) for one in model.graph.weights]

    def serve(clips: tf.Tensor) -> dict[str, tf.Tensor]:
        with keras.StatelessScope([(one, tf.constant(values)) for one, values in weights]):
            return model.graph(clips)

    signature = [tf.TensorSpec((None, *clip.shape), name=clip.input_name)]
    return tf.function(serve, input_signature=signature, autograph=False)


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
    module.serve = _frozen_function(model)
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
    in_integers = quantise and is_calibrated(model.card.systems)
    with portable_graph(), in_eight_bits() if in_integers else contextlib.nullcontext():
        traced = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantise else []
    try:
        with native_output_hidden(), contextlib.redirect_stdout(io.StringIO()):
            program = converter.convert()
    except Exception as error:  # the converter's error class is not public
        raise InputError(f"The model cannot be converted to LiteRT: {str(error)[:600]}") from error
    return _without_inner_names(program) if in_integers else program


def _without_inner_names(program: bytes) -> bytes:
    """They are a tenth of a student's file."""
    model = flatbuffer_utils.convert_bytearray_to_object(program)
    for graph in model.subgraphs:
        for index in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
            graph.tensors[index].name = None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
