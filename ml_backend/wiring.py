"""Features joined together, for the server, the commands and the Python interface. Imports are late, to start fast."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.assist.press import OtherFeatures
    from ml_backend.identity.identities import Identities
    from ml_backend.models.registry import ModelRegistry
    from ml_backend.prelabel import backlog
    from ml_backend.prelabel.delivery import Delivery
    from ml_backend.prelabel.prelabeller import Prelabeller
    from ml_backend.setup.doctor import Finding
    from ml_backend.studio.task_ref import TaskRef
    from tracks.annotation import Annotation
    from tracks.thinning import Tolerance


def make_prelabeller(settings: Settings, models: "ModelRegistry | None" = None) -> "Prelabeller":
    """With a project's scene model and filter."""
    from ml_backend.learning.scene.model import SceneModel
    from ml_backend.learning.unwanted.filter import Filter
    from ml_backend.models.registry import ModelRegistry
    from ml_backend.prelabel.prelabeller import Loaders, Prelabeller

    return Prelabeller(models or ModelRegistry(settings), Loaders(SceneModel.load, Filter.load))


def assist_features(identities: "Identities", delivery: "Delivery") -> "OtherFeatures":
    """What the commands candidates, find and held need."""
    from ml_backend.assist.press import OtherFeatures
    from ml_backend.identity import queries
    from ml_backend.prelabel.prelabeller import sparse_tolerance
    from ml_backend.runtime.files import in_use

    def unfiltered(ref: "TaskRef", progress: Callable[[float], None]) -> "tuple[Annotation, Tolerance]":
        live = replace(delivery.recipe(ref.project)[1], filter=None)
        with in_use(delivery.fetch(ref)) as path:
            found = delivery.prelabeller.annotate(path, ref.roles, progress, live)
        return found, sparse_tolerance(found)

    return OtherFeatures(partial(queries.answer, identities), unfiltered)


def current_names(*arguments: Any) -> Any:
    """The `CurrentNames` of exports and reports. Those of files never call it, and so load no HTTP client."""
    from ml_backend.identity.lookups import with_current_names

    return with_current_names(*arguments)


def examine(settings: Settings, project: int | None) -> "Iterator[Finding]":
    """The doctor's findings, with those on the project's own models and their training."""
    from ml_backend.learning.training.status import Outcome, read_status
    from ml_backend.learning.versions import ModelHistory
    from ml_backend.models.store import ProjectKey
    from ml_backend.setup import doctor
    from ml_backend.setup.doctor import Finding, Level

    def model_health(settings: Settings, found: dict[str, Any]) -> Iterator[Finding]:
        history = ModelHistory(settings, str(project), found)
        if names := ", ".join(history.serving()):
            yield Finding(Level.OK, f"the project's learnt models are {names}; `pacer models {project}` tells more")
        yield from (Finding(Level.NOTE, trouble) for trouble in history.problems().values())
        if (status := read_status(settings, found["id"])) and status.project == ProjectKey.of(found):
            yield Finding(Level.FAULT if status.outcome == Outcome.FAILED else Level.NOTE, f"training: {status.text}")

    return doctor.examine(settings, project, model_health)


def prelabel_project(
    settings: Settings, project: int, show: "backlog.Show", ray: str | None = None
) -> "backlog.Outcome":
    """Pre-label a project in the foreground, then bring its identities up to date."""
    from ml_backend.identity.identities import Identities
    from ml_backend.prelabel import backlog

    prelabeller = make_prelabeller(settings)
    outcome = backlog.prelabel_project(settings, project, show, prelabeller, ray)
    Identities(settings, prelabeller.models).follow(project)
    return outcome


def connect_and_prelabel(settings: Settings, project: int, url: str, show: "backlog.Show") -> "backlog.Outcome":
    """Leave the work to the server, whose models are loaded. With none that can do it, work here."""
    from ml_backend.prelabel.backlog import follow
    from ml_backend.setup.projects import connect
    from ml_backend.studio.backend import backend_status
    from ml_backend.studio.client import Studio

    studio, status = Studio(settings), None
    with suppress(PacerError):
        connect(settings, studio, project, url)
        status = backend_status(settings, url)
    if status and status["has_api_key"]:
        return follow(settings, url, project, show)
    outcome = prelabel_project(settings, project, show)
    try:
        if not status:  # A server that was started along with this command is up by now.
            connect(settings, studio, project, url)
    except PacerError as error:
        outcome.notes.append(f"No backend is connected ({error}). Later, run `pacer connect {project}`.")
    return outcome
