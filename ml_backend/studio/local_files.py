"""Files that Label Studio serves from its own disk: those in or below the folder of a project's Local Storage.

A `PurePosixPath` here is relative to the local files root.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from label_configs.roles import read_roles
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.media import local_name
from ml_backend.studio.session import StudioError, StudioUnavailable
from tracks.errors import PacerError

log = logging.getLogger(__name__)

_TRIED_FILES = 20
"""Of a folder, to tell whether it is served. Each costs a request."""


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
    """Those of one project. A storage shows its whole folder to the project's members, so each is as deep as can be."""

    def __init__(self, studio: Studio, project: int, root: Path | None) -> None:
        self._studio, self._project, self._root = studio, project, root
        self._folders = set(studio.storage_folders(project))
        self.added: list[Path] = []

    def share(self, paths: Sequence[Path]) -> dict[Path, str]:
        """The addresses at which Label Studio serves these files under the root, for those that it will."""
        assert self._root
        files = {path: PurePosixPath(path.relative_to(self._root)) for path in paths}
        self.serve(files.values())
        served = {path: file for path, file in files.items() if _is_served(self._studio, file)}
        return {path: self._studio.sub_path + _route(file) for path, file in served.items()}

    def serve(self, files: Iterable[PurePosixPath]) -> dict[str, list[PurePosixPath]]:
        """Add the storages that these files lack. A folder fails alone: returns the files that do, by cause."""
        failed = defaultdict[str, list[PurePosixPath]](list)
        for some in _by_folder(files):
            try:
                self._serve_folder(some)
            except StudioUnavailable:
                raise
            except PacerError as error:
                failed[str(error)] += some
        return failed

    def _serve_folder(self, files: Sequence[PurePosixPath]) -> None:
        def are_served() -> bool:
            return any(_is_served(self._studio, file) for file in files[:_TRIED_FILES])

        if self._root and not self._folders.isdisjoint((self._root / files[0]).parents):
            return
        if cause := obstacle(self._root, files[0]):
            if are_served():
                return
            raise PacerError(cause)
        assert self._root
        try:
            storage = self._studio.add_storage(self._project, folder := self._root / files[0].parent)
        except StudioError as error:
            if error.status in (400, 403) and are_served():
                return
            raise
        if not are_served():
            self._studio.delete_storage(storage)
            raise PacerError("Label Studio finds no such file under its LOCAL_FILES_DOCUMENT_ROOT")
        self._folders.add(folder)
        self.added.append(folder)


def serve_tasks_files(settings: Settings, studio: Studio, project: Json) -> list[str]:
    """Give the project a Local Storage for each folder that its tasks' files lie in. Returns notes."""
    if not (files := _tasks_by_file(project, studio.tasks(project["id"], include="id,data"))):
        return []
    storages = LocalStorages(studio, project["id"], settings.local_files_root)
    notes = [f"The editor cannot show {_first_of(some)}: {cause}." for cause, some in storages.serve(files).items()]
    if storages.added:
        notes.insert(
            0, f"Added a Local Storage for {_first_of(storages.added)}, so that the editor can show the files."
        )
    return notes


class StorageKeeper:
    """Runs `serve_tasks_files` whenever a project has got new tasks, so that they play however they were imported."""

    def __init__(self, settings: Settings, studio: Studio | None = None) -> None:
        self._settings, self._studio = settings, studio or Studio(settings)
        self._served: dict[int, object] = {}

    def update(self, project: int) -> None:
        """Costs one request while the project has the same tasks."""
        if (census := self._studio.census(project)) != self._served.get(project):
            for note in serve_tasks_files(self._settings, self._studio, self._studio.brief(project)):
                log.info("project %d: %s", project, note)
            self._served[project] = census


def unshown(settings: Settings, studio: Studio, project: Json, tasks: Sequence[Json]) -> dict[str, list[int]]:
    """For each cause, the tasks whose file the editor would not get. The first files of each folder are tried."""
    root, files, causes = settings.local_files_root, _tasks_by_file(project, tasks), defaultdict[str, list[int]](list)
    mend = f"Label Studio does not serve it; run `pacer connect {project['id']}`"
    for file in (file for some in _by_folder(files) for file in some[:_TRIED_FILES] if not _is_served(studio, file)):
        # Unlike that of Path, this raises nothing for a name that is too long.
        is_missing = root and not os.path.isfile(root / file)  # noqa: PTH113
        cause = obstacle(root, file) or ("it is missing under LOCAL_FILES_DOCUMENT_ROOT" if is_missing else mend)
        causes[cause] += files[file]
    for task, address in _addresses(project, tasks):
        if address.startswith("/") and os.path.isfile(address):  # noqa: PTH113
            causes["its address is a path on the disk; run `pacer track` with LOCAL_FILES_DOCUMENT_ROOT set"] += [task]
    return causes


def _route(file: PurePosixPath) -> str:
    return f"/data/local-files/?d={quote(str(file))}"


def _is_served(studio: Studio, file: PurePosixPath) -> bool:
    # Label Studio reads a whole file to answer for one byte of it, unless it may answer "not modified".
    headers = {"If-None-Match": "*", "Range": "bytes=0-0"}
    with studio.session.stream("GET", _route(file), headers=headers) as response:
        return response.is_success or response.status_code == 304


def _by_folder(files: Iterable[PurePosixPath]) -> Iterable[list[PurePosixPath]]:
    """A folder comes before those below it, which its storage would cover."""
    folders = defaultdict(list)
    for file in sorted(set(files), key=lambda file: (file.parent.parts, file.name)):
        folders[file.parent].append(file)
    return folders.values()


def _addresses(project: Json, tasks: Iterable[Json]) -> Iterator[tuple[int, str]]:
    """Task ids with what the config's tags show. Other fields of a task's data need no storage."""
    views = read_roles(project["label_config"]).views
    for task in tasks:
        for view in views:
            with suppress(PacerError):  # A task need not fill every tag.
                yield task["id"], view.media_address(task["data"])


def _tasks_by_file(project: Json, tasks: Iterable[Json]) -> dict[PurePosixPath, list[int]]:
    files = defaultdict(list)
    for task, address in _addresses(project, tasks):
        with suppress(ValueError):
            if file := local_name(address):
                files[file].append(task)
    return files


def _first_of(paths: Sequence[object]) -> str:
    return f"{str(paths[0])[:200]!r}" + f" and {len(paths) - 1} more" * (len(paths) > 1)
