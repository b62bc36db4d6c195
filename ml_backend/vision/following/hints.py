"""What the solver is told, and what it answers. All in pixels and decoded frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    others: Sequence[Keyframes] = ()
    """Tracks of other targets that a person vouches for. Two targets cannot be the same detections."""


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
    lost: frozenset[int] = frozenset()
    """The directions, -1 for back and 1 for on, in which an open end lost the target before it left the picture."""


class Step(NamedTuple):
    """Where a visual tracker puts the target on one frame. Points and sizes are complex numbers."""

    centre: complex
    size: complex
    strength: float
    """About 1 for a perfect match."""
    seen: bool
    """False while the target is hidden or lost, and the box a guess."""
