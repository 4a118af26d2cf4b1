"""Reading a table as people, spreadsheets and annotation programs save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import chardet

from ascnet.pipelines.corpora.columns import TIME, Columns, known_names, read_columns
from ascnet.pipelines.corpora.corpus import SIDE_NAMES
from ascnet.pipelines.corpora.files import is_recording
from ascnet.pipelines.corpora.sheets import SHEET_SUFFIXES, Record, read_sheets
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *SHEET_SUFFIXES)
DELIMITERS = ",\t;|"
HEADER_WITHIN_ROWS = 50
SAMPLED_ROWS = 200
COMMENT = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])$)")  # but not a failed formula
# `predict` puts an apostrophe before text that a spreadsheet would run as a formula.
ESCAPE = re.compile(r"^'(?=\s*[-=+@])")


@dataclass(frozen=True)
class Row:
    origin: str
    cells: dict[str, str]  # stripped, by the columns' standard names
    delimiter: str
    columns: Columns


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    merit: tuple[int, int]  # the higher, the surer that the table was split rightly
    is_implied: bool = False  # the table has none, and `line` is its first row


def read_text(path: Path) -> str:
    if path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.TABLE_BYTES >> 20} MB.")
    data = path.read_bytes()
    encoding = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=limits.TABLE_BYTES
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if not encoding.lower().startswith(("utf", "ascii")):  # no code page is ever certain
        warn(f"{path} is read as {encoding}. If a name comes out wrong, save it as UTF-8.")
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        raise InputError(f"{path} is damaged: {error}. Save it as UTF-8.") from error


def read_table(path: Path) -> list[Row]:
    """The rows under the header. They have a `filename`, or else a `start` as a label track has."""
    header, records, delimiter = (_sheet if path.suffix.lower() in SHEET_SUFFIXES else _text)(path)
    width = len(header.cells)
    body = [
        (line, cells + [""] * (width - len(cells)))
        for line, cells in records
        if _is_data(line, cells, header)
    ]
    if not body:
        raise InputError(f"{path} lists no recordings.")
    sample = [cells[:width] for _, cells in body[:: len(body) // SAMPLED_ROWS + 1]]
    columns = read_columns(header.cells, sample, str(path))
    if not columns.positions.keys() & {"filename", "start"}:
        raise _no_header(path)
    rows = []
    for line, cells in body:
        origin = f"{path.name} row {line}"
        if any("\n" in cell and _holds_rows(cell, header) for cell in cells):
            raise InputError(f"{origin} opens a quote that swallows the rows after it.")
        if any(cells[width:]):
            advice = f" Quote cells that hold {delimiter!r}." if delimiter else ""
            raise InputError(f"{origin} has more cells than the header.{advice}")
        named = {name: cells[at] for name, at in columns.positions.items()}
        rows.append(Row(origin, named, delimiter, columns))
    return rows


def _text(path: Path) -> tuple[Header, Iterable[Record], str]:
    text = read_text(path)
    if max(map(text.count, "\n\r")) > limits.TABLE_ROWS + 1:
        raise InputError(f"{path} has more rows than the limit of {limits.TABLE_ROWS:,}.")
    headers = {d: _find_header(_cleaned(_split(text, d, path)), d) for d in DELIMITERS}
    if not (found := [(header, delimiter) for delimiter, header in headers.items() if header]):
        raise _no_header(path)
    header, delimiter = max(found, key=lambda one: one[0].merit)
    return header, _cleaned(_split(text, delimiter, path)), delimiter


def _sheet(path: Path) -> tuple[Header, Iterable[Record], str]:
    sheets = read_sheets(path)
    headers = {
        title: h for title, rows in sheets.items() if (h := _find_header(_cleaned(rows), ""))
    }
    if not headers:
        raise _no_header(path)
    # A sheet of notes may mention a file or a label, but a list has both.
    titles = [title for title, header in headers.items() if header.merit[0] > 1] or list(headers)
    if len(titles) > 1:
        raise InputError(
            f"{path} has lists in several sheets: {first_few(titles)}. Put them in one sheet, or "
            "hide the others."
        )
    return headers[titles[0]], _cleaned(sheets[titles[0]]), ""


def _no_header(path: Path) -> InputError:
    return InputError(
        f"{path} has no 'filename' column. A manifest needs a header that names filename and "
        "label. A label track needs a start, an end and a label on every line."
    )


def _split(text: str, delimiter: str, path: Path) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path.name} row {line} is not part of a table: {error}") from error


def _cleaned(records: Iterable[Record]) -> Iterator[Record]:
    for line, cells in records:
        cells = [cell.strip().strip("\u200b\ufeff\0") for cell in cells]
        if any(cells):
            yield line, [ESCAPE.sub("", cell) if cell[:1] == "'" else cell for cell in cells]


def _find_header(records: Iterable[Record], delimiter: str) -> Header | None:
    """The row that names most columns. Without one, the headers that the data's shape implies."""
    top = list(itertools.islice(records, HEADER_WITHIN_ROWS))
    first = next((at for at, (_, cells) in enumerate(top) if _looks_like_data(cells)), len(top))
    found = []
    for at, (line, cells) in enumerate(top):
        known, filled = known_names(cells), sum(map(bool, cells))
        is_above_data = at + 1 == first < len(top) and filled > 1 and not COMMENT.match(cells[0])
        if len(known) > 1 or (at < first and "filename" in known) or is_above_data:
            found.append(Header(line, cells, (len(known), filled)))
    if found:
        return max(found, key=lambda header: header.merit)
    rows = [cells for _, cells in top[first:] if _looks_like_data(cells)]
    implied = _implied_headers(rows, delimiter) if rows else []
    return Header(top[first][0], implied, (0, len(implied)), True) if implied else None


