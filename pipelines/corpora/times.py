"""The times in a table's rows, and whether they fit their files."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ascnet.pipelines.audio.decoding import MAP_SUFFIX, open_source
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.tables import Row
from ascnet.pipelines.support.errors import InputError, UnreadableError

# People round an end up. It may lie this far past the file's, and a quarter of the stretch.
OVERHANG_S = 1.0
MEASURED_FILES = 9
MISFITS_SHOWN = 5


def span_of(row: Row) -> tuple[float, float | None]:
    """A row's start and end in its file, in seconds. No end means the file's."""
    start, end = _seconds(row, "start") or 0, _seconds(row, "end")
    if "duration" in row.columns.units_s and (duration := _seconds(row, "duration")) is not None:
        end = round(start + duration, 9)
    if (
        "file_offset" in row.columns.units_s
        and (in_file := _seconds(row, "file_offset")) is not None
    ):
        return in_file, None if end is None else round(in_file + end - start, 9)
    return start, end


def are_times_in_a_source(recordings: Sequence[Recording]) -> bool:
    """Whether the times say where each file was cut from: files are as long as their stretches."""
    late = [r for r in recordings if r.start_s > 0.25 and r.end_s]
    if not late or len({r.path for r in recordings}) < len(recordings):
        return False
    sample = late[:: len(late) // MEASURED_FILES + 1]
    return 2 * sum(_is_as_long(r, file_seconds(r)) for r in sample) > len(sample)


def file_seconds(recording: Recording, doubt_below_s: float = 0) -> float:
    """The length of a recording's whole file. It is 0 if unreadable, which the survey reports.

    Some headers only estimate it, so the file is decoded if its header gives `doubt_below_s`
    or less.
    """
    try:
        with open_source(recording.path) as source:
            stated = source.length / source.rate_hz
            return stated if stated > doubt_below_s or source.bands else source.measured_s()
    except UnreadableError:
        return 0


def check_times(recordings: Sequence[Recording], lengths_s: Sequence[float]) -> None:
    """Raise InputError if a stretch lies outside its file.

    `lengths_s` has the length of each recording's whole file, as its header states it.
    """
    measured: dict[Path, float] = {}
    misfits = []
    for one, length in zip(recordings, lengths_s):
        if not _fits(one, length) and one.path.suffix.lower() != MAP_SUFFIX:
            if one.path not in measured:
                measured[one.path] = file_seconds(one, doubt_below_s=math.inf) or length
            length = measured[one.path]
        if not _fits(one, length):
            misfits.append((one, length))
        if len(misfits) == MISFITS_SHOWN:
            break
    if not misfits:
        return
    if all(_is_as_long(r, length) for r, length in misfits):
        advice = (
            "Each is as long as its file, so these look like times in the source that the file "
            "was cut from. Delete the start and end columns to use the whole files."
        )
    else:
        advice = "Times count seconds from the start of the file, not milliseconds or samples."
    listed = [r.complaint(f"the file lasts {length:g} s") for r, length in misfits]
    rows = "\n  ".join(listed)
    raise InputError(f"Some times do not fit their files, such as:\n  {rows}\n{advice}")


def _fits(recording: Recording, file_s: float) -> bool:
    if recording.start_s and recording.start_s >= file_s:
        return False
    if recording.end_s is None:
        return True
    return recording.end_s - file_s <= min(OVERHANG_S, (recording.end_s - recording.start_s) / 4)


def _is_as_long(recording: Recording, file_s: float) -> bool:
    return bool(file_s) and abs((recording.end_s or 0) - recording.start_s - file_s) < 0.1


def _seconds(row: Row, column: str) -> float | None:
    if not (text := row.cells.get(column, "")):
        return None
    unit_s = row.columns.units_s.get(column, 1)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and row.delimiter != ";":
        raise InputError(f"{row.origin}: {column} {text!r} could be a decimal or thousands.")
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or not all(0 <= part < 1e9 for part in parts):
        raise InputError(f"{row.origin}: {column} {text!r} is not seconds (12.5) or h:mm:ss.")
    if len(parts) == 1:
        return parts[0] if unit_s == 1 else round(parts[0] * unit_s, 9)
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))
