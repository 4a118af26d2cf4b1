"""Pictures, drawn without pyplot so that no window or global state is touched."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ascnet.inference.timeline import Segment

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#9aa3ad"
MOST_COLUMNS = 2000
styled = matplotlib.rc_context(
    {
        "text.parse_math": False,  # labels and file names are text, dollar signs and all
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "legend.frameon": False,
    }
)


def save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # missing glyphs
        figure.savefig(path, dpi=130)


def as_data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


@styled
def reliability(bins: Sequence[Mapping[str, Any]]) -> Figure:
    figure = Figure((3.8, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot([b["confidence"] for b in bins], [b["correct"] for b in bins], "o-", color=BLUE)
    axes.set(xlabel="confidence", ylabel="share correct", xlim=(0, 1.02), ylim=(-0.02, 1.02))
    return figure


@styled
def learning_curves(histories: Sequence[Sequence[Mapping[str, float]]]) -> Figure:
    figure = Figure((3.4, 2.3))
    axes = figure.add_axes((0.16, 0.2, 0.8, 0.76))
    for key, name, colour in (("loss", "training", BLUE), ("validation_loss", "held out", ORANGE)):
        for history in histories:
            if points := [(n, epoch[key]) for n, epoch in enumerate(history, 1) if key in epoch]:
                marker = "." if len(points) < 12 else ""
                axes.plot(
                    *zip(*points), color=colour, alpha=0.7, linewidth=1, marker=marker, label=name
                )
                name = "_"  # one legend entry for all the lines
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    axes.legend()
    return figure


@styled
def real_and_generated(real: np.ndarray, generated: np.ndarray) -> Figure:
    figure = Figure((3.4, 1.8))
    low, high = np.percentile(real, [1, 99.5])
    for left, name, values in ((0, "real", real), (0.51, "generated", generated)):
        axes = figure.add_axes((left, 0, 0.49, 0.86), title=name)
        axes.imshow(values.T, "magma", origin="lower", aspect="auto", vmin=low, vmax=high)
        axes.set_axis_off()
    return figure


@styled
def feature_map(maps: np.ndarray, title: str) -> Figure:
    frames, bands, channels = maps.shape
    figure = Figure((9, 0.8 + 1.8 * channels), layout="constrained")
    figure.suptitle(title)
    shown = maps[:: max(1, frames // MOST_COLUMNS)]
    for channel, axes in enumerate(figure.subplots(channels, squeeze=False, sharex=True)[:, 0]):
        image = axes.imshow(
            shown[..., channel].T,
            "magma",
            origin="lower",
            aspect="auto",
            extent=(0, frames, 0, bands),
        )
        axes.set_ylabel(f"band (channel {channel})")
        figure.colorbar(image, pad=0.01)
    axes.set_xlabel("frame")
    return figure


@styled
def timelines(items: Iterable[Mapping[str, Any]]) -> Figure:
    """A panel per file and a lane per label. The paler a bar, the less sure the model."""
    by_recording = defaultdict(list)
    for item in items:
        by_recording[item["filename"]].append(Segment(*list(item.values())[1:]))
    lanes = [sorted({segment.label for segment in own}) for own in by_recording.values()]
    heights = [1 + 0.28 * len(labels) for labels in lanes]
    figure = Figure((10, min(sum(heights), 200)), layout="constrained")
    every_label = sorted(set().union(*lanes))
    panels = figure.subplots(len(lanes), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, segments), labels in zip(panels, by_recording.items(), lanes):
        axes.barh(
            [labels.index(segment.label) for segment in segments],
            [segment.end - segment.start for segment in segments],
            left=[segment.start for segment in segments],
            color=[
                (f"C{every_label.index(s.label)}", 0.25 + 0.75 * min(s.confidence, 1))
                for s in segments
            ],
        )
        axes.set_yticks(range(len(labels)), labels)
        axes.set_title(title, loc="left")
        axes.set(
            xlim=(segments[0].start, segments[-1].end),
            ylim=(len(labels) - 0.4, -0.6),
            axisbelow=True,
        )
        axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 3, 6, 10], integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda s, _: str(timedelta(seconds=round(s)))))
        axes.grid(axis="x", color="#e6e9ec")
    return figure
