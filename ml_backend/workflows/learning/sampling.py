"""What to label first: the rows of a table whose scores stand for the whole."""

from dataclasses import dataclass
from pathlib import Path

from importers.scores import SCORE, read_scores
from ml_backend.learning.sampling import choose, critical_value, statistic
from tracks.errors import PacerError


@dataclass(frozen=True)
class Sample:
    header: list[str]
    rows: list[list[str]]
    """In the table's order."""
    total: int
    statistic: float
    critical: float
    notes: list[str]


def sample(path: Path, count: int) -> Sample:
    table = read_scores(path)
    total = len(table.values)
    if not 1 <= count <= total:
        raise PacerError(f"--count must be from 1 to {total:,}, the number of rows in {path.name}")
    chosen = choose(table.values, count)
    header, rows = table.sheet.header, list(map(table.row, chosen))
    if SCORE not in table.columns:
        header = [*header, SCORE]
        rows = [[*row, f"{score:g}"] for row, score in zip(rows, table.values[chosen], strict=True)]
    distance = statistic(table.values[chosen], table.values)
    return Sample(header, rows, total, distance, critical_value(total, count), table.notes)
