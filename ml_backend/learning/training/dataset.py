"""A project's submitted work, as what is known about each class on each frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.yolo import training_boxes
from label_configs.roles import Roles
from ml_backend.learning.project import LearningProject, newest_submissions
from ml_backend.models.training.tiles import Example, Marks
from ml_backend.runtime.cache import digest
from ml_backend.runtime.files import in_use
from ml_backend.studio.client import Json
from ml_backend.studio.reader import skipping_faults
from ml_backend.vision.views import ANY_VIEW, view_of
from tracks.annotation import OCCLUDED, Annotation, is_target
from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.rows import Rows, by_frame
from tracks.stills import read_picture, to_jpeg
from tracks.video import Video

_MAX_VIDEOS, _MAX_IMAGES = 40, 600
_SEEK_FRAMES = 300
"""Across a longer gap, seeking is faster than decoding on."""


class LabelledVideo:
    """One video of a task. An image is a video of one frame."""

    def __init__(self, task: int, annotation: Annotation, classes: Mapping[str, int], absent: Bools) -> None:
        """`classes` numbers the labels. `absent` marks the classes that were looked for and not seen."""
        self.task, self.annotation, self._classes = task, annotation, classes
        frames, kinds, _, positive, _ = self._boxes()
        self.shows = np.zeros((annotation.video.frame_count, len(absent)), dtype=bool)
        """(frames, classes) whether the class has a box to learn."""
        self.shows[frames[positive], kinds[positive]] = True
        # People label a part of a video, and not the same part for each label. So a frame is background for a class
        # only where that class has a box on it, or has none in the whole task.
        self.complete = self.shows | annotation.worked_frames()[:, None] & absent
        """(frames, classes) whether the class is exhaustively labelled."""

    def marks(self, wanted: Ints, scale: float) -> list[Marks]:
        frames, kinds, xyxy, positive, ignored = self._boxes()
        return [
            Marks(
                xyxy[rows[positive[rows]]] * scale,
                kinds[rows[positive[rows]]],
                xyxy[rows[ignored[rows]]] * scale,
                known,
            )
            for rows, known in zip(map(by_frame(frames), wanted), self.complete[wanted], strict=True)
        ]

    def _boxes(self) -> tuple[Ints, Ints, Floats, Bools, Bools]:
        """Frame, class and xyxy of every box; masks of the positives and of ignore regions. Too large to keep."""
        rows = Rows.of(self.annotation)
        xyxy, counted, ignored = training_boxes(rows)
        kinds = rows.spread([self._classes.get(track.label or "", -1) for track in rows.tracks])
        # The editor holds a box still from its last keyframe to the end of the video, wherever the target goes.
        held = rows.frames > rows.spread([track.keyframes.frames[-1] for track in rows.tracks])
        positive = counted & (kinds >= 0) & ~held & ~rows.marked(OCCLUDED)
        targets = rows.spread([is_target(track) for track in rows.tracks]) > 0
        unnamed = rows.spread([track.label is None for track in rows.tracks]) > 0
        return rows.frames, kinds, xyxy, positive, ignored | (targets & ~positive & ((kinds >= 0) | unnamed))


class TrainingSet:
    """A task that cannot be read is left out, with a note."""

    def __init__(self, project: LearningProject) -> None:
        self._project, most = project, _MAX_VIDEOS if project.roles.is_video else _MAX_IMAGES
        self._submissions, self._first_use = newest_submissions(project.annotated(), most)
        self._origins: dict[LabelledVideo, tuple[Json, Roles]] = {}
        self.notes: list[str] = []
        if not self._submissions:
            raise PacerError("no task has been submitted; drafts, skipped tasks and predictions teach nothing")

    def videos(self, classes: Mapping[str, int], progress: Callable[[float], None]) -> tuple[list[LabelledVideo], str]:
        """Oldest first, and a digest of all their labels."""
        videos: list[LabelledVideo] = []
        digests: dict[int, str] = {}
        for place, work in enumerate(self._submissions):
            progress(place / len(self._submissions))
            # A task from before a label's first use says nothing about it: the label may not have existed.
            task, absent = work.task, np.zeros(max(classes.values()) + 1, dtype=bool)
            absent[[kind for label, kind in classes.items() if self._first_use.get(label, "~") <= work.saved]] = True
            absent[[kind for label, kind in classes.items() if label in work.labels]] = False
            for view in self._project.views(task):
                offered = np.isin(np.arange(len(absent)), [classes.get(label.value, -1) for label in view.labels])
                with self._skipping(task["id"]), self._project.opened(task, view, work.results) as (_, annotation):
                    videos.append(LabelledVideo(task["id"], annotation, classes, absent & offered))
                    self._origins[videos[-1]] = task, view
                    digests.setdefault(task["id"], digest(view.media_address(task["data"]), work.results))
        return videos, digest(sorted(digests.items()))

    def examples(self, labelled: LabelledVideo, frames: Ints, size: int) -> list[Example]:
        """With `size` pixels on the longer side."""
        video = labelled.annotation.video
        with self._skipping(labelled.task), in_use(self._project.fetch(*self._origins[labelled])) as path:
            jpegs = [to_jpeg(picture, size) for picture in self._pictures(path, video, frames, video.fitted_wh(size))]
            return list(map(Example, jpegs, labelled.marks(frames, size / max(video.size_wh))))
        return []

    def views(self, videos: Sequence[LabelledVideo]) -> Floats:
        """(N, V) as `view_of` gives them, for the videos that can be read."""
        found = []
        for one in videos:
            with self._skipping(one.task), in_use(self._project.fetch(*self._origins[one])) as path:
                found.append(view_of(path, one.annotation.video))
        return np.reshape(found, (-1, len(ANY_VIEW)))

    def _pictures(self, path: Path, video: Video, frames: Ints, size_wh: tuple[int, int]) -> Iterator[Picture]:
        if self._project.roles.is_video:
            for run in np.split(frames, np.flatnonzero(np.diff(frames) > _SEEK_FRAMES) + 1):
                yield from (frame.picture(size_wh) for frame in decode(path, video, run))
        else:
            yield np.asarray(Image.fromarray(read_picture(path)).resize(size_wh))

    def _skipping(self, task: int) -> AbstractContextManager[None]:
        return skipping_faults(f"task {task} is left out", self.notes.append)
