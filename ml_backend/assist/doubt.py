"""Where a track is most likely wrong."""

from collections.abc import Iterable

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.boxes import areas, centres, iou, sizes

_WRONG = 0.3
"""The 1 - IoU from which a box needs redrawing. It maps to a doubt of one half."""
_SETTLING_SECONDS = 0.5
_APART_SECONDS = 1.0
_MOST_MARKS = 5
_LEAST_DOUBT = 0.3


def doubt_of(error: Floats, seconds_from_drawn: Floats, fps: float) -> Floats:
    """From 0 to 1, for a run of frames with this expected 1 - IoU. It fades out towards a person's keyframes."""
    window = np.hanning(2 * round(0.2 * fps) + 3)
    padded = np.pad(error, len(window) // 2, mode="edge")
    error = np.convolve(padded, window / window.sum(), "valid") * -np.expm1(-seconds_from_drawn / _SETTLING_SECONDS)
    return np.asarray(error**2 / (error**2 + _WRONG**2))


def track_doubt(frames: Ints, xyxy: Floats, fps: float, others: Iterable[tuple[Ints, Floats]] = ()) -> Floats:
    """(N,) doubt without pictures: from jumps in position and area, and from crossing the others' frames and boxes."""
    seconds, size = frames / fps, np.maximum(sizes(xyxy), 1)
    state = np.column_stack([centres(xyxy), np.log(np.maximum(areas(xyxy), 1))])
    before, after = (np.column_stack([np.interp(seconds + t, seconds, c) for c in state.T]) for t in (-0.25, 0.25))
    inner = (seconds - 0.25 >= seconds[:1]) & (seconds + 0.25 <= seconds[-1:])
    jump = np.abs(state - (before + after) / 2) * inner[:, None]
    crossing = np.zeros(len(frames))
    for other_frames, other_xyxy in others:
        _, mine, theirs = np.intersect1d(frames, other_frames, assume_unique=True, return_indices=True)
        crossing[mine] = np.maximum(crossing[mine], iou(xyxy[mine], other_xyxy[theirs]))
    error = 0.08 + np.hypot(*(jump[:, :2] / size).T) + jump[:, 2] + 0.5 * crossing
    return doubt_of(error, np.full(len(frames), np.inf), fps)


def check_frames(frames: Ints, doubt: Floats, fps: float) -> Ints:
    """The few frames worth a look, the worst first and well apart. The worst is given however small its doubt."""
    left, marks = doubt.copy(), list[int]()
    while len(marks) < _MOST_MARKS and left.max(initial=0) > (_LEAST_DOUBT if marks else 0):
        marks.append(int(frames[left.argmax()]))
        left[np.abs(frames - marks[-1]) < _APART_SECONDS * fps] = 0
    return np.array(marks, dtype=int)
