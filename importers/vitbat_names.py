"""The file that names the numbers in ViTBAT's matrices."""

import csv
import io
import re
from collections.abc import Mapping

from tracks.annotation import SPAN_LABELS, is_label
from tracks.errors import PacerError
from tracks.formulas import unguarded
from tracks.track import Shape
from tracks.vitbat import NAMES_COLUMNS, Named

Names = Mapping[tuple[Named, int], str]

_START = re.compile(rf'^[ \t"]*(?:{"|".join([*Named, *NAMES_COLUMNS])})[ "]*([,;\t|])', re.IGNORECASE | re.MULTILINE)
"""The header or the first row, up to its separator."""


def read_names(text: str) -> Names:
    if not (start := _START.search(text)):
        raise PacerError(f"it needs the columns {', '.join(NAMES_COLUMNS)}")
    rows = csv.reader(io.StringIO(text[start.start() :], newline=None), delimiter=start[1], skipinitialspace=True)
    header, names = list(NAMES_COLUMNS), dict[tuple[Named, int], str]()
    try:
        for row in rows:
            cells = [" ".join(cell.split()) for cell in row]
            if set(NAMES_COLUMNS) <= {cell.lower() for cell in cells}:
                header = [cell.lower() for cell in cells]
            elif any(cells[len(header) :]):
                raise PacerError(f"it has more than {len(header)} cells; put a name with {start[1]!r} in quotes")
            elif any(cells) and not re.match(r"#(?![A-Z])", cells[0]):
                key, name = _entry(*(dict(zip(header, cells, strict=False)).get(each, "") for each in NAMES_COLUMNS))
                if names.setdefault(key, name) != name:
                    raise PacerError(f"{key[0]} {key[1]} has two names")
    except (PacerError, csv.Error) as error:
        raise PacerError(f"line {len(text[: start.start()].splitlines()) + rows.line_num}: {error}") from error
    return names


def _entry(kind: str, number: str, name: str) -> tuple[tuple[Named, int], str]:
    if (kind := kind.lower()) not in tuple(Named):
        raise PacerError(f"the kind {kind[:40]!r} is none of {', '.join(Named)}")
    if not (whole := re.fullmatch(r"(\d{1,15})([.,]0*)?", number)):
        raise PacerError(f"{number[:40]!r} is not a whole number")
    if re.search(r"[\x00-\x1f\ufffd-\uffff]", name):
        raise PacerError("a name is not plain text; save the file as UTF-8")
    if kind == Named.SHAPE and name.lower() not in tuple(Shape):
        raise PacerError(f"a shape is one of {', '.join(Shape)}")
    if kind in (Named.BEHAVIOUR, Named.GROUP_BEHAVIOUR) and is_label(name, *SPAN_LABELS):
        raise PacerError(f"{name} has a meaning of its own on Pacer's timeline; give the behaviour another name")
    return (Named(kind), int(whole[1])), unguarded(name)
