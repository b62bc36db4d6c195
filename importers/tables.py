"""Tables of numbers, as programs write them and as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracks.arrays import Bools, Floats, Ints
from tracks.errors import PacerError

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]\s*-?\d)")
"""Not a spreadsheet's #N/A, #REF! or ####, which stand in a row that must not be passed over."""
_LABEL_HEADING = re.compile("(class|category|object)?(name|label|type)|class|category")
_LONGEST_ROW = 2000
_LARGEST = 1e15
"""Up to here a float holds every whole number."""


@dataclass(frozen=True)
class Table:
    values: Floats
    """(rows, columns), all finite."""
    lines: Ints
    """(rows,) each row's line in the file, from 1."""
    header: list[str]
    """The cells of the line above the first row, in lower case."""
    labels: Sequence[str] = ()
    """(rows,) of a column of class names, which is in neither `values` nor `header`."""

    @property
    def headings(self) -> list[str]:
        return list(map(_plain, self.header))

    def in_order(self, columns: Sequence[str]) -> "Table":
        """With these columns in this order, if the header names them all in another."""
        wanted, given = list(map(_plain, columns)), self.headings
        if sorted(wanted) != sorted(given) or len(given) != self.values.shape[1]:
            return self
        return Table(self.values[:, [given.index(name) for name in wanted]], self.lines, wanted)

    def refuse(self, rows: Bools, column: int, cause: str) -> None:
        """Stop at the first of these rows, if any. `{}` in the cause stands for its value in that column."""
        if rows.any():
            row = rows.argmax()
            raise PacerError(f"line {self.lines[row]}: {cause.format(f'{self.values[row, column]:.15g}')}")


def read_table(text: str, columns: Sequence[str] = ()) -> Table:
    """Cells are split by semicolons, tabs, commas, bars or spaces. Titles, comments and empty rows are passed over.

    A table without rows is empty text, or ends with a header that names these columns.
    """
    lines = [line.strip(" \t,;|") for line in text.replace("\N{MINUS SIGN}", "-").splitlines()]
    filled = [
        index for index, line in enumerate(lines) if line.strip('",;') and not (line[0] == "#" and _COMMENT.match(line))
    ]
    first = next((place for place, index in enumerate(filled) if _is_row(lines[index])), None)
    if first is None:
        if filled and not (columns and all(_plain(name) in _plain(lines[filled[-1]]) for name in columns)):
            raise PacerError("it has no rows of numbers; it must be plain UTF-8 text")
        return Table(np.empty((0, 0)), np.empty(0, dtype=np.int64), [])

    rows, numbers = [lines[index] for index in filled[first:]], np.array(filled[first:]) + 1
    separator = _separator(rows[0])
    if "#" in text and any(row[0] == "#" for row in rows):
        raise PacerError(_first_fault(rows, numbers, separator))
    # Beside a point, a comma would be grouping thousands, so there it is left to be refused.
    if separator != "," and any("," in row for row in rows) and not any("." in row for row in rows):
        rows = [row.replace(",", ".") for row in rows]
    if separator == ";" and (line := _grouped_by_points(rows, numbers)):
        raise PacerError(f"line {line}: a point may group thousands there; save the numbers without grouping")
    above = lines[filled[first - 1]].lower() if first else ""
    header = _cells(above, separator if separator and separator in above else _separator(above))
    rows, header, labels = _without_text(rows, header, separator)
    try:
        values = np.loadtxt(rows, delimiter=separator, quotechar='"', ndmin=2)
    except ValueError as error:
        raise PacerError(_first_fault(rows, numbers, separator) or str(error)) from error
    table = Table(values, numbers, header, labels)
    for column, usable in enumerate((np.abs(values) <= _LARGEST).T):
        table.refuse(~usable, column, f"{{}} in column {column + 1} is not a usable number")
    return table


def _grouped_by_points(rows: list[str], numbers: Ints) -> int | None:
    """The first line with a point, if all points stand as in 1.150."""
    if any("." in re.sub(r"(?<![\d.])[1-9]\.\d{3}(?![\d.eE])", "", row) for row in rows):
        return None
    return next((int(number) for row, number in zip(rows, numbers, strict=True) if "." in row), None)


def _without_text(rows: list[str], header: list[str], separator: str | None) -> tuple[list[str], list[str], list[str]]:
    """The rows and header without the headed columns that hold no number, and the class names among those."""
    first = _cells(rows[0], separator)
    if not header or (len(first) >= len(header) and all(map(_NUMBER.fullmatch, first))):
        return rows, header, []
    grid = [_cells(row, separator) for row in rows]
    width = max(map(len, grid))
    if (unheaded := width - len(header)) not in (0, 1):  # A data frame's index has no heading.
        return rows, header, []
    grid = [cells + [""] * (width - len(cells)) for cells in grid]
    texts = [place for place in range(unheaded, width) if not any(re.match(r"[-+.]?\d", row[place]) for row in grid)]
    named = next((place for place in texts if _LABEL_HEADING.fullmatch(_plain(header[place - unheaded]))), None)
    quote = '"' if separator else ""
    kept = [place for place in range(width) if place not in texts]
    return (
        [(separator or " ").join(quote + cells[place] + quote for place in kept) for cells in grid],
        [header[place - unheaded] for place in kept if place >= unheaded],
        [] if named is None else [unicodedata.normalize("NFC", cells[named]) for cells in grid],
    )


def _plain(heading: str) -> str:
    return re.sub("[^a-z0-9]", "", heading.lower())


def _is_row(line: str) -> bool:
    """Mostly numbers, so that a row with a bad cell is refused and not taken for a title."""
    cells = re.split(r'[\s,;|"]+', line[:_LONGEST_ROW].strip('"'))
    return sum(bool(_NUMBER.fullmatch(cell)) or cell.lower() == "nan" for cell in cells) > max(len(cells) / 2, 2)


def _separator(row: str) -> str | None:
    """None stands for any run of spaces."""
    return next((mark for mark in ";\t|," if mark in row), None)


def _cells(line: str, separator: str | None) -> list[str]:
    cells = next(csv.reader([line[:_LONGEST_ROW]], delimiter=separator)) if separator else line[:_LONGEST_ROW].split()
    return [cell.strip(' \t"') for cell in cells]


def _first_fault(rows: list[str], numbers: Ints, separator: str | None) -> str | None:
    width = len(_cells(rows[0], separator))
    for row, number in zip(rows, numbers, strict=True):
        cells = _cells(row, separator)
        for cell in cells:
            if not _NUMBER.fullmatch(cell):
                return f"line {number}: {cell[:40]!r} is not a plain number"
        if len(cells) != width:
            return f"line {number}: it has {len(cells)} columns, and line {numbers[0]} has {width}"
    return None
