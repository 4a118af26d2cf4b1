"""The cells of an Excel workbook, as the text that they show."""

import datetime
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError

SHEET_SUFFIXES = (".xlsx", ".xlsm")
Record = tuple[int, list[str]]  # a row's number and its cells


def read_sheets(path: Path) -> dict[str, list[Record]]:
    """The rows of each visible sheet, by its title."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > limits.SHEET_BYTES:
            raise _too_large(path, f"{limits.SHEET_BYTES >> 20} MB unpacked")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            return _read(path)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its parsers' own errors through
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}") from error


def _read(path: Path) -> dict[str, list[Record]]:
    import openpyxl  # slow to import, and seldom needed

    sheets: dict[str, list[Record]] = {}
    cells = 0
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some programs state a wrong size
            records = sheets[sheet.title] = []
            for number, row in enumerate(sheet.iter_rows(), 1):
                if (cells := cells + max(len(row), 1)) > limits.SHEET_CELLS:
                    raise _too_large(path, f"{limits.SHEET_CELLS:,} cells")
                if row:
                    records.append((number, [_text(cell) for cell in row]))
    return sheets


def _too_large(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is larger than the limit for a workbook, {limit}. Save it as CSV.")


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        shown = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 1:30 for hours and minutes. Shown so, it is read as it was meant.
        return f"{shown}:{seconds:09.6f}" if "s" in cell.number_format.lower() else shown
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)
