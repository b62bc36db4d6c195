"""Tables: CSV that a spreadsheet opens as it is, and plain matrices."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracks.arrays import Floats

_ROWS_AT_ONCE = 500


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and cell[:1] in tuple("=+-@\t\r") else cell for cell in row)
    return text.getvalue()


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
