"""A corpus from a table with a row per recording."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.corpora.columns import TIME
from ascnet.pipelines.corpora.corpus import (
    NO_CLASS,
    SIDE_NAMES,
    Corpus,
    Recording,
    Side,
    one_spelling,
    sides_by_fold,
)
from ascnet.pipelines.corpora.files import Search, locate
from ascnet.pipelines.corpora.sides import sides_of
from ascnet.pipelines.corpora.tables import Row, read_table
from ascnet.pipelines.corpora.times import are_times_in_a_source, span_of
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn

NOT_DOMAINS = ("filename", "label", "group", "start", "end", "fold", "split")
MOST_FOLDS = 1000
NON_ANSWERS = ("unknown", "silence")  # what `predict` writes in place of a class


def read_manifest(path: Path, rows: Sequence[Row] = (), search: Search | None = None) -> Corpus:
    """The corpus that a table lists. Pass its `rows` if they have been read already."""
    rows = rows or read_table(path)
    recordings = recordings_of(rows, locate(map(listed_name, rows), path, search))
    sides, folds = _division(rows, path)
    recordings = [replace(recording, sides=own) for recording, own in zip(recordings, sides)]
    notes = []
    if are_times_in_a_source(recordings):
        recordings = [replace(r, start_s=0, end_s=None) for r in recordings]
        notes.append(f"The times in {path.name} are in the clips' sources; whole files are used.")
    for column, other, meaning in (
        ("start", "end", "from its start"),
        ("end", "start", "to its end"),
    ):
        if empty := [r.origin for r in rows if r.cells.get(column) == "" and r.cells.get(other)]:
            notes.append(
                f"With no {column}, the file is used {meaning}: {first_few(empty, limit=3)}."
            )
    grouped = any(recording.group for recording in recordings)
    return Corpus(str(path), listed_once(recordings), folds, grouped, notes=tuple(notes))


def recordings_of(rows: Sequence[Row], paths: Mapping[str, Path]) -> list[Recording]:
    """A recording for each row. `paths` has the file that each listed name means."""
    if empty := [row.origin for row in rows if not row.cells["filename"]]:
        raise InputError(f"The filename is empty in {first_few(empty)}.")
    _mark_non_answers(rows)
    for column in ("label", "group", "city", "device"):
        values = one_spelling([row.cells.get(column, "") for row in rows], column)
        for row, value in zip(rows, values):
            if column in row.cells:
                row.cells[column] = value
    return [_recording(row, paths[listed_name(row)]) for row in rows]


def listed_once(recordings: Sequence[Recording]) -> tuple[Recording, ...]:
    """Without rows that repeat an earlier one. A repeat that disagrees is an error."""
    seen: dict[tuple, Recording] = {}
    for recording in recordings:
        first = seen.setdefault((recording.path, recording.start_s, recording.end_s), recording)
        if first is recording:
            continue
        rows = f"{first.origin} and {recording.origin}"
        if first.end_s is None and len(times := _differing_numbers(first, recording)) > 1:
            raise InputError(
                f"{first.title} is in {rows}, with other {' and '.join(times)}. If those columns "
                "say which part of it to use, call them start and end."
            )
        if first.label != recording.label:
            both = f"{first.label!r} and {recording.label!r}"
            raise InputError(f"{first.title} has two labels, {both}, in {rows}.")
        if (first.group, first.sides) != (recording.group, recording.sides):
            raise InputError(f"{first.title} is in two groups, folds or splits, in {rows}.")
        warn(f"{first.title} is listed twice, in {rows}; it counts once.")
    return tuple(seen.values())


def listed_name(row: Row) -> str:
    if "filename" not in row.cells:
        raise InputError(f"{row.origin} names no file: the table has no 'filename' column.")
    return row.cells["filename"].replace("\\", "/")


def _recording(row: Row, path: Path) -> Recording:
    start_s, end_s = span_of(row)
    if end_s is not None and end_s <= start_s:
        raise InputError(f"{row.origin}: end, {end_s:g}, is not after start, {start_s:g}.")
    columns = {key: value for key, value in row.cells.items() if key not in NOT_DOMAINS}
    label, group = row.cells.get("label", ""), row.cells.get("group", "")
    name = listed_name(row)
    return Recording(path, name, label, group, start_s, end_s, columns, origin=row.origin)


def _differing_numbers(first: Recording, second: Recording) -> list[str]:
    return [
        name
        for name, value in first.columns.items()
        if TIME.fullmatch(value) and value != second.columns.get(name, value)
    ]


def _mark_non_answers(rows: Sequence[Row]) -> None:
    """`[unknown]` and `[silence]` are no class. Nor are the bare words, where `predict` wrote them.

    It puts its own in brackets for a model that has a class of that name.
    """
    labels = [row.cells.get("label", "").casefold() for row in rows]
    present = set(labels)
    bracketed = {f"[{word}]" for word in NON_ANSWERS}
    bare = {word for word in NON_ANSWERS if f"[{word}]" not in present}
    for row, label in zip(rows, labels):
        is_ours = row.columns.from_predict and label in bare and f"p_{label}" not in row.cells
        if is_ours or label in bracketed:
            row.cells["label"] = NO_CLASS


def _division(rows: Sequence[Row], path: Path) -> tuple[list[dict[int, Side]], tuple[int, ...]]:
    """Each row's side in each fold, and the folds."""
    has_fold, has_split = (any(row.cells.get(name) for row in rows) for name in ("fold", "split"))
    if has_fold and has_split:
        raise InputError(f"{path} has both a fold and a split column. Keep one of them.")
    if has_fold:
        numbers = [_fold(row) for row in rows]
        if not 2 <= len(set(numbers)) <= MOST_FOLDS:
            raise InputError(f"{path} has {len(set(numbers))} folds; use 2 to {MOST_FOLDS}.")
        by_fold = sides_by_fold(set(numbers))
        return [by_fold[number] for number in numbers], tuple(by_fold)
    if has_split:
        kinds = [_kind(row) for row in rows]
        sides = sides_of(set(kinds))
        return [{1: sides[kind]} for kind in kinds], (1,)
    return [{} for _ in rows], ()


def _fold(row: Row) -> int:
    text = row.cells["fold"]
    if not (match := re.fullmatch(r"(?:fold)?[ _]?(\d{1,9})(?:[.,]0+)?", text, re.IGNORECASE)):
        raise InputError(f"{row.origin}: fold {text!r} is not a whole number.")
    return int(match[1])


def _kind(row: Row) -> str:
    if (text := row.cells["split"].casefold()) not in SIDE_NAMES:
        raise InputError(f"{row.origin}: split {text!r} is not train, validation or test.")
    return SIDE_NAMES[text]
