"""Named arrays: joining tables of them, and storing a small model as a versioned .npz file."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tracks.errors import PacerError

Table = TypeVar("Table")


def concatenated(parts: Sequence[Table]) -> Table:
    """The rows of dataclasses whose fields are parallel arrays."""
    return type(parts[0])(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def packed(version: int, arrays: dict[str, Any]) -> bytes:
    np.savez(file := io.BytesIO(), format=version, allow_pickle=False, **arrays)
    return file.getvalue()


def unpacked(path: Path, version: int) -> dict[str, np.ndarray]:
    """Of this format or an earlier one."""
    with np.load(path) as stored:
        if stored["format"] > version:
            raise PacerError(
                f"{path} has format {stored['format']}, and this Pacer reads up to {version}; withdraw it with"
                " `pacer rollback`, and learn it again"
            )
        return dict(stored)