def _implied_headers(rows: list[list[str]], delimiter: str) -> list[str]:
    if _is_span(rows[0]):  # as Audacity exports labels
        return ["start", "end", "label"]
    width = max(at + 1 for cells in rows for at, cell in enumerate(cells) if cell)
    has_times = any(re.fullmatch(r"\d+[.,:][\d.:]+", cell) for cell in rows[0][1:])
    if not is_recording(rows[0][0]) or has_times or width > 3:
        return []
    if width == 3 and all(cell.casefold() in SIDE_NAMES for cells in rows for cell in cells[2:3]):
        return ["filename", "label", "split"]
    # As DCASE 2016 and 2017 have it. Between commas, a third cell may be part of the label.
    return ["filename", "label", "group"][:width] if width < 3 or delimiter == "\t" else []


def _looks_like_data(cells: list[str]) -> bool:
    return _is_span(cells) or any(map(is_recording, cells))


def _is_span(cells: list[str]) -> bool:
    return len(cells) > 1 and all(TIME.fullmatch(cell) for cell in cells[:2])


def _is_data(line: int, cells: list[str], header: Header) -> bool:
    if cells == header.cells:
        return False
    if line < header.line:  # a title, unless sorting has moved the header down
        return len(cells) == len(header.cells) and all(cells[:2]) and _is_file_row(cells, header)
    if header.is_implied and cells[0] == "\\":  # Audacity's line for a label's frequencies
        return False
    return not COMMENT.match(cells[0]) or _looks_like_data(cells)


def _is_file_row(cells: list[str], header: Header) -> bool:
    pairs = zip(cells, header.cells)
    return any(is_recording(cell) and "filename" in known_names([name]) for cell, name in pairs)


def _holds_rows(cell: str, header: Header) -> bool:
    lines = [re.split(f"[{DELIMITERS}]", line) for line in cell.split("\n")[1:]]
    return any(_looks_like_data(line) or len(line) >= max(len(header.cells), 3) for line in lines)
