"""Solving a track within one clip. Detections carry it where the detector knows the target, and the pictures do where
it does not."""

import numpy as np

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.following.anchors import Anchors, boxed, without_paths
from ml_backend.vision.following.correlation import Follower
from ml_backend.vision.following.doubt import doubt_of
from ml_backend.vision.following.hints import Fit, Hints
from ml_backend.vision.following.spotter import Spotter
from ml_backend.vision.following.walks import follow_between, follow_on
from tracks.arrays import Floats
from tracks.boxes import around, centres, sizes, to_xyxy
from tracks.track import Span

_TEACHERS = 12
"""Keyframes behind one correlation filter. Its cost grows with their cube."""
_MATCHES = 80
"""Picture matches in each direction that a press aims for, which bounds its time. They are spread over its frames."""
_LONGEST_STRIDE = 4
_FEWEST_MATCHES_A_SECOND = 7
_DETECTED, _AGREED, _HIDDEN = 0.75, 0.9, 0.4
"""See `Piece._fill`."""


class Piece:
    """All the keyframes in the clip teach, also those beyond a hidden span. Only the `wanted` frames are solved."""

    def __init__(self, clip: Clip, hints: Hints, wanted: Span) -> None:
        self._clip, self._keep_size = clip, hints.keep_size
        self.span = Span(max(wanted.first, clip.span.first), min(wanted.last, clip.span.last))
        inside = (hints.keyframes.frames >= clip.span.first) & (hints.keyframes.frames <= clip.span.last)
        keys = hints.keyframes[inside]
        given = to_xyxy(keys.xywh) * clip.scale
        xyxy = around(centres(given), np.maximum(np.abs(sizes(given)), 1e-3))
        anchors = without_paths(clip, Anchors(keys.frames, xyxy, hints.clicks[inside]))
        self._anchors = anchors = anchors if hints.keep_size else boxed(clip, anchors, hints.choice)

        nearest = np.argsort(np.abs(anchors.frames - sum(self.span) / 2))[: 3 * _TEACHERS]
        self._spotter = Spotter(clip, anchors.frames[nearest], anchors.xyxy[nearest])
        self._followers: dict[int, Follower] = {}
        stride = min((self.span.last - self.span.first) / _MATCHES, clip.fps / _FEWEST_MATCHES_A_SECOND)
        self._stride = min(max(round(stride), 1), _LONGEST_STRIDE)

    def solve(self, keyed: Span) -> Floats:
        """(N, 6) frame, box in the displayed picture, and doubt. The track grows beyond the `keyed` frames."""
        clip, anchors, (first, last) = self._clip, self._anchors, self.span
        rows = np.flatnonzero((anchors.frames >= keyed.first) & (anchors.frames <= keyed.last)).tolist()
        fits = []
        for row in rows[:-1]:
            start, stop = anchors.frames[row : row + 2].tolist()
            if start < last and stop > first:
                fits.append((frames := range(start, stop + 1), self._fill(frames, row)))
        for frames, row in ((range(keyed.first, first - 1, -1), rows[0]), (range(keyed.last, last + 1), rows[-1])):
            if len(frames) > 1:
                fits.append((frames, self._grow(frames, row)))

        parts = []
        for frames, fit in fits:
            solved = np.array(frames[: len(fit.xyxy)])
            away = (np.abs(solved[:, None] - anchors.frames) + 3 * anchors.clicks).min(axis=1)
            parts.append(np.column_stack([solved, fit.xyxy, doubt_of(fit.error, away, clip.fps)]))
        table = np.vstack([*parts, np.column_stack([anchors.frames[rows], anchors.xyxy[rows], np.zeros(len(rows))])])
        if not self._keep_size and not self._spotter.overhangs:
            xyxy, inside = table[:, 1:5], np.clip(table[:, 1:5], 0, np.tile(clip.size_wh, 2))
            table[:, 1:5] = np.where((sizes(inside) >= sizes(xyxy) / 4).all(axis=1, keepdims=True), inside, xyxy)
        table[:, 1:5] /= clip.scale
        return np.asarray(table[(table[:, 0] >= first) & (table[:, 0] <= last)])

    def _fill(self, frames: range, row: int) -> Fit:
        """From the anchor in this row to the next.

        Detections win if they show the target on most frames. Else the pictures win if the walks from both ends agree.
        Where they do not, the target is taken to move steadily if others stand in front of it.
        """
        line = self._clip.line(frames, self._anchors.xyxy[row], self._anchors.xyxy[row + 1])
        if len(frames) < 3:
            return Fit(line, np.zeros(len(frames)))
        if self._keep_size:
            return follow_between(self._follower(row), frames, line, self._stride, self._clip.fps)[0]
        spotted, detected, explained = self._spotter.fill(frames, line)
        if (detected + explained) / 2 >= _DETECTED:
            return spotted
        followed, agreed = follow_between(self._follower(row), frames, line, self._stride, self._clip.fps)
        if agreed < _AGREED and explained >= _HIDDEN:
            return spotted
        return self._spotter.outlined(frames, followed, [0, -1])

    def _grow(self, frames: range, row: int) -> Fit:
        """By detections as far as they go, and on from there by the pictures."""
        start = Fit(self._anchors.xyxy[row : row + 1], np.zeros(1))
        spotted = None if self._keep_size else self._spotter.grow(frames, start.xyxy[0])
        start = spotted or start
        rest, zoom = frames[len(start.xyxy) - 1 :], not self._keep_size
        if spotted and self._spotter.is_gone(rest, spotted.xyxy[-1]):
            return spotted
        fit = follow_on(self._follower(row), self._clip, rest, start.xyxy[-1], self._stride, zoom, wary=bool(spotted))
        fit = fit if self._keep_size else self._spotter.outlined(rest[: len(fit.xyxy)], fit, [0])
        return Fit(np.vstack([start.xyxy, fit.xyxy[1:]]), np.append(start.error, fit.error[1:]))

    def _follower(self, row: int) -> Follower:
        """Taught by the anchors around this one. Neighbouring gaps share one."""
        anchors, half = self._anchors, _TEACHERS // 2
        start = max(min(row // half * half - half // 2, len(anchors.frames) - _TEACHERS), 0)
        if start not in self._followers:
            rows = slice(start, start + _TEACHERS)
            self._followers[start] = Follower(self._clip, anchors.frames[rows], anchors.xyxy[rows])
        return self._followers[start]
