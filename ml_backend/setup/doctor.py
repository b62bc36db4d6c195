"""Why is nothing showing? Follows a pre-label's way from the weights to the editor, and changes nothing."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from importlib.metadata import packages_distributions

from label_configs.editing import lacking
from label_configs.roles import Roles, read_roles
from ml_backend.models.device import device
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import NOTHING_LEARNT, LiveModels, ModelStore, ProjectKey
from ml_backend.runtime.settings import Settings
from ml_backend.setup.local_studio import VERSION
from ml_backend.setup.projects import NO_WEBHOOK, connection_fault, host_name_fault
from ml_backend.studio.backend import BACKEND_TITLE, backend_status, backend_url, same_address
from ml_backend.studio.client import UNPREDICTED, UNTOUCHED, Json, Studio, where
from ml_backend.studio.local_files import unshown
from ml_backend.studio.session import StudioError
from ml_backend.studio.task_ref import VERSION_PREFIX
from tracks.errors import PacerError

_TESTED = ("1.22.0", VERSION)
_FIRST_USABLE = "1.17"
"""Earlier editors seek to the end of a frame, not to its start."""
_MOST_NAMED = 5
_LEAST_FREE_BYTES = 100 * 10**6


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAULT = "fault"


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str


_ok, _note, _fault = (partial(Finding, level) for level in Level)


def examine(
    settings: Settings, project: int | None, model_health: Callable[[Settings, Json], Iterable[Finding]]
) -> Iterator[Finding]:
    """A fault ends only the checks that depend on it. `model_health` tells of a project's own models and training."""
    if len(providers := sorted(set(packages_distributions().get("cv2", [])))) > 1:
        both = " and ".join(providers)
        yield _fault(f"{both} overwrite each other: uninstall them, then install opencv-python-headless")
    home = settings.home
    free = shutil.disk_usage(next(place for place in (home, *home.parents) if place.exists())).free
    if free < _LEAST_FREE_BYTES:
        yield _fault(f"the disk of PACER_HOME ({home}) has only {free // 10**6} MB free: make room")

    studio, live = Studio(settings), NOTHING_LEARNT
    found = roles = connected = None
    try:
        yield from _label_studio(studio)
        if project is not None:
            found = studio.project(project)
            roles = read_roles(found["label_config"])
            connected = next(iter(studio.backends(project)), None)
            live = ModelStore(settings, ProjectKey.of(found)).live()
            yield from model_health(settings, found)
    except PacerError as error:
        yield _fault(str(error))

    url = connected["url"] if connected and _is_pacer(connected) else backend_url(settings)
    try:
        yield from _backend(settings, settings.backend_url or url, project if roles else None, roles, live)
    except PacerError as error:
        yield _fault(str(error))
    if found and roles:
        yield from _connection(studio, found, connected, url)
        yield from _tasks(settings, studio, found)


def _label_studio(studio: Studio) -> Iterator[Finding]:
    next(studio.projects(), None)  # The version is public, so asking for it would not try the token.
    yield _ok(f"Label Studio at {studio.session.url} accepts the token")
    about = studio.session.json("GET", "/api/version/")
    yield _release(about.get("release") or "of unknown version", about.get("edition", "Community"))


def _release(release: str, edition: str) -> Finding:
    name, tested, minor = f"Label Studio {release}", " and ".join(_TESTED), _minor(release)
    if edition != "Community" or not minor:
        return _note(f"{name} ({edition}) is untested; Pacer is tested with Community {tested}")
    if minor < _minor(_FIRST_USABLE):
        lack = f"before {_FIRST_USABLE} the editor shows each frame's next picture, so boxes are one frame off"
        return _fault(f"{name} is too old: {lack}. Upgrade to {VERSION}")
    if release in _TESTED:
        return _ok(f"Pacer is tested with {name}")
    if minor in map(_minor, _TESTED):
        return _ok(f"{name} should work: Pacer is tested with {tested}")
    age = "newer" if minor > _minor(VERSION) else "older"
    return _note(f"{name} is untested, and {age} than those that Pacer is tested with: {tested}")


def _minor(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:2]]


def _is_pacer(backend: Json) -> bool:
    return backend["title"] == BACKEND_TITLE or (backend["model_version"] or "").startswith(VERSION_PREFIX)


