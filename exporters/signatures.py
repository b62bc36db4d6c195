"""Telling a single file that Pacer wrote from any other, by what it holds. Only the first kind is ever replaced."""

import hashlib
import re
import zipfile
from enum import Enum, auto
from pathlib import Path

from tracks.errors import PacerError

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
