"""Reading users' files within limits, from a folder or a zip alike. Nothing is ever unpacked to disk."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tracks.errors import PacerError
from tracks.limits import MAX_BOXES, MAX_FILE_BYTES, MAX_ZIP_ENTRIES


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise PacerError(f"{path} is a folder, where a file is needed" if path.is_dir() else f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PacerError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20:,} MB")
    return path.read_bytes()


@dataclass(frozen=True)
class Files:
    """Text files by path. In a zip, paths start with the zip's own, as if it were a folder."""

    listed: list[PurePosixPath]
    """The files that the user named, or that lie in the folder or zip that they named."""
    has: Callable[[PurePosixPath], bool]
    read: Callable[[PurePosixPath], bytes]

    def text(self, path: PurePosixPath) -> str:
        text = self.read(path).decode("utf-8-sig", errors="replace")
        if count_lines(text) > MAX_BOXES:
            raise PacerError(f"it has more than the limit of {MAX_BOXES:,} lines")
        return text


def count_lines(text: str) -> int:
    """As `str.splitlines` ends them. A list of empty lines would take many times the memory of the text."""
    return sum(text.count(end) for end in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029" if end in text) - text.count("\r\n")


@contextmanager
def open_files(path: Path, suffixes: tuple[str, ...]) -> Iterator[Files]:
    """A single file, or those with these suffixes in a folder or a zip."""
    if not path.exists():
        raise PacerError(f"{path} does not exist")
    root = PurePosixPath(path.resolve().as_posix())

    def wanted(inner: PurePosixPath) -> bool:
        hidden = any(part.startswith((".", "__MACOSX")) for part in inner.parts)
        return inner.suffix.lower() in suffixes and not hidden

    if path.is_dir() or path.suffix.lower() != ".zip":
        inside = (PurePosixPath(file.relative_to(path).as_posix()) for file in path.rglob("*"))
        listed = sorted(root / inner for inner in inside if wanted(inner)) if path.is_dir() else [root]
        yield Files(listed, lambda file: Path(file).is_file(), lambda file: read_bytes(Path(file)))
        return
    with _zip_faults(path):
        archive = zipfile.ZipFile(path)
    with archive:
        if len(archive.filelist) > MAX_ZIP_ENTRIES:
            raise PacerError(f"{path.name} has more than the limit of {MAX_ZIP_ENTRIES:,} entries")
        named = ((PurePosixPath(entry.filename.replace("\\", "/").lstrip("/")), entry) for entry in archive.filelist)
        entries = {root / inner: entry for inner, entry in named if wanted(inner)}
        if sum(entry.file_size for entry in entries.values()) > MAX_FILE_BYTES:
            raise PacerError(f"the text in {path.name} unpacks to more than the limit of {MAX_FILE_BYTES >> 20:,} MB")

        def read(file: PurePosixPath) -> bytes:
            # Asking for the stated size keeps an entry that understates it from filling the memory, but only for these.
            if entries[file].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise PacerError(f"{path.name} is not packed in the usual way (Deflate); unpack it and give the folder")
            with _zip_faults(path), archive.open(entries[file]) as entry:
                return entry.read(entries[file].file_size + 1)

        yield Files(sorted(entries), entries.__contains__, read)


@contextmanager
def _zip_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise PacerError(f"{path.name} cannot be read as a zip: {error}") from error
