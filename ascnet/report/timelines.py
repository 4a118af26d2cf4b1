"""Pictures of what was heard when: a recording's timeline, and days against hours."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from ascnet.inference.decisions import SILENCE, UNKNOWN, Decider
from ascnet.inference.periods import Period
from ascnet.pipelines.support.progress import warn
from ascnet.report.plots import styled

Colour = tuple[float, float, float, float]
STATE_COLOURS = {UNKNOWN: "#4b535c", SILENCE: "#cfd5db"}
# Matplotlib's twenty, the strong ones first, without the greys that the states have.
_PAIRS = [matplotlib.colormaps["tab20"](n) for n in range(20) if n not in (14, 15)]
CLASS_COLOURS = _PAIRS[::2] + _PAIRS[1::2]
GRID = "#e6e9ec"
DAY_S = 86_400
TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600)
MOST_RECORDERS, MOST_DAYS, MOST_COLUMNS, MOST_IN_LEGEND = 20, 3660, 1440, 20


@styled
def timelines(items: Iterable[Mapping[str, Any]], decider: Decider) -> Figure:
    """A panel per file and a lane per label. The paler a class's bar, the less sure the model."""
    by_recording, seconds = defaultdict(list), Counter[str]()
    for item in items:
        by_recording[item["filename"]].append(item)
        seconds[item["label"]] += item["end"] - item["start"]
    colours, classes = _colours(seconds, decider), decider.card.labels
    lanes = [
        sorted({item["label"] for item in own}, key=lambda label: (label not in classes, label))
        for own in by_recording.values()
    ]
    heights = [1 + 0.28 * len(labels) for labels in lanes]
    figure = Figure((10, min(sum(heights), 200)), layout="constrained")
    panels = figure.subplots(len(lanes), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, own), labels in zip(panels, by_recording.items(), lanes):
        began = own[0].get("clock_start") and datetime.fromisoformat(own[0]["clock_start"])
        shift = _since_midnight_s(began) - own[0]["start"] if began else 0
        for lane, label in enumerate(labels):
            bars = [item for item in own if item["label"] == label]
            sureness = [min(item["confidence"], 1) if label in classes else 1 for item in bars]
            axes.broken_barh(
                [(item["start"] + shift, item["end"] - item["start"]) for item in bars],
                (lane - 0.4, 0.8),
                facecolors=[(*colours[label][:3], 0.25 + 0.75 * sure) for sure in sureness],
            )
        axes.set_yticks(range(len(labels)), labels)
        axes.set_title(title, loc="left")
        axes.set(ylim=(len(labels) - 0.4, -0.6), axisbelow=True)
        _time_axis(axes, own[0]["start"] + shift, max(i["end"] for i in own) + shift, began)
    return figure


