"""Extreme clicking: a box from an object's top, bottom, left and right point, clicked in any order."""

from itertools import permutations

import numpy as np

from tracks.arrays import Floats

_SLACK = 0.1
"""How far a point may lie from its side of the box, as a share of the box."""


def fours(xy: Floats) -> list[int]:
    """Where each object's four points start among (N, 2) points in the order of clicking.

    Stray points are passed over: it is the choice with the most boxes and, among those, the least area.
    """
    best: list[tuple[int, float, list[int]]] = [(0, 0.0, [])] * 4
    for stop in range(4, len(xy) + 1):
        best.append(best[-1])
        if _touch_all_sides(four := xy[stop - 4 : stop]):
            count, less_area, starts = best[stop - 4]
            best[-1] = max(best[-1], (count + 1, less_area - float(np.ptp(four, axis=0).prod()), [*starts, stop - 4]))
    return best[-1][2]


def _touch_all_sides(four: Floats) -> bool:
    """Whether each side of their box has a point of its own."""
    low, high = four.min(axis=0), four.max(axis=0)
    near = np.hstack([four - low, high - four]) <= np.tile(_SLACK * (high - low), 2)
    return bool((high > low).all()) and any(near[range(4), sides].all() for sides in permutations(range(4)))
