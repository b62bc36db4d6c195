"""Making sure that the editor can show the media that lies on Label Studio's own disk."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from label_configs.roles import read_roles
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.local_files import LocalStorages, by_folder, is_served, local_route, obstacle, unserved
from ml_backend.studio.media import local_name
from ml_backend.studio.session import StudioUnavailable
from tracks.errors import PacerError


def share_files(studio: Studio, project: int, root: Path, paths: Sequence[Path]) -> dict[Path, str]:
    """The addresses at which Label Studio serves these files under the root, for those that it will."""
    names = {path: PurePosixPath(path.relative_to(root)) for path in paths}
    storages = LocalStorages(studio, project, root)
    for files in by_folder(names.values()).values():
        _cover(storages, files)
    return {path: studio.sub_path + local_route(name) for path, name in names.items() if is_served(studio, name)}


def share_tasks_files(settings: Settings, studio: Studio, project: Json) -> list[str]:
    """Give the project a Local Storage for each folder that its tasks' files lie in. Returns notes."""
    files = _tasks_by_file(project, studio.tasks(project["id"], include="id,data"))
    if not files:
        return []
    storages, added = LocalStorages(studio, project["id"], settings.local_files_root), []
    failed: dict[str, list[PurePosixPath]] = {}
    for some in by_folder(files).values():
        if isinstance(outcome := _cover(storages, some), PacerError):
            failed.setdefault(str(outcome), []).extend(some)
        elif outcome:
            added.append(outcome)
    notes = [f"The editor cannot show {_first_of(some)}: {cause}." for cause, some in failed.items()]
    if added:
        notes.insert(0, f"Added a Local Storage for {_first_of(added)}, so that the editor can show the files.")
    return notes


def unshown(settings: Settings, studio: Studio, project: Json, tasks: Sequence[Json]) -> dict[str, list[int]]:
    """For each cause, the tasks whose file the editor would not get."""
    root, files, causes = settings.local_files_root, _tasks_by_file(project, tasks), dict[str, list[int]]()
    for file in unserved(studio, files):
        cause = obstacle(root, file)
        if root and not cause and not os.path.isfile(root / file):  # noqa: PTH113
            cause = "it is missing under LOCAL_FILES_DOCUMENT_ROOT"
        mend = f"Label Studio does not serve it; run `pacer connect {project['id']}`"
        causes.setdefault(cause or mend, []).extend(files[file])
    for task, address in _addresses(project, tasks):
        # Unlike that of Path, this raises nothing for a name that is too long.
        if address.startswith("/") and os.path.isfile(address):  # noqa: PTH113
            cause = "its address is a path on the disk; run `pacer track` with LOCAL_FILES_DOCUMENT_ROOT set"
            causes.setdefault(cause, []).append(task)
    return causes


def _cover(storages: LocalStorages, files: Sequence[PurePosixPath]) -> Path | PacerError | None:
    """A folder that cannot be served fails alone."""
    try:
        return storages.cover(files)
    except StudioUnavailable:
        raise
    except PacerError as error:
        return error


def _addresses(project: Json, tasks: Iterable[Json]) -> Iterator[tuple[int, str]]:
    """What the config's tags show. Other fields of a task's data need no storage."""
    views = read_roles(project["label_config"]).views
    for task in tasks:
        for view in views:
            try:
                yield task["id"], view.media_address(task["data"])
            except PacerError:
                continue  # A task need not fill every tag.


def _tasks_by_file(project: Json, tasks: Iterable[Json]) -> dict[PurePosixPath, list[int]]:
    files: dict[PurePosixPath, list[int]] = {}
    for task, address in _addresses(project, tasks):
        with suppress(ValueError):
            if file := local_name(address):
                files.setdefault(file, []).append(task)
    return files


def _first_of(paths: Sequence[object]) -> str:
    return f"{str(paths[0])[:200]!r}" + f" and {len(paths) - 1} more" * (len(paths) > 1)
