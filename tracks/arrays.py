"""Names for the kinds of array in signatures, and tables of them."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Picture = NDArray[np.uint8]
"""(height, width, 3), RGB."""


class Table:
    """A base for dataclasses whose fields are parallel arrays or tables. An optional field may be None."""

    @property
    def columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        joins = {name: getattr(column, "joined", np.concatenate) for name, column in parts[0].columns.items()}
        return cls(**{name: join([getattr(part, name) for part in parts]) for name, join in joins.items()})

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns.items()})
