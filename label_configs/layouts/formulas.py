"""Keeping a spreadsheet from running a cell of a CSV file as a formula."""

import re

# A spreadsheet that expects another separator starts a cell after a semicolon too.
_CELL_START = r'((?:^|;)[ "]*)'
_FORMULA = r"(?='*[-=+@\uff0d\uff1d\uff0b\uff20])"
_UNGUARDED, _GUARDED = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")
_NEGATIVE = re.compile(r"-\d+([.,]\d+)?")


def escape_formula(cell: str) -> str:
    """With an apostrophe before what would be a formula."""
    return _UNGUARDED.sub(r"\1'", cell) if _UNGUARDED.search(cell) and not _NEGATIVE.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    return _GUARDED.sub(r"\1", cell) if "'" in cell else cell
