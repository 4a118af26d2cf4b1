"""`ascnet predict`: labels or timelines for files, folders and corpora."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ascnet.commands import options
from ascnet.inference.card import Card
from ascnet.inference.formats import FORMATS, Item
from ascnet.inference.model import load
from ascnet.inference.predictor import Prediction
from ascnet.inference.timeline import segments
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.survey import check_stretches
from ascnet.pipelines.support.errors import InputError, suggestion
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.storage import open_text

UNKNOWN = "unknown"
MOST_PLOTTED = 40


def command(
    model: options.ModelPath,
    inputs: options.Inputs,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default standard output.")
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="|".join(FORMATS), help="By default csv, or json for a .json file."
        ),
    ] = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Give scene segments over time.")
    ] = False,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Label what is less sure as unknown.")
    ] = 0,
    smoothing: Annotated[
        float, typer.Option(min=0, help="A timeline's reluctance to change scene.")
    ] = 2,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the timeline.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    form = form or ("json" if out and out.suffix.lower() == ".json" else "csv")
    if form not in FORMATS:
        raise InputError(f"Unknown format {form!r}. {suggestion(form, FORMATS)}")
    timeline = timeline or bool(plot) or not FORMATS[form].recordings
    recordings = open_inputs(inputs, relative=FORMATS[form].challenge)
    _check_format(form, timeline, plot, len(recordings))
    check_output("predict", *filter(None, [out, plot]))

    opened = load(model)
    check_stretches(recordings, opened.card.sample_rate)
    skipped: list[str] = []
    predictions = opened.predictor().readable(recordings, skipped)
    items: Iterable[Item]
    if timeline:
        how = opened.card, smoothing, min_confidence
        items = (item for one in predictions for item in _segments(*one, *how))
    else:
        spans = any(recording.start_s or recording.end_s is not None for recording in recordings)
        items = (_labelled(*one, opened.labels, spans, min_confidence) for one in predictions)
    items = list(items) if plot else items
    if out:
        with output("predict", out) as partial, open_text(partial) as file:
            FORMATS[form].write(items, file)
    else:
        FORMATS[form].write(items, sys.stdout)
    if plot:
        from ascnet.report.plots import save, timelines

        with output("predict", plot) as partial:
            save(timelines(items), partial)
    options.exit_if_skipped(skipped)


def _check_format(form: str, timeline: bool, plot: Path | None, count: int) -> None:
    if timeline and not FORMATS[form].timelines:
        raise InputError(f"The {form} format has no times. Use csv, json or audacity.")
    if FORMATS[form].one_recording and count > 1:
        raise InputError(f"The {form} format is for one recording. Use csv for several.")
    if plot and count > MOST_PLOTTED:
        raise InputError(f"--plot draws up to {MOST_PLOTTED} recordings, not {count}.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("--plot takes a .png, .svg or .pdf file.")


def _unknown(labels: list[str]) -> str:
    return f"[{UNKNOWN}]" if UNKNOWN in map(str.casefold, labels) else UNKNOWN


def _labelled(
    recording: Recording, prediction: Prediction, labels: list[str], spans: bool, least: float
) -> Item:
    span = {"start": recording.start_s, "end": recording.start_s + prediction.content.seconds}
    scores = prediction.probabilities
    return {
        "filename": recording.name,
        **(span if spans else {}),
        "label": labels[scores.argmax()] if scores.max() >= least else _unknown(labels),
        "probabilities": dict(zip(labels, scores.tolist())),
    }


def _segments(
    recording: Recording, prediction: Prediction, card: Card, smoothing: float, least: float
) -> list[Item]:
    span_s = recording.start_s, recording.start_s + prediction.content.seconds
    scores = prediction.clips["probabilities"]
    states = np.where(scores.max(axis=1) < least, _unknown(card.labels), "").tolist()
    found = segments(scores, card.labels, card.clip.seconds, span_s, smoothing, states)
    return [{"filename": recording.name, **asdict(segment)} for segment in found]
