"""Choosing the few scores that are distributed most like all, by the two-sample Kolmogorov-Smirnov statistic."""

import math

import numpy as np

from tracks.arrays import Floats, Ints

ALPHA = 0.01
_COEFFICIENT = 1.63
"""c(ALPHA) as tables print it. Unrounded it is 1.6276."""


def choose(scores: Floats, count: int) -> Ints:
    """The places, rising, of `count` scores that no other choice beats.

    Where a share p of all scores lies at or below some value, the gap there is least if round(p * count) of the chosen
    do. The middles of `count` equal slices of the sorted scores achieve that at every value at once.
    """
    middles = (2 * np.arange(count) + 1) * len(scores) // (2 * count)
    return np.sort(np.argsort(scores, kind="stable")[middles])


def statistic(some: Floats, everything: Floats) -> float:
    """The largest gap between the two cumulative distributions."""
    values = np.union1d(some, everything)
    one, other = (np.searchsorted(np.sort(each), values, side="right") / len(each) for each in (some, everything))
    return float(np.abs(one - other).max())


def critical_value(one_count: int, other_count: int) -> float:
    """Above this statistic, two independent samples of these sizes differ at the level ALPHA."""
    return _COEFFICIENT * math.sqrt((one_count + other_count) / (one_count * other_count))
