"""How a track's place and area change from frame to frame, as two lines of text. The editor shows nothing richer."""

import numpy as np

from tracks.arrays import Floats
from tracks.track import Keyframes

PREFIXES = ("Move ", "Area ")
_BARS = "▁▂▃▄▅▆▇█"
_HIDDEN = "·"
_WIDTH = 16
_FULL_BAR = 3.0
"""Box sizes a second, and likewise the logarithm of the area. Faster change scales the line down, so
that a jump stands out from steady motion."""


def sparklines(keyframes: Keyframes, rate: float) -> list[str]:
    """Each bar is the largest change in its share of the frames from the first keyframe to the last."""
    if len(keyframes) < 2:
        return []
    frames, size = keyframes.frames, np.maximum(keyframes.xywh[:, 2:], 1e-3)
    moves = np.diff(keyframes.xywh[:, :2] + size / 2, axis=0) / np.maximum(size[1:], size[:-1])
    changes = np.hypot(*moves.T), np.abs(np.diff(np.log(size.prod(axis=1))))
    edges = np.linspace(frames[0], frames[-1], _WIDTH + 1)
    inside = (frames[:-1] < edges[1:, None]) & (frames[1:] > edges[:-1, None]) & keyframes.enabled[:-1]
    peaks = (np.where(inside, change * rate / np.diff(frames), -1).max(axis=1) for change in changes)
    return [prefix + _bars(each) for prefix, each in zip(PREFIXES, peaks, strict=True)]


def _bars(peaks: Floats) -> str:
    heights = peaks / max(peaks.max(), 3 * np.median(peaks), _FULL_BAR) * (len(_BARS) - 1)
    return "".join(_HIDDEN if height < 0 else _BARS[round(height)] for height in heights.tolist())
