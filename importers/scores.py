"""A table with a score for each camera or video, and perhaps the five conditions that add up to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from importers.sheets import Sheet, read_sheets, role_of, words
from tracks.arrays import Bools, Floats
from tracks.errors import PacerError, error_context

CONDITIONS = ("lighting", "resolution", "angle", "occlusion", "crowding")
SCORE, MEASURED, NAME = "score", "measured", "name"
_NAMES = {
    SCORE: "((total|location) )?scores?",
    "lighting": "light(ing)?( conditions?)?",
    "resolution": "resolution",
    "angle": "((recording|camera) )?angle",
    "occlusion": "occlusions?",
    "crowding": "((no|number) )?(of )?crowd(ed|ing|s)?( videos)?",
    MEASURED: MEASURED,
    NAME: "name|camera|video|location",
}
_role = partial(role_of, _NAMES)
_RECORD = re.compile(" ?".join(rf"{name[0]}(\d)" for name in CONDITIONS), re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d{1,15}([.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Scores:
    sheet: Sheet
    columns: dict[str, int]
    values: Floats
    """The score that counts, for each row."""
    notes: list[str]

    def row(self, index: int) -> list[str]:
        """As written, but with the score that counts."""
        cells, column = list(self.sheet.rows[index]), self.columns.get(SCORE)
        if column is not None and _number(cells[column]) != self.values[index]:
            cells[column] = f"{self.values[index]:g}"
        return cells


def record(grades: Sequence[int]) -> str:
    """The `measured` cell, like L4 R3 A5 O2 C1. It tells later which cells of its row a person changed."""
    return " ".join(f"{name[0].upper()}{grade}" for name, grade in zip(CONDITIONS, grades, strict=True))


def read_scores(path: Path) -> Scores:
    with error_context(path.name):
        found = [(sheet, _columns(sheet)) for sheet in read_sheets(path, _role)]
        found = [(sheet, columns) for sheet, columns in found if SCORE in columns or columns.keys() >= {*CONDITIONS}]
        if not found:
            raise PacerError(f"it needs a column `{SCORE}`, or the columns {', '.join(CONDITIONS)}")
        if len(found) > 1:
            raise PacerError(f"the sheets {found[0][0].title!r} and {found[1][0].title!r} both have scores; keep one")
        ((sheet, columns),) = found
        if not sheet.rows:
            raise PacerError("it has no rows below its header")
        notes = [f"line {line} is taken for a summary, and left out" for line, _ in sheet.summaries]
        return Scores(sheet, columns, _values(sheet, columns, notes), notes)


def _columns(sheet: Sheet) -> dict[str, int]:
    """A column that has exactly the role's name comes before others that fit."""
    columns = {}
    for role in _NAMES:
        fitting = [index for index, name in enumerate(sheet.header) if _role(name) == role]
        fitting = [index for index in fitting if words(sheet.header[index]) == role] or fitting
        if len(fitting) > 1 and role != NAME:
            one, other = (sheet.header[index] for index in fitting[:2])
            raise PacerError(f"columns {one!r} and {other!r} could both be the {role}; rename one")
        if fitting:
            columns[role] = fitting[0]
    return columns


@lru_cache(maxsize=4096)
def _number(cell: str) -> float:
    """NaN if it is none, or could be two."""
    cell = cell.removeprefix("'").replace("\N{MINUS SIGN}", "-")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) else np.nan


def _numbers(sheet: Sheet, column: int | None, highest: float | None = None) -> Floats:
    """NaN where empty. With `highest`, they are grades from 0."""
    cells = sheet.column(column)
    numbers = np.array(list(map(_number, cells)))
    bad = np.isnan(numbers) if highest is None else ~((numbers >= 0) & (numbers <= highest))
    if any("," in cell for cell in cells):  # Beside a decimal comma, a point may group thousands.
        bad |= [bool(_THOUSANDS.fullmatch(cell.replace(".", ","))) for cell in cells]
    for row in np.flatnonzero(bad):
        if cells[row] and column is not None:
            wanted = "a plain number like 17 or 17.5" if highest is None else f"a grade from 0 to {highest}"
            raise PacerError(
                f"line {sheet.lines[row]}: {cells[row][:40]!r} in {sheet.header[column]!r} is not {wanted}"
            )
    return numbers


def _values(sheet: Sheet, columns: dict[str, int], notes: list[str]) -> Floats:
    """Whichever a person corrected counts: a condition, or the total."""

    def refuse(rows: Bools, cause: str) -> None:
        for row in np.flatnonzero(rows)[:1]:
            raise PacerError(f"line {sheet.lines[row]}: {cause.format(stated[row], sums[row])}")

    stated, cells = _numbers(sheet, columns.get(SCORE)), sheet.column(columns.get(MEASURED))
    records = {cell: found.groups() for cell in set(cells) if (found := _RECORD.fullmatch(cell))}
    measured = np.array([records.get(cell, [np.nan] * len(CONDITIONS)) for cell in cells], dtype=float)
    grades = measured
    # Another table may use these names for something else, such as 1080p.
    graded = (any(0 <= _number(cell) <= 5 for cell in sheet.column(columns.get(role))) for role in CONDITIONS)
    if records or all(graded):
        written = np.column_stack([_numbers(sheet, columns.get(role), highest=5) for role in CONDITIONS])
        grades = np.where(np.isnan(written), measured, written)
    sums, measured_sums = grades.sum(axis=1), measured.sum(axis=1)
    refuse(np.isnan(stated) & np.isnan(sums), "it has no score; give one, or delete the row")
    differs = np.abs(stated - sums) > 1e-6
    # A score that no whole grades add up to, on a table that mostly disagrees, has a formula of its own.
    if not records and differs.mean() > 0.5 and ((stated % 1 > 0) | (stated > 5 * len(CONDITIONS))).any():
        notes.append("the scores are not the sums of the five conditions, and are taken as they are")
        return np.where(np.isnan(stated), sums, stated)

    stale = differs & (stated == measured_sums)
    refuse(
        differs & ~stale & (grades != measured).any(axis=1),
        "the score is {:g}, and the five conditions add up to {:g}; correct one, or empty the score to use their sum",
    )
    if stale.any():
        notes.append(f"rows with a corrected condition count with their new sum ({stale.sum():,})")
    return np.where(stale | np.isnan(stated), sums, stated)
