"""Output that appears whole or not at all, and replaces only a file that Pacer wrote, as told by its content."""

import hashlib
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory

from tracks.errors import PacerError, writing_to

DRAWN = "Drawn by Pacer"
"""The comment of a rendered video."""


class Output(Enum):
    PRELABELS = auto()
    ANNOTATIONS = auto()
    REPORT = auto()
    PLOT = auto()
    VIDEO = auto()
    ZIP = auto()


_HEADS = {
    Output.REPORT: rb'<!doctype html><html lang="en"><meta charset="utf-8">.*?"default-src \'none\'; style-src [^;>]*>',
    Output.PLOT: rb'<svg [^>]* role="img" aria-label="[^"]*" font-family="sans-serif" font-size="12">',
}


def check_replaceable(path: Path, by: Output | None) -> None:
    """A file gives way only to one of its own kind, and pre-labels also to annotations."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    old = output_in(path) if path.is_file() else None
    if old is Output.ANNOTATIONS and by is Output.PRELABELS:
        raise PacerError(f"{path} holds annotations, which pre-labels never replace; write somewhere else")
    if old is None or not (old is by or (old, by) == (Output.PRELABELS, Output.ANNOTATIONS)):
        raise in_the_way(path)


def in_the_way(path: Path) -> PacerError:
    return PacerError(f"{path} is in the way, and may hold other work; move it, or write somewhere else")


def output_in(path: Path) -> Output | None:
    with path.open("rb") as file:
        head = file.read(1000)
    if head.startswith(b'[\n{"data":'):
        return _tasks(path)
    if head[4:8] == b"ftyp":
        return Output.VIDEO if _comment(path) == DRAWN else None
    if head.startswith(b"PK"):
        return Output.ZIP if _is_sealed(path) else None
    return next((kind for kind, start in _HEADS.items() if re.match(start, head, re.DOTALL)), None)


def _tasks(path: Path) -> Output | None:
    """Label Studio's exports begin each task with its id, and no other program keeps to one task a line."""
    kind = Output.PRELABELS
    with path.open("rb") as file:
        for line in file:
            if line not in (b"[\n", b"]\n") and not (line.startswith(b'{"data":') and b'"meta":{"pacer":' in line):
                return None
            if b'"annotations":[' in line:
                kind = Output.ANNOTATIONS
    return kind


def _comment(video: Path) -> str | None:
    import av

    try:
        with av.open(str(video.absolute()), metadata_errors="replace") as container:
            return container.metadata.get("comment")
    except av.FFmpegError:
        return None


def seal(archive: zipfile.ZipFile) -> bytes:
    """A comment for the zip that stops fitting when an entry is added or changed."""
    entries = repr([(entry.filename, entry.CRC) for entry in archive.infolist()])
    return f"Pacer export {hashlib.sha256(entries.encode()).hexdigest()[:16]}".encode()


def _is_sealed(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == seal(archive)
    except zipfile.BadZipFile:
        return False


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
