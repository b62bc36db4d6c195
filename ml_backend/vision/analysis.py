"""The result of the detection pass over a video (detections, embeddings, camera motion), and its cache."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ml_backend.models.detections import Detections
from ml_backend.runtime.cache import Cache, digest, file_checksum
from tracks.arrays import Bools, Floats, Ints
from tracks.video import Video


@dataclass(frozen=True, eq=False)
class Analysis:
    """A sample is one analysed frame. Boxes are in pixels of the displayed picture."""

    video: Video
    frames: Ints
    """(S,) each sample's decoded frame."""
    camera_steps: Floats
    """(S, 3, 3) the background's similarity transform since the sample before."""
    cuts: Bools
    """(S,) whether a new shot began since the sample before."""
    detections: Detections
    """(N,), in order of time."""
    samples: Ints
    """(N,) each detection's sample."""
    embedded: Ints
    """(M,) the detections that have an embedding, rising."""
    embeddings: Floats
    """(M, D) for re-identification."""

    @property
    def covered(self) -> Bools:
        """For each frame of the video, whether it lies between the first sample and the last."""
        frames = np.arange(self.video.frame_count)
        return (frames >= self.frames[0]) & (frames <= self.frames[-1])

    def zooms_and_shifts(self, samples: Ints | slice) -> tuple[np.ndarray, np.ndarray]:
        """The camera's, into each of these samples. Points are complex numbers."""
        steps = self.camera_steps[samples]
        return steps[:, :2, 0] @ [1, 1j], steps[:, :2, 2] @ [1, 1j]

    def above(self, score: float) -> Self:
        """Without the weaker detections."""
        return self._with(self.detections.scores >= score)

    def part(self, samples: slice) -> Self:
        """A stretch of the same video."""
        cut = self._with((self.samples >= samples.start) & (self.samples < samples.stop))
        steps, cuts = self.camera_steps[samples], self.cuts[samples]
        return replace(
            cut, frames=self.frames[samples], camera_steps=steps, cuts=cuts, samples=cut.samples - samples.start
        )

    def _with(self, kept: Bools) -> Self:
        still = kept[self.embedded]
        embedded = (np.cumsum(kept) - 1)[self.embedded[still]]
        found, samples = self.detections[kept], self.samples[kept]
        return replace(self, detections=found, samples=samples, embedded=embedded, embeddings=self.embeddings[still])


_FORMAT = 3
"""Raise it when the scan would give something else."""
_ARRAYS = ("frames", "camera_steps", "cuts", "samples", "embedded", "embeddings")


def kept_analysis(cache: Cache, path: Path, video: Video, recipe: object, scan: Callable[[], Analysis]) -> Analysis:
    """`recipe` is all that the scan depends on beside the file's content."""
    name = digest(_FORMAT, file_checksum(path), recipe) + ".analysis"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        if found := cache.find(name):
            with np.load(found) as stored:
                detections = Detections(**{key: stored[key] for key in stored if key not in _ARRAYS})
                return Analysis(video=video, detections=detections, **{key: stored[key] for key in _ARRAYS})
    analysis = scan()
    with suppress(OSError), cache.writing(name) as kept:
        np.savez(
            kept, allow_pickle=False, **analysis.detections.columns, **{key: getattr(analysis, key) for key in _ARRAYS}
        )
    return analysis
