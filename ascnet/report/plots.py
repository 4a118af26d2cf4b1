"""Picture files, drawn without pyplot so that no window or global state is touched."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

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
