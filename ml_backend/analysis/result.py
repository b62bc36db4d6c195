"""What one pass over a video leaves for tracking."""

from dataclasses import dataclass

from ml_backend.models.detections import Detections
from tracks.arrays import Bools, Floats, Ints
from tracks.video import Video


@dataclass(frozen=True, eq=False)
class Analysis:
    """A sample is one analysed frame. Boxes are in pixels of the displayed picture."""

    video: Video
    frames: Ints
    """(S,) each sample's decoded frame."""
    camera_steps: Floats
    """(S, 3, 3) how the background moved since the sample before."""
    cuts: Bools
    """(S,) whether a new shot began since the sample before."""
    detections: Detections
    """(N,), in order of time."""
    samples: Ints
    """(N,) each detection's sample."""
    embedded: Ints
    """(M,) the detections that have an embedding, rising."""
    embeddings: Floats
    """(M, D)"""
