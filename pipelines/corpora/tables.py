"""Reading a list of recordings as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

import charset_normalizer

from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import warn

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251"]
DELIMITERS = ",\t;|"
HEADER_WITHIN_ROWS = 50
SYNONYMS = {
    **dict.fromkeys(["file_name", "file", "path", "filepath", "file_path"], "filename"),
    **dict.fromkeys(["scene_label", "scene", "class", "category"], "label"),
    "identifier": "group",
    "source_label": "device",
    **dict.fromkeys(["start_s", "start_time", "onset"], "start"),
    **dict.fromkeys(["end_s", "end_time", "offset"], "end"),
}
HEADERLESS_COLUMNS = ["filename", "label", "group"]  # DCASE 2016 and 2017


@dataclass(frozen=True)
class Row:
    origin: str
    cells: dict[str, str]
    delimiter: str


def read_text(path: Path) -> str:
    if path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.TABLE_BYTES >> 20} MB.")
    readings = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=10)
    text = min(readings, key=lambda one: one.encoding != "utf_8", default=None)  # never by chance
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if not text.encoding.startswith("utf"):  # no code page can be told from another for certain
        warn(f"{path} is read as {text.encoding}. If a name comes out wrong, save it as UTF-8.")
    return str(text).lstrip("\ufeff")


def read_table(path: Path) -> list[Row]:
    """The rows under the header, with stripped cells by the columns' standard names."""
    text = read_text(path)
    if max(map(text.count, "\n\r")) > limits.TABLE_ROWS + 1:
        raise InputError(f"{path} has more rows than the limit of {limits.TABLE_ROWS:,}.")
    delimiter, first_line, headers = _find_header(text, path)
    columns = _distinct_columns(headers, path)
    rows = []
    for line, cells in _records(text, delimiter, path):
        if line < first_line or cells == headers:
            continue
        origin = f"{path.name} row {line}"
        if cells[0].startswith("#") and not _names_a_recording(cells):
            continue
        if any("\n" in cell and _names_a_recording(re.split(r"[\n,\t;|]", cell)) for cell in cells):
            raise InputError(f"{origin} opens a quote that swallows the rows after it.")
        if any(cells[len(columns) :]):
            raise InputError(
                f"{origin} has more cells than the header. Quote cells that hold {delimiter!r}."
            )
        named = dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue=""))
        named.pop("", None)
        rows.append(Row(origin, named, delimiter))
    if not rows:
        raise InputError(f"{path} lists no recordings.")
    return rows


def column_name(header: str) -> str:
    return SYNONYMS.get(_plain(header), _plain(header))


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip().strip("\u200b") for cell in cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path.name} row {line} is not part of a table: {error}") from error


def _names_a_recording(cells: list[str]) -> bool:
    return any(PurePath(cell).suffix.lower() in SUFFIXES for cell in cells)


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The delimiter, the first line of data, and the headers."""
    candidates = []
    for delimiter in DELIMITERS:
        for line, cells in itertools.islice(_records(text, delimiter, path), HEADER_WITHIN_ROWS):
            if "filename" in (names := {column_name(cell) for cell in cells}):
                candidates.append((len(names), delimiter, line + 1, cells))
            elif _names_a_recording(cells[:1]):
                if len(cells) <= (3 if delimiter == "\t" else 2):
                    candidates.append(
                        (len(cells), delimiter, line, HEADERLESS_COLUMNS[: len(cells)])
                    )
                break
    if not candidates:
        raise InputError(f"{path} has no 'filename' column. A manifest needs filename and label.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _distinct_columns(headers: list[str], path: Path) -> list[str]:
    """Standard names, where a column called `label` outranks one called `category`."""
    plain = [_plain(header) for header in headers]
    columns = [name if SYNONYMS.get(name) in plain else column_name(name) for name in plain]
    for name in set(SYNONYMS.values()) | {"fold", "split", "city"}:
        if len(twice := [header for header, c in zip(headers, columns) if c == name]) > 1:
            raise InputError(f"{path}: columns {twice} could each be {name!r}. Rename all but one.")
    return columns
