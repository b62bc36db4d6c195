"""The projects that Pacer makes beside a user's own: the review and the dashboard."""

from collections.abc import Callable, Iterable

from label_configs.roles import shipped_config
from ml_backend.identity.identities import Identities, Project
from ml_backend.studio.client import Json, Studio

_TITLE_LENGTH = 50
"""Label Studio's limit."""
_MOST_EDITS = 500
"""Editing a task takes a request. Beyond this many, they are replaced in bulk."""


def companion(identities: Identities, project: Project, kind: str) -> tuple[int, bool]:
    """The project's `review` or `dashboard`, and whether it is new. Hold the store's lock."""
    notes = project.store.notes()
    if identities.exists(number := getattr(notes, kind)):
        return number, False
    title = f"{kind.title()}: {project.title}"[:_TITLE_LENGTH]
    number = identities.studio.create_project(title, shipped_config(kind))["id"]
    setattr(notes, kind, number)
    project.store.save(notes)
    return number, True


def listed(studio: Studio, project: int) -> list[Json]:
    """Its tasks, each with `annotators` if someone submitted or skipped it."""
    return list(studio.tasks(project, include="id,data,created_at,annotators"))


def renew(
    studio: Studio, project: int, tasks: Iterable[Json], rows: Iterable[Json], key: Callable[[Json], str]
) -> None:
    """Make the rows the data of these `listed` tasks, paired by the `key` of the data. An annotated task is never
    deleted."""
    tasks = sorted(tasks, key=lambda task: bool(task["annotators"]))
    old = {key(task["data"]): task for task in tasks}
    pairs = [(row, old.get(key(row))) for row in rows]
    stale = [(row, task) for row, task in pairs if task and task["data"] != row]
    new = [row for row, task in pairs if not task]
    paired = {task["id"] for _, task in pairs if task}
    gone = [task["id"] for task in tasks if task["id"] not in paired and not task["annotators"]]
    for row, task in stale:
        if task["annotators"] or len(stale) <= _MOST_EDITS:
            studio.set_task_data(task["id"], row)
        else:
            gone.append(task["id"])
            new.append(row)
    studio.delete_tasks(project, gone)
    studio.import_tasks(project, ({"data": row} for row in new))
