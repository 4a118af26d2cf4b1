"""`ascnet predict`: labels, timelines or sums by the clock, for files, folders and corpora."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ascnet.commands import options
from ascnet.commands.answering import AlwaysAnswer, Hop, MinConfidence
from ascnet.inference.decisions import Decider
from ascnet.inference.formats import FORMATS, Format, Item
from ascnet.inference.items import Items
from ascnet.inference.journal import resuming
from ascnet.inference.model import load, stamps_of
from ascnet.inference.periods import period_seconds
from ascnet.inference.tracks import track_paths
from ascnet.pipelines.audio.clock import Start, start_of
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.survey import check_stretches
from ascnet.pipelines.support.errors import InputError, suggestion
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.progress import say, warn
from ascnet.pipelines.support.storage import open_text, writing

MOST_PLOTTED = 40
NO_START = "neither its name (as in 20260514_063000.wav) nor its metadata says when it began"


def command(
    model: options.ModelPath,
    inputs: options.Inputs,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default standard output. A folder for label tracks."),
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
    every: Annotated[
        str | None, typer.Option(metavar="1h", help="Sum by the clock, per 15min, 1h or 1d, say.")
    ] = None,
    hop: Hop = None,
    always_answer: AlwaysAnswer = False,
    min_confidence: MinConfidence = 0,
    smoothing: Annotated[
        float, typer.Option(min=0, help="A timeline's reluctance to change scene.")
    ] = 2,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the timeline, or the sums.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    chosen = _format(form, out, timeline or bool(plot), bool(every))
    period_s = period_seconds(every) if every else 0
    timeline = timeline or bool(plot or every or chosen.track_suffix)
    recordings = open_inputs(inputs, relative=chosen.challenge)
    _check_plot(plot, out, 0 if every else len(recordings))
    tracks = _tracks(chosen, recordings, inputs, out)
    check_output("predict", *filter(None, [*(tracks.values() or [out]), plot]))
    paths = dict.fromkeys(recording.path for recording in recordings) if timeline else {}
    starts = {path: start for path in paths if (start := start_of(path))}
    skipped: list[str] = []
    if every:
        recordings = _with_starts(recordings, starts, skipped)
    if chosen.track_suffix:  # a file's stretches go into one track, and Raven needs its path
        recordings = sorted(recordings, key=lambda one: (one.path, one.start_s))
        recordings = [replace(one, name=str(one.path.absolute())) for one in recordings]

    stamps, opened = stamps_of(model), load(model)
    if every and opened.card.bands:
        raise InputError("--every measures the level of audio, and this model takes feature maps.")
    check_stretches(recordings, opened.card.sample_rate)
    predictor = replace(opened.predictor(), metered=timeline).hopping(hop)
    decider = Decider(opened.card, min_confidence, always_answer)
    if chosen.challenge:
        decider = Decider(opened.card, always_answer=True)
    rows = Items(decider, predictor.hop_s, smoothing, starts)

    with ExitStack() as stack:
        if out:
            beside = out / "tracks" if tracks else out
            predictor = stack.enter_context(resuming(predictor, stamps, beside))
        predictions = stack.enter_context(closing(predictor.readable(recordings, skipped)))
        items: Iterable[Item]
        if every:
            items = rows.of_periods(periods := rows.summed(predictions, period_s))
        elif timeline:
            items = rows.of_segments(predictions, for_track=bool(chosen.track_suffix))
            items = list(items) if plot else items
        else:
            spans = any(one.start_s or one.end_s is not None for one in recordings)
            items = rows.of_recordings(predictions, spans)
        if tracks:
            _write_tracks(items, chosen, tracks)
        else:
            _write(items, chosen, out)
        if plot:
            from ascnet.report import plots, timelines

            figure = (
                timelines.days(periods, period_s, decider)
                if every
                else timelines.timelines(items, decider)
            )
            with output("predict", plot) as partial:
                plots.save(figure, partial)
    options.exit_if_skipped(skipped)


def _format(name: str | None, out: Path | None, has_times: bool, has_sums: bool) -> Format:
    name = name or ("json" if out and out.suffix.lower() == ".json" else "csv")
    if name not in FORMATS:
        raise InputError(f"Unknown format {name!r}. {suggestion(name, FORMATS)}")
    if has_sums and (FORMATS[name].challenge or FORMATS[name].track_suffix):
        raise InputError(f"The {name} format cannot hold --every's sums. Use csv or json.")
    if has_times and FORMATS[name].challenge:
        raise InputError(f"The {name} format has no times. Use csv, json, audacity or raven.")
    return FORMATS[name]


def _check_plot(plot: Path | None, out: Path | None, timelines: int) -> None:
    if plot and timelines > MOST_PLOTTED:
        raise InputError(
            f"--plot draws up to {MOST_PLOTTED} recordings, not {timelines}. Try --every 1h."
        )
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("--plot takes a .png, .svg or .pdf file.")
    if plot and out and plot.resolve() == out.resolve():
        raise InputError("--plot and --out name the same file.")


def _tracks(
    chosen: Format, recordings: Sequence[Recording], inputs: Sequence[str], out: Path | None
) -> dict[Path, Path]:
    """Each file's track if `out` is a folder for them. One file's may go anywhere."""
    is_one = len({recording.path for recording in recordings}) == 1
    is_folder = out and (out.is_dir() or (not out.suffix and Path(inputs[0]).is_dir()))
    if not chosen.track_suffix or (is_one and not is_folder):
        return {}
    if not out or out.is_file() or out.suffix.lower() == ".txt":
        raise InputError("A label track is for one recording. For several, give --out FOLDER.")
    tracks = track_paths(recordings, inputs, out, chosen.track_suffix)
    return {path.absolute(): track for path, track in tracks.items()}


def _with_starts(
    recordings: Sequence[Recording], starts: Mapping[Path, Start], skipped: list[str]
) -> list[Recording]:
    if not starts:
        raise InputError(f"--every needs clock times. {recordings[0].complaint(NO_START)}.")
    for recording in recordings:
        if recording.path not in starts:
            skipped.append(recording.complaint(NO_START))
            warn(f"Skipped {skipped[-1]}")
    return [recording for recording in recordings if recording.path in starts]


def _write(items: Iterable[Item], chosen: Format, out: Path | None) -> None:
    if not out:
        chosen.write(items, sys.stdout)
        return
    # A file without a name, so that a kill in hours of work leaves no half of the output behind.
    with (
        writing(out),
        tempfile.TemporaryFile("w+", -1, "utf-8", "", errors="backslashreplace") as text,
    ):
        chosen.write(items, text)
        text.seek(0)
        with output("predict", out) as partial, open_text(partial) as file:
            shutil.copyfileobj(text, file)


def _write_tracks(items: Iterable[Item], chosen: Format, tracks: Mapping[Path, Path]) -> None:
    count = 0
    for name, own in itertools.groupby(items, lambda item: item["filename"]):
        _write(own, chosen, tracks[Path(name)])
        count += 1
    say(f"Wrote {count:,} label tracks.")
