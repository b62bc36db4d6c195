"""The exports that a folder holds, each one set of files, and how a new one takes its place among them.

An export replaces the earlier one of its kind that has any of its sequences. Others stay, so none of their files may
change. A file is Pacer's to replace or delete only while it has the checksum on the folder's receipt.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from exporters.staging import Output, check_replaceable, files_in, in_the_way, move_in
from label_configs.layouts.mot import IDENTITIES, SEQINFO, SEQMAP
from tracks.errors import PacerError

RECEIPT = ".pacer-export.json"
_VERSION = 1
_SERIES = re.compile(r"\d+(\.jpg)|(groundtruth(?:_rect)?)(?:[._]\d+)?\.txt")
"""Files that are read together: a sequence's pictures, and its targets."""
_BY_FRAME = re.compile(r"\d+\.(jpg|png)|(gt|det)\.txt")
_WAY_OUT = "delete the earlier export, or write somewhere else"


class FileSet(msgspec.Struct):
    kind: str
    """The format, and for MOT whether it is truth, results or detections."""
    timelines: dict[str, str]
    """By sequence. See `timeline`."""
    files: dict[str, str]
    """Checksums, by path within the folder."""


class _Receipt(msgspec.Struct):
    version: int
    sets: list[FileSet]


def timeline(size_wh: Sequence[int], fps: float, frame_count: int) -> str:
    """Files that count the same frames and pixels have the same one."""
    return f"{size_wh[0]}x{size_wh[1]}, {frame_count} frames at {fps:g}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_receipt(folder: Path) -> list[FileSet]:
    """The sets, without the files and sequences that have been deleted since."""
    if not (path := folder / RECEIPT).exists():
        return []
    try:
        receipt = msgspec.json.decode(path.read_bytes(), type=_Receipt)
    except msgspec.DecodeError as error:
        raise PacerError(f"{path} is damaged; {_WAY_OUT}") from error
    if receipt.version != _VERSION:
        raise PacerError(f"{path} is in Pacer's format {receipt.version}, and this Pacer reads {_VERSION}")
    for one in receipt.sets:
        inside = (name for name in one.files if not name.startswith("/") and ".." not in name.split("/"))
        one.files = {name: one.files[name] for name in inside if (folder / name).is_file()}
        present = {_sequence_of(name, one.timelines) for name in one.files if not _is_shared(name)}
        one.timelines = {name: frames for name, frames in one.timelines.items() if name in present}
    return [one for one in receipt.sets if not all(map(_is_shared, one.files))]


def _is_shared(file: str) -> bool:
    """Whether several exports may write it. Such files alone are no export any more."""
    return PurePosixPath(file).name in (SEQINFO, SEQMAP, IDENTITIES)


def _sequence_of(file: str, names: Collection[str]) -> str | None:
    """The sequence that a folder on its path is named after, or that its own name begins with."""
    *folders, last = PurePosixPath(file).parts
    starts = [last[: cut.start()] for cut in re.finditer("[._]", last)]
    return next((part for part in (*folders, *reversed(starts)) if part in names), None)


class Replacement:
    """Moves a new export into a folder that may hold earlier ones, or refuses before anything changes."""

    def __init__(self, folder: Path, earlier: Sequence[FileSet], kind: str, timelines: Mapping[str, str]) -> None:
        self._folder, self._kind, self._timelines = folder, kind, dict(timelines)
        self._staying: list[FileSet] = []
        self._replaced: list[FileSet] = []
        for one in earlier:
            is_apart = one.timelines and one.timelines.keys().isdisjoint(timelines)
            (self._staying if one.kind != kind or is_apart else self._replaced).append(one)
        if lost := [name for one in self._replaced for name in one.timelines if name not in timelines]:
            raise PacerError(f"{folder} holds the sequence {lost[0]}, which this export lacks; {_WAY_OUT}")

    @property
    def beside(self) -> list[str]:
        """The sequences of this kind that the folder keeps."""
        return [name for one in self._staying if one.kind == self._kind for name in one.timelines]

    def finish(self, scratch: Path, *, has_ids: bool) -> None:
        """Move the written files in. `has_ids` says that a table of identities would be taken for theirs."""
        new = {name: checksum(scratch / name) for name in files_in(scratch)}
        for name, content in new.items():
            self._check_overwriting(name, content)
        held = {name for one in self._staying for name in one.files}
        kept, dropped = {}, set()
        has_pictures = any(name.endswith(".jpg") for name in new)
        for one in self._replaced:
            for name in one.files.keys() - new.keys() - held:
                sequence = _sequence_of(name, one.timelines) or ""
                fits = one.timelines.get(sequence) == self._timelines.get(sequence)
                if name.endswith(".jpg") and fits and not has_pictures:
                    kept[name] = one.files[name]
                elif one.files[name] == checksum(self._folder / name):
                    dropped.add(name)
        for old in self._related(new, has_ids):
            if (name := old.relative_to(self._folder).as_posix()) not in new and name not in dropped:
                raise PacerError(f"{old} would be left among the new files; {_WAY_OUT}")

        for one in self._staying:
            one.files |= {name: new[name] for name in one.files.keys() & new.keys()}
        sets = [*self._staying, FileSet(self._kind, self._timelines, new | kept)]
        (scratch / RECEIPT).write_bytes(msgspec.json.encode(_Receipt(_VERSION, sets)))
        move_in(scratch, self._folder, dropped)

    def _check_overwriting(self, name: str, content: str) -> None:
        if not (path := self._folder / name).is_file() or (found := checksum(path)) == content:
            return
        if all(one.files.get(name) != found for one in (*self._replaced, *self._staying)):
            raise in_the_way(path)
        if name != SEQMAP and (other := next((one for one in self._staying if name in one.files), None)):
            raise PacerError(f"{path} would no longer fit the earlier export of {other.kind} there; {_WAY_OUT}")

    def _related(self, new: Collection[str], has_ids: bool) -> Iterator[Path]:
        """Files of the folder, whoever wrote them, that are wrong beside the new ones unless they are replaced."""
        paths = map(PurePosixPath, new)
        for place, kind in {(path.parent, kind) for path in paths if (kind := _series(path.name))}:
            yield from (old for old in (self._folder / place).glob("*") if _series(old.name) == kind)
        for one in self._replaced:
            for name in (name for name, frames in one.timelines.items() if frames != self._timelines[name]):
                yield from (old for old in (self._folder / name).glob("*/*") if _BY_FRAME.fullmatch(old.name))
        if has_ids and (self._folder / IDENTITIES).exists():
            yield self._folder / IDENTITIES


def _series(name: str) -> tuple[str | None, ...] | None:
    named = _SERIES.fullmatch(name)
    return named.groups() if named else None


def check_tasks_file(output: Path, inputs: Sequence[Path], content: Output) -> None:
    """`-o *.mp4`, with the file's name forgotten, must not cost a video, nor `-o export.json` people's work."""
    if output.exists() and any(given.exists() and output.samefile(given) for given in inputs):
        raise PacerError(f"{output} is an input; write the tasks somewhere else")
    if any(output.name in one.files for one in read_receipt(output.parent)):
        raise in_the_way(output)
    check_replaceable(output, content)
