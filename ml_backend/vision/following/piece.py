"""Solving a track within one clip, from three kinds of evidence, each believed as far as it proves itself.

Between keyframes the start is a straight line. Detections bend it where they bear the target out. Where they do not, a
visual tracker's walk takes over as far as it is proved, and as far as it departs from the line by more than its noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.dense.colours import colour_distance, colour_histograms
from ml_backend.vision.following.anchors import Anchors, boxed, without_paths
from ml_backend.vision.following.association import (
    Association,
    camera_drift,
    camera_helps,
    occlusion,
)
from ml_backend.vision.following.clicks import contrast
from ml_backend.vision.following.correlation import CorrelationTracker
from ml_backend.vision.following.hints import Hints
from ml_backend.vision.following.outlines import Foreground, OutlineTracker
from ml_backend.vision.following.walks import Meeting, Walk, Walker, frames_to_match, meet, on_every_frame
from tracks.arrays import Floats, Ints, Picture, Table
from tracks.boxes import areas, around, centres, cut_to, iou, sizes, to_xyxy
from tracks.track import Span


@dataclass(frozen=True)
class FusionParams:
    filter_teachers: int = 6
    outline_teachers: int = 3
    """The nearest keyframes that each visual tracker learns from. Each costs 1 ms, and 5 for masks."""
    context_seconds: float = 2.0
    """Keyframes and detections this far beyond the frames to solve still tell the target's speed."""
    detected: float = 0.6
    """With this much support from detections, the pictures are not asked. Higher costs time, and gains nothing."""
    known: float = 0.3
    """With this much the detector knows the target: where it is not detected it is hidden, from a walk too."""
    carried: float = 0.45
    """The support that detections need to carry an open end. Hidden counts half. Lower takes scraps for a track."""
    outline_fit: float = 0.65
    """The IoU with the keyframes from which foreground masks are tried."""
    sure_fit: float = 0.72
    """The IoU from which masks of a background count without a second opinion."""
    tie: float = 0.88
    """Masks count from this share of the filter's likeness, since on a turning target neither looks like a keyframe."""
    walk_noise: tuple[float, float, float, float] = (0.07, 0.07, 0.2, 0.2)
    """Of a correlation filter's x, y, width and height, as shares of the box. It is not followed for less."""
    jitter_seconds: float = 0.1
    """What is quicker in a walk is weighed against its noise by itself."""
    outline_noise: float = 0.02
    trust: tuple[float, float] = (0.45, 0.75)
    """A walk counts from the first degree of proof, and fully from the second. Lower can lose to the line."""
    unlike: float = 0.25
    """A keyframe whose colours are this much further from the others' than is usual shows what hides the target."""
    gone_seconds: float = 0.5
    """How long a track is carried on after its last detection, out of the picture or to the end of the video."""
    wrong: float = 0.3
    """The 1 - IoU from which a box needs redrawing. It maps to a doubt of one half."""


PARAMS = FusionParams()

T = TypeVar("T", CorrelationTracker, OutlineTracker)


@dataclass(frozen=True, eq=False)
class Fit(Table):
    frames: Ints
    xyxy: Floats
    error: Floats
    """(N,) the 1 - IoU to expect, before the nearness of keyframes is counted in."""


