"""Choosing the few scores that are distributed most like all, by the two-sample Kolmogorov-Smirnov statistic."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from importers.scores import SCORE, read_scores
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError

ALPHA = 0.01
_COEFFICIENT = 1.63
"""c(ALPHA) as tables print it. Unrounded it is 1.6276."""


def quantile_sample(scores: Floats, count: int) -> Ints:
    """The sorted indices of the `count` scores with the least Kolmogorov-Smirnov distance to all.

    Where a share p of all scores lies at or below some value, the gap there is least if round(p * count) of the chosen
    do. The middles of `count` equal slices of the sorted scores achieve that at every value at once.
    """
    middles = (2 * np.arange(count) + 1) * len(scores) // (2 * count)
    return np.sort(np.argsort(scores, kind="stable")[middles])


def ks_statistic(some: Floats, everything: Floats) -> float:
    """The largest gap between the two cumulative distributions."""
    values = np.union1d(some, everything)
    one, other = (np.searchsorted(np.sort(each), values, side="right") / len(each) for each in (some, everything))
    return float(np.abs(one - other).max())


def critical_value(one_count: int, other_count: int) -> float:
    """Above this statistic, two independent samples of these sizes differ at the level ALPHA."""
    return _COEFFICIENT * math.sqrt((one_count + other_count) / (one_count * other_count))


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
    chosen = quantile_sample(table.values, count)
    header, rows = table.sheet.header, list(map(table.row, chosen))
    if SCORE not in table.columns:
        header = [*header, SCORE]
        rows = [[*row, f"{score:g}"] for row, score in zip(rows, table.values[chosen], strict=True)]
    distance = ks_statistic(table.values[chosen], table.values)
    return Sample(header, rows, total, distance, critical_value(total, count), table.notes)
