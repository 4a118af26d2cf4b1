"""`ascnet.load`: one interface to a run, a `.keras` model, a SavedModel and a LiteRT file."""

import itertools
import json
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.inference.card import CARD_FILE, Card
from ascnet.inference.litert import Interpreters, read_litert
from ascnet.pipelines.audio.decoding import from_array
from ascnet.pipelines.audio.listening import Listener
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.quiet import start_tensorflow

VALUES_PER_BATCH, MOST_CLIPS_PER_BATCH = 6_000_000, 32
BATCHES_AT_ONCE = 2  # one alone leaves cores idle between its larger operations
SAVED_MODEL_CARD = Path("assets.extra") / CARD_FILE
Clips = Iterable[np.ndarray]  # each of `card.clip.shape`


@dataclass(frozen=True)
class Model:
    """Waveform in, probabilities out."""

    card: Card
    score_clips: Callable[[Clips], np.ndarray]  # -> (clips, labels)
    keras_model: Any = None  # unless it was loaded from an export

    @property
    def labels(self) -> list[str]:
        return list(self.card.labels)

    @property
    def batch_size(self) -> int:
        return int(
            np.clip(VALUES_PER_BATCH // np.prod(self.card.clip.shape), 1, MOST_CLIPS_PER_BATCH)
        )

    def predict(self, waveform: np.ndarray, sample_rate: float | None = None) -> np.ndarray:
        """Probabilities in label order: the mean over the recording's clips.

        `waveform` is (samples,) or (samples, channels), of any length and rate. A model of
        precomputed features takes a map in its place, and no rate.
        """
        clip = self.card.clip
        if not clip.bands and sample_rate is None:
            raise InputError("predict needs the waveform's sample_rate.")
        source = from_array(waveform, sample_rate or clip.rate_hz, is_map=bool(clip.bands))
        listener = Listener(source)
        clips = listener.clips(clip)
        batches = iter(lambda: list(itertools.islice(clips, self.batch_size)), [])
        scores = np.concatenate(list(in_threads(self.score_clips, batches, BATCHES_AT_ONCE)))
        if not np.isfinite(scores).all():
            raise UnreadableError("The waveform's values are too large to analyse.")
        for doubt in self.card.doubts(listener.content()):
            warnings.warn(f"Do not trust this prediction: {doubt}.", stacklevel=2)
        return scores.mean(axis=0)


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


def _stacked(clips: Clips) -> Any:
    """By TensorFlow, whose allocator keeps its memory from one batch to the next."""
    import tensorflow as tf

    return tf.stack([tf.constant(clip) for clip in clips])


def _load_keras(path: Path) -> Model:
    start_tensorflow()
    from ascnet.inference.keras_files import Fuse, load_keras

    model = load_keras(path)
    if not isinstance(model.layers[-1], Fuse):
        raise InputError(f"{path} is not a whole ascnet model. Give the run's model.keras.")
    return from_keras(model)


def from_keras(model: Any) -> Model:
    import tensorflow as tf

    card = model.layers[-1].card
    signature = [tf.TensorSpec((None, *card.clip.shape))]
    score = tf.function(model, input_signature=signature, autograph=False)
    return Model(card, lambda clips: score(_stacked(clips)).numpy(), model)


def _load_saved_model(path: Path) -> Model:
    start_tensorflow()
    import tensorflow as tf

    try:
        card = json.loads((path / SAVED_MODEL_CARD).read_bytes())
        module = tf.saved_model.load(str(path))
    except Exception as error:  # TensorFlow and protobuf raise many unrelated kinds
        raise InputError(f"{path} is damaged, or was not exported by ascnet: {error}") from error
    return Model(
        Card.from_dict(card), lambda clips: module.serve(_stacked(clips))["probabilities"].numpy()
    )


def _load_litert(path: Path) -> Model:
    program, card = read_litert(path)
    return Model(card, Interpreters(program))
