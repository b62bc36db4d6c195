"""Conversion between the editor's frames and a video's decoded frames.

The editor knows nothing of a file's frames. It cuts the duration into steps of one over its own frame rate, seeks to
each, and shows whichever picture is on screen then. Here both kinds of frame count from 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.limits import MAX_FRAMES
from tracks.track import Keyframes, Span
from tracks.video import Video

_TICK = 0.002
"""Seconds. The editor rounds a seek to this, then goes one tick further."""
_FASTEST_STRETCH = 240
"""Frames a second. Pictures that follow each other more closely arrived in a burst."""


def seek_times(editor_frames: Ints, rate: float) -> Floats:
    """The seconds to which the editor seeks for these frames."""
    return np.floor(editor_frames / rate / _TICK + 0.5) * _TICK + _TICK


def editor_rate(video: Video) -> float:
    """The frames a second at which the editor should step through a video.

    Where the rate varies, steps at its mean would pass over pictures. So it is the rate of the fast stretches: those
    that a quarter of the pictures keep up with. The editor would read a rate below 1 as seconds a frame.
    """
    if len(steps := np.diff(video.times)):
        quick = np.quantile(steps, 0.25, method="lower")
        alike = np.abs(steps - quick) < max(0.2 * quick, _TICK)
        if not alike.all():
            fast = min(1 / steps[alike].mean(), _FASTEST_STRETCH)
            return max(float(np.ceil(fast - 0.05)), video.fps, 1.0)
    return max(video.fps, 1.0)


@dataclass(frozen=True, eq=False)
class Clock:
    video: Video
    rate: float
    """The editor's frames a second."""

    @cached_property
    def frame_count(self) -> int:
        """How many frames the editor offers."""
        if (count := self.video.duration * self.rate) > MAX_FRAMES:
            raise PacerError(f"at {self.rate:g} frames a second the editor has more than the limit of {MAX_FRAMES:,}")
        return max(math.floor(count + 0.5), 1)

    @cached_property
    def shown(self) -> Ints:
        """(frame_count,) the decoded frame that each editor frame shows."""
        return self.video.frames_at(seek_times(np.arange(self.frame_count), self.rate))

    @cached_property
    def aligned(self) -> bool:
        """Whether the editor's frames are exactly the decoded ones."""
        return np.array_equal(self.shown, np.arange(self.video.frame_count))

    def keyframes_to_editor(self, keyframes: Keyframes) -> Keyframes | None:
        """The same boxes on the editor's frames, or None if the editor shows none of their pictures.

        Unless the clock is aligned there is a keyframe on every frame: thin the result.
        """
        if self.aligned:
            return keyframes
        runs = [self._showing(span) for span in keyframes.spans(self.video.frame_count)]
        frames = np.concatenate([np.empty(0, dtype=np.int64), *(np.arange(run.start, run.stop) for run in runs)])
        return _resampled(keyframes, frames, self.shown[frames])

    def keyframes_to_decoded(self, keyframes: Keyframes) -> Keyframes | None:
        """The inverse of `keyframes_to_editor`. A picture that the editor skips gets the box between its neighbours."""
        if self.aligned:
            return keyframes
        runs = [self.span_to_decoded(span) for span in keyframes.spans(self.frame_count)]
        if not runs:
            return None
        frames = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in runs]))
        # Where several editor frames show one picture, a keyframe speaks for it; failing that, the first of them.
        seen = keyframes.visible_frames(self.frame_count)
        seen = np.concatenate([np.intersect1d(seen, keyframes.frames), seen])
        pictures, first = np.unique(self.shown[seen], return_index=True)
        places = np.interp(self.video.times[frames], self.video.times[pictures], seen[first])
        # Past a span's last shown picture there is nothing to move toward.
        before = np.maximum(np.searchsorted(pictures, frames, side="right") - 1, 0)
        inside = keyframes.visible(np.floor(places).astype(int)) & keyframes.visible(seen[first][before] + 1)
        return _resampled(keyframes, frames, np.where(inside, places, seen[first][before]))

    def span_to_editor(self, span: Span) -> Span | None:
        """The editor frames that show any of these pictures."""
        run = self._showing(span)
        return Span(run.start, run.stop - 1) if run else None

    def span_to_decoded(self, span: Span) -> Span:
        """The pictures that these editor frames show, and those that pass before the next editor frame."""
        first, last = (min(max(frame, 0), self.frame_count - 1) for frame in span)
        if last + 1 < self.frame_count:
            following = int(self.shown[last + 1])
        elif self.video.times[-1] < self.video.duration + _TICK:
            following = self.video.frame_count
        else:
            following = int(np.searchsorted(self.video.times, self.video.duration - _TICK))
        return Span(int(self.shown[first]), max(int(self.shown[last]), following - 1))

    def _showing(self, span: Span) -> range:
        return range(np.searchsorted(self.shown, span.first), np.searchsorted(self.shown, span.last, side="right"))


def _resampled(keyframes: Keyframes, frames: Ints, places: Ints | Floats) -> Keyframes | None:
    if not len(frames):
        return None
    return Keyframes.on_frames(frames, keyframes.boxes(places), keyframes.rotations(places))
