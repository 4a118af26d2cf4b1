"""How loud and how steady a clip is, which together tell dead air from a quiet scene."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascnet.pipelines.audio.clips import ClipFormat

FRAME_S, FEWEST_FRAMES = 0.1, 4
EDGE_S, EDGE_SHARE = 0.03, 0.02  # left out, since a resampler rings into a clip from the next
FLOOR_DB = -200
LEVEL, VARIATION = "level_dbfs", "variation_db"


def levels(
    clips: Any, clip: ClipFormat, ops: Any = np, signals: Sequence[Any] = ()
) -> dict[str, Any]:
    """From (batch, *clip.shape) to two values of shape (batch,). `ops` is NumPy or `keras.ops`.

    `level_dbfs` is the mean power without any constant offset; a full-scale square wave has 0.
    `variation_db` is the deviation, over tenths of a second, of the level of the differences
    between samples. Differences leave out rumble, so hiss of any colour stays under 0.5 dB.
    A feature map has no such level, so both are the range of its values in dB.
    `signals` are the channels, each (batch, samples), if the caller can part them faster.
    """
    if clip.bands:
        values = ops.reshape(clips, (-1, math.prod(clip.shape)))
        spread = _decibels(ops.square(ops.max(values, axis=1) - ops.min(values, axis=1)), ops)
        return {LEVEL: spread, VARIATION: spread}
    count = max(1, min(max(FEWEST_FRAMES, round(clip.seconds / FRAME_S)), clip.length // 3))
    edge = int(min(EDGE_S * clip.rate_hz, EDGE_SHARE * clip.length))
    size = max(2, (clip.length - 2 * edge) // count)
    power = change = 0
    for signal in signals or [clips[..., channel] for channel in range(clip.channels)]:
        frames = ops.reshape(signal[:, edge : edge + count * size], (-1, count, size))
        power += ops.mean(ops.square(frames - ops.mean(frames, axis=2, keepdims=True)), axis=2)
        change += ops.mean(ops.square(frames[:, :, 1:] - frames[:, :, :-1]), axis=2)
    return {
        LEVEL: _decibels(ops.mean(power, axis=1) / clip.channels, ops),
        VARIATION: ops.std(_decibels(change, ops), axis=1),
    }


def _decibels(power: Any, ops: Any) -> Any:
    return 10 / math.log(10) * ops.log(ops.minimum(power, 1e30) + 10 ** (FLOOR_DB / 10))