@styled
def days(periods: Sequence[Period], period_s: int, decider: Decider) -> Figure:
    """For each recorder, days against hours: the labels' shares, stacked, and the level."""
    seconds = Counter[str]()
    for period in periods:
        seconds.update(period.by_label)
    colours = _colours(seconds, decider)
    grouped = [list(own) for _, own in itertools.groupby(periods, lambda one: one.recorder)]
    if len(grouped) > MOST_RECORDERS:
        warn(f"The plot shows the first {MOST_RECORDERS} recorders of {len(grouped)}.")
        del grouped[MOST_RECORDERS:]
    rows = [_days_of(own, period_s) for own in grouped]
    heights = [1 + min(0.32 * len(dates), 5) for dates in rows]
    shown = list(colours)[-MOST_IN_LEGEND:]
    figure = Figure((12, sum(heights) + 0.5 + 0.2 * (len(shown) // 6)), layout="constrained")
    panels = figure.subplots(
        len(rows), 2, squeeze=False, height_ratios=heights, width_ratios=[3, 2]
    )
    levels = [period.level_dbfs for period in periods]
    top = max(levels)
    bottom = min(top - 10, *(level for level in levels if level > top - 80))
    for (left, right), own, dates in zip(panels, grouped, rows):
        shares, level = _pictures(own, period_s, dates, colours)
        style = {"extent": (0, 24, len(dates) - 0.5, -0.5), "aspect": "auto"}
        left.imshow(shares, interpolation="nearest", **style)
        image = right.imshow(level, "viridis", vmin=bottom, vmax=top, interpolation="none", **style)
        figure.colorbar(image, ax=right, label="dBFS")
        recorder = f"{own[0].recorder}: " * (own[0].recorder != ".")
        left.set_title(f"{recorder}share of the time", loc="left")
        right.set_title("level", loc="left")
        ticks = range(0, len(dates), math.ceil(len(dates) / 16))
        left.set_yticks(ticks, [dates[row].strftime("%a %Y-%m-%d") for row in ticks])
        right.set_yticks([])
        for axes in (left, right):
            axes.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    handles = [Patch(color=colours[label]) for label in shown]
    figure.legend(handles, shown, loc="outside lower center", ncols=6)
    return figure


def _colours(seconds: Mapping[str, float], decider: Decider) -> dict[str, Colour]:
    """The labels that occur: classes from the rarest to the commonest, and then the states."""
    states = {decider.written(state): to_rgba(colour) for state, colour in STATE_COLOURS.items()}
    classes = sorted(seconds.keys() - states.keys(), key=lambda label: (-seconds[label], label))
    pairs = list(zip(classes, itertools.cycle(CLASS_COLOURS)))
    return dict(reversed(pairs)) | {label: states[label] for label in states if label in seconds}


def _since_midnight_s(time: datetime) -> float:
    return (time - time.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds()


def _time_axis(axes: Axes, first_s: float, last_s: float, began: datetime | None) -> None:
    """Time in the file or, with `began`, on the clock, in seconds since that day's midnight."""
    step = next((step for step in TICK_STEPS_S if (last_s - first_s) / step <= 10), None)

    def text(seconds: float, _: object) -> str:
        if not began:
            return str(timedelta(seconds=round(seconds)))
        time = datetime.combine(began, datetime.min.time()) + timedelta(seconds=round(seconds))
        form = "%H:%M" if not step or step >= 60 else "%H:%M:%S"
        return time.strftime(form + "\n%Y-%m-%d" * (time.date() != began.date()))

    axes.set_xlim(first_s, last_s)
    axes.xaxis.set_major_locator(MultipleLocator(step) if step else MaxNLocator(integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(text))
    axes.grid(axis="x", color=GRID)
    if began:
        axes.set_title(began.strftime("%a %Y-%m-%d %Z").strip(), loc="right")


def _days_of(periods: Sequence[Period], period_s: int) -> list[datetime]:
    """The midnights from the first period to the last, or the latest of them."""
    first = datetime.combine(periods[0].start, datetime.min.time())
    end = periods[-1].start.replace(tzinfo=None) + timedelta(seconds=period_s - 1)
    return [first + timedelta(days=day) for day in range((end - first).days + 1)[-MOST_DAYS:]]


def _pictures(
    periods: Sequence[Period], period_s: int, dates: list[datetime], colours: Mapping[str, Colour]
) -> tuple[np.ndarray, np.ndarray]:
    """An RGBA image of the shares, and (days, columns) of levels. A gap is blank in both."""
    columns = min(DAY_S // math.gcd(period_s, DAY_S), MOST_COLUMNS)
    labels, cells = list(colours), len(dates) * columns
    depth = max(4, min(50, 1000 // len(dates)))  # lines of the image to a day
    lines, palette = (np.arange(depth) + 0.5) / depth, np.array(list(colours.values()))
    shares, levels = np.zeros((cells, depth + depth // 10, 4), np.float32), np.full(cells, np.nan)
    for period in periods:
        start_s = (period.start.replace(tzinfo=None) - dates[0]).total_seconds()
        first, last = start_s * columns / DAY_S, (start_s + period_s) * columns / DAY_S
        own = slice(max(0, math.floor(first)), max(0, math.ceil(last)))
        tops = np.cumsum([period.by_label[label] for label in labels]) / period.seconds
        shares[own, :depth] = palette[np.searchsorted(tops, lines)][::-1]
        levels[own] = period.level_dbfs
    image = shares.reshape(len(dates), columns, -1, 4).swapaxes(1, 2).reshape(-1, columns, 4)
    return image, levels.reshape(-1, columns)