def _backend(
    settings: Settings, url: str, project: int | None, roles: Roles | None, live: LiveModels
) -> Iterator[Finding]:
    # Anyone who can edit a project chooses its backend's address, so the login goes only to the operator's own.
    is_own = same_address(url, backend_url(settings))
    try:
        status = backend_status(settings if is_own else replace(settings, basic_auth=None), url, project)
    except PacerError:
        if is_own:
            raise
        yield _note(f"{url} wants a login and is not checked; if it is yours, set PACER_URL to it")
        return
    if status is None:
        yield _fault(f"no Pacer answers at {url}: start `pacer serve`, or set PACER_URL to its address")
    else:
        yield _ok(f"Pacer answers at {url}; its models are {status['models']}")
        if used := status.get("device"):
            yield Finding(Level.NOTE if used["fault"] else Level.OK, used["text"])
        if problem := status["problem"] or status["waiting"]:
            yield _fault(f"the backend reports: {problem}")
        if not status["has_api_key"]:
            yield _fault("the backend was started without LABEL_STUDIO_API_KEY")
        if not same_address(status["label_studio_url"], settings.label_studio_url):
            yield _note(f"the backend knows Label Studio by another address: {status['label_studio_url']}")
        if roles is None:
            return
        if status["project"]["version"] or status["project"]["problem"]:
            yield from _progress(status["project"])
            return

    # No backend has looked at this, so load here what it would load. A running one may have been given other weights.
    models = ModelRegistry(settings)
    try:
        models.load()
    except PacerError:
        if status is None:
            raise
        return
    yield _ok(f"{settings.detector} and {settings.embedder} load")
    if status is None:
        yield Finding(Level.NOTE if device().fault else Level.OK, str(device()))
    if roles:
        yield from _unmatched(models.check_labels(roles, live))


def _unmatched(labels: Sequence[str]) -> Iterator[Finding]:
    if labels:
        yield _note(f"no class of the detector gives {', '.join(labels)}; name one with predicted_values")


def _progress(state: Json) -> Iterator[Finding]:
    if state["problem"]:
        yield _fault(state["problem"])
        return
    yield from _unmatched(state["unmatched"])
    for task, share in state["running"].items():
        yield _note(f"task {task} is being pre-labelled ({share:.0%}); {state['queued']} more are queued")
    for task, cause in list(state["failures"].items())[:_MOST_NAMED]:
        yield _fault(f"task {task} failed: {cause}")
    if len(state["failures"]) > _MOST_NAMED:
        yield _fault(f"{len(state['failures']) - _MOST_NAMED} more tasks failed")


def _connection(studio: Studio, project: Json, connected: Json | None, url: str) -> Iterator[Finding]:
    mend = f"run `pacer connect {project['id']}`"
    if connected is None:
        yield _fault(f"the project has no backend: {mend}")
    elif not _is_pacer(connected) and not same_address(connected["url"], url):
        yield _fault(
            f"Label Studio asks only the first backend, and that is {connected['title']!r} at {connected['url']}: "
            f"remove it under Settings > Model and {mend}",
        )
    else:
        if connected["state"] == "CO":
            yield _ok(f"Label Studio reaches the project's backend at {connected['url']}")
        else:
            yield _fault(f"Label Studio cannot use the backend at {connected['url']}: {mend}")
        if not connected["is_interactive"]:
            yield _fault(f"interactive mode is off: {mend}")
        if not (hook := studio.webhook(project["id"], connected["url"])) or not hook["is_active"]:
            cause = host_name_fault(connected["url"])
            yield _note(f"{NO_WEBHOOK}: {f'{cause}, then ' if cause else ''}{mend}")
    if connected is None or connected["state"] != "CO":
        try:
            # A request that cannot succeed: 403 is about the address, 400 about the rest.
            studio.add_backend(project["id"], url=url, auth_method="invalid")
        except StudioError as error:
            if error.status == 403:
                yield _fault(str(connection_fault(error, url)))
    if not project["show_collab_predictions"]:
        yield _fault(f"'Use predictions to prelabel tasks' is off: {mend}")
    elif connected and project["model_version"] not in (connected["title"], connected["model_version"]):
        yield _fault(f"the project takes its pre-labels from {project['model_version']!r}: {mend}")
    if missing := lacking(project["label_config"]):
        yield _note(f"the label config has no tags for {', '.join(missing)}: {mend}")


def _tasks(settings: Settings, studio: Studio, found: Json) -> Iterator[Finding]:
    project = found["id"]
    tasks = list(studio.tasks(project, include="id,data"))
    if not tasks:
        yield _fault("the project has no tasks")
        return
    for cause, ids in unshown(settings, studio, found, tasks).items():
        yield _fault(f"the editor cannot show the file of tasks {_listed(set(ids))}: {cause}")

    def matching(*filters: Json) -> set[int]:
        return {task["id"] for task in studio.tasks(project, *filters, include="id")}

    every = {task["id"] for task in tasks}
    ready, begun = every - matching(UNPREDICTED), every - matching(*UNTOUCHED)
    yield Finding(Level.OK if ready else Level.NOTE, f"{len(ready)} of {len(tasks)} tasks have pre-labels")
    if begun:
        yield _note(f"tasks that open with their annotation or draft, not with pre-labels: {_listed(begun)}")
    if empty := ready & matching(where("predictions_results", "not_contains", "from_name", "String")):
        yield _note(f"tasks that have a pre-label in which nothing was found: {_listed(empty)}")


def _listed(ids: set[int]) -> str:
    return ", ".join(map(str, sorted(ids)[:_MOST_NAMED])) + (", ..." if len(ids) > _MOST_NAMED else "")
