"""`ascnet.load`: one interface to a run, a `.keras` model, a SavedModel and a LiteRT file."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.inference.card import CARD_FILE, Card
from ascnet.inference.decisions import Answer, Decider
from ascnet.inference.litert import Interpreters, read_litert
from ascnet.inference.predictor import Forward, Prediction, Predictor
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.decoding import Source, from_array
from ascnet.pipelines.audio.files import Stamp
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError, UnreadableError, first_few
from ascnet.quiet import has_asked_for_onednn, prefer_onednn, start_tensorflow

Audio = np.ndarray | str | os.PathLike
SAVED_MODEL_CARD = Path("assets.extra") / CARD_FILE


@dataclass(frozen=True, repr=False)
class Model:
    """Waveform in, probabilities out."""

    card: Card
    forward: Forward
    graph: Any = None  # the Keras model with all its named outputs; an export has none

    @property
    def labels(self) -> list[str]:
        return list(self.card.labels)

    @property
    def keras_model(self) -> Any:
        """A Keras model from (batch, samples, channels) to probabilities; None for an export."""
        return self.graph and type(self.graph)(self.graph.input, self.graph.output["probabilities"])

    def predictor(self, outputs: tuple[str, ...] = ("probabilities",)) -> Predictor:
        return Predictor(self.card, self.forward, outputs)

    def embedder(self) -> Predictor:
        """A predictor of `embedding`, which models of format 1 lack."""
        if "embedding" not in self.forward([np.zeros(self.card.clip.shape, np.float32)]):
            raise InputError("This model has no embedding. To add it: ascnet fuse RUN --out NEW.")
        return self.predictor(("embedding",))

    def predict(self, waveform: Audio, sample_rate: float | None = None) -> np.ndarray:
        """Probabilities in label order, (classes,): the mean over the recording's clips.

        `waveform` is (samples,) or (samples, channels), of any length and rate, or the path of a
        file. A model of precomputed features takes a map in its place, and no rate.
        """
        return predict_one(self.predictor(), waveform, sample_rate).probabilities.astype(np.float32)

    def classify(self, waveform: Audio, sample_rate: float | None = None) -> Answer:
        """The (label, confidence) of a recording given as for `predict`.

        The label is the one that `ascnet predict` prints, so it may be `unknown` or `silence`.
        """
        return Decider(self.card).answer(predict_one(self.predictor(), waveform, sample_rate))

    def __repr__(self) -> str:
        clip, labels = self.card.clip, self.card.labels
        kind = f"{clip.bands} bands" if clip.bands else f"{clip.rate_hz:g} Hz"
        names = first_few([repr(label) for label in labels], limit=3)
        classes = f"{len(labels)} classes ({names})"
        return f"<ascnet.Model of {classes}; clips of {clip.seconds:g} s, {kind}>"


def as_recording(
    audio: Audio, sample_rate: float | None, clip: ClipFormat | None = None
) -> Recording | Source:
    """What a caller passed for one recording. It is a map if `clip` has bands."""
    if isinstance(audio, str | os.PathLike):
        return Recording(Path(audio).expanduser(), os.fspath(audio))
    if clip and clip.bands:
        return from_array(audio, sample_rate or clip.rate_hz, is_map=True)
    first = audio[0] if isinstance(audio, Sequence) and len(audio) else 0
    is_list = isinstance(first, str | os.PathLike) or np.size(first) > limits.CHANNELS
    if is_list or np.ndim(audio) > 2 or max(np.shape(audio)[1:], default=0) > limits.CHANNELS:
        raise InputError(
            "This takes one recording, of shape (samples,) or (samples, channels). For a batch, "
            "call it for each recording. For (channels, samples), pass waveform.T."
        )
    if sample_rate is None:
        raise InputError("A waveform needs its sample_rate.")
    return from_array(audio, sample_rate)


def predict_all(
    predictor: Predictor, recordings: Iterable[Audio], sample_rate: float | None
) -> Iterator[Prediction]:
    """For Python callers: what cannot be read raises, and what cannot be trusted warns."""
    opened = [as_recording(one, sample_rate, predictor.card.clip) for one in recordings]
    for recording, result in zip(opened, predictor.each(opened)):
        if isinstance(result, UnreadableError):
            name = recording.title if isinstance(recording, Recording) else "The waveform"
            raise UnreadableError(f"{name} cannot be used: {result}.")
        for warning in result.warnings:
            warnings.warn(f"Do not trust this prediction: {warning}.", stacklevel=4)
        yield result


def predict_one(predictor: Predictor, audio: Audio, sample_rate: float | None) -> Prediction:
    (prediction,) = predict_all(predictor, [audio], sample_rate)
    return prediction


def load(path: str | os.PathLike) -> Model:
    """Open a run folder, its `model.keras`, or an export. Only LiteRT opens without TensorFlow."""
    path = find_model(path)
    if path.is_dir():
        return _load_saved_model(path)
    return _load_keras(path) if path.suffix == ".keras" else _load_litert(path)


def find_model(path: str | os.PathLike) -> Path:
    """The model's file, or a SavedModel's folder."""
    path = Path(path).expanduser()
    if (path / "saved_model.pb").is_file():
        return path
    if path.is_dir():
        if not (path / "model.keras").is_file():
            unfinished = " Run the same `train` again to finish it." * (path / "run.json").exists()
            raise InputError(f"{path} holds no model.{unfinished}")
        path /= "model.keras"
    if not path.is_file():
        raise InputError(f"The model {path} does not exist.")
    return path


def stamps_of(path: Path) -> list[Stamp]:
    """What changes when the model at `path` does."""
    path = path.expanduser().resolve()
    files = [path, path / "model.keras", path / "saved_model.pb", *sorted(path.glob("variables/*"))]
    return [Stamp.of(file) for file in (*files, path / SAVED_MODEL_CARD) if file.is_file()]


def in_tensorflow(function: Any) -> Forward:
    """From a TensorFlow function of a batch of clips to named outputs."""
    import tensorflow as tf

    from ascnet.networks.precision import without_tf32

    @without_tf32()
    def forward(clips: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        # TensorFlow stacks them, since its allocator keeps its memory from one batch to the next.
        batch = [tf.constant(clip) for clip in clips]
        copies = 2 if len(batch) == 1 and has_asked_for_onednn() else 1
        outputs = function(tf.stack(batch * copies))
        return {name: values.numpy()[: len(batch)] for name, values in outputs.items()}

    return forward


def _start_tensorflow(path: Path) -> None:
    try:
        start_tensorflow()
    except ModuleNotFoundError as error:
        raise InputError(f"{path} needs TensorFlow. Without it, use a .tflite export.") from error


def _load_keras(path: Path) -> Model:
    _start_tensorflow(path)
    from ascnet.inference.keras_files import Fuse, load_keras

    graph = load_keras(path)
    if not any(isinstance(layer, Fuse) for layer in graph.layers):
        raise InputError(f"{path} is not a whole ascnet model. Give the run's model.keras.")
    return from_keras(graph)


def from_keras(graph: Any) -> Model:
    """From what `assemble` built. The first models had one output, without a name."""
    import tensorflow as tf

    if not isinstance(graph.output, dict):
        graph = type(graph)(graph.input, {"probabilities": graph.output})
    card = graph.get_layer("probabilities").card
    signature = [tf.TensorSpec((None, *card.clip.shape))]
    function = tf.function(graph, input_signature=signature, autograph=False)
    return Model(card, in_tensorflow(function), graph)


def _load_saved_model(path: Path) -> Model:
    prefer_onednn()  # its backbone runs in TensorFlow, where a run's goes through LiteRT
    _start_tensorflow(path)
    import tensorflow as tf

    try:
        card = json.loads((path / SAVED_MODEL_CARD).read_bytes())
        module = tf.saved_model.load(str(path))
    except Exception as error:  # TensorFlow and protobuf raise many unrelated kinds
        raise InputError(f"{path} is damaged, or was not exported by ascnet: {error}") from error
    return Model(Card.from_dict(card), in_tensorflow(lambda clips: module.serve(clips)))


def _load_litert(path: Path) -> Model:
    program, card = read_litert(path)
    return Model(card, Interpreters(program))
