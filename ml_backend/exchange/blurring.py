"""Finding everyone in the pictures that are about to be written, so that their heads can be blurred."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from exporters.pictures import PeopleFinder
from label_configs.classes import is_person
from ml_backend.models.detections import Query
from ml_backend.models.registry import ModelRegistry
from ml_backend.runtime.settings import Settings
from tracks.arrays import Floats, Ints, Picture
from tracks.boxes import iou
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.video import Video

_CONFIDENCE = 0.04
"""Far below what starts a track: a needless blur costs little, and a missed face cannot be taken back."""
_OVERLAP = 0.7
_NEIGHBOURS = (0.04, 0.12)
"""Seconds. Whoever is found on the frames this near is blurred too, as a detector loses people for a moment."""
_SAME = 0.6
"""The IoU from which a neighbouring frame's box adds nobody."""


def people_finder(settings: Settings) -> PeopleFinder:
    """It looks at every picture that is written, at the detector's size and, for distant people, at twice that."""
    detector = ModelRegistry(settings).detector()
    classes = tuple(index for index, name in enumerate(detector.names) if is_person(name))
    if not classes:
        raise PacerError("--blur-heads needs a detector that knows people; set PACER_DETECTOR to one")
    size = settings.detector_size or detector.size
    queries = [Query(classes, side, _CONFIDENCE, _OVERLAP) for side in (size, 2 * size)]

    def detect(picture: Picture) -> Floats:
        return np.vstack([detector.detect([picture], query)[0].xyxy for query in queries])

    return lambda path, video, frames: _Lookout(detect, path, video, frames).people_on


class _Lookout:
    """Runs a little ahead of the frames that are being written."""

    def __init__(self, detect: Callable[[Picture], Floats], path: Path, video: Video, frames: Ints) -> None:
        reach = [max(round(seconds * video.fps), 1) for seconds in _NEIGHBOURS]
        self._steps = sorted({sign * step for step in reach for sign in (-1, 1)}, key=abs)
        wanted = np.unique(np.clip(np.add.outer(frames, [0, *self._steps]), 0, video.frame_count - 1))
        self._coming = ((one.index, detect(one.picture(video.size_wh))) for one in decode(path, video, wanted))
        self._seen: dict[int, Floats] = {}

    def people_on(self, frame: int) -> Floats:
        reach = max(self._steps)
        self._seen = {index: boxes for index, boxes in self._seen.items() if index >= frame - reach}
        while max(self._seen, default=-1) < frame + reach and (found := next(self._coming, None)):
            self._seen[found[0]] = found[1]
        people = self._seen[frame]
        for nearby in (self._seen[frame + step] for step in self._steps if frame + step in self._seen):
            people = np.vstack([people, nearby[iou(nearby[:, None], people[None]).max(axis=1, initial=0) < _SAME]])
        return people
