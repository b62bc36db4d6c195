"""A detector's dense output: a box at every cell, for objects of any class or of none."""

from dataclasses import dataclass
from typing import Self

from tracks.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Cells:
    xyxy: Floats
    """(N, 4), pixels."""
    logits: Floats
    """(N,) of the likeliest class."""

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.xyxy[rows], self.logits[rows])
