"""The one reader of a project's labelled tasks, for export, training, adaptation, the filter and identities.

Tasks stay in Label Studio's JSON. `importers.label_studio.choice.submitted_work` says which of a task's annotations
counts, and `ProjectReader.annotation` turns results into the data model exactly as an export does.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from importers.label_studio.choice import Choice
from importers.label_studio.results import image_tracks
from importers.label_studio.tasks import Finder, read_tasks
from importers.label_studio.views import Task, named_tasks
from importers.sources import Hints, parsing
from label_configs.roles import Roles, read_roles
from ml_backend.runtime.cache import digest
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import ANNOTATED, Json, Studio
from ml_backend.studio.media import Media
from tracks.annotation import Annotation
from tracks.errors import DiskFullError, OutageError, PacerError, explain
from tracks.stills import read_picture
from tracks.video import Video

REVISION_FIELDS = "id,created_at,updated_at,annotators,total_predictions"


def revision(task: Json) -> str:
    """A digest of `REVISION_FIELDS`, which changes with the task's data, annotations or predictions."""
    return digest([task[field] for field in REVISION_FIELDS.split(",")])


@contextmanager
def skipping_faults(where: str, report: Callable[[str], object]) -> Iterator[None]:
    """An unreadable task fails alone: its fault is reported, after `where`. An outage or a full disk stops all."""
    try:
        with parsing(where):
            yield
    except (OutageError, DiskFullError):
        raise
    except PacerError as error:
        report(str(error))
    except OSError as error:
        report(f"{where}: {explain(error)}")


class ProjectReader:
    """A project's tasks, their media files, and the work on them. A view is one Video or Image tag of the config."""

    def __init__(self, settings: Settings, studio: Studio, project: int, roles: Roles) -> None:
        self.studio, self.project, self.roles = studio, project, roles
        self._media = Media(settings, studio.session)

    @classmethod
    def of_videos(cls, settings: Settings, project: int) -> Self:
        """Refuses a project of images."""
        studio = Studio(settings)
        roles = read_roles(studio.project(project)["label_config"])
        if not roles.is_video:
            raise PacerError(f"project {project} labels images, and tracks need a video project")
        return cls(settings, studio, project, roles)

    def revisions(self, last_annotated: int | None = None) -> dict[int, str]:
        """By task id, so that a caller reads only what changed. `last_annotated` keeps to so many submitted or
        skipped tasks, the last changed first, and costs one request however large the project is."""
        if last_annotated is None:
            tasks = list(self.studio.tasks(self.project, include=REVISION_FIELDS))
        else:
            tasks = self.studio.last_submitted(self.project, last_annotated, REVISION_FIELDS)
        return {task["id"]: revision(task) for task in tasks}

    def task(self, number: int) -> Json | None:
        """With its annotations and predictions. None if it is gone."""
        return self.studio.task(self.project, number, full=True)

    def tasks(self) -> Iterator[Json]:
        """All of them, with their annotations and predictions, by rising id and a page at a time."""
        return self.studio.tasks(self.project)

    def annotated(self) -> Iterator[Json]:
        """Like `tasks`, but only the submitted or skipped ones."""
        return self.studio.tasks(self.project, ANNOTATED)

    def listed(self) -> list[Json]:
        """All tasks by rising id, without their work."""
        return list(self.studio.tasks(self.project, include="id,data,meta,created_at"))

    def sequences(self) -> list[Task]:
        """One for each video of each task, without its work, under the name that exports give it."""
        return named_tasks(self.listed(), self.roles)

    def views(self, task: Json) -> list[Roles]:
        return self.roles.filled_views(task["data"])

    def fetch(self, task: Json, view: Roles) -> Path:
        """The view's file on this machine. Hold `in_use` on it to keep a download in the cache."""
        return self._media.fetch(view.media_address(task["data"]), task["id"], task["created_at"])

    def fetch_sequence(self, sequence: Task) -> Path:
        if not sequence.address:
            raise PacerError("its data has no video")
        return self._media.fetch(sequence.address, sequence.id, sequence.stored["created_at"])

    @contextmanager
    def opened(self, task: Json, view: Roles, results: Sequence[Json]) -> Iterator[tuple[Path, Annotation]]:
        """The view's file, kept in the cache meanwhile, and what the results have on it."""
        with in_use(self.fetch(task, view)) as path:
            yield path, self.annotation(task, view, results, path)

    def annotation(self, task: Json, view: Roles, results: Sequence[Json], path: Path) -> Annotation:
        """What the results of one annotation or prediction have on a view. An image is a video of one frame."""
        if not view.is_video:
            height, width = read_picture(path).shape[:2]
            tracks = image_tracks(view.own(results), (width, height))
            return Annotation(path.stem, Video.steady((width, height), 1, 1), tuple(tracks))
        sequences = named_tasks([{**task, "annotations": [{"result": results}]}], view.views[0])
        return read_tasks(sequences, Hints(videos=(path,)), Choice(), Finder()).sources[0].annotation
