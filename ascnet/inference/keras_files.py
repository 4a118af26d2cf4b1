"""Opening a stored network or model, and the last layer that marks a whole model."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import ascnet.inference.familiarity  # registers layers that stored models name
import ascnet.networks.fast
import ascnet.networks.student
import ascnet.networks.texture  # noqa: F401
from ascnet.inference.card import Card
from ascnet.networks.layers import registered
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.levels import LEVEL, VARIATION, levels
from ascnet.pipelines.features.chunks import clip_by_clip, compiled
from ascnet.pipelines.features.layers import Float32Layer
from ascnet.pipelines.features.spectra import mixed
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import is_intact
from ascnet.scoring.fusion import Fusion


@registered
class Fuse(Float32Layer):
    """The last layer: it fuses the members, and carries the model's card."""

    def __init__(self, fusion: dict[str, Any], card: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fusion, self.card = Fusion(**fusion), Card.from_dict(card)

    def call(self, members: list[tf.Tensor]) -> tf.Tensor:
        return self.fusion.apply(tf.stack(members), self.card.labels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fusion": asdict(self.fusion), "card": self.card.to_dict()}


@registered
class Levels(Float32Layer):
    """Clips -> `level_dbfs` and `variation_db`, each (batch,)."""

    def __init__(self, clip: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clip = ClipFormat(**clip)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys([LEVEL, VARIATION], input_shape[:1])

    def call(self, clips: tf.Tensor) -> dict[str, tf.Tensor]:
        both = clip_by_clip(_level_kernel(self.clip), clips)
        return dict(zip([LEVEL, VARIATION], tf.unstack(both, axis=1)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"clip": asdict(self.clip)}


@functools.lru_cache(maxsize=32)
def _level_kernel(form: ClipFormat) -> Callable[[tf.Tensor], tf.Tensor]:
    """Shared between models, so that a process compiles it once."""

    def of_clip(clip: tf.Tensor) -> tf.Tensor:
        signals = () if form.bands else mixed(clip[None], "leftright")
        found = levels(clip[None], form, keras.ops, signals)
        return tf.concat([found[LEVEL], found[VARIATION]], axis=0)

    return compiled(of_clip)


def load_keras(path: Path) -> keras.Model:
    """Safe mode builds only Keras's and registered layers, so a file cannot bring code to run."""
    if not is_intact(path):
        raise InputError(f"{path} is damaged. Run the same `train` again to rebuild it.")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError) as error:
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, InputError):
            cause = cause.__context__
        raise InputError(f"{path} cannot be loaded: {str(cause)[:400]}") from error
