"""One target through time, stored as keyframes and interpolated as Label Studio's editor does."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from tracks.arrays import Bools, Floats, Ints


class Span(NamedTuple):
    """A run of frames, both ends included."""

    first: int
    last: int


class Shape(StrEnum):
    """What a track's boxes stand for. A point is the centre of its box, an ellipse fills it."""

    RECTANGLE = "rectangle"
    POINT = "point"
    ELLIPSE = "ellipse"


def _wrapped(degrees: Floats) -> Floats:
    """The same angles within (-180, 180]."""
    return 180 - (180 - degrees) % 360


@dataclass(frozen=True, eq=False)
class Keyframes:
    """Parallel arrays with a row per keyframe, at least one.

    From an enabled keyframe the box moves in a straight line to the next one or, from the last, stays to the end of
    the video. A disabled keyframe shows on its own frame, and then the box is hidden until the next.

    A file of detections holds 100,000 tracks of one keyframe, where NumPy's cost for a call is all the time there is.
    Hence the short cuts for these.
    """

    frames: Ints
    """(K,), strictly rising."""
    xywh: Floats
    """(K, 4), pixels. Boxes may leave the picture."""
    enabled: Bools
    """(K,)"""
    rotation: Floats
    """(K,), degrees clockwise about (x, y)."""

    def __post_init__(self) -> None:
        count = len(self.frames)
        if not count or self.xywh.shape != (count, 4) or not len(self.enabled) == len(self.rotation) == count:
            raise ValueError("keyframes need one box, one flag and one rotation each, and there must be at least one")
        if count > 1 and (self.frames[1:] <= self.frames[:-1]).any():
            raise ValueError("keyframes must be in order, one a frame at most")

    @classmethod
    def on_frames(cls, frames: Ints, xywh: Floats, rotation: Floats | None = None) -> Self:
        """Boxes that show on exactly these frames."""
        enabled = np.zeros(len(frames), dtype=bool)
        if len(frames) > 1:
            enabled[:-1] = frames[1:] - frames[:-1] == 1
        return cls(frames, xywh, enabled, np.zeros(len(frames)) if rotation is None else rotation)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(self.frames[rows], self.xywh[rows], self.enabled[rows], self.rotation[rows])

    def visible(self, frames: Ints) -> Bools:
        before = np.searchsorted(self.frames, frames, side="right") - 1
        return (before >= 0) & (self.enabled[before] | (self.frames[before] == frames))

    def boxes(self, frames: Ints | Floats) -> Floats:
        """(N, 4) xywh on these frames, whether visible there or not."""
        xywh = np.empty((*np.shape(frames), 4))
        if len(self.frames) == 1:
            xywh[...] = self.xywh[0]
            return xywh
        for index, column in enumerate(self.xywh.T):
            xywh[..., index] = np.interp(frames, self.frames, column)
        return xywh

    def rotations(self, frames: Ints | Floats) -> Floats:
        """(N,) degrees within (-180, 180], turning the short way between keyframes."""
        if not self.rotation.any():
            return np.zeros(len(frames))
        unwound = self.rotation[0] + np.append(0, np.cumsum(_wrapped(np.diff(self.rotation))))
        return _wrapped(np.interp(frames, self.frames, unwound))

    def spans(self, frame_count: int) -> list[Span]:
        """The unbroken runs of frames on which the box shows, in a video of this length."""
        (breaks,) = (~self.enabled[:-1] & (self.frames[1:] - self.frames[:-1] > 1)).nonzero()
        firsts = [int(self.frames[0]), *self.frames[breaks + 1].tolist()]
        lasts = [*self.frames[breaks].tolist(), frame_count if self.enabled[-1] else int(self.frames[-1])]
        clipped = (Span(max(first, 0), min(last, frame_count - 1)) for first, last in zip(firsts, lasts, strict=True))
        return [span for span in clipped if span.first <= span.last]

    def visible_frames(self, frame_count: int) -> Ints:
        if len(self.frames) == 1 and not self.enabled[0] and 0 <= self.frames[0] < frame_count:
            return self.frames.astype(np.int64)
        runs = [np.arange(first, last + 1) for first, last in self.spans(frame_count)]
        return np.concatenate(runs) if runs else np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class StepFunction:
    """Piecewise constant along a track. Each value holds from its frame until the next; the first also before."""

    frames: Ints
    values: Floats

    @classmethod
    def of(cls, frames: Ints, values: Floats) -> Self:
        """The same series without its repeats."""
        if len(values) == 1:
            return cls(frames, values)
        changes = np.ones(len(values), dtype=bool)
        changes[1:] = values[1:] != values[:-1]
        return cls(frames[changes], values[changes])

    def at(self, frames: Ints) -> Floats:
        return self.values[np.maximum(self.frames.searchsorted(frames, side="right") - 1, 0)]


class Reading(StrEnum):
    """The per-box attributes of MOT and VisDrone, beside the box itself."""

    CONFIDENCE = "confidence"
    FLAG = "flag"
    CLASS = "class"
    VISIBILITY = "visibility"
    TRUNCATION = "truncation"


@dataclass(frozen=True, eq=False)
class Track:
    """A target's boxes and what is known of it. Tracks that share `who` are pieces of one target."""

    id: str
    """The region's id in Label Studio, unique within an annotation."""
    keyframes: Keyframes
    label: str | None = None
    shape: Shape = Shape.RECTANGLE
    who: str | None = None
    """The target's name within its video, such as P7."""
    identity: str | None = None
    """Who that is across videos: a bib, a name."""
    score: float | None = None
    """From 0 to 1, for a track that a model proposed."""
    readings: Mapping[Reading, StepFunction] = field(default_factory=dict)
    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values of other per-region controls, by the control's name."""
    checks: Mapping[int, float] = field(default_factory=dict)
    """The frames that are worth a look, each with its doubt from 0 to 1. Only tracks that Pacer proposes have any."""
    is_forgotten: bool = False
    """It shows a person whom the project has forgotten, and is left out of files about people."""
