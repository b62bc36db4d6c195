"""One solver for all hints."""

import numpy as np

from ml_backend.analysis.clip import Clip
from ml_backend.analysis.footage import Footage
from ml_backend.assist.clicks import boxes_at, snapped
from ml_backend.assist.hints import Hints, Solution
from tracks.arrays import Floats
from tracks.boxes import around, centres, sizes, to_xyxy
from tracks.track import Span


def solve(footage: Footage, hints: Hints, within: Span | None = None) -> Solution:
    """The track on its visible frames, or on those of them `within` a span. Raises `NotAnalysedError`."""
    keys = hints.keyframes
    reach = 150 * bool(keys.enabled[-1])
    first, last = within or Span(0, footage.video.frame_count - 1)
    clip = footage.clip(Span(int(keys.frames[0]) - reach, int(keys.frames[-1]) + reach))
    frames = np.arange(max(keys.frames[0] - reach, first, 0), min(keys.frames[-1] + reach, last, clip.span.last) + 1)
    frames = frames[keys.visible(frames) | (frames < keys.frames[0])]
    xyxy = to_xyxy(keys.xywh)
    for row in np.flatnonzero(hints.clicks & (not hints.keep_size) & (len(clip.samples) > 0)):
        cells = clip.cells(int(np.abs(clip.samples - keys.frames[row]).argmin()))
        options = boxes_at(cells, centres(xyxy[row]))
        xyxy[row] = options[hints.choice % len(options)]
    size = np.column_stack([np.interp(frames, keys.frames, side) for side in sizes(xyxy).T])
    total, weights = np.zeros((len(frames), 2)), np.zeros(len(frames))
    stops = np.concatenate([[clip.span.first], keys.frames, [clip.span.last]])
    for row, (frame, box) in enumerate(zip(keys.frames, xyxy, strict=True)):
        for stop, step in ((stops[row], -1), (stops[row + 2], 1)):
            walked = np.arange(frame, stop + step, step)
            wanted = np.isin(walked, frames)
            weight = np.linspace(1, 1e-9, len(walked))[wanted]
            rows = np.searchsorted(frames, walked[wanted])
            total[rows] += _walk(clip, box, frame, stop, step)[wanted] * weight[:, None]
            weights[rows] += weight
    seconds = np.abs(frames[:, None] - keys.frames).min(axis=1) / footage.video.fps
    return Solution(frames, around(total / weights[:, None], size), seconds / (seconds + 3))


def snap(footage: Footage, frame: int, xyxy: Floats) -> Floats:
    """The object's box for a rough one. Raises `NotAnalysedError`."""
    clip = footage.clip(Span(frame, frame))
    return snapped(clip.cells(int(np.abs(clip.samples - frame).argmin())), xyxy) if len(clip.samples) else xyxy


def _walk(clip: Clip, xyxy: Floats, first: int, last: int, step: int) -> Floats:
    path, size = [centres(xyxy)], sizes(xyxy)
    for frame in range(first, last, step):
        path.append(path[-1] + np.median(clip.flow(frame, step, around(path[-1], size * 0.6)), axis=0))
    return np.array(path)
