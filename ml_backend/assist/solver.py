"""One solver for all hints. Clicks and paths become boxes; detections carry the track between boxes and beyond them
where the detector knows the target, and the pictures do where it does not."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ml_backend.analysis.clip import Clip
from ml_backend.analysis.footage import Footage
from ml_backend.assist.anchors import Anchors, boxed, views_of, without_paths
from ml_backend.assist.clicks import snapped
from ml_backend.assist.correlation import Follower
from ml_backend.assist.doubt import doubt_of
from ml_backend.assist.following import follow_between, follow_on
from ml_backend.assist.hints import Fit, Hints, Solution
from ml_backend.assist.spotter import Spotter
from tracks.arrays import Floats
from tracks.boxes import around, centres, sizes, to_xyxy
from tracks.track import Span

_REACH = 600
"""Frames that an open end grows in one press at most, and around an edit from which keyframes teach."""
_LEAST_REACH = 150
"""Frames beside an open end that must be analysed."""
_LONGEST_PIECE = 1800
"""Frames solved at once. In a longer gap, only the reach from each end is tracked."""
_TEACHERS = 12
_MATCHES = 160
"""Picture matches that a press aims for, which bounds its time. They are spread over the frames to be tracked."""
_LONGEST_STRIDE = 4


def solve(footage: Footage, hints: Hints, within: Span | None = None) -> Solution:
    """The track on its visible frames, or on those of them `within` a span. Raises `NotAnalysedError`."""
    keys, end = hints.keyframes, footage.video.frame_count - 1
    first, last = max(within.first, 0) if within else 0, min(within.last, end) if within else end
    parts, unfinished = [], False
    for rows, open_before, open_after in _pieces(hints, end):
        start, stop = int(keys.frames[rows[0]]), int(keys.frames[rows[-1]])
        wanted = Span(max(start - _REACH * open_before, first), min(stop + _REACH * open_after, last))
        if wanted.first > wanted.last:
            continue
        # From the keyframe before the wanted frames to the one after, and a good start on any open end.
        inner = keys.frames[rows]
        low, high = inner[inner <= wanted.first].max(initial=start), inner[inner >= wanted.last].min(initial=stop)
        needed = Span(
            min(int(low), max(wanted.first, start - _LEAST_REACH)),
            max(int(high), min(wanted.last, stop + _LEAST_REACH)),
        )
        clip = footage.clip(needed, Span(needed.first - _REACH, needed.last + _REACH))
        piece = _Piece(clip, hints)
        frames, xyxy, doubt = piece.solve(Span(start, stop), wanted)
        parts.append(np.column_stack([frames, xyxy, doubt]))
        limits = {clip.span.first, clip.span.last, start - _REACH, stop + _REACH} - {first, last, start, stop}
        unfinished |= bool(limits & set(frames[:1].tolist() + frames[-1:].tolist()))

    # What no piece reached, in the middle of a very long gap, goes straight and is doubted.
    table = np.concatenate([np.empty((0, 6)), *parts])
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    between = np.arange(max(keys.frames[0], first), min(keys.frames[-1], last) + 1)
    frames = np.union1d(table[:, 0].astype(int), between[keys.visible(between)])
    known = np.vstack([table, np.column_stack([keys.frames, to_xyxy(keys.xywh), np.zeros(len(keys))])])
    known = known[np.unique(known[:, 0], return_index=True)[1]]
    xyxy = np.column_stack([np.interp(frames, known[:, 0], edge) for edge in known[:, 1:5].T])
    doubt = np.where(np.isin(frames, known[:, 0]), np.interp(frames, known[:, 0], known[:, 5]), 0.9)
    return Solution(frames, xyxy, doubt, unfinished)


def snap(footage: Footage, frame: int, xyxy: Floats) -> Floats:
    """The object's box for a rough one. Raises `NotAnalysedError`."""
    clip = footage.clip(Span(frame, frame))
    return snapped(xyxy * clip.scale, views_of(clip, frame, xyxy * clip.scale)) / clip.scale


def _pieces(hints: Hints, end: int) -> Iterator[tuple[list[int], bool, bool]]:
    """Runs of keyframes with the target visible between them, and whether each grows backwards and forwards."""
    keys = hints.keyframes
    frames, enabled = keys.frames.tolist(), keys.enabled.tolist()
    rows: list[int] = []
    grows = enabled[-1]
    for row in np.flatnonzero((keys.frames >= 0) & (keys.frames <= end)).tolist():
        if rows and (not enabled[rows[-1]] or frames[row] - frames[rows[-1]] > _LONGEST_PIECE):
            yield rows, grows, enabled[rows[-1]]
            rows, grows = [], enabled[rows[-1]]
        elif rows and frames[row] - frames[rows[0]] > _LONGEST_PIECE:
            yield rows, grows, False
            rows, grows = rows[-1:], False
        rows.append(row)
    if rows:
        yield rows, grows, enabled[rows[-1]]


