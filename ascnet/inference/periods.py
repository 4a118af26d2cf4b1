"""Timelines summed by the clock: each label's share of a period, and its level, per recorder."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from ascnet.inference.timeline import Segment
from ascnet.pipelines.audio.clock import Start
from ascnet.pipelines.audio.levels import FLOOR_DB
from ascnet.pipelines.support.errors import InputError

UNITS_S = {"s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hours?": 3600, "d|days?": 86_400}
LONGEST_S = 366 * 86_400
ORIGIN = datetime(2001, 1, 1)  # periods count from a Monday's midnight
DATED_FOLDER = re.compile(r"(?<![^/])(19|20)\d\d([-_./]?\d\d){0,2}(?![^/])")


def period_seconds(text: str) -> int:
    """From `15min`, `1h` or `1d`."""
    for units, unit_s in UNITS_S.items():
        if match := re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?)? ?(?:{units})", text.strip().lower()):
            seconds = float(match[1] or 1) * unit_s
            if 1 <= seconds <= LONGEST_S and seconds.is_integer():
                return int(seconds)
    raise InputError(f"--every takes a period such as 15min, 1h or 1d, not {text!r}.")


def recorders(starts: Mapping[Path, Start]) -> dict[Path, str]:
    """Each file's recorder: its folder, less any named by date, and what it calls itself."""
    folders = {path: Path(os.path.abspath(path)).parent for path in starts}
    undated = {p: Path(DATED_FOLDER.sub(".", folder.as_posix())) for p, folder in folders.items()}
    root = os.path.commonpath(list(undated.values()))
    return {p: (undated[p].relative_to(root) / starts[p].recorder).as_posix() for p in starts}


@dataclass
class Period:
    recorder: str
    start: datetime
    by_label: Counter[str] = field(default_factory=Counter)  # seconds
    energy: float = 0

    @property
    def seconds(self) -> float:
        """How much of it was recorded."""
        return sum(self.by_label.values())

    @property
    def level_dbfs(self) -> float:
        return 10 * math.log10(self.energy / self.seconds + 10 ** (FLOOR_DB / 10))


class Periods:
    """Sums recordings in any order. A period without audio does not appear."""

    def __init__(self, period_s: int) -> None:
        self.period_s = period_s
        self._by_recorder: dict[str, dict[datetime, Period]] = defaultdict(dict)

    def add(
        self, recorder: str, began: datetime, timeline: Sequence[Segment], energies: Sequence[float]
    ) -> None:
        """`began` is the file's start, and `energies` are of each second that `timeline` covers."""
        first_s, last_s = timeline[0].start, timeline[-1].end
        for segment in timeline:
            for period, start, end in self._pieces(recorder, began, segment.start, segment.end):
                period.by_label[segment.label] += end - start  # type: ignore[assignment]
        edges = np.minimum(first_s + np.arange(len(energies) + 1), last_s)
        totals = np.r_[0, np.cumsum(energies)]
        for period, start, end in self._pieces(recorder, began, first_s, last_s):
            period.energy += np.diff(np.interp([start, end], edges, totals)).item()

    def in_order(self) -> list[Period]:
        """By recorder, then by the time on its clock."""
        periods = (period for own in self._by_recorder.values() for period in own.values())
        return sorted(periods, key=lambda one: (one.recorder, one.start.replace(tzinfo=None)))

    def _pieces(
        self, recorder: str, began: datetime, start: float, end: float
    ) -> Iterator[tuple[Period, float, float]]:
        """A stretch of a file, cut where periods meet."""
        offset = (began.replace(tzinfo=None) - ORIGIN).total_seconds()
        length, periods = self.period_s, self._by_recorder[recorder]
        for number in range(int((offset + start) // length), math.ceil((offset + end) / length)):
            opens = number * length - offset
            piece = max(start, opens), min(end, opens + length)
            if piece[1] - piece[0] > 1e-6:
                time = ORIGIN.replace(tzinfo=began.tzinfo) + timedelta(seconds=number * length)
                yield periods.setdefault(time, Period(recorder, time)), *piece
