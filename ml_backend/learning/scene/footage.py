"""Gathering the videos to adapt to, and the labels to trust: from a project, or from files."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from importers.sources import Source
from label_configs.roles import Roles
from ml_backend.learning.project import LearningProject, newest_submissions
from ml_backend.models.registry import ModelRegistry, roles_for_files
from ml_backend.models.store import ModelStore
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.reader import skipping_faults
from tracks.annotation import Annotation
from tracks.errors import PacerError
from tracks.video import probe

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class InputVideo:
    name: str
    path: Path
    labelled: Annotation | None = None


@dataclass(frozen=True)
class AdaptationSet:
    """The target domain, and where its scene model is stored."""

    store: ModelStore
    roles: Roles
    targets: Sequence[InputVideo]
    notes: list[str] = field(default_factory=list)


def of_project(settings: Settings, number: int, most: int, stack: ExitStack) -> AdaptationSet:
    """Up to half of the tasks are the newest submitted ones, and the rest are spread over the project. The stack keeps
    their downloads in the cache."""
    project = LearningProject.of_videos(settings, number)
    submitted = {one.task["id"]: one for one in newest_submissions(project.annotated(), (most + 1) // 2)[0]}
    others = [task for task in project.listed() if task["id"] not in submitted]
    videos, notes = [], list[str]()
    for task in (*(one.task for one in submitted.values()), *_spread(others, most - len(submitted))):
        name, work = f"task {task['id']}", submitted.get(task["id"])
        for view in project.views(task):
            with skipping_faults(f"{name} is left out", notes.append):
                path = stack.enter_context(in_use(project.fetch(task, view)))
                labelled = project.annotation(task, view, work.results, path) if work else None
                videos.append(InputVideo(f"{name} ({view.media})" if project.roles.others else name, path, labelled))
    if not videos:
        raise PacerError("; ".join(notes) or f"project {number} has no tasks")
    return AdaptationSet(project.store, project.roles, videos, notes)


def of_files(
    models: ModelRegistry, paths: Sequence[Path], name: str, labels: Sequence[str], most: int
) -> AdaptationSet:
    if name.isdigit():
        raise PacerError(f"--name {name} would read as a project's number; put a letter in it")
    store, videos = ModelStore(models.settings, name), [InputVideo(path.name, path) for path in _spread(paths, most)]
    for video in videos:
        probe(video.path)
    notes = [f"Taking {most} of the {len(paths)} videos; --videos changes that."] if len(paths) > most else []
    return AdaptationSet(store, roles_for_files(models, None, labels), videos, notes)


def name_after(video: Path) -> str:
    return re.sub(r"^(?=\d*$|-)", "video", re.sub(r"[^\w-]", "_", video.stem))[:60]


def trusted_videos(place: str, sources: Sequence[Source], most: int) -> list[InputVideo]:
    """Of the labelled sequences that were read from `place`."""
    videos = [InputVideo(one.annotation.name, one.video_file, one.annotation) for one in sources if one.video_file]
    if not videos:
        raise PacerError(f"{place} comes without its video; give that with --video")
    return _spread(videos, most)


def _spread(items: Sequence[T], count: int) -> list[T]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