class _Piece:
    """A track within one clip. All the keyframes in the clip teach, also those beyond a hidden span."""

    def __init__(self, clip: Clip, hints: Hints) -> None:
        self._clip, self._keep_size = clip, hints.keep_size
        keys = hints.keyframes
        inside = (keys.frames >= clip.span.first) & (keys.frames <= clip.span.last)
        self._given = to_xyxy(keys.xywh[inside])
        self._drawn = keys.frames[inside][~hints.clicks[inside]]
        self._given = self._given[~hints.clicks[inside]], to_xyxy(keys.xywh[inside]) * clip.scale
        self._given, xyxy = self._given
        xyxy = around(centres(xyxy), np.maximum(np.abs(sizes(xyxy)), 1e-3))
        anchors = without_paths(clip, Anchors(keys.frames[inside], xyxy, hints.clicks[inside]))
        self._anchors = anchors if hints.keep_size else boxed(clip, anchors, hints.choice)

    def solve(self, keyed: Span, wanted: Span) -> tuple[np.ndarray, Floats, Floats]:
        """Frames, boxes in the displayed picture, and doubt. The track grows where `wanted` goes beyond `keyed`."""
        clip, anchors = self._clip, self._anchors
        rows = np.flatnonzero((anchors.frames >= keyed.first) & (anchors.frames <= keyed.last))
        marks = anchors.frames[rows].tolist()
        first, last = max(wanted.first, clip.span.first), min(wanted.last, clip.span.last)
        gaps = [
            (range(start, stop + 1), row)
            for start, stop, row in zip(marks, marks[1:], rows, strict=False)
            if start < last and stop > first
        ]
        ends = [(range(keyed.first, first - 1, -1), rows[0]), (range(keyed.last, last + 1), rows[-1])]
        ends = [(frames, row) for frames, row in ends if len(frames) > 1]
        work = sum(2 * len(frames) for frames, _ in gaps) + sum(len(frames) for frames, _ in ends)
        self._stride = min(-(-work // _MATCHES), _LONGEST_STRIDE, max(round(clip.fps / 7), 1))
        self._middle = (first + last) / 2

        xyxy, error = (
            np.full((clip.span.last + 1 - clip.span.first, 4), np.nan),
            np.zeros(clip.span.last + 1 - clip.span.first),
        )
        fits = [(frames, self._fill(frames, anchors.xyxy[row : row + 2])) for frames, row in gaps]
        for frames, fit in fits + [(frames, self._grow(frames, anchors.xyxy[row])) for frames, row in ends]:
            at = np.array(frames[: len(fit.xyxy)]) - clip.span.first
            xyxy[at], error[at] = fit.xyxy, fit.error
        xyxy[anchors.frames[rows] - clip.span.first] = anchors.xyxy[rows]

        frames = np.flatnonzero(~np.isnan(xyxy[:, 0])) + clip.span.first
        frames = frames[(frames >= first) & (frames <= last)]
        xyxy, error = xyxy[frames - clip.span.first], error[frames - clip.span.first]
        if not self._keep_size and not self._spotter.overhangs:
            inside = np.clip(xyxy, 0, np.tile(clip.size_wh, 2))
            xyxy = np.where((sizes(inside) >= 0.25 * sizes(xyxy)).all(axis=1, keepdims=True), inside, xyxy)
        xyxy /= clip.scale
        xyxy[np.isin(frames, self._drawn)] = self._given[np.isin(self._drawn, frames)]
        away = np.abs(frames[:, None] - anchors.frames) / clip.fps + 0.25 * anchors.clicks
        return frames, xyxy, doubt_of(error, away.min(axis=1), clip.fps) if len(frames) else error

    def _fill(self, frames: range, ends_xyxy: Floats) -> Fit:
        line = np.linspace(ends_xyxy[0], ends_xyxy[1], len(frames))
        if len(frames) < 3:
            return Fit(line, np.zeros(len(frames)))
        if not self._keep_size and (fit := self._spotter.fill(frames, line)):
            return fit
        return self._outlined(
            frames, follow_between(self._follower(frames), frames, line, self._stride, self._clip.fps), [0, -1]
        )

    def _grow(self, frames: range, xyxy: Floats) -> Fit:
        if not self._keep_size and (fit := self._spotter.grow(frames, xyxy)):
            return fit
        fit = follow_on(self._follower(frames[:1]), self._clip, frames, xyxy, self._stride, zoom=not self._keep_size)
        return self._outlined(frames[: len(fit.xyxy)], fit, [0])

    def _outlined(self, frames: range, fit: Fit, pinned: list[int]) -> Fit:
        return fit if self._keep_size else Fit(self._spotter.outlined(frames, fit.xyxy, pinned), fit.error)

    @cached_property
    def _spotter(self) -> Spotter:
        rows = np.argsort(np.abs(self._anchors.frames - self._middle))[: 3 * _TEACHERS]
        return Spotter(self._clip, self._anchors.frames[rows], self._anchors.xyxy[rows])

    def _follower(self, frames: range) -> Follower:
        """Taught by the keyframes nearest to these frames. Neighbouring gaps share one."""
        anchors = self._anchors
        near = int(np.searchsorted(anchors.frames, frames[0])) // (_TEACHERS // 2) * (_TEACHERS // 2)
        start = max(min(near - _TEACHERS // 4, len(anchors.frames) - _TEACHERS), 0)
        if start not in self.__dict__.setdefault("_followers", {}):
            rows = slice(start, start + _TEACHERS)
            self._followers[start] = Follower(self._clip, anchors.frames[rows], anchors.xyxy[rows])
        return self._followers[start]
