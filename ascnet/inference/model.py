"""`ascnet.load`: one interface to a run, a `.keras` model, a SavedModel and a LiteRT file."""

import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.inference.card import CARD_FILE, Card
from ascnet.inference.litert import Interpreters, read_litert
from ascnet.inference.predictor import Forward, Predictor
from ascnet.pipelines.audio.decoding import from_array
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.quiet import start_tensorflow

SAVED_MODEL_CARD = Path("assets.extra") / CARD_FILE


@dataclass(frozen=True)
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

    def predict(self, waveform: np.ndarray, sample_rate: float | None = None) -> np.ndarray:
        """Probabilities in label order, (classes,): the mean over the recording's clips.

        `waveform` is (samples,) or (samples, channels), of any length and rate. A model of
        precomputed features takes a map in its place, and no rate.
        """
        clip = self.card.clip
        if not clip.bands and sample_rate is None:
            raise InputError("predict needs the waveform's sample_rate.")
        source = from_array(waveform, sample_rate or clip.rate_hz, is_map=bool(clip.bands))
        (prediction,) = self.predictor().each([source])
        if isinstance(prediction, UnreadableError):
            raise prediction
        for warning in prediction.warnings:
            warnings.warn(f"Do not trust this prediction: {warning}.", stacklevel=2)
        return prediction.probabilities.astype(np.float32)


def load(path: str | os.PathLike) -> Model:
    """Open a run folder, its `model.keras`, or an export. Only LiteRT opens without TensorFlow."""
    path = Path(path).expanduser()
    if (path / "saved_model.pb").is_file():
        return _load_saved_model(path)
    if path.is_dir():
        if not (path / "model.keras").is_file():
            unfinished = " Run the same `train` again to finish it." * (path / "run.json").exists()
            raise InputError(f"{path} holds no model.{unfinished}")
        path /= "model.keras"
    if not path.is_file():
        raise InputError(f"The model {path} does not exist.")
    return _load_keras(path) if path.suffix == ".keras" else _load_litert(path)


def _in_tensorflow(function: Any) -> Forward:
    import tensorflow as tf

    def forward(clips: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        # TensorFlow stacks them, since its allocator keeps its memory from one batch to the next.
        outputs = function(tf.stack([tf.constant(clip) for clip in clips]))
        return {name: values.numpy() for name, values in outputs.items()}

    return forward


def _load_keras(path: Path) -> Model:
    start_tensorflow()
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
    return Model(card, _in_tensorflow(function), graph)


def _load_saved_model(path: Path) -> Model:
    start_tensorflow()
    import tensorflow as tf

    try:
        card = json.loads((path / SAVED_MODEL_CARD).read_bytes())
        module = tf.saved_model.load(str(path))
    except Exception as error:  # TensorFlow and protobuf raise many unrelated kinds
        raise InputError(f"{path} is damaged, or was not exported by ascnet: {error}") from error
    return Model(Card.from_dict(card), _in_tensorflow(lambda clips: module.serve(clips)))


def _load_litert(path: Path) -> Model:
    program, card = read_litert(path)
    return Model(card, Interpreters(program))
