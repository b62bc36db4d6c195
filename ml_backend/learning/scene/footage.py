"""Gathering the videos to adapt to, and the labels to trust: from a project, or from files."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import numpy as np

from importers.label_studio.choice import Choice
from importers.sources import Hints, blaming
from ml_backend.exchange.importing import video_roles
from ml_backend.exchange.reading import Origin, annotation_of
from ml_backend.learning.scene.adapting import Clip, Lesson
from ml_backend.learning.training.dataset import chosen_work, filled_views
from ml_backend.learning.versions import Owner
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import ModelStore
from ml_backend.prelabel.files import roles_for_files
from ml_backend.runtime.cache import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import ANNOTATED, Studio
from ml_backend.studio.media import Media
from ml_backend.studio.session import StudioUnavailable
from tracks.errors import PacerError
from tracks.video import probe

T = TypeVar("T")


def project_lesson(settings: Settings, project: int, most: int, stack: ExitStack) -> Lesson:
    """Up to half of the tasks are the newest submitted ones, and the rest are spread over the project. The stack keeps
    their downloads in the cache."""
    studio = Studio(settings)
    roles, media = video_roles(studio, project), Media(settings, studio.session)
    works, _ = chosen_work(studio.tasks(project, ANNOTATED), (most + 1) // 2)
    work_of = {work.task["id"]: work for work in works}
    others = [task for task in studio.tasks(project, full=False) if task["id"] not in work_of]
    tasks = [*(work.task for work in works), *_spread(others, most - len(works))]
    clips, notes = [], []
    videos = [(task, view) for task in tasks for view in filled_views(task, roles)]
    for task, view in videos:
        try:
            with blaming(f"task {task['id']} is left out"):
                path = media.fetch(view.media_address(task["data"]), task["id"], task["created_at"])
                stack.enter_context(in_use(path))
                work = work_of.get(task["id"])
                labelled = annotation_of(task, work.results, path, view) if work else None
                clips.append(Clip(f"task {task['id']}" + (f" ({view.media})" if roles.others else ""), path, labelled))
        except StudioUnavailable:
            raise
        except PacerError as error:
            notes.append(str(error))
    if not clips:
        raise PacerError("; ".join(notes) or f"project {project} has no tasks")
    return Lesson(Owner.of(settings, project).shelf, roles, clips, notes=notes)


def files_lesson(
    settings: Settings, models: ModelRegistry, videos: Sequence[Path], name: str, labels: Sequence[str], most: int
) -> Lesson:
    if name.isdigit():
        raise PacerError(f"--name {name} would read as a project's number; put a letter in it")
    shelf, chosen = ModelStore(settings, name), _spread(videos, most)
    for path in chosen:
        probe(path)
    notes = [f"Taking {most} of the {len(videos)} videos; --videos changes that."] if len(videos) > most else []
    clips = [Clip(path.name, path) for path in chosen]
    return Lesson(shelf, roles_for_files(models, None, labels), clips, notes=notes)


def name_after(video: Path) -> str:
    return re.sub(r"^(?=\d*$|-)", "video", re.sub(r"[^\w-]", "_", video.stem))[:60]


def trusted_clips(settings: Settings, place: str, videos: Sequence[Path], most: int) -> list[Clip]:
    """Labelled footage in any format that `pacer evaluate` reads."""
    origin = Origin.of(place)
    hints = Hints(videos=tuple(videos))
    # Predictions are nobody's labels, so they do not stand in for submitted work here.
    read = (
        origin.tasks(settings).read(hints, Choice(), with_videos=True)
        if origin.holds_tasks
        else origin.read(settings, hints, Choice())
    )
    clips = [Clip(one.annotation.name, one.video_file, one.annotation) for one in read.sources if one.video_file]
    if not clips:
        raise PacerError(f"{place} comes without its video; give that with --video")
    return _spread(clips, most)


def _spread(items: Sequence[T], count: int) -> list[T]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
