"""Writing tables that people open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ascnet.pipelines.support.storage import text_file

FORMULA = re.compile(r"\s*(=.|[-+@](?![\d.]*$))", re.DOTALL)  # but not "-" or "-5"
OUR_HEADERS = ("filename", "label", "scene_label", "truth", "start", "end", "confidence")
Table = Iterable[Sequence[Any]]


def write_rows(rows: Table, out: TextIO, delimiter: str = ",", escape: bool = True) -> None:
    """With `escape`, text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    writer.writerows([_cell(value, escape) for value in row] for row in rows)


def class_header(label: str) -> str:
    """The header of a class's probabilities, which must not repeat one of our own."""
    return f"p({label})" if label.strip().casefold() in OUR_HEADERS else label


def write_table(path: Path, rows: Table) -> None:
    with text_file(path) as out:
        write_rows(rows, out)


def _cell(value: Any, escape: bool) -> Any:
    if isinstance(value, float):
        return np.format_float_positional(value, precision=8, trim="0")
    return f"'{value}" if escape and isinstance(value, str) and FORMULA.match(value) else value
