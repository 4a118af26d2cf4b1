"""Writing tables that people open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ascnet.pipelines.support.storage import text_file

FORMULA = re.compile(r"\s*(=.|[-+@](?![\d.]*$))", re.DOTALL)  # but not "-" or "-5"
Table = Iterable[Sequence[Any]]


def write_rows(rows: Table, out: TextIO, delimiter: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in rows)


def write_table(path: Path, rows: Table) -> None:
    with text_file(path) as out:
        write_rows(rows, out)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return np.format_float_positional(value, precision=8, trim="0")
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
