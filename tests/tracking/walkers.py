"""Analyses of made-up targets, where the right answer is known."""

import numpy as np

from ml_backend.models.detections import Detections
from ml_backend.vision.analysis import Analysis
from tracks.boxes import around
from tracks.video import Video

FPS, STRIDE, SIZE = 30, 5, (1280, 720)


def walker(start_x, speed, seen=lambda t: True, *, y=400, score=0.85, kind=0, size=(40, 100)):
    """A function from seconds to (xyxy, score, class), or None while unseen. `speed` is in pixels a second."""
    return lambda t: (around(np.array([start_x + speed * t, y]), np.array(size)), score, kind) if seen(t) else None


def analyse(targets, seconds=6, *, pan=lambda t: 0, cut_at=None, noise=1.0):
    """Each target has a look of its own. `pan` is how far the picture's content has shifted."""
    random = np.random.default_rng(0)
    video = Video.steady(SIZE, FPS, round(seconds * FPS))
    frames = np.union1d(np.arange(0, video.frame_count, STRIDE), [video.frame_count - 1])
    times = video.times[frames]
    rows = [(s, who, *box) for s, t in enumerate(times) for who, target in enumerate(targets) if (box := target(t))]
    samples, who, xyxy, scores, classes = (np.array([row[column] for row in rows]) for column in range(5))
    samples, who, classes = (column.astype(int) for column in (samples, who, classes))
    shifts = np.array([pan(t) for t in times])
    xyxy = xyxy.reshape(-1, 4) + shifts[samples, None] * [1, 0, 1, 0] + random.normal(0, noise, (len(rows), 4))
    steps = np.tile(np.eye(3), (len(frames), 1, 1))
    steps[1:, 0, 2] = np.diff(shifts)
    looks = random.normal(size=(len(targets), 16))[who] + random.normal(0, 0.3, (len(rows), 16))
    found = Detections(xyxy, scores * 1.0, classes)
    return Analysis(video, frames, steps, frames == cut_at, found, samples, np.arange(len(rows)), looks)
