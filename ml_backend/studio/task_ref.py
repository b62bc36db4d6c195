"""A reference to one task, and the way from it to its media file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from label_configs.roles import Roles
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.runtime.state import StateStore, TaskKey
from ml_backend.studio.client import UNANNOTATED, Json, Studio, where
from ml_backend.studio.media import Media

VERSION_PREFIX = "pacer-"
"""Of the `model_version` of every prediction that Pacer makes."""


def is_pacers(prediction: Json) -> bool:
    return str(prediction.get("model_version")).startswith(VERSION_PREFIX)


@dataclass(frozen=True)
class TaskRef:
    """A task as it was when last read. `roles` may be those of one of its views."""

    project: int
    task: int
    data: Json
    roles: Roles
    created: str | None
    """When the task was made. Label Studio may give a deleted task's id to a new one."""

    @classmethod
    def of(cls, project: int, task: Json, roles: Roles) -> Self:
        return cls(project, task["id"], task["data"], roles, task.get("created_at"))

    @property
    def views(self) -> list[Self]:
        """A reference to each of the task's videos or images by itself."""
        return [replace(self, roles=view) for view in self.roles.filled_views(self.data)]

    def pressed(self, results: Sequence[Json]) -> Self:
        """For the view that a press is on."""
        return replace(self, roles=self.roles.view_of(results))

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.project, self.task, digest(self.data.get(self.roles.data_key)))

    @property
    def address(self) -> str:
        return self.roles.media_address(self.data)

    @property
    def rate(self) -> float:
        return self.roles.editor_rate(self.data)

    @property
    def footage(self) -> list[tuple[object, float]]:
        """Each view's address and rate. A prediction fits no others."""
        return [(self.data.get(view.roles.data_key), view.rate) for view in self.views]

    @property
    def lacks_rate(self) -> bool:
        """Whether the config asks the task for a frame rate, and the editor would find none."""
        keys = (view.roles.rate_key for view in self.views)
        try:
            return not all(float(self.data[key]) > 0 for key in keys if key is not None)
        except (KeyError, TypeError, ValueError):
            return True


class TaskSource:
    """Label Studio's tasks and their media. Thread-safe. Without an API key it still fetches public and local files."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.has_api = settings, settings.api_key is not None
        self.studio, self.state = Studio(settings), StateStore(settings)
        self.media = Media(settings, self.studio.session)

    def fetch(self, ref: TaskRef) -> Path:
        """The media file. One thread or process downloads it while the others wait."""
        with self.state.lock("fetch", ref.key):
            return self.media.fetch(ref.address, ref.task, ref.created)

    def upcoming(self, project: int, roles: Roles, after: int, count: int) -> list[TaskRef]:
        """The views of the next tasks that nobody has submitted or skipped."""
        tasks = self.studio.tasks(project, where("id", "greater", after), UNANNOTATED, full=False)
        return [view for task in islice(tasks, count) for view in TaskRef.of(project, task, roles).views]
