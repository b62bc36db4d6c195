"""Detections grouped by target, held so that all groups can be worked on at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ml_backend.vision.tracking.scene import Scene
from tracks.arrays import Floats, Ints

_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Tracklets:
    rows: Ints
    """(N,) rows of the scene, chain after chain, each in order of time."""
    owner: Ints
    """(N,) the chain that each belongs to."""
    starts: Ints
    """(C,) where each chain starts in `rows`."""

    @classmethod
    def of(cls, scene: Scene, rows: Ints, names: Ints) -> Self:
        """Rows that share a name form a chain. Of two on one sample, it keeps the more confident."""
        order = np.lexsort((-scene.scores[rows], scene.samples[rows], names))
        rows, names = rows[order], names[order]
        kept = (np.diff(names, prepend=-1) != 0) | (np.diff(scene.samples[rows], prepend=-1) != 0)
        _, starts, owner = np.unique(names[kept], return_index=True, return_inverse=True)
        return cls(rows[kept], owner, starts)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def first(self) -> Ints:
        return self.rows[self.starts]

    @property
    def last(self) -> Ints:
        return self.rows[np.append(self.starts[1:], len(self.rows)) - 1]

    def sum(self, values: Floats) -> Floats:
        """From a value per row to a total per chain."""
        return np.add.reduceat(values, self.starts, axis=0)


def pairs_within(earlier: Floats, later: Floats, shortest: float, longest: float) -> Iterator[tuple[Ints, Ints]]:
    """All (i, j) with `later[j] - earlier[i]` between the two bounds, in batches so that memory stays flat."""
    order = np.argsort(later, kind="stable")
    starts = np.searchsorted(later[order], earlier + shortest)
    counts = np.searchsorted(later[order], earlier + longest, side="right") - starts
    batches = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(earlier)), batches):
        shift = np.repeat(starts[rows] + counts[rows] - np.cumsum(counts[rows]), counts[rows])
        yield np.repeat(rows, counts[rows]), order[np.arange(len(shift)) + shift]
