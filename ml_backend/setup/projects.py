"""Making a project, filling it with media, and connecting Pacer to it."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from exporters.label_studio.results import rate_data
from label_configs.editing import IMAGE_SUFFIXES, lacking, with_assistance
from label_configs.layouts.meta import task_meta
from label_configs.roles import Roles, read_roles
from ml_backend.runtime.settings import Settings
from ml_backend.studio.backend import BACKEND_TITLE, backend_status, login_fields, same_address
from ml_backend.studio.client import BatchParams, Json, Studio
from ml_backend.studio.local_files import serve_tasks_files
from ml_backend.studio.session import StudioError
from ml_backend.studio.task_ref import VERSION_PREFIX
from ml_backend.studio.uploads import add_media, file_batches
from tracks.errors import PacerError
from tracks.transcode import playable
from tracks.video import probe

NO_WEBHOOK = "Label Studio sends Pacer no webhook, so new tasks and submitted work are noticed late"


def create_project(
    settings: Settings,
    title: str,
    config: str,
    files: Sequence[Path],
    added: Callable[[int], object] = bool,
    batching: BatchParams | None = None,
) -> int:
    """A project with one task for each file. If anything fails, no project is left. `added` takes counts of files."""
    roles = read_roles(config)
    if files and len(keys := dict.fromkeys(view.data_key for view in roles.views)) > 1:
        raise PacerError(
            f"each task of this config shows several files ({', '.join(keys)}), and which belong together is not"
            " known: make the project in Label Studio, import the tasks as JSON, and run `pacer connect`"
        )
    for path in files:
        _check_media(path, roles)
    studio = Studio(settings, batching=batching)
    project: int = studio.create_project(title, config)["id"]

    def tasks() -> Iterator[Json]:
        for batch in file_batches(studio, files):
            yield from _new_tasks(settings, studio, project, roles, batch)
            added(len(batch))

    try:
        studio.import_tasks(project, tasks())
    except BaseException:
        studio.delete_project(project)
        raise
    return project


def _check_media(path: Path, roles: Roles) -> None:
    if not path.is_file():
        raise PacerError(f"{path} is not a file")
    if (path.suffix.lower() in IMAGE_SUFFIXES) == roles.is_video:
        raise PacerError(f"{path.name} does not suit a project of {'videos' if roles.is_video else 'images'}")


def _new_tasks(settings: Settings, studio: Studio, project: int, roles: Roles, files: Sequence[Path]) -> list[Json]:
    if not roles.is_video:
        return [{"data": {roles.data_key: address}} for address in add_media(settings, studio, project, files)]
    with tempfile.TemporaryDirectory(prefix="pacer-") as folder:
        shown = [playable(path, Path(folder, str(number))) for number, path in enumerate(files)]
        videos = list(map(probe, shown))
        return [
            {"data": {roles.data_key: address, **rate_data(roles, video)}, "meta": task_meta(path.stem, video)}
            for path, video, address in zip(files, videos, add_media(settings, studio, project, shown), strict=True)
        ]


def connect(settings: Settings, studio: Studio, project: int, url: str) -> list[str]:
    """Make the Pacer at `url` the project's interactive backend. Returns notes on what else it changed or could not."""
    found = studio.project(project)
    read_roles(found["label_config"])
    fields = {"url": url, "is_interactive": True, "auto_update": True, **login_fields(settings, project)}
    first = next(iter(studio.backends(project)), None)
    if first and first["title"] != BACKEND_TITLE and not same_address(first["url"], url):
        raise PacerError(
            f"the backend {first['title']!r} at {first['url']} is in the way: Label Studio asks only a project's"
            " first backend. Remove it under Settings > Model, then connect again"
        )
    try:
        if first:
            studio.update_backend(first, **fields)
        else:
            studio.add_backend(project, title=BACKEND_TITLE, **fields)
    except StudioError as error:
        raise connection_fault(error, url) from None

    changed, title = [], first["title"] if first else BACKEND_TITLE
    try:
        studio.set_webhook(project, url, first["url"] if first else None)
    except StudioError as error:
        if error.status not in (400, 403):
            raise
        blocked = "start it with SSRF_PROTECTION_ENABLED=false"
        cause = blocked if error.status == 403 else host_name_fault(url) or f"mend its address ({error})"
        changed.append(f"{NO_WEBHOOK}: {cause}, then connect again.")
    if not found["show_collab_predictions"]:
        changed.append("Turned on 'Use predictions to prelabel tasks'.")
    if (shown := found["model_version"]) and shown != title and not shown.startswith(VERSION_PREFIX):
        changed.append(f"The label stream now shows Pacer's predictions, not those of {shown!r}.")
    studio.update_project(project, show_collab_predictions=True, model_version=title)
    return changed + serve_tasks_files(settings, studio, found)


def host_name_fault(url: str) -> str | None:
    """Label Studio takes any host name for a backend, but for its webhook only what Django's URL field takes."""
    host = urlsplit(url).hostname or ""
    if host == "localhost" or ":" in host or ("." in host.strip(".") and "_" not in host):
        return None
    return (
        f"it refuses the host name {host!r} there. Set PACER_URL to an IP address,"
        " or to a name with a dot and no underscore, such as pacer.internal"
    )


def connect_with_assistance(settings: Settings, studio: Studio, project: int, url: str) -> list[str]:
    """Like `connect`, but the config also gets the assistance tags that it lacks.

    They come first, because pre-labelling starts on connecting, and its names and Check marks need them.
    """
    config = studio.project(project)["label_config"]
    assisted = with_assistance(config)
    left = lacking(assisted)
    notes = [f"There is no room for {', '.join(left)}: rename your own tag who, cmd or status."] * bool(left)
    if added := [noun for noun in lacking(config) if noun not in left]:
        studio.update_project(project, label_config=assisted)
        notes.insert(0, f"Added to the label config: {', '.join(added)}.")
    try:
        return connect(settings, studio, project, url) + notes
    except PacerError:
        if added:
            studio.update_project(project, label_config=config)
        raise


def server_notes(settings: Settings, url: str, project: int) -> list[str]:
    """What keeps a server that was just connected from pre-labelling, as far as it knows within a few seconds."""
    for _ in range(25):
        if (status := backend_status(settings, url, project)) is None:
            break
        if not status["has_api_key"]:
            return ["The backend has no LABEL_STUDIO_API_KEY, so it reads no uploads and pre-labels nothing ahead."]
        if problem := status["project"]["problem"] or status["problem"]:
            return [f"The backend cannot pre-label: {problem}."]
        if status["project"]["checked"]:
            break
        time.sleep(0.2)
    return []


def connection_fault(error: StudioError, url: str) -> PacerError:
    if error.status == 403:
        return PacerError(
            f"Label Studio refuses a backend on a loopback or private address ({url}):"
            " start it with ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false"
        )
    if "health check failed" in str(error):
        return PacerError(
            f"Label Studio finds no backend at {url}: start `pacer serve`,"
            " or give the address at which Label Studio reaches it with --backend or PACER_URL"
        )
    if "authentication parameters" in str(error):
        return PacerError(f"the backend at {url} wants other BASIC_AUTH_USER and BASIC_AUTH_PASS")
    return error
