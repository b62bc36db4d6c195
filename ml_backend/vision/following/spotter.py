"""Following a target by the detector's boxes, put into the style of the person's keyframes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ml_backend.vision.dense.chunk import CONFIDENT
from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.dense.colours import looks_of, unlikeness
from ml_backend.vision.following.chain import best_chain
from ml_backend.vision.following.hints import Fit
from ml_backend.vision.following.smoothing import Spread, bend, to_boxes, to_state
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, centres, intersections, iou, sizes

_STEADY = Spread(
    speed=np.array([0.8, 0.3, 0.1, 0.1]),
    acceleration=np.array([0.4, 0.1, 0.1, 0.03]),
    noise=np.array([0.08, 0.025, 0.15, 0.04]),  # Arms and legs swing, and people draw past that.
    bias=np.array([0.04, 0.02, 0.08, 0.03]),
)
_LEAST_EXPLAINED = 0.5
"""The share of its frames on which a growing track must be detected for detections to carry it. Hidden counts half."""
_GONE_SECONDS = 0.5
_PEER = 2.5
"""A detection this many times as tall as the target may well hold it, as a person holds a face, and not hide it."""
_SHORTEST_GROWTH_SECONDS = 0.7
_LOOK_WEIGHT = 18.0
_CLOSEST_STYLE = 0.12
"""Detections that are further than this share of the box from the keyframes say nothing about the outline."""


@dataclass(frozen=True, eq=False)
class Sightings:
    """Detections as parallel arrays, in order along a guide."""

    rows: Ints
    """Of the guide."""
    xyxy: Floats
    found: np.ndarray
    cut: Bools
    """(N, 2) whether the width and the height are guessed, because the target reaches out of the picture."""

    def __getitem__(self, which: Bools | Ints) -> Self:
        return type(self)(self.rows[which], self.xyxy[which], self.found[which], self.cut[which])

    @property
    def weights(self) -> Floats:
        trust = (self.found["score"] / (1 + 3 * self.found["hidden"])) ** 2
        return trust[:, None] * np.column_stack([np.ones(self.cut.shape), np.where(self.cut, 0.02, 1)])


class Spotter:
    """Knows from keyframes how the target looks and how the person's boxes differ from the detector's."""

    def __init__(self, clip: Clip, frames: Ints, xyxy: Floats) -> None:
        self._clip = clip
        views = list(zip(frames.tolist(), xyxy, strict=True))
        self._looks = np.concatenate([looks_of(clip.picture(frame), box[None]) for frame, box in views])
        self.overhangs = bool((xyxy[:, :2] < -1).any() or (xyxy[:, 2:] > clip.size_wh + 1).any())
        """Whether the person draws the parts of the target that are outside the picture."""
        self._style, self._style_error = np.zeros(4), np.inf
        if len(clip.samples):
            self._learn_style(frames, xyxy)

    def fill(self, frames: range, line: Floats) -> tuple[Fit, float, float]:
        """The boxes between two keyframes, given the straight line, and the two shares of `_explained`."""
        seen = self._chain(frames, line, closed=True)
        fit = self._smoothed(frames, line, seen, [0, -1])
        return fit, *self._explained(frames, fit.xyxy, seen)

    def grow(self, frames: range, xyxy: Floats) -> Fit | None:
        """The boxes from a keyframe to the target's last detection. None if the detector does not know the target."""
        fps, guide = self._clip.fps, np.tile(xyxy, (len(frames), 1))
        seen = self._chain(frames, guide, closed=False)
        if len(seen.rows) > 1:  # Once more, now that the size along the way is known.
            line = self._clip.line(frames[: seen.rows[-1] + 1], xyxy, seen.xyxy[-1])
            known = self._smoothed(frames, line, seen, [0]).xyxy
            seen = self._chain(frames, known[np.minimum(np.arange(len(frames)), len(known) - 1)], closed=False)
        # Whoever appears where the target left the picture is another.
        left = np.flatnonzero(self._leaves(seen.found["xyxy"])[:-1] & (np.diff(seen.rows) > _GONE_SECONDS * fps))
        seen = seen[np.arange(left[0] + 1)] if len(left) else seen
        if not len(seen.rows):
            return None
        count = seen.rows[-1] + 1 if len(frames) - seen.rows[-1] > _GONE_SECONDS * fps else len(frames)
        end = seen.xyxy[-1] + self._clip.carry(frames[seen.rows[-1]], frames[count - 1], seen.xyxy[-1])
        fit = self._smoothed(frames, self._clip.line(frames[:count], xyxy, end), seen, [0])
        detected, explained = self._explained(frames[:count], fit.xyxy, seen)
        lasts = count >= min(_SHORTEST_GROWTH_SECONDS * fps, len(frames)) or self._leaves(seen.found["xyxy"][-1])
        return fit if lasts and (detected + explained) / 2 >= _LEAST_EXPLAINED else None

    def is_gone(self, frames: range, xyxy: Floats) -> bool:
        """Whether a target last detected in this box, on the first of these frames, left or went behind another."""
        soon = frames[: round(_GONE_SECONDS * self._clip.fps) + 1]
        return bool(self._leaves(xyxy)) or self._covered(soon, np.tile(xyxy, (len(soon), 1))).sum() > 1

    def outlined(self, frames: range, fit: Fit, pinned: list[int]) -> Fit:
        """A fit that follows the target, pulled to the detections on it as far as the keyframes agree with theirs."""
        if self._style_error > _CLOSEST_STYLE:
            return fit
        guide = fit.xyxy
        seen = self._sightings(frames, guide)
        overlaps = iou(seen.xyxy, guide[seen.rows])
        order = np.lexsort((-overlaps, seen.rows))
        order = order[np.unique(seen.rows[order], return_index=True)[1]]
        seen = seen[order[overlaps[order] > 0.5]]
        error = np.full(4, self._style_error)
        spread = Spread(speed=np.full(4, 0.15), acceleration=np.full(4, 5.0), noise=error, bias=error)
        rates = 1 / np.diff(self._clip.seconds(frames))
        return Fit(bend(guide, pinned, seen.rows, seen.xyxy, np.sqrt(seen.weights), spread, rates), fit.error)

    def _learn_style(self, frames: Ints, xyxy: Floats) -> None:
        clip = self._clip
        samples = np.abs(clip.samples - frames[:, None]).argmin(axis=1)
        moves = zip(frames.tolist(), clip.samples[samples].tolist(), xyxy, strict=True)
        drawn = xyxy + np.array([clip.carry(*move) for move in moves])
        found = clip.found[samples]
        found = found[np.arange(len(found)), (iou(found["xyxy"], drawn[:, None]) + 0.3 * found["score"]).argmax(axis=1)]
        overlaps = iou(found["xyxy"], drawn)
        offsets = to_state(drawn) - to_state(found["xyxy"])
        offsets[:, :2] /= sizes(drawn)
        weights = found["score"] * (1 - found["hidden"]) * (overlaps > 0.4) * ~self._touches(drawn).any(axis=1)
        self._style = weights @ offsets / (weights.sum() + np.array([2, 1, 0.5, 0.5]))
        if (matched := overlaps > 0.5).mean() >= 0.5:
            self._style_error = max(float(np.median(np.abs(offsets - self._style)[matched].max(axis=1))), 0.02)

    def _touches(self, xyxy: Floats) -> Bools:
        size = self._clip.size_wh
        return np.concatenate([xyxy[..., :2] < 0.005 * size, xyxy[..., 2:] > 0.995 * size], axis=-1)

    def _leaves(self, xyxy: Floats) -> Bools:
        """Whether detections are cut by a side of the picture. A near target is often cut at the top or bottom."""
        return np.asarray(self._touches(xyxy)[..., ::2].any(axis=-1))

    def _samples(self, frames: range) -> tuple[Ints, Ints]:
        """The samples among these frames, in their order, and the row of each."""
        rows = (self._clip.samples - frames[0]) * frames.step
        samples = np.flatnonzero((rows >= 0) & (rows < len(frames)))[:: frames.step]
        return samples, rows[samples]

    def _sightings(self, frames: range, guide: Floats) -> Sightings:
        samples, rows = self._samples(frames)
        which, ranks = np.nonzero(self._clip.found["score"][samples] > 0)
        found, rows = self._clip.found[samples[which], ranks], rows[which]
        state = to_state(found["xyxy"])
        state += self._style * np.column_stack([np.exp(state[:, 2:]), np.ones((len(state), 2))])
        touches = self._touches(found["xyxy"])
        xyxy = np.where(touches, found["xyxy"], to_boxes(state))
        low, high = touches[:, :2] & self.overhangs, touches[:, 2:] & self.overhangs
        xyxy[:, :2] = np.where(low & ~high, np.minimum(xyxy[:, :2], xyxy[:, 2:] - sizes(guide)[rows]), xyxy[:, :2])
        xyxy[:, 2:] = np.where(high & ~low, np.maximum(xyxy[:, 2:], xyxy[:, :2] + sizes(guide)[rows]), xyxy[:, 2:])
        return Sightings(rows, xyxy, found, low | high)

    def _chain(self, frames: range, guide: Floats, closed: bool) -> Sightings:
        seen, last, fps = self._sightings(frames, guide), len(guide) - 1, self._clip.fps
        states = to_state(seen.xyxy)
        seconds_away = seen.rows * ((last - seen.rows) / last if closed else 1) / fps
        resized = (states - to_state(guide)[seen.rows])[:, 2:] ** 2
        resized /= np.array([0.35, 0.15]) ** 2 + 0.15**2 * seconds_away[:, None]
        gains = 2 + 0.5 * np.log(seen.found["score"]) - 2 * np.log1p(resized / 4).sum(axis=1)
        gains -= np.minimum(_LOOK_WEIGHT * (unlikeness(seen.found["look"], self._looks) - 0.15), 4)
        likely = np.flatnonzero(gains > -2)

        ends = to_state(guide[[0, -1]])
        rows = np.concatenate([[0], seen.rows[likely], [last] * closed]).astype(int)
        states = np.vstack([ends[0], states[likely], ends[1 : 1 + closed]])
        states[:, :2] -= self._clip.drift(frames, centres(guide))[rows]
        seconds = self._clip.seconds(frames)[rows] + np.concatenate([[-1e-5], 0 * likely, [1e-5] * closed])
        return seen[likely[best_chain(seconds, states, np.concatenate([[0], gains[likely], [0]]), closed) - 1]]

    def _smoothed(self, frames: range, line: Floats, seen: Sightings, pinned: list[int]) -> Fit:
        """The line is bent by the camera's motion, and then to the sightings."""
        rows, fps, frames = np.arange(len(line)), self._clip.fps, frames[: len(line)]
        known = np.concatenate([[-0.1], seen.rows, [len(line) - 0.9]])
        points = centres(np.vstack([line[0], seen.xyxy, line[-1]]))
        drift = self._clip.drift(frames, np.column_stack([np.interp(rows, known, column) for column in points.T]))
        guide = line + np.tile(drift - self._clip.line(frames, drift[0], drift[-1]), 2)

        # A target that comes closer changes faster in every way, and a small one is measured worse.
        size = np.maximum(sizes(line), 0.5)
        nearing = 0.7 * abs(np.log(size[-1, 1] / size[0, 1])) / max(len(line) / fps, 1)
        noise = np.hypot(_STEADY.noise, 0.7 / np.tile(size.mean(axis=0), 2))
        spread = replace(
            _STEADY, speed=_STEADY.speed + nearing, acceleration=_STEADY.acceleration + nearing, noise=noise
        )
        xyxy = bend(guide, pinned, seen.rows, seen.xyxy, seen.weights, spread, 1 / np.diff(self._clip.seconds(frames)))

        overlaps = iou(seen.xyxy, xyxy[seen.rows])
        clear = np.concatenate([rows[pinned], seen.rows[(overlaps > 0.6) & (seen.found["hidden"] < 0.5)]])
        unseen = np.abs(rows[:, None] - clear).min(axis=1) / fps
        misfit = np.interp(rows, known, np.concatenate([[0.2], 1 - overlaps, [0.2]]))
        swerve = np.hypot(
            *(np.diff(np.pad(centres(xyxy), ((1, 1), (0, 0)), "reflect", reflect_type="odd"), 2, 0) / size).T
        )
        return Fit(xyxy, 0.035 + 0.3 * misfit + 0.1 * np.sqrt(unseen) + 0.02 * np.minimum(swerve * fps**2, 2))

    def _explained(self, frames: range, xyxy: Floats, seen: Sightings) -> tuple[float, float]:
        """The share of samples on which the target is detected where the boxes say, and that or hidden by another."""
        detected = np.isin(self._samples(frames)[1], seen.rows[iou(seen.xyxy, xyxy[seen.rows]) > 0.5])
        count = max(len(detected), 1)
        return detected.sum() / count, (detected | self._covered(frames, xyxy)).sum() / count

    def _covered(self, frames: range, xyxy: Floats) -> Bools:
        """For each sample, whether confident detections cover half the box."""
        samples, rows = self._samples(frames)
        found, boxes = self._clip.found[samples], xyxy[rows, None]
        others = (found["score"] > CONFIDENT) & (sizes(found["xyxy"])[..., 1] < _PEER * sizes(boxes)[..., 1])
        return np.asarray((intersections(found["xyxy"], boxes) * others).sum(axis=1) > 0.5 * areas(boxes[:, 0]))
