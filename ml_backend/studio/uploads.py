"""Giving Label Studio media files: served in place from under the local files root, or else uploaded."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from exporters.label_studio.results import rate_data
from label_configs.roles import Roles
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio, batches
from ml_backend.studio.local_files import LocalStorages
from ml_backend.studio.session import StudioError
from tracks.errors import PacerError
from tracks.video import probe


def file_batches(studio: Studio, files: Sequence[Path]) -> Iterator[list[Path]]:
    return batches(files, lambda path: path.stat().st_size, studio.batching.upload_files, studio.batching.upload_bytes)


def media_data(settings: Settings, studio: Studio, project: int, roles: Roles, path: Path) -> Json:
    """Give Label Studio a video that browsers play. Returns the `data` of its task."""
    return {roles.data_key: add_media(settings, studio, project, [path])[0], **rate_data(roles, probe(path))}


def add_media(settings: Settings, studio: Studio, project: int, files: Sequence[Path]) -> list[str]:
    """Returns each file's address, for a task's data."""
    root = settings.local_files_root
    inside = [path.resolve() for path in files if root and path.resolve().is_relative_to(root)]
    shared = LocalStorages(studio, project, root).share(inside) if inside else {}
    others = [path for path in files if path.resolve() not in shared]
    uploaded = (address for batch in file_batches(studio, others) for address in _upload(studio, project, batch))
    return [shared.get(path.resolve()) or next(uploaded) for path in files]


def _upload(studio: Studio, project: int, files: Sequence[Path]) -> list[str]:
    try:
        with ExitStack() as stack:
            named = [(path.stem + path.suffix.lower(), stack.enter_context(path.open("rb"))) for path in files]
            return studio.upload(project, named)
    except StudioError as error:
        if files[0].stat().st_size < 250 * 2**20:
            raise
        raise PacerError(
            f"{files[0].name} is over Label Studio's upload limit; serve it from LOCAL_FILES_DOCUMENT_ROOT,"
            f" or raise its DATA_UPLOAD_MAX_MEMORY_SIZE ({error})"
        ) from None
