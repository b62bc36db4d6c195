"""A project's submitted work, as what is known about each class on each frame."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.yolo import training_boxes
from importers.label_studio.choice import submitted_work
from importers.label_studio.results import image_tracks
from importers.sources import blaming
from label_configs.roles import Roles
from ml_backend.exchange.reading import annotation_of
from ml_backend.models.training.tiles import Example, Marks
from ml_backend.runtime.cache import digest, in_use
from ml_backend.studio.client import ANNOTATED, Json, Studio
from ml_backend.studio.media import Media
from ml_backend.studio.session import StudioUnavailable
from ml_backend.vision.views import ANY_VIEW, view_of
from tracks.annotation import OCCLUDED, Annotation, is_target
from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.rows import Rows, by_frame
from tracks.stills import read_picture, to_jpeg
from tracks.video import Video

MOST_VIDEOS, MOST_IMAGES = 40, 600
_SEEK_FRAMES = 300
"""Across a longer gap, seeking is faster than decoding on."""


@dataclass(frozen=True, eq=False)
class Work:
    """The one annotation of a task that counts."""

    task: Json
    results: Sequence[Json]
    saved: str
    """When, in a form that sorts."""
    labels: frozenset[str]


def chosen_work(tasks: Iterable[Json], most: int) -> tuple[list[Work], dict[str, str]]:
    """Of at most so many tasks, oldest first; and when each label was first used."""
    works: list[Work] = []
    first_use: dict[str, str] = {}
    for work in filter(None, map(_work_of, tasks)):
        works.append(work)
        first_use |= {label: min(work.saved, first_use.get(label, work.saved)) for label in work.labels}
        if len(works) > 2 * most:
            works = _newest(works, most)
    return sorted(_newest(works, most), key=lambda work: (work.saved, work.task["id"])), first_use


def filled_views(task: Json, roles: Roles) -> list[Roles]:
    """The config's media tags of the first one's kind. A task need not fill them all."""
    views = [view for view in roles.views if view.is_video == roles.is_video]
    return [view for view in views if task["data"].get(view.data_key)] or views[:1]


def _work_of(task: Json) -> Work | None:
    if not (best := submitted_work(task)):
        return None
    results = best.get("result") or []
    values = (result.get("value") for result in results if isinstance(result, dict))
    lists = (value.get(key) for value in values if isinstance(value, dict) for key in ("labels", "rectanglelabels"))
    labels = frozenset(str(label) for listed in lists if isinstance(listed, list) for label in listed)
    return Work(
        {key: task.get(key) for key in ("id", "data", "meta", "created_at")}, results, best["updated_at"], labels
    )


def _newest(works: list[Work], most: int) -> list[Work]:
    """The labels take turns, so that a rare one keeps its tasks however old they are."""
    by_label = defaultdict(list)
    for work in sorted(works, key=lambda work: (work.saved, work.task["id"]), reverse=True):
        for label in sorted(work.labels) or [""]:
            by_label[label].append(work)
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_label.values())))))[:most]


class Clip:
    """One video of a task. An image is a video of one frame."""

    def __init__(self, task: int, annotation: Annotation, classes: Mapping[str, int], absent: Bools) -> None:
        """`classes` numbers the labels. `absent` marks the classes that were looked for and not seen."""
        self.task, self.annotation, self._classes = task, annotation, classes
        frames, kinds, _, taught, _ = self._boxes()
        self.shows = np.zeros((annotation.video.frame_count, len(absent)), dtype=bool)
        """(frames, classes)"""
        self.shows[frames[taught], kinds[taught]] = True
        # People label a part of a video, and not the same part for each label. So a frame is background for a class
        # only where that class has a box on it, or has none in the whole task.
        self.complete = self.shows | annotation.worked_frames()[:, None] & absent
        """(frames, classes)"""

    def marks(self, wanted: Ints, scale: float) -> list[Marks]:
        frames, kinds, xyxy, taught, ignored = self._boxes()
        return [
            Marks(xyxy[rows[taught[rows]]] * scale, kinds[rows[taught[rows]]], xyxy[rows[ignored[rows]]] * scale, known)
            for rows, known in zip(map(by_frame(frames), wanted), self.complete[wanted], strict=True)
        ]

    def _boxes(self) -> tuple[Ints, Ints, Floats, Bools, Bools]:
        """Frame, class and xyxy of every box, those to teach, and those to ignore. Too many to keep."""
        rows = Rows.of(self.annotation)
        xyxy, counted, ignored = training_boxes(rows)
        kinds = rows.spread([self._classes.get(track.label or "", -1) for track in rows.tracks])
        # The editor holds a box still from its last keyframe to the end of the video, wherever the target goes.
        held = rows.frames > rows.spread([track.keyframes.frames[-1] for track in rows.tracks])
        taught = counted & (kinds >= 0) & ~held & ~rows.marked(OCCLUDED)
        targets = rows.spread([is_target(track) for track in rows.tracks]) > 0
        unnamed = rows.spread([track.label is None for track in rows.tracks]) > 0
        return rows.frames, kinds, xyxy, taught, ignored | (targets & ~taught & ((kinds >= 0) | unnamed))


class WorkReader:
    """A task that cannot be read is left out, with a note."""

    def __init__(self, studio: Studio, media: Media, project: int, roles: Roles) -> None:
        self._media, self._roles = media, roles
        tasks = studio.tasks(project, ANNOTATED)
        self._works, self._first_use = chosen_work(tasks, MOST_VIDEOS if roles.is_video else MOST_IMAGES)
        self._origins: dict[Clip, tuple[Json, Roles]] = {}
        self.notes: list[str] = []
        if not self._works:
            raise PacerError("no task has been submitted; drafts, skipped tasks and predictions teach nothing")

    def clips(self, classes: Mapping[str, int], progress: Callable[[float], None]) -> tuple[list[Clip], str]:
        """Oldest first, and a digest of all that they say."""
        clips: list[Clip] = []
        said: dict[int, str] = {}
        for place, work in enumerate(self._works):
            progress(place / len(self._works))
            # A task from before a label's first use says nothing about it: the label may not have existed.
            absent = np.zeros(max(classes.values()) + 1, dtype=bool)
            absent[[kind for label, kind in classes.items() if self._first_use.get(label, "~") <= work.saved]] = True
            absent[[kind for label, kind in classes.items() if label in work.labels]] = False
            for view in filled_views(work.task, self._roles):
                offered = np.isin(np.arange(len(absent)), [classes.get(label.value, -1) for label in view.labels])
                with self._leaving_out(work.task["id"]):
                    clips.append(Clip(work.task["id"], self._annotation(work, view), classes, absent & offered))
                    self._origins[clips[-1]] = work.task, view
                    said.setdefault(work.task["id"], digest(view.media_address(work.task["data"]), work.results))
        return clips, digest(sorted(said.items()))

    def examples(self, clip: Clip, frames: Ints, size: int) -> list[Example]:
        """With `size` pixels on the longer side."""
        video = clip.annotation.video
        with self._leaving_out(clip.task), in_use(self._fetch(*self._origins[clip])) as path:
            jpegs = [to_jpeg(picture, size) for picture in self._pictures(path, video, frames, video.fitted_wh(size))]
            return list(map(Example, jpegs, clip.marks(frames, size / max(video.size_wh))))
        return []

    def views(self, clips: Sequence[Clip]) -> Floats:
        """(N, V) as `view_of` gives them, for the videos that can be read."""
        found = []
        for clip in clips:
            with self._leaving_out(clip.task), in_use(self._fetch(*self._origins[clip])) as path:
                found.append(view_of(path, clip.annotation.video))
        return np.reshape(found, (-1, len(ANY_VIEW)))

    def _pictures(self, path: Path, video: Video, frames: Ints, size_wh: tuple[int, int]) -> Iterator[Picture]:
        if self._roles.is_video:
            for run in np.split(frames, np.flatnonzero(np.diff(frames) > _SEEK_FRAMES) + 1):
                yield from (frame.picture(size_wh) for frame in decode(path, video, run))
        else:
            yield np.asarray(Image.fromarray(read_picture(path)).resize(size_wh))

    def _annotation(self, work: Work, view: Roles) -> Annotation:
        path = self._fetch(work.task, view)
        if self._roles.is_video:
            return annotation_of(work.task, work.results, path, view)
        height, width = read_picture(path).shape[:2]
        tracks = image_tracks(view.own(work.results), (width, height))
        return Annotation(path.stem, Video.steady((width, height), 1, 1), tuple(tracks))

    def _fetch(self, task: Json, view: Roles) -> Path:
        return self._media.fetch(view.media_address(task["data"]), task["id"], task["created_at"])

    @contextmanager
    def _leaving_out(self, task: int) -> Iterator[None]:
        try:
            with blaming(f"task {task} is left out"):
                yield
        except StudioUnavailable:
            raise
        except PacerError as error:
            self.notes.append(str(error))
