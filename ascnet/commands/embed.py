"""`ascnet embed` and `ascnet.embed`: a row of values for each clip, for use in other tools."""

import os
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ascnet.commands import options
from ascnet.inference.embedder import CLIP_S, backbone_predictor
from ascnet.inference.model import load, predict_one
from ascnet.pipelines.audio.clips import clip_ends
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.survey import check_stretches
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.outputs import check_output, output


def command(
    inputs: options.Inputs,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Gets a row for each clip.")],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="By default the pretrained backbone."),
    ] = None,
    clip: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The backbone's clip length, 10 s.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    if out.suffix != ".npz":
        raise InputError("--out takes a .npz file.")
    if model and clip is not None:
        raise InputError("A model has a clip length of its own. Leave --clip out.")
    check_output("embed", out)
    recordings = open_inputs(inputs)
    predictor = (
        load(model).embedder() if model else backbone_predictor(CLIP_S if clip is None else clip)
    )
    check_stretches(recordings, predictor.card.sample_rate)

    skipped: list[str] = []
    names, spans, embeddings = [], [], []
    for recording, prediction in predictor.readable(recordings, skipped):
        embeddings.append(rows := prediction.clips["embedding"])
        names += [recording.name] * len(rows)
        seconds, clip_s = prediction.content.seconds, predictor.card.clip.seconds
        ends = clip_ends(len(rows), clip_s, seconds)
        spans.append(recording.start_s + np.c_[np.maximum(ends - clip_s, 0), ends])
    start, end = np.concatenate(spans).T
    with output("embed", out) as partial:
        np.savez(
            partial, embeddings=np.concatenate(embeddings), filename=names, start=start, end=end
        )
    print(f"Wrote {out}: {len(names):,} clips of {embeddings[0].shape[1]:,} values.")
    options.exit_if_skipped(skipped)


def embed(
    waveform: np.ndarray | str | os.PathLike,
    sample_rate: float | None = None,
    *,
    clip_s: float = CLIP_S,
) -> np.ndarray:
    """The pretrained backbone's values for each clip of a recording, as (clips, values).

    `waveform` is (samples,) or (samples, channels) at any rate, or the path of a file.
    """
    return predict_one(backbone_predictor(clip_s), waveform, sample_rate).clips["embedding"]
