"""Tracking by detection: which detections are the target, and the steady trajectory through them and the keyframes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from ml_backend.vision.dense.chunk import CONFIDENT, DETECTION
from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.dense.colours import colour_distance
from ml_backend.vision.doubt import distance_to_nearest
from ml_backend.vision.following.smoothing import Observations, smooth
from ml_backend.vision.following.viterbi import viterbi_path
from tracks.arrays import Floats, Ints, Table
from tracks.boxes import areas, around, centres, cut_to, intersections, iou, sizes, to_xyxy
from tracks.track import Keyframes


@dataclass(frozen=True)
class AssociationParams:
    gain: float = 3.3
    """Log odds that a confident detection of the right size and colours is the target. Higher skips fewer."""
    colour_weight: float = 9.0
    """Log odds lost for each unit of colour distance, up to `most_colour_loss`. Higher fails on half-hidden targets."""
    most_colour_loss: float = 4.0
    claimed_loss: float = 2.0
    """Log odds lost by a detection that another track lies on. Higher loses a target that another track strays onto."""
    size_spread: tuple[float, float] = (0.35, 0.15)
    """Of the logarithms of width and height beside a keyframe. `growth` is added in a second."""
    growth: float = 0.2
    edge_noise: tuple[float, float] = (0.1, 0.035)
    """Of a sure detection's side and top edges, as shares of the box. Limbs swing, and people draw past that."""
    pixel_noise: float = 0.7
    """Added to that, in pixels of the overview."""
    style_prior: tuple[float, float, float, float] = (8, 4, 3, 1.5)
    """Keyframes' worth of belief that the person draws x, y, width and height as on the other tracks."""
    team_prior: int = 8
    """Boxes' worth of belief that those are drawn as the detector does."""
    agilities: tuple[float, ...] = (1, 8, 64)
    missed: float = 0.2
    """The smoother is made that much suppler while it misses many clear detections by this share of the box."""
    shake_seconds: float = 0.08
    """Camera shake that is quicker than this is not passed on to a box: people do not draw it."""
    support_seconds: float = 0.5
    tallest_occluder: float = 3.0
    """Times the target's height. A taller detection may well hold the target, as a person holds a face."""


PARAMS = AssociationParams()


@dataclass(frozen=True, eq=False)
class Sightings(Table):
    """The detections that are taken for the target, at most one on a frame."""

    frames: Ints
    detections: np.ndarray


class Trajectory(NamedTuple):
    """With a row for each frame of a run."""

    xyxy: Floats
    support: Floats
    """From 0 to 1, how well detections around this time bear the box out."""
    error: Floats
    """The 1 - IoU to expect."""


def occlusion(clip: Clip, frames: Ints, xyxy: Floats) -> Floats:
    """(N,) the share of each box behind confident detections of something that stands lower, and so nearer."""
    if not len(clip.samples):
        return np.zeros(len(frames))
    nearest = np.round((frames - clip.samples[0]) / clip.sample_stride).astype(int).clip(0, len(clip.samples) - 1)
    found, boxes = clip.detections[nearest], xyxy[:, None]
    others, height = found["xyxy"], sizes(boxes)[..., 1]
    in_front = (found["score"] > CONFIDENT) & (others[..., 3] > boxes[..., 3] + 0.03 * height)
    in_front &= (iou(others, boxes) < 0.6) & (sizes(others)[..., 1] < PARAMS.tallest_occluder * height)
    return np.minimum((intersections(others, boxes) * in_front).sum(axis=1) / np.maximum(areas(xyxy), 1e-6), 1)


