"""What the solver is told, and what it answers. All in pixels and decoded frames."""

from dataclasses import dataclass

from tracks.arrays import Bools, Floats, Ints
from tracks.track import Keyframes


@dataclass(frozen=True, eq=False)
class Hints:
    keyframes: Keyframes
    """What the track must honour. Frames after a disabled one stay hidden until the next. If the last is enabled, the
    track is open, and grows both ways until the target is gone."""
    clicks: Bools
    """(K,) the keyframes of which only the centre counts. A dense run of them is a path: noisy and late."""
    keep_size: bool = False
    """The target is a point or really small, so only its position is tracked."""
    choice: int = 0
    """0 for the likeliest box at the clicks, 1 for the next, and so on, round and round."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A row for each frame on which the target shows."""

    frames: Ints
    xyxy: Floats
    """(N, 4). On the frame of a drawn keyframe it is that keyframe's box."""
    doubt: Floats
    """(N,) from 0, as on a drawn keyframe, to 1. Above 0.5 the box is more likely wrong than right."""
    unfinished: bool = False
    """An open end stopped where the analysed frames or one press's reach end, with the target still in view."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Boxes on a run of frames, in the small picture."""

    xyxy: Floats
    error: Floats
    """(N,) the 1 - IoU to expect, before the nearness of keyframes is counted in."""