class Piece:
    """All the keyframes in the clip teach, also those beyond a hidden span. Only the `wanted` frames are solved."""

    def __init__(self, clip: Clip, hints: Hints, wanted: Span) -> None:
        self._clip, self._resizing = clip, not hints.keep_size
        self.span = Span(max(wanted.first, clip.span.first), min(wanted.last, clip.span.last))
        self.lost: set[int] = set()
        inside = (hints.keyframes.frames >= clip.span.first) & (hints.keyframes.frames <= clip.span.last)
        keys = hints.keyframes[inside]
        given = to_xyxy(keys.xywh)
        xyxy = around(centres(given), np.maximum(np.abs(sizes(given)), 1e-2))
        anchors = without_paths(clip, Anchors(keys.frames, xyxy, hints.clicks[inside]))
        self._anchors = anchors = anchors if hints.keep_size else boxed(clip, anchors, hints.choice)
        nearest = np.sort(np.argsort(np.abs(anchors.frames - sum(self.span) / 2))[: 6 * PARAMS.filter_teachers])
        views = [(clip.overview(int(anchors.frames[row])), anchors.xyxy[[row]] * clip.scale) for row in nearest]
        colours = np.concatenate([colour_histograms(picture, box) for picture, box in views])
        self._association = Association(clip, colours, hints.others)
        self._teachers: Ints = nearest[_in_view(views, colours)]
        self._trackers: dict[tuple[object, ...], Any] = {}

    def solve(self, keyed: Span) -> Floats:
        """(N, 6) frame, box and doubt. The track grows beyond the `keyed` frames."""
        clip, anchors, (first, last) = self._clip, self._anchors, self.span
        rows = np.flatnonzero((anchors.frames >= keyed.first) & (anchors.frames <= keyed.last))
        fits = [self._fill(rows)] if len(rows) > 1 and keyed.first < last and keyed.last > first else []
        if first < keyed.first:
            fits.append(self._grow(rows[0], first))
        if last > keyed.last:
            fits.append(self._grow(rows[-1], last))
        parts = [np.column_stack([anchors.frames[rows], anchors.xyxy[rows], np.zeros(len(rows))])]
        for fit in fits:
            away = (np.abs(fit.frames[:, None] - anchors.frames) + 3 * anchors.clicks).min(axis=1)
            parts.append(np.column_stack([fit.frames, fit.xyxy, _doubt(fit.error, away, clip.fps)]))
        table = np.vstack(parts[1:] + parts[:1])
        table[:, 1:5] = self._as_drawn(table[:, 1:5])
        return np.asarray(table[(table[:, 0] >= first) & (table[:, 0] <= last)])

    def _as_drawn(self, xyxy: Floats) -> Floats:
        """Cut to the picture, with a pixel left inside it, unless the person draws what lies outside."""
        picture, drawn = np.tile(self._clip.size_wh, 2), self._anchors.xyxy
        overhangs = np.abs(drawn - drawn.clip(0, picture)).max() > 0.004 * picture.max()
        return xyxy if overhangs or not self._resizing else xyxy.clip([0, 0, 1, 1], picture - [1, 1, 0, 0])

    def _fill(self, rows: Ints) -> Fit:
        """The gaps between these anchors that hold wanted frames, and those around them."""
        clip, frames, context = self._clip, self._anchors.frames[rows], PARAMS.context_seconds * self._clip.fps
        with_camera = camera_helps(clip, frames, self._anchors.xyxy[rows])
        low, high = np.searchsorted(frames, [self.span.first - context, self.span.last + context])
        rows = rows[max(low - 1, 0) : high + 1]
        frames, xyxy = self._anchors.frames[rows], self._anchors.xyxy[rows]
        run = np.arange(frames[0], frames[-1] + 1)

        line = clip.interpolated(run, frames, xyxy)
        drift = camera_drift(clip, run[0], centres(line)) * with_camera
        line += np.tile(drift - clip.interpolated(run, frames, drift[frames - run[0]]), 2)
        fit = Fit(run, line, np.full(len(run), 0.35))
        support: Floats = np.zeros(len(run))
        if self._resizing and (seen := self._association.between(frames, xyxy)):
            boxes, support, error = self._association.trajectory(run, frames, xyxy, seen, with_camera)
            gaps = np.minimum(np.searchsorted(frames, run, "right"), len(frames) - 1) - 1
            borne_out = -np.expm1(-10 * np.bincount(gaps, support) / np.bincount(gaps))[gaps, None]
            fit = Fit(run, line + borne_out * (boxes - line), error)

        fit.xyxy[:] = self._as_drawn(fit.xyxy)
        known = min(support.mean() / PARAMS.known, 1)
        hidden = occlusion(clip, run, fit.xyxy)
        for row, start, stop in zip(rows, frames, frames[1:], strict=False):
            gap = slice(start - run[0], stop - run[0] + 1)
            wanted = start < self.span.last and stop > self.span.first and stop - start > 1
            # Where detections see the target, or what hides it, a walk has nothing to add.
            if wanted and np.maximum(support[gap], hidden[gap]).mean() < PARAMS.detected:
                self._correct(fit[gap], row, support[gap], known)
        return fit

    def _correct(self, fit: Fit, row: int, support: Floats, known: float) -> None:
        """Move the fit of the gap after this anchor toward the walks through it, in place."""
        meeting, is_outline = self._meeting(row)
        erratic = 1.0 if is_outline else meeting.erratic
        wary = known * (1 - erratic)
        proved = meeting.proved * (1 - wary) + 0.7 * wary * meeting.doubly_proved
        # Where a line is hopeless, even a walk that ends astray is the better guess until it may have been lost.
        proved += (1 - proved) * np.minimum(2.5 * meeting.unlost, 1) * erratic * (1 - known)
        trust = np.interp(proved, PARAMS.trust, (0, 1))

        start, walked = (np.hstack([centres(boxes), sizes(boxes)]) for boxes in (fit.xyxy, meeting.xyxy))
        least = PARAMS.outline_noise if is_outline else PARAMS.walk_noise
        noise = np.add(least, 0.3 * support[:, None] * (1 - 0.8 * erratic))
        slow = gaussian_filter1d(walked - start, PARAMS.jitter_seconds * self._clip.fps, axis=0, mode="nearest")
        state = start
        for departure in (slow, walked - start - slow):  # A Wiener filter on each of two bands.
            power = gaussian_filter1d((departure / np.tile(walked[:, 2:], 2)) ** 2, 0.4 * self._clip.fps, axis=0)
            state = state + departure * trust[:, None] * power / (power + noise**2)
        fit.xyxy[:] = around(state[:, :2], np.maximum(state[:, 2:], 1e-2))
        fit.error[:] += trust * (_walk_error(meeting.strength) + 0.15 * (1 - meeting.proved) - fit.error)

    def _meeting(self, row: int) -> tuple[Meeting, bool]:
        """The walks from this anchor to the next and back, and whether they are by foreground masks."""
        clip, (start, stop), ends = self._clip, self._anchors.frames[row : row + 2], self._anchors.xyxy[row : row + 2]
        size = min(sizes(ends), key=np.prod)
        if outliner := self._outliner(row):
            frames = frames_to_match(clip, start, stop, size, sparse=False)
            meeting = meet(clip, outliner, frames, ends, True, drifts=False)
            if meeting.proved.mean() > 0.6 or (_is_sure(outliner) and (meeting.proved + meeting.unlost).mean() > 0.4):
                return meeting, True
        frames = frames_to_match(clip, start, stop, size, sparse=True)
        return meet(clip, self._tracker(CorrelationTracker, row), frames, ends, self._resizing, drifts=True), False

    def _grow(self, row: int, limit: int) -> Fit:
        """From an anchor toward a frame, by detections as far as they go, and on from there by the pictures."""
        clip, start = self._clip, int(self._anchors.frames[row])
        detected = self._detected(row, limit) if self._resizing else None
        if detected and (detected.frames[-1] == limit or _is_leaving(clip, detected.xyxy[-1])):
            return detected
        walk, lost = self._walk(row, limit)
        rows = on_every_frame(clip, walk.frames, np.column_stack([walk.xyxy, walk.strength]))
        frames = np.arange(len(rows)) * np.sign(limit - start) + start
        # Once lost, a walk may match something else well.
        fit = Fit(frames, rows[:, :4], _walk_error((rows[:, 4] + np.minimum.accumulate(rows[:, 4])) / 2))
        if detected:
            fit, lost = self._continued(row, detected, fit, lost)
        if lost:
            self.lost.add(1 if limit > start else -1)
        return fit

    def _continued(self, row: int, detected: Fit, walked: Fit, lost: bool) -> tuple[Fit, bool]:
        """A track whose detections end within the picture, and whether it is lost. `lost` is the walk's own fate."""
        clip, count = self._clip, len(detected)
        rest, soon = walked[count:], slice(round(PARAMS.gone_seconds * clip.fps) + 1)
        if not rest:
            return detected, True

        def likeness(fit: Fit) -> float:
            some = fit[:: len(fit) // 12 + 1]
            return self._tracker(CorrelationTracker, row).likeness(some.frames, some.xyxy)

        if (apart := iou(detected.xyxy, walked.xyxy[:count]) < 0.4)[-1]:  # One of them has gone over to another target.
            return (walked, lost) if likeness(walked[:count][apart]) > likeness(detected[apart]) else (detected, True)
        covered = occlusion(clip, rest.frames[soon], rest.xyxy[soon]).mean() > 0.5
        if covered and likeness(rest[: 3 * soon.stop]) < 0.7 * likeness(walked[:count][-3 * soon.stop :]):
            return detected, True  # The walk has gone with what hides the target.
        fade = np.exp(-np.arange(len(rest)) / clip.fps)[:, None]
        rest.xyxy[:] += fade * (detected.xyxy[-1] - walked.xyxy[count - 1])
        return Fit.joined([detected, rest]), lost

    def _detected(self, row: int, limit: int) -> Fit | None:
        """Up to the target's last detection. None if the detector does not know the target."""
        clip, start, xyxy = self._clip, int(self._anchors.frames[row]), self._anchors.xyxy[row]
        seen, step = self._association.onward(start, xyxy, limit), 1 if limit > start else -1
        gone = round(PARAMS.gone_seconds * clip.fps)
        # Whoever appears where the target left the picture is another.
        left = np.flatnonzero(_is_leaving(clip, seen.detections["xyxy"][:-1]) & (np.abs(np.diff(seen.frames)) > gone))
        seen = seen[: left[0] + 1] if len(left) else seen
        if not seen or (last := int(seen.frames[-1])) == start:
            return None
        leaving = _is_leaving(clip, seen.detections["xyxy"][-1])
        end = limit if abs(limit - last) <= gone else last + step * gone * leaving
        run = np.arange(min(start, end), max(start, end) + 1)
        known = np.append(start, seen.frames[seen.frames != start])
        boxes = np.vstack([xyxy, seen.detections["xyxy"][seen.frames != start]])
        with_camera = camera_helps(clip, known[::step], boxes[::step])
        boxes, support, error = self._association.trajectory(run, np.array([start]), xyxy[None], seen, with_camera)
        explained = np.maximum(support, occlusion(clip, run, boxes) / 2).mean()
        if explained < PARAMS.carried or not (leaving or end == limit or abs(last - start) > 1.5 * gone):
            return None
        inside = areas(cut_to(boxes, clip.size_wh)) > 0.05 * areas(boxes)
        count = int(np.append(inside[::step] | (np.arange(len(run)) <= abs(last - start)), False).argmin())
        return Fit(run, boxes, error)[::step][:count]

    def _walk(self, row: int, limit: int) -> tuple[Walk, bool]:
        """An open walk, and whether it lost the target.

        Where the correlation filter and the masks follow the same thing, the one that lasts longer counts, or else the
        one whose boxes look more like the keyframes. Where they part, only a background's masks do.
        """
        clip, start, xyxy = self._clip, int(self._anchors.frames[row]), self._anchors.xyxy[row]
        sparse, dense = (frames_to_match(clip, start, limit, sizes(xyxy), each) for each in (True, False))
        tracker = self._tracker(CorrelationTracker, row)
        walk, lost = Walker(tracker, sparse, xyxy, self._resizing).until_lost(clip)
        if not (outliner := self._outliner(row)):
            return walk, lost
        masks, masks_lost = Walker(outliner, dense, xyxy, True).until_lost(clip)
        frames = min(walk.frames, masks.frames, key=np.ptp)
        frames = frames[:: len(frames) // 20 + 1]
        matched, masked = (clip.interpolated(frames, each.frames, each.xyxy) for each in (walk, masks))
        if np.mean(iou(matched, masked) > 0.2) > 0.7:
            outlasts = (np.ptp(masks.frames) - np.ptp(walk.frames)) / clip.fps
            alike = tracker.likeness(frames, masked) > PARAMS.tie * tracker.likeness(frames, matched)
            better = outlasts > 0 if abs(outlasts) > PARAMS.gone_seconds else alike
        else:
            better = _is_sure(outliner)
        return (masks, masks_lost) if better else (walk, lost)

    def _outliner(self, row: int) -> OutlineTracker | None:
        tracker = self._tracker(OutlineTracker, row) if self._resizing else None
        return tracker if tracker and tracker.fit > PARAMS.outline_fit else None

    def _tracker(self, kind: type[T], row: int) -> T:
        """Taught by the anchors around this one. Neighbouring gaps share one."""
        middle = row // 2 * 2 + 1
        count = PARAMS.filter_teachers if kind is CorrelationTracker else PARAMS.outline_teachers
        rows: Ints = np.sort(self._teachers[np.argsort(np.abs(self._teachers - middle), kind="stable")[:count]])
        key: tuple[object, ...] = (kind, *rows.tolist())
        if key not in self._trackers:
            self._trackers[key] = kind(self._clip, self._anchors.frames[rows], self._anchors.xyxy[rows])
        tracker: T = self._trackers[key]
        return tracker


def _is_sure(outliner: OutlineTracker) -> bool:
    return outliner.kind is not Foreground.COLOURED and outliner.fit > PARAMS.sure_fit


def _in_view(views: Sequence[tuple[Picture, Floats]], colours: np.ndarray) -> Ints:
    """The keyframes that show the target, at least one. People also draw its true box while it is hidden."""
    if len(views) < 3:
        return np.arange(len(views))
    apart = np.array([colour_distance(colours[[row]], np.delete(colours, row, 0))[0] for row in range(len(views))])
    # The odd one out may be the only one in view, and then it stands out from its surroundings more than the rest do.
    stands_out = np.concatenate([contrast(picture, box) for picture, box in views])
    return np.flatnonzero((apart < 2 * np.median(apart) + PARAMS.unlike) | (stands_out > np.median(stands_out)))


def _is_leaving(clip: Clip, xyxy: Floats) -> np.ndarray:
    """Whether boxes are cut by a side of the picture. A near target is often cut at the top or bottom."""
    return np.asarray(clip.on_border(cut_to(xyxy, clip.size_wh))[..., ::2].any(axis=-1))


def _walk_error(strength: Floats) -> Floats:
    return 0.1 + 0.6 * np.maximum(0.6 - strength, 0)


def _doubt(error: Floats, frames_from_keyframe: Ints, fps: float) -> Floats:
    """From 0 to 1, for a run of frames with this expected 1 - IoU.

    It peaks in the middle of a bad stretch, where one more keyframe mends most, and fades out towards the keyframes.
    """
    window = np.hanning(2 * min(round(len(error) / 4), 20) + 3)
    error = np.convolve(np.pad(error, len(window) // 2, mode="edge"), window / window.sum(), "valid")
    error += 0.08 * np.log1p(frames_from_keyframe / fps)
    error *= -np.expm1(-frames_from_keyframe / 10)
    return np.asarray(error**2 / (error**2 + PARAMS.wrong**2))
