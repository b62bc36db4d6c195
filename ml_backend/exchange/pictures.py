"""The pictures of the sequences that are written, with everyone found in them if their heads are to be blurred."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exporters.pictures import PeopleFinder, Pictures
from importers.sources import Source
from label_configs.classes import is_person
from ml_backend.runtime.settings import Settings
from tracks.arrays import Floats, Ints, Picture
from tracks.boxes import iou
from tracks.errors import PacerError
from tracks.video import Video


@dataclass(frozen=True)
class BlurParams:
    confidence: float = 0.04
    """Far below what starts a track: a needless blur costs little, and raising it leaves faces unblurred."""
    nms_iou: float = 0.7
    """Raising it keeps more near-duplicate boxes."""
    neighbour_seconds: tuple[float, ...] = (0.04, 0.12)
    """Whoever is found on frames this near is blurred too, as a detector loses people for a moment. Each offset may
    cost two more detections a picture."""
    same_iou: float = 0.6
    """From which a neighbouring frame's box adds nobody. Raising it blurs more around moving people."""


def no_video(source: Source) -> PacerError:
    return PacerError(f"pictures need the video of {source.annotation.name}; give it with --video")


def pictures_of(settings: Settings, sources: Sequence[Source], *, blur_heads: bool) -> Pictures:
    """Of the sources that have a video, of which there must be one."""
    if not (files := {source.annotation.name: source.video_file for source in sources if source.video_file}):
        raise no_video(sources[0])
    return Pictures(files, people_finder(settings, BlurParams())) if blur_heads else Pictures(files)


def people_finder(settings: Settings, params: BlurParams) -> PeopleFinder:
    """Detects on every picture that is written, at the detector's size and, for distant people, at twice that."""
    from ml_backend.models.detections import Query  # Slow to load, and only blurring needs a model.
    from ml_backend.models.registry import ModelRegistry

    detector = ModelRegistry(settings).detector()
    classes = tuple(index for index, name in enumerate(detector.names) if is_person(name))
    if not classes:
        raise PacerError("--blur-heads needs a detector that knows people; set PACER_DETECTOR to one")
    size = settings.detector_size or detector.size
    queries = [Query(classes, side, params.confidence, params.nms_iou) for side in (size, 2 * size)]

    def detect(picture: Picture) -> Floats:
        return np.vstack([detector.detect([picture], query)[0].xyxy for query in queries])

    return lambda path, video, frames: _DetectionWindow(detect, path, video, frames, params).people_on


class _DetectionWindow:
    """A sliding window of detections around the frame that is being written. Frames must be asked for in order."""

    def __init__(
        self, detect: Callable[[Picture], Floats], path: Path, video: Video, frames: Ints, params: BlurParams
    ) -> None:
        from tracks.pictures import decode  # With PyAV.

        self._same_iou = params.same_iou
        reach = [max(round(seconds * video.fps), 1) for seconds in params.neighbour_seconds]
        self._steps = sorted({sign * step for step in reach for sign in (-1, 1)}, key=abs)
        wanted = np.unique(np.clip(np.add.outer(frames, [0, *self._steps]), 0, video.frame_count - 1))
        self._detected = ((one.index, detect(one.picture(video.size_wh))) for one in decode(path, video, wanted))
        self._boxes: dict[int, Floats] = {}

    def people_on(self, frame: int) -> Floats:
        """(N, 4) xyxy."""
        reach = max(self._steps)
        self._boxes = {index: boxes for index, boxes in self._boxes.items() if index >= frame - reach}
        while max(self._boxes, default=-1) < frame + reach and (found := next(self._detected, None)):
            self._boxes[found[0]] = found[1]
        people = self._boxes[frame]
        for nearby in (self._boxes[frame + step] for step in self._steps if frame + step in self._boxes):
            people = np.vstack(
                [people, nearby[iou(nearby[:, None], people[None]).max(axis=1, initial=0) < self._same_iou]]
            )
        return people
