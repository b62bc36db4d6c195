"""Finding everyone in the pictures that are about to be written, so that their heads can be blurred."""

from pathlib import Path

import numpy as np

from exporters.pictures import PeopleFinder
from label_configs.classes import is_person
from ml_backend.models.detections import Query
from ml_backend.settings import Settings
from ml_backend.workflows.prelabel import Prelabeller
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.video import Video

_CONFIDENCE = 0.04
"""Far below what starts a track: a needless blur costs little, and a missed face cannot be taken back."""
_OVERLAP = 0.7
_NEIGHBOURS = (-0.12, -0.04, 0.04, 0.12)
"""Seconds. Whoever is found on the frames this near is blurred too, as a detector loses people for a moment."""


def people_finder(settings: Settings) -> PeopleFinder:
    """It looks at every picture that is written, at the detector's size and, for distant people, at twice that."""
    detector = Prelabeller(settings).detector()
    classes = tuple(index for index, name in enumerate(detector.names) if is_person(name))
    if not classes:
        raise PacerError("--blur-heads needs a detector that knows people; set PACER_DETECTOR to one")
    size = settings.detector_size or detector.size
    queries = [Query(classes, side, _CONFIDENCE, _OVERLAP) for side in (size, 2 * size)]

    def find(path: Path, video: Video, frames: Ints) -> dict[int, Floats]:
        steps = np.unique([0, *(np.sign(gap) * max(round(abs(gap) * video.fps), 1) for gap in _NEIGHBOURS)]).astype(int)
        near = np.clip(frames[:, None] + steps, 0, video.frame_count - 1)
        seen = {}
        for decoded in decode(path, video, np.unique(near)):
            picture = decoded.picture(video.size_wh)
            seen[decoded.index] = np.vstack([detector.detect([picture], query)[0].xyxy for query in queries])
        return {
            frame: np.vstack([seen[other] for other in set(others) if other in seen])
            for frame, others in zip(frames.tolist(), near.tolist(), strict=True)
            if frame in seen
        }

    return find
