"""The backbone by itself, as a model whose only output is `embedding`."""

import functools

from ascnet.inference.card import Card
from ascnet.inference.model import in_tensorflow
from ascnet.inference.predictor import Predictor
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features.audioset_blocks import BACKBONE_BLOCKS, blocks_of
from ascnet.pipelines.features.catalogue import FEATURES, FeatureSettings, MapSpec, map_spec
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError
from ascnet.quiet import start_tensorflow

CLIP_S = 10.0  # as the backbone was trained on


def backbone_predictor(clip_s: float = CLIP_S) -> Predictor:
    """Its `embedding` joins the backbone's embedding, hidden layer and pooled inner blocks."""
    if not 0.1 <= clip_s <= limits.CLIP_SECONDS:
        raise InputError(f"A clip must last from 0.1 to {limits.CLIP_SECONDS} s, not {clip_s:g}.")
    rate_hz = FEATURES["audioset"].rate_hz
    clip = ClipFormat(rate_hz, round(clip_s * rate_hz), 1)
    return _predictor(map_spec("audioset", "mono", FeatureSettings(), clip), clip)


@functools.lru_cache(maxsize=4)
def _predictor(spec: MapSpec, clip: ClipFormat) -> Predictor:
    start_tensorflow()
    import tensorflow as tf

    from ascnet.pipelines.features.layers import FeatureMap

    layer, count = FeatureMap(spec.model_dump()), blocks_of(spec)[BACKBONE_BLOCKS[-1]].stop
    function = tf.function(
        lambda clips: {"embedding": layer(clips)[:, 0, :count, 0]},
        input_signature=[tf.TensorSpec((None, *clip.shape))],
        autograph=False,
    )
    return Predictor(
        Card([], clip.rate_hz, clip.length, 1), in_tensorflow(function), ("embedding",)
    )
