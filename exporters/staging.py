"""Output that appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracks.errors import PacerError
from tracks.faults import writing_to


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block succeeds. Other files there are left alone."""
    folder = folder.resolve()
    # On the same disk, so that moving is renaming.
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise PacerError(f"{nearest} is a file, where a folder is needed")
    if not os.access(nearest, os.W_OK):
        raise PacerError(f"{nearest} may not be written to; write somewhere else")
    with writing_to(folder), TemporaryDirectory(prefix=".pacer-", dir=nearest) as scratch:
        yield Path(scratch)
        moves = {path: folder / path.relative_to(scratch) for path in sorted(Path(scratch).rglob("*"))}
        for source, target in moves.items():
            if target.exists() and not (target.is_dir() if source.is_dir() else target.is_file()):
                raise PacerError(f"{target} is in the way; move it, or write somewhere else")
        for source, target in moves.items():
            if source.is_file():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)


def write_file(path: Path, text: str) -> None:
    with staged(path.parent) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")
