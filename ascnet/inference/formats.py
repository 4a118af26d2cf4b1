"""Predictions as text, in each format that `predict` offers."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath
from typing import Any, TextIO

import numpy as np

from ascnet.inference.timeline import Segment
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.storage import replacing

CHALLENGE_FORMATS = ("dcase2019", "dcase2020", "kaggle")
FORMULA = re.compile(r"\s*(=.|[-+@](?![\d.]*$))", re.DOTALL)  # but not "-" or "-5"
Table = Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Prediction:
    recording: Recording
    label: str
    probabilities: np.ndarray
    end_s: float
    segments: list[Segment]


def write_predictions(
    predictions: Iterable[Prediction], labels: list[str], form: str, spans: bool, out: TextIO
) -> None:
    """`spans` adds start and end, for a manifest whose rows have them."""
    if form == "json":
        _write_json((_as_json(one, labels, spans) for one in predictions), out)
    elif form == "csv":
        write_rows(_own_table(predictions, labels, spans), out)
    elif form == "kaggle":
        rows = ([PurePath(one.recording.name).stem, one.label] for one in predictions)
        write_rows(_headed(["Id", "Scene_label"], rows), out)
    elif form == "dcase2019":
        write_rows(([one.recording.name, one.label] for one in predictions), out, "\t")
    else:
        scored = ([p.recording.name, p.label, *p.probabilities.tolist()] for p in predictions)
        write_rows(_headed(["filename", "scene_label", *labels], scored), out, "\t")


def write_timelines(predictions: Iterable[Prediction], form: str, out: TextIO) -> None:
    rows = (
        {"filename": one.recording.name, **asdict(segment)}
        | {"start": round(segment.start, 6), "end": round(segment.end, 6)}
        for one in predictions
        for segment in one.segments
    )
    if form == "json":
        _write_json(rows, out)
    elif form == "audacity":
        out.writelines("{start:.6f}\t{end:.6f}\t{label}\n".format(**row) for row in rows)
    else:
        header = ["filename", "start", "end", "label", "confidence"]
        write_rows(_headed(header, (list(row.values()) for row in rows)), out)


def write_rows(rows: Table, out: TextIO, delimiter: str = ",") -> None:
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in rows)


def write_table(path: Path, rows: Table) -> None:
    with text_file(path) as out:
        write_rows(rows, out)


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    """A file that appears only once it is complete."""
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out,
    ):
        yield out


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return np.format_float_positional(value, precision=8, trim="0")
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _headed(header: list[str], rows: Iterator[list[Any]]) -> Table:
    """No header without a row, so that a command that fails prints nothing."""
    for first in rows:
        yield from (header, first)
        yield from rows


def _own_table(predictions: Iterable[Prediction], labels: list[str], spans: bool) -> Table:
    rows = (
        [
            p.recording.name,
            *[p.recording.start_s, p.end_s] * spans,
            p.label,
            *p.probabilities.tolist(),
        ]
        for p in predictions
    )
    return _headed(["filename", *["start", "end"] * spans, "label", *labels], rows)


def _as_json(one: Prediction, labels: list[str], spans: bool) -> dict[str, Any]:
    span = {"start": one.recording.start_s, "end": one.end_s} if spans else {}
    scores = dict(zip(labels, one.probabilities.tolist()))
    return {"filename": one.recording.name, **span, "label": one.label, "probabilities": scores}


def _write_json(items: Iterable[dict[str, Any]], out: TextIO) -> None:
    for number, item in enumerate(items):
        out.write((",\n" if number else "[\n") + json.dumps(item, ensure_ascii=False))
    out.write("\n]\n")
