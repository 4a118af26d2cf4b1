"""`ascnet predict`: labels or timelines for files, folders and corpora."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ascnet.commands import options
from ascnet.inference.card import Card
from ascnet.inference.formats import FORMATS, Item
from ascnet.inference.model import load
from ascnet.inference.predictor import Prediction
from ascnet.inference.timeline import segments
from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.support.errors import InputError, suggestion
from ascnet.pipelines.support.storage import text_file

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
    _check_out(out, [str(model), *inputs])

    opened = load(model)
    skipped: list[str] = []
    predictions = opened.predictor().readable(recordings, skipped)
    items: Iterable[Item]
    if timeline:
        items = (item for one in predictions for item in _segments(*one, opened.card, smoothing))
    else:
        spans = any(recording.start_s or recording.end_s is not None for recording in recordings)
        items = (_labelled(*one, opened.labels, spans) for one in predictions)
    items = (_unless_unsure(item, min_confidence) for item in items)
    items = list(items) if plot else items
    with text_file(out) if out else nullcontext(sys.stdout) as file:
        FORMATS[form].write(items, file)
    if plot:
        from ascnet.report.plots import save, timelines

        save(timelines(items), plot)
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


def _check_out(out: Path | None, inputs: Sequence[str]) -> None:
    if out and out.exists():
        is_input = out.resolve() in {Path(given).resolve() for given in inputs}
        if is_input or not out.is_file() or out.suffix.lower() in (*SUFFIXES, ".keras"):
            raise InputError(f"--out {out} is an input, a recording or a folder. Name a new file.")


def _labelled(recording: Recording, prediction: Prediction, labels: list[str], spans: bool) -> Item:
    span = {"start": recording.start_s, "end": recording.start_s + prediction.content.seconds}
    return {
        "filename": recording.name,
        **(span if spans else {}),
        "label": labels[prediction.probabilities.argmax()],
        "probabilities": dict(zip(labels, prediction.probabilities.tolist())),
    }


def _segments(
    recording: Recording, prediction: Prediction, card: Card, smoothing: float
) -> list[Item]:
    span_s = recording.start_s, recording.start_s + prediction.content.seconds
    scores = prediction.clips["probabilities"]
    found = segments(scores, card.labels, card.clip.seconds, span_s, smoothing)
    return [{"filename": recording.name, **asdict(segment)} for segment in found]


def _unless_unsure(item: Item, min_confidence: float) -> Item:
    confidence = item.get("confidence") or max(item["probabilities"].values())
    return item if confidence >= min_confidence else item | {"label": UNKNOWN}
