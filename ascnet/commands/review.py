"""`ascnet review`: a page on which to hear and label the clips that are most worth it."""

import os
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ascnet.commands import options
from ascnet.inference.decisions import UNKNOWN
from ascnet.inference.embedder import CLIP_S, backbone_predictor
from ascnet.inference.listing import Listing, list_clips, spectrum_predictor
from ascnet.inference.model import load
from ascnet.inference.predictor import Predictor
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.times import file_seconds
from ascnet.pipelines.features.weights import NoWeightsError, load_weights
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.storage import write_text
from ascnet.report.cards import Card, render
from ascnet.report.excerpts import LONGEST_S, Excerpts
from ascnet.scoring import selection

MOST_CARDS, SHORTEST_CLIP_S, SHORTEST_EXAMPLE_S = 1000, 0.1, 2
NO_WEIGHTS = (
    "The pretrained weights could not be had, so clips are compared by their spectra alone, which "
    "is rougher. ASCNET_WEIGHTS can name a copy of them."
)


def command(
    inputs: options.Inputs,
    out: Annotated[Path, typer.Option(metavar="PAGE.html", help="Its sounds go beside it.")],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Offer what it knows least, with a label."),
    ] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="RECORDING", help="Offer the clips nearest to this.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=MOST_CARDS, help="Clips to offer.")] = 40,
    clip: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="By default 10, or as long as --like.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError("--out takes a .html file.")
    if model and clip is not None:
        raise InputError("A model has a clip length of its own. Leave --clip out.")
    if clip is not None and not SHORTEST_CLIP_S <= clip <= LONGEST_S:
        raise InputError(f"--clip must be from {SHORTEST_CLIP_S} to {LONGEST_S} s, not {clip:g}.")
    if like and not like.is_file():
        raise InputError(f"--like takes one recording, and {like} is not a file.")
    check_output("review", out)
    recordings, skipped = open_inputs(inputs), list[str]()
    example = Recording(like, like.name) if like else None
    predictor, note = (load(model).predictor(), "") if model else _embedder(clip, example)

    wanted = _audible(predictor, [example], []) if example else None
    clips = _audible(predictor, recordings, skipped)
    rows, order = _choose(clips, predictor, wanted, count)

    excerpts = Excerpts(out, predictor.card.sample_rate, "review")
    cards = _cards(clips, rows, predictor, excerpts)
    shown = example and Card(example.name, None, excerpts.of([example], CLIP_S)[0])
    summary = (
        f"{len(cards):,} of {len(clips.recordings):,} clips in "
        f"{timedelta(seconds=round(clips.seconds))} of recordings: {order}."
    )
    page = render(
        "review.html",
        cards,
        classes=predictor.card.labels,
        with_groups=all(recording.group for recording in recordings),
        title="Review " + ", ".join(Path(os.path.abspath(one)).name for one in inputs[:3]),
        summary=summary,
        note=note,
        example=shown,
    )
    with output("review", out) as partial:
        write_text(partial, page)
    excerpts.remove_stale()
    print(f"{summary}\nNext:\n  open {shlex.quote(str(out))}")
    print(f"  ascnet train {'--data OLD ' * bool(model)}--data labels.csv")
    options.exit_if_skipped(skipped)


def _embedder(clip_s: float | None, example: Recording | None) -> tuple[Predictor, str]:
    """The backbone, or else what stands in for it and a note that says so."""
    if clip_s is None:
        length_s = file_seconds(example) if example else CLIP_S
        clip_s = min(max(round(length_s), SHORTEST_EXAMPLE_S), CLIP_S)
    try:
        load_weights()
    except NoWeightsError:
        warn(NO_WEIGHTS)
        return spectrum_predictor(clip_s), NO_WEIGHTS
    return backbone_predictor(clip_s), ""


def _audible(predictor: Predictor, recordings: list[Recording], skipped: list[str]) -> Listing:
    clips = list_clips(predictor, recordings, skipped)
    if not clips.recordings:
        what = recordings[0].title if len(recordings) == 1 else "Every recording"
        raise InputError(f"{what} is silent, so there is nothing to listen to.")
    return clips


def _choose(
    clips: Listing, predictor: Predictor, example: Listing | None, count: int
) -> tuple[np.ndarray, str]:
    """The rows to offer, and their order in words.

    The example, and recordings that the model trained on, are offered only if there are no others.
    """
    is_new = ~np.isin(clips.digests, example.digests if example else predictor.card.trained_on)
    rows = np.flatnonzero(is_new) if is_new.any() else np.arange(len(is_new))
    vectors = clips.outputs["embedding"][rows]
    if example:
        chosen = selection.nearest(vectors, example.outputs["embedding"].mean(axis=0), count)
        return rows[chosen], "the nearest to the example first"
    if not predictor.card.labels:
        return rows[selection.varied(vectors, count)], "a varied spread, the commonest sounds first"
    probabilities, states = (clips.outputs[name][rows] for name in ("probabilities", "state"))
    chosen = selection.doubtful(vectors, probabilities, states == UNKNOWN, count)
    return rows[chosen], "first what is unknown to the model, then what it is least sure of"


def _cards(
    clips: Listing, rows: np.ndarray, predictor: Predictor, excerpts: Excerpts
) -> list[Card]:
    recordings, labels = [clips.recordings[row] for row in rows], predictor.card.labels
    cards = []
    for row, recording, excerpt in zip(
        rows, recordings, excerpts.of(recordings, predictor.card.clip.seconds)
    ):
        proposed, remark = "", ""
        if labels:
            probabilities = clips.outputs["probabilities"][row]
            proposed, is_unknown = (
                labels[probabilities.argmax()],
                clips.outputs["state"][row] == UNKNOWN,
            )
            remark = "but unknown" if is_unknown else f"{probabilities.max():.0%}"
        cards.append(Card(recording.title, recording, excerpt, "", proposed, remark))
    return cards
