"""Output that appears whole or not at all."""

import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from exporters.signatures import check_replaceable, in_the_way, output_in, seal
from tracks.errors import PacerError, writing_to


@contextmanager
def scratch_for(folder: Path) -> Iterator[Path]:
    """An empty folder on the same disk, so that moving is renaming. Its parent is scratch too."""
    folder = folder.resolve()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise PacerError(f"{nearest} is a file, where a folder is needed")
    if not os.access(nearest, os.W_OK):
        raise PacerError(f"{nearest} may not be written to; write somewhere else")
    with writing_to(folder), TemporaryDirectory(prefix=".pacer-", dir=nearest) as scratch:
        (new := Path(scratch, "new")).mkdir()
        yield new


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def move_in(scratch: Path, folder: Path, dropped: Collection[str] = ()) -> None:
    """Move the scratch folder's files over those of `folder`, and delete the dropped ones. A fault undoes it all."""
    names = files_in(scratch)
    for source in scratch.rglob("*"):
        target = folder / source.relative_to(scratch)
        if target.exists() and not (target.is_dir() if source.is_dir() else target.is_file()):
            raise in_the_way(target)
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)

        if len(names) > 1 or dropped:  # One file is replaced in one step.
            for name in (*names, *dropped):
                if (folder / name).exists():
                    move(folder / name, scratch.parent / "old" / name)
        for name in names:
            move(scratch / name, folder / name)
        undo.pop_all()
    for place in sorted({parent for name in dropped for parent in Path(name).parents[:-1]}, reverse=True):
        if not (folder / place).is_symlink() and not any((folder / place).iterdir()):
            (folder / place).rmdir()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block succeeds. They replace only their own kind."""
    with scratch_for(folder) as scratch:
        yield scratch
        for name in files_in(scratch):
            check_replaceable(folder / name, output_in(scratch / name))
        move_in(scratch, folder)


def write_file(path: Path, text: str) -> None:
    with staged(path.parent) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")


def write_zip(path: Path, folder: Path) -> None:
    with staged(path.parent) as scratch, zipfile.ZipFile(scratch / path.name, "w") as archive:
        for name in files_in(folder):
            archive.write(folder / name, name, zipfile.ZIP_STORED if name.endswith(".jpg") else zipfile.ZIP_DEFLATED)
        archive.comment = seal(archive)
