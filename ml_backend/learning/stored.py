"""Storing a small model as a versioned .npz file."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from tracks.errors import PacerError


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
