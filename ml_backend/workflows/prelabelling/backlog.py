"""A whole project's pre-labels: made here in the foreground, or watched while a server makes them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from label_configs.roles import read_roles
from ml_backend.settings import Settings
from ml_backend.store.shelf import ProjectKey, Shelf
from ml_backend.studio.client import Studio
from ml_backend.studio.session import StudioUnavailable
from ml_backend.workflows.identifying.identities import Identities
from ml_backend.workflows.prelabelling.delivery import Delivery, Order, explain
from ml_backend.workflows.prelabelling.prelabeller import Prelabeller
from ml_backend.workflows.setting_up.projects import VERSION_PREFIX, backend_status, connect
from tracks.errors import PacerError

Show = Callable[[float, int], None]
"""Takes the tasks done, with the share of the one in hand, and the tasks in all."""

_NOTICE_SECONDS = 60


@dataclass
class Outcome:
    done: int = 0
    failures: dict[int, str] = field(default_factory=dict)
    """The cause for each task that failed."""
    notes: list[str] = field(default_factory=list)


def prelabel_project(settings: Settings, project: int, show: Show, prelabeller: Prelabeller | None = None) -> Outcome:
    """A task that fails does so alone."""
    delivery = Delivery(settings, prelabeller or Prelabeller(settings))
    found = delivery.studio.project(project)
    roles, learnt = read_roles(found["label_config"]), Shelf(settings, ProjectKey.of(found)).live()
    version = delivery.prelabeller.version(roles, learnt)
    orders = list(delivery.pending(project, roles, version, learnt))
    outcome = Outcome()
    if orders:
        show(0, len(orders))
        delivery.prelabeller.load()
        outcome.notes += _unmatched_note(delivery.check_labels(roles, learnt))
    for index, order in enumerate(orders):
        try:
            _prelabel(delivery, order, partial(lambda index, share: show(index + share, len(orders)), index))
            outcome.done += 1
            if outcome.done == 1:
                outcome.notes += _show_in_label_stream(delivery.studio, project, version)
        except StudioUnavailable:
            raise
        except (PacerError, OSError) as error:
            outcome.failures[order.task] = explain(error)
        show(index + 1, len(orders))
    Identities(settings, delivery.prelabeller).follow(project)
    return outcome


def _prelabel(delivery: Delivery, order: Order, progress: Callable[[float], None]) -> None:
    while fresh := delivery.reread(order):
        fresh = delivery.with_rate(fresh)
        if delivery.post(fresh, delivery.predict(fresh, progress)):
            return


def _unmatched_note(labels: tuple[str, ...]) -> list[str]:
    return [f"No class of the detector gives the labels {', '.join(labels)}."] if labels else []


def _show_in_label_stream(studio: Studio, project: int, version: str) -> list[str]:
    """The label stream shows one version: the chosen backend's, or else a stored one that the project names."""
    chosen = studio.project(project)["model_version"] or ""
    backend = next((backend for backend in studio.backends(project) if backend["title"] == chosen), None)
    if not backend and (not chosen or chosen.startswith(VERSION_PREFIX)):
        studio.update_project(project, model_version=version)
    elif (shown := backend["model_version"] if backend else chosen) != version:
        return [f"The label stream shows the predictions of {shown!r}, and these are {version!r}."]
    return []


def follow(settings: Settings, url: str, project: int, show: Show) -> Outcome:
    """Wait until the server at `url` has pre-labelled a project that is connected to it."""
    total, give_up = 0, time.monotonic() + _NOTICE_SECONDS
    while True:
        status = backend_status(settings, url, project)
        if status is None:
            raise PacerError(f"the backend at {url} has stopped; `pacer prelabel {project}` does the rest")
        state = status["project"]
        if problem := state["problem"] or status["problem"]:
            raise PacerError(f"the backend at {url} reports: {problem}")
        left = state["queued"] + len(state["running"])
        total = max(total, left + state["done"] + len(state["failures"]))
        if total:
            show(total - left + sum(state["running"].values()), total)
        if state["checked"] and not left:
            failures = {int(task): cause for task, cause in state["failures"].items()}
            return Outcome(total - len(failures), failures, _unmatched_note(state["unmatched"]))
        if state["checked"] or left or status["models"] != "ready":
            give_up = time.monotonic() + _NOTICE_SECONDS
        elif time.monotonic() > give_up:
            raise PacerError(f"the backend at {url} does not find project {project} at {status['label_studio_url']}")
        time.sleep(0.2)


def connect_and_prelabel(settings: Settings, project: int, url: str, show: Show) -> Outcome:
    """Leave the work to the server, whose models are loaded. With none that can do it, work here."""
    notes = []
    try:
        connect(settings, Studio(settings), project, url)
        status = backend_status(settings, url)
    except PacerError as error:
        notes.append(f"No backend is connected ({error}). Later, run `pacer connect {project}`.")
        status = None
    if status and status["has_api_key"]:
        return follow(settings, url, project, show)
    outcome = prelabel_project(settings, project, show)
    outcome.notes += notes
    return outcome
