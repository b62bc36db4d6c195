"""Tables with named columns, from CSV or a spreadsheet, as people save them."""

import csv
import datetime
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

from importers.files import count_lines, read_bytes
from label_configs.layouts.formulas import unescape_formula
from tracks.errors import PacerError
from tracks.limits import MAX_FILE_BYTES
from tracks.race import plain

MAX_BYTES = 100 << 20
MAX_CELLS = 20_000_000
MAX_ROWS = 2_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 40

Known = Callable[[str], object]
"""Whether a column's name means something to the reader."""


@dataclass(frozen=True)
class Sheet:
    title: str
    """Empty unless the workbook has several tables."""
    header: list[str]
    rows: list[list[str]]
    """Each as long as the header."""
    lines: list[int]
    summaries: list[tuple[int, list[str]]]
    """The line and cells of each row that is left out as it starts with a word like Total."""

    def with_rows(self, more: list[tuple[int, list[str]]]) -> "Sheet":
        both = sorted([*zip(self.lines, self.rows, strict=True), *more])
        return replace(self, rows=[row for _, row in both], lines=[line for line, _ in both])

    def column(self, index: int | None) -> list[str]:
        return ["" if index is None else row[index] for row in self.rows]

    def find(self, name: str) -> int | None:
        return next((index for index, each in enumerate(self.header) if plain(each) == plain(name)), None)


def read_sheets(path: Path, known: Known) -> list[Sheet]:
    """The header is the row near the top with the most known names. A sheet without one is left out."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise PacerError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
    content = read_bytes(path)
    grids = _workbook(content) if path.suffix.lower() in _WORKBOOKS else [("", _csv(content, known))]
    sheets = [sheet for title, grid in grids if (sheet := _sheet(title, grid, known))]
    return sheets if len(sheets) > 1 else [replace(one, title="") for one in sheets]


def words(header: str) -> str:
    """`cumulativeTime_5k` as `cumulative time 5k`."""
    return plain(re.sub(r"(?<=[a-z]{2})(?=[A-Z0-9])", " ", header).replace("#", " no "))


def role_of(patterns: Mapping[str, str], heading: str) -> str | None:
    """The first role whose regular expression fits the heading's `words`."""
    return next((role for role, pattern in patterns.items() if re.fullmatch(pattern, words(heading))), None)


def _csv(content: bytes, known: Known) -> list[list[str]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PacerError(f'line {line} is not UTF-8 text; save the table as "CSV UTF-8" or as XLSX') from error
    if count_lines(text) > MAX_ROWS or max(map(text.count, _SEPARATORS)) > MAX_CELLS:
        raise PacerError(f"it has more than the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)

    def fit(separator: str) -> tuple[int, int]:
        return max(((_known(row, known), len(row)) for row in islice(rows(separator), _TITLE_ROWS)), default=(0, 0))

    try:
        return list(rows(max(_SEPARATORS, key=fit)))
    except csv.Error as error:
        raise PacerError(f"it cannot be read as CSV ({error}); check that every quote is closed") from error


def _workbook(content: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as parts:
                if sum(part.file_size for part in parts.filelist) > MAX_FILE_BYTES:
                    raise PacerError(f"it unpacks to more than the limit of {MAX_FILE_BYTES >> 20:,} MB")
        book, cells = CalamineWorkbook.from_filelike(io.BytesIO(content)), 0
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            if (cells := cells + (sheet.total_height + 1) * (sheet.total_width + 1)) > MAX_CELLS:
                raise PacerError(f"with sheet {title!r} it has more than the limit of {MAX_CELLS:,} cells")
            yield title, [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise PacerError(f"it cannot be read as a spreadsheet ({error})") from error


def _text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def _known(row: Iterable[str], known: Known) -> int:
    return sum(bool(known(cell)) for cell in islice(row, 500) if 0 < len(cell) < 60)


def summary_word(row: Sequence[str]) -> str | None:
    word = next(filter(None, row)).lower().rstrip(":")
    return word if word in ("total", "sum", "summe", "average", "mean") else None


def _joined(upper: Sequence[str], lower: Sequence[str], known: Known) -> list[str] | None:
    """The header, if it has two rows: `5K` and `10K`, each over its own `Time` and `Pace`."""
    repeated = {name for name, count in Counter(lower).items() if name and count > 1}
    if _known(upper, known) < 2 or not _known(repeated, known) or re.search(r"\d", "".join(lower)):
        return None
    header, group = [], ""
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group = above or group
        header.append(f"{group} {name}".strip() if name in repeated else above or name)
    return header


def _sheet(title: str, grid: Sequence[list[str]], known: Known) -> Sheet | None:
    cleaned = ([unescape_formula(unicodedata.normalize("NFC", " ".join(cell.split()))) for cell in row] for row in grid)
    filled = [(line, row) for line, row in enumerate(cleaned, 1) if any(row)]
    fits = [(_known(row, known), sum(map(bool, row))) for _, row in filled[:_TITLE_ROWS]]
    if not fits or not max(fits)[0]:
        return None
    place = fits.index(max(fits))
    header = filled[place][1]
    for top in (place - 1, place):
        if 0 <= top < len(filled) - 1 and (joined := _joined(filled[top][1], filled[top + 1][1], known)):
            header, place = joined, top + 1
            break
    if len(header) * len(filled) > MAX_CELLS:
        raise PacerError(f"it has more than the limit of {MAX_CELLS:,} cells")
    # Printed results repeat their header on each page, and have headings and footers of one cell.
    least = 2 if fits[place][1] > 3 else 1
    body = [(line, row) for line, row in filled[place + 1 :] if row != header]
    summaries = [(line, _padded(row, len(header))) for line, row in body if summary_word(row)]
    body = [(line, row) for line, row in body if not summary_word(row)]
    body = [(line, row) for line, row in body if sum(map(bool, row)) >= least or re.fullmatch(r"\w?\d+", max(row))]
    for line, row in body:
        if any(row[len(header) :]):
            raise PacerError(f"line {line} has more cells than the header; put quotes around a cell with a separator")
    return Sheet(title, header, [_padded(row, len(header)) for _, row in body], [line for line, _ in body], summaries)


def _padded(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]