class Association:
    """Knows the target's colours and the person's box style from keyframes, and what the other tracks have taken."""

    def __init__(self, clip: Clip, colours: np.ndarray, others: Sequence[Keyframes]) -> None:
        """`colours` are the keyframes' `colour_histograms`."""
        self._clip, self._colours, self._others = clip, colours, others

    def between(self, frames: Ints, xyxy: Floats) -> Sightings:
        """In the gaps between these keyframes."""
        gaps = [self._path(frames[row : row + 2], xyxy[row : row + 2]) for row in range(len(frames) - 1)]
        seen, first = np.unique(np.concatenate([gap.frames for gap in gaps]), return_index=True)
        return Sightings(seen, np.concatenate([gap.detections for gap in gaps])[first])

    def onward(self, frame: int, xyxy: Floats, limit: int) -> Sightings:
        """From a keyframe toward a frame before or after it, in that order, for as long as the target is found."""
        return self._path(np.array([frame, limit]), xyxy[None])

    def trajectory(self, run: Ints, frames: Ints, xyxy: Floats, seen: Sightings, with_camera: bool) -> Trajectory:
        """Over a run of frames that holds these keyframes and sightings. The boxes may reach out of the picture."""
        clip = self._clip
        found, rows, seconds = seen.detections, seen.frames - run[0], clip.seconds(run)
        styled = _in_style(clip, frames, xyxy, seen, self._team_style)
        known, boxes = np.concatenate([frames, seen.frames]), np.vstack([xyxy, styled])
        rough = clip.interpolated(run, known, boxes)
        size = np.maximum(sizes(rough), 1)
        for axis in (0, 1):
            sides, whole = sizes(boxes)[:, [axis]], ~clip.on_border(boxes)[:, axis::2].any(axis=1)
            uncut = clip.interpolated(run, known[whole], sides[whole])[:, 0] if whole.any() else sides.max()
            size[:, axis] = np.maximum(size[:, axis], uncut)
        size = np.exp(uniform_filter1d(np.log(size), round(clip.fps) | 1, axis=0))
        drift = camera_drift(clip, run[0], centres(rough)) * with_camera
        if len(frames) == 1:  # Nothing holds the far end, and the smoother would slow it down.
            ends = [known.min() - run[0], known.max() - run[0]]
            drift += np.diff((centres(rough) - drift)[ends], axis=0) * seconds[:, None] / np.ptp(seconds[ends])

        noise = np.hypot(PARAMS.edge_noise, PARAMS.pixel_noise / clip.scale[0] / size[rows])
        noise = np.tile(noise * ((1 + 3 * found["hidden"]) / found["score"])[:, None], 2)
        keyframes = Observations(frames - run[0], xyxy, np.full(xyxy.shape, 1e-3), clip.on_border(xyxy))
        detections = Observations(rows, styled, noise, clip.on_border(styled))
        trust = np.minimum(found["score"] / 0.6, 1) ** 2
        clear = trust * (found["hidden"] < 0.2)
        for agility in PARAMS.agilities:
            fitted = smooth(seconds, size, drift, keyframes, detections, agility)
            shown = cut_to(fitted[rows], clip.size_wh)
            misses = np.hypot(*(centres(shown) - centres(styled)).T) / np.sqrt(size[rows].prod(axis=1))
            if clear @ (misses > PARAMS.missed) < 0.35 * (clear.sum() + 2):
                break
        overlaps = iou(shown, styled)

        support = np.zeros(len(run))
        support[rows] = trust * (overlaps > 0.5) * clip.sample_stride
        support = np.minimum(gaussian_filter1d(support, PARAMS.support_seconds * clip.fps), 1)
        sure = np.sort(seconds[np.concatenate([keyframes.rows, rows[(overlaps > 0.6) & (found["hidden"] < 0.5)]])])
        misfit = clip.interpolated(run, known, np.concatenate([np.full(len(frames), 0.2), 1 - overlaps])[:, None])[:, 0]
        unseen = distance_to_nearest(seconds, sure)
        return Trajectory(fitted, support, 0.035 + 0.3 * misfit + 0.15 * np.sqrt(unseen))

    @cached_property
    def _team_style(self) -> Floats:
        """(4,) how the other tracks differ from the detections that they lie on."""
        clip = self._clip
        offsets: list[Floats] = [np.zeros((PARAMS.team_prior, 4))]
        step = len(clip.samples) // 20 + 1
        samples, found = clip.samples[::step], clip.detections[::step]
        for other in self._others:
            if len(shown := np.flatnonzero(other.visible(samples))):
                xyxy = to_xyxy(other.boxes(samples[shown]))
                overlaps = iou(found["xyxy"][shown], xyxy[:, None]) * (found["score"][shown] > CONFIDENT)
                best = found[shown, overlaps.argmax(axis=1)]
                clear = (
                    (overlaps.max(axis=1) > 0.5) & (best["hidden"] < 0.2) & ~clip.on_border(best["xyxy"]).any(axis=1)
                )
                offsets.append(_offsets(best["xyxy"][clear], xyxy[clear]))
        return np.asarray(np.vstack(offsets).mean(axis=0))

    def _path(self, ends: Ints, xyxy: Floats) -> Sightings:
        clip, closed, step = self._clip, len(xyxy) == 2, 1 if ends[1] > ends[0] else -1
        samples = np.flatnonzero((clip.samples >= ends.min()) & (clip.samples <= ends.max()))[::step]
        which, ranks = np.nonzero(clip.detections["score"][samples] > 0)
        frames, found = clip.samples[samples[which]], clip.detections[samples[which], ranks]
        if not len(frames):
            return Sightings(frames, np.zeros(0, DETECTION))
        start, end = clip.seconds(ends)
        seconds = np.abs(clip.seconds(frames) - start)
        gains = self._gains(frames, found, xyxy, seconds, seconds / abs(end - start) * closed)
        likely = np.flatnonzero(gains > -2)

        boxes = np.vstack([xyxy[0], found["xyxy"][likely], xyxy[1:]])
        run = np.arange(ends.min(), ends.max() + 1)
        drift = clip.drift(run[0], centres(clip.interpolated(run, ends[: len(xyxy)], xyxy)))
        steady = boxes - np.tile(drift[np.concatenate([ends[:1], frames[likely], ends[1 : len(xyxy)]]) - run[0]], 2)
        times = np.concatenate([[-1e-4], seconds[likely], [abs(end - start) + 1e-4] * closed])
        rows = likely[viterbi_path(times, steady, clip.on_border(boxes), np.pad(gains[likely], 1), closed) - 1]
        return Sightings(frames[rows], found[rows])

    def _gains(self, frames: Ints, found: np.ndarray, xyxy: Floats, seconds: Floats, along: Floats) -> Floats:
        """Log odds that each detection is the target, `seconds` from the first keyframe and `along` toward the last."""
        shares = np.column_stack([1 - along, along])
        cut = self._clip.on_border(xyxy[[0, -1]]).reshape(2, 2, 2).any(axis=1)
        variance = (
            np.square(PARAMS.size_spread) + PARAMS.growth**2 * (seconds * (1 - along))[:, None] + 2 * shares @ cut
        )
        resized = np.log(np.maximum(sizes(found["xyxy"]), 1) / (shares @ sizes(xyxy[[0, -1]]))) ** 2 / variance
        gains = PARAMS.gain + np.log(found["score"]) / 2
        gains -= 2 * np.log1p(resized / 4).sum(axis=1)
        unlike = colour_distance(found["colours"], self._colours) - 0.15
        # With no keyframe ahead, colour alone tells the target from whoever comes after it.
        gains -= np.minimum(PARAMS.colour_weight * unlike * 2 / len(xyxy), PARAMS.most_colour_loss)
        samples, sample_of = np.unique(frames, return_inverse=True)
        claimed = np.zeros(len(frames))
        for other in self._others:
            if (shown := other.visible(samples)).any():
                overlaps = iou(found["xyxy"], to_xyxy(other.boxes(samples))[sample_of])
                claimed = np.maximum(claimed, overlaps * shown[sample_of])
        return np.asarray(gains - PARAMS.claimed_loss * np.clip(4 * claimed - 2, 0, 1))


