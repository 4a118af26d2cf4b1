"""A corpus from a table with a row per recording."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.corpora.corpus import (
    SIDE_NAMES,
    Corpus,
    Recording,
    one_spelling,
    sides_by_fold,
)
from ascnet.pipelines.corpora.tables import Row, read_table
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn

NOT_DOMAINS = ("filename", "label", "group", "start", "end", "fold", "split")
MOST_FOLDS = 1000


def read_manifest(path: Path) -> Corpus:
    rows = read_table(path)
    recordings = recordings_of(rows, path.parent)
    folds: tuple[int, ...] = ()
    has_fold, has_split = (any(row.cells.get(name) for row in rows) for name in ("fold", "split"))
    if has_fold and has_split:
        raise InputError(f"{path} has both a fold and a split column. Keep one of them.")
    if has_fold:
        numbers = [_fold(row) for row in rows]
        if not 2 <= len(set(numbers)) <= MOST_FOLDS:
            raise InputError(f"{path} has {len(set(numbers))} folds; use 2 to {MOST_FOLDS}.")
        sides = sides_by_fold(set(numbers))
        recordings = [replace(r, sides=sides[n]) for r, n in zip(recordings, numbers)]
        folds = tuple(sides)
    elif has_split:
        recordings = [
            replace(r, sides={1: SIDE_NAMES[_side(row)]}) for r, row in zip(recordings, rows)
        ]
        folds = (1,)
    grouped = any(row.cells.get("group") for row in rows)
    return Corpus(str(path), listed_once(recordings), folds, grouped)


def recordings_of(rows: Sequence[Row], root: Path) -> list[Recording]:
    for column in ("filename", "label"):
        empty = [row.origin for row in rows if row.cells.get(column) == ""]
        if empty and (column == "filename" or len(empty) < len(rows)):
            raise InputError(f"The {column} is empty in {first_few(empty)}.")
    for column in ("label", "group", "city", "device"):
        if column in rows[0].cells:
            for row, value in zip(rows, one_spelling([r.cells[column] for r in rows], column)):
                row.cells[column] = value
    root = root.resolve()
    return [_recording(row, root) for row in rows]


def listed_once(recordings: Sequence[Recording]) -> tuple[Recording, ...]:
    """Without rows that repeat an earlier one. A repeat that disagrees is an error."""
    seen: dict[tuple, Recording] = {}
    for recording in recordings:
        first = seen.setdefault((recording.path, recording.start_s, recording.end_s), recording)
        if first is recording:
            continue
        rows = f"{first.origin} and {recording.origin}"
        if first.label != recording.label:
            both = f"{first.label!r} and {recording.label!r}"
            raise InputError(f"{first.title} has two labels, {both}, in {rows}.")
        if (first.group, first.sides) != (recording.group, recording.sides):
            raise InputError(f"{first.title} is in two groups, folds or splits, in {rows}.")
        warn(f"{first.title} is listed twice, in {rows}; it counts once.")
    return tuple(seen.values())


def listed_name(row: Row) -> str:
    return row.cells["filename"].replace("\\", "/")


def _recording(row: Row, root: Path) -> Recording:
    name = listed_name(row)
    path = _existing_form(Path(os.path.normpath(os.path.join(root, name))))
    start_s, end_s = _seconds(row, "start") or 0, _seconds(row, "end")
    if end_s is not None and end_s <= start_s:
        raise InputError(f"{row.origin}: end, {end_s:g}, is not after start, {start_s:g}.")
    columns = {key: value for key, value in row.cells.items() if key not in NOT_DOMAINS}
    label, group = row.cells.get("label", ""), row.cells.get("group", "")
    return Recording(path, name, label, group, start_s, end_s, columns, origin=row.origin)


def _existing_form(path: Path) -> Path:
    """macOS stores accents decomposed, and a typed list has them composed."""
    if str(path).isascii():
        return path
    forms = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, (path, *forms)), path)


def _seconds(row: Row, column: str) -> float | None:
    if not (text := row.cells.get(column, "")):
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and row.delimiter != ";":
        raise InputError(f"{row.origin}: {column} {text!r} could be a decimal or thousands.")
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or not all(0 <= part < 1e9 for part in parts):
        raise InputError(f"{row.origin}: {column} {text!r} is not seconds (12.5) or h:mm:ss.")
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))


def _fold(row: Row) -> int:
    text = row.cells["fold"]
    if not (match := re.fullmatch(r"(?:fold)?[ _]?(\d{1,9})(?:[.,]0+)?", text, re.IGNORECASE)):
        raise InputError(f"{row.origin}: fold {text!r} is not a whole number.")
    return int(match[1])


def _side(row: Row) -> str:
    if (text := row.cells["split"].casefold()) not in SIDE_NAMES:
        raise InputError(f"{row.origin}: split {text!r} is not train, validation or test.")
    return text
