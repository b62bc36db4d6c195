"""Files that Label Studio serves from its own disk: those in or below the folder of a Local Storage."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioError
from tracks.errors import PacerError

_STORAGES = "/api/storages/localfiles/"
_TRIED_FILES = 20
"""Of a folder, to tell whether it is served. Each costs a request."""


def local_route(file: PurePosixPath) -> str:
    """`file` is relative to the local files root, here and below."""
    return f"/data/local-files/?d={quote(str(file))}"


def by_folder(files: Iterable[PurePosixPath]) -> dict[PurePosixPath, list[PurePosixPath]]:
    """A folder comes before those below it, which its storage would cover."""
    folders: dict[PurePosixPath, list[PurePosixPath]] = {}
    for file in sorted(set(files), key=lambda file: (file.parent.parts, file.name)):
        folders.setdefault(file.parent, []).append(file)
    return folders


def is_served(studio: Studio, file: PurePosixPath) -> bool:
    # Label Studio reads a whole file to answer for one byte of it, unless it may answer "not modified".
    headers = {"If-None-Match": "*", "Range": "bytes=0-0"}
    with studio.session.stream("GET", local_route(file), headers=headers) as response:
        return response.is_success or response.status_code == 304


def unserved(studio: Studio, files: Iterable[PurePosixPath]) -> Iterator[PurePosixPath]:
    """Among the first files of each folder."""
    return (file for some in by_folder(files).values() for file in some[:_TRIED_FILES] if not is_served(studio, file))


def obstacle(root: Path | None, file: PurePosixPath) -> str | None:
    """Why no storage can be added that serves the file."""
    if not file.parent.parts:
        return "Label Studio serves nothing that lies in LOCAL_FILES_DOCUMENT_ROOT itself; use a folder below it"
    if root is None:
        return "set LOCAL_FILES_DOCUMENT_ROOT as in Label Studio, so that Pacer can add a Local Storage"
    if ".." in file.parts or not Path(os.path.realpath(root / file.parent)).is_relative_to(root):
        return "its folder lies outside LOCAL_FILES_DOCUMENT_ROOT"
    return None


class LocalStorages:
    """Of one project."""

    def __init__(self, studio: Studio, project: int, root: Path | None) -> None:
        self._studio, self._project, self._root = studio, project, root
        listed = studio.session.json("GET", _STORAGES, params={"project": project})
        self._folders = {Path(each["path"]) for each in listed if each["path"]}

    def cover(self, files: Sequence[PurePosixPath]) -> Path | None:
        """Have Label Studio serve these files of one folder. Returns the folder if it got a storage for that.

        A storage shows the whole folder to the project's members, so one that serves none of the files is removed.
        """
        first = files[0]
        if self._root and not self._folders.isdisjoint((self._root / first).parents):
            return None
        if cause := obstacle(self._root, first):
            if self._serves(files):
                return None
            raise PacerError(cause)
        assert self._root
        folder = self._root / first.parent
        fields = {"project": self._project, "path": str(folder), "title": "Pacer", "use_blob_urls": True}
        try:
            storage = self._studio.session.json("POST", _STORAGES, json=fields)
        except StudioError as error:
            if error.status in (400, 403) and self._serves(files):
                return None
            raise
        if not self._serves(files):
            self._studio.session.json("DELETE", f"{_STORAGES}{storage['id']}")
            raise PacerError("Label Studio finds no such file under its LOCAL_FILES_DOCUMENT_ROOT")
        self._folders.add(folder)
        return folder

    def _serves(self, files: Sequence[PurePosixPath]) -> bool:
        return any(is_served(self._studio, file) for file in files[:_TRIED_FILES])
