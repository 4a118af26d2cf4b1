"""Predictions as text. `FORMATS` lists each format that `predict` offers."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TextIO

from ascnet.pipelines.support.spreadsheets import class_header, write_rows

# A recording: filename, label, probabilities (by class) and perhaps start and end.
# A segment of a timeline: filename, start, end, label, confidence, and perhaps clock times.
# A period: period, seconds, level_dbfs, a share for each label, and perhaps recorder.
Item = dict[str, Any]


@dataclass(frozen=True)
class Format:
    write: Callable[[Iterable[Item], TextIO], None]
    track_suffix: str = ""  # of a label track, which holds the segments of one recording
    # For a scoring program: a class for each recording, whose name is relative to its folder.
    challenge: bool = False


def _table(items: Iterable[Item]) -> Iterator[list[Any]]:
    """A column per key and per class. No items give no header, so a failure prints nothing."""
    for number, item in enumerate(items):
        cells = {key: value for key, value in item.items() if key != "probabilities"}
        classes = item.get("probabilities", {})
        if not number:
            yield [*cells, *map(class_header, classes)]
        yield [*cells.values(), *classes.values()]


def _csv(items: Iterable[Item], out: TextIO) -> None:
    write_rows(_table(items), out)


def _json(items: Iterable[Item], out: TextIO) -> None:
    for number, item in enumerate(items):
        out.write((",\n" if number else "[\n") + json.dumps(item, ensure_ascii=False))
    out.write("\n]\n")


def _audacity(items: Iterable[Item], out: TextIO) -> None:
    out.writelines("{start:.6f}\t{end:.6f}\t{label}\n".format(**item) for item in items)


def _raven(items: Iterable[Item], out: TextIO) -> None:
    """Selections from 0 Hz to `top_hz`. A `filename` must be a whole path."""
    rows = (
        {
            "Selection": number,
            "View": "Spectrogram 1",
            "Channel": 1,
            "Begin Time (s)": item["start"],
            "End Time (s)": item["end"],
            "Low Freq (Hz)": 0,
            "High Freq (Hz)": item["top_hz"],
            "Begin Path": item["filename"],
            "File Offset (s)": item["start"],
            "Annotation": item["label"],
            "Confidence": item["confidence"],
        }
        for number, item in enumerate(items, 1)
    )
    write_rows(_table(rows), out, "\t")


def _dcase2019(items: Iterable[Item], out: TextIO) -> None:
    write_rows(([item["filename"], item["label"]] for item in items), out, "\t", escape=False)


def _dcase2020(items: Iterable[Item], out: TextIO) -> None:
    rows = (
        {"filename": i["filename"], "scene_label": i["label"], "probabilities": i["probabilities"]}
        for i in items
    )
    write_rows(_table(rows), out, "\t", escape=False)


def _kaggle(items: Iterable[Item], out: TextIO) -> None:
    rows = ({"Id": PurePath(i["filename"]).stem, "Scene_label": i["label"]} for i in items)
    write_rows(_table(rows), out, escape=False)


FORMATS = {
    "csv": Format(_csv),
    "json": Format(_json),
    "audacity": Format(_audacity, track_suffix=".txt"),
    "raven": Format(_raven, track_suffix=".selections.txt"),
    "dcase2019": Format(_dcase2019, challenge=True),
    "dcase2020": Format(_dcase2020, challenge=True),
    "kaggle": Format(_kaggle, challenge=True),
}
