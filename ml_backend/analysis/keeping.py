"""Analyses kept in the cache, so that other labels, thresholds or filters need no second pass over the video."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ml_backend.analysis.result import Analysis
from ml_backend.cache import Cache, digest
from ml_backend.checksums import file_checksum
from ml_backend.models.detections import Detections
from tracks.video import Video

_FORMAT = 2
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
