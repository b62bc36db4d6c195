"""Tables: CSV that a spreadsheet opens as it is, and plain matrices."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import msgspec

from label_configs.layouts.formulas import escape_formula
from tracks.arrays import Floats
from tracks.errors import one_line

_ROWS_AT_ONCE = 500


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A row is one line, and text that a spreadsheet would run gets an apostrophe. None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow(escape_formula(one_line(cell)) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    file.write_text(csv_text(header, rows), "utf-8", "replace")


def write_numbers(file: Path, table: Floats, separator: str = ",", header: str = "") -> None:
    """A JSON array of rows is nearly the file, and is made many times as fast as `numpy.savetxt` writes."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as text:
        text.write(header.encode())
        for start in range(0, len(table), _ROWS_AT_ONCE):
            # Adding zero turns -0.0 into 0.0.
            array = msgspec.json.encode((table[start : start + _ROWS_AT_ONCE] + 0.0).tolist())
            lines = (array[2:-2].replace(b"],[", b"\n") + b"\n").replace(b".0,", b",").replace(b".0\n", b"\n")
            text.write(lines.replace(b"null", b"nan").replace(b",", separator.encode()))
