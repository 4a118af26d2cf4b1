"""Picture files, drawn without pyplot so that no window or global state is touched."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ascnet.inference.timeline import Segment

GREY = "#9aa3ad"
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