def camera_drift(clip: Clip, first: int, path_xy: Floats) -> Floats:
    """`Clip.drift` without the shake. A steady pan is kept to its very ends."""
    drift = clip.drift(first, path_xy)
    pan = np.linspace(drift[0], drift[-1], len(drift))
    return np.asarray(pan + gaussian_filter1d(drift - pan, PARAMS.shake_seconds * clip.fps, axis=0, mode="nearest"))


def camera_helps(clip: Clip, frames: Ints, xyxy: Floats) -> bool:
    """Whether these boxes move more steadily against the background than in the picture.

    They do not where the camera follows its target, or where the background is water.
    """
    seconds, length, drift = clip.seconds(frames), np.sqrt(areas(xyxy)), clip.drift_at(frames, xyxy)
    along = ((seconds[1:-1] - seconds[:-2]) / (seconds[2:] - seconds[:-2]))[:, None]

    def unsteadiness(points: Floats) -> float:
        misses = np.hypot(*(points[1:-1] - points[:-2] * (1 - along) - points[2:] * along).T) / length[1:-1]
        travel = sum(np.hypot(*(after - before)) for before, after in pairwise(points)) / length.mean()
        return float(np.log1p((misses / 0.3) ** 2).sum() + np.log1p((travel / 3) ** 2))

    return unsteadiness(centres(xyxy) - drift) < unsteadiness(centres(xyxy)) + 1


def _in_style(clip: Clip, frames: Ints, xyxy: Floats, seen: Sightings, usual: Floats) -> Floats:
    """The sightings' boxes, moved and resized as the keyframes differ from the detections beside them."""
    found = seen.detections["xyxy"].astype(float)
    if len(found) < 2:
        return found
    trust = seen.detections["score"] * (1 - seen.detections["hidden"])
    order, apart = np.argsort(seen.frames), np.abs(frames[:, None] - seen.frames)
    beside = make_interp_spline(clip.seconds(seen.frames[order]), found[order], k=1)(clip.seconds(frames))
    weights = trust[apart.argmin(axis=1)] * (apart.min(axis=1) <= clip.sample_stride)
    weights *= (iou(beside, xyxy) > 0.4) & ~(clip.on_border(xyxy) | clip.on_border(found[apart.argmin(axis=1)])).any(
        axis=1
    )
    style = usual + weights @ (_offsets(beside, xyxy) - usual) / (weights.sum() + np.array(PARAMS.style_prior))
    styled = around(centres(found) + style[:2] * sizes(found), sizes(found) * np.exp(style[2:]))
    return np.where(clip.on_border(found), found, styled)


def _offsets(detected_xyxy: Floats, drawn_xyxy: Floats) -> Floats:
    """(N, 4) the shift in box sides, and the logarithms of the change in width and height."""
    moves = (centres(drawn_xyxy) - centres(detected_xyxy)) / sizes(drawn_xyxy)
    return np.hstack([moves, np.log(sizes(drawn_xyxy) / np.maximum(sizes(detected_xyxy), 1))])
