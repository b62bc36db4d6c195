"""Turning clicks and paths into boxes that the track must pass through."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.following.clicks import Guesses, guesses_in_clip
from ml_backend.vision.following.correlation import CorrelationTracker
from ml_backend.vision.following.walks import Walker, frames_to_match
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around, centres, sizes


@dataclass(frozen=True)
class AnchorParams:
    path_gap_seconds: float = 0.4
    """The editor records a path only when the mouse moves. Clicks that are further apart are single ones."""
    fewest_on_path: int = 8
    smoothing_seconds: float = 0.2
    """Of a path. More takes out more of the hand's tremor, and cuts the corners of a quick target."""
    anchor_seconds: float = 0.5
    """A path is reduced to a click this often."""
    lag_seconds: tuple[float, float] = (0.1, 0.6)
    """By which a hand trails the target: usually, and at most."""
    hand_error: float = 0.4
    """A walk that stays within this share of the box from a path follows what the hand followed."""
    size_seconds: float = 1.5
    """How long a target keeps about one size."""
    agreement: float = 3.0
    """How many clicks' worth of say the neighbours have in a click's size."""
    recentring: float = 0.5
    """How far a click moves toward where the pictures of the others put it."""


PARAMS = AnchorParams()

_SIZE_BIN, _SIZE_BINS = 0.1, 80
"""Of the logarithm of a side."""


@dataclass(frozen=True, eq=False)
class Anchors:
    frames: Ints
    xyxy: Floats
    clicks: Bools
    """Which of them no person drew."""


def without_paths(clip: Clip, hints: Anchors) -> Anchors:
    """Each dense run of clicks smoothed, moved back by the hand's lag, and thinned."""
    close = np.diff(hints.frames) <= max(PARAMS.path_gap_seconds * clip.fps, 3)
    linked = hints.clicks[1:] & hints.clicks[:-1] & close
    xyxy, kept = hints.xyxy.copy(), np.ones(len(hints.frames), dtype=bool)
    for run in np.split(np.arange(len(kept)), np.flatnonzero(~linked) + 1):
        if len(run) >= PARAMS.fewest_on_path:
            frames, points = hints.frames[run], centres(hints.xyxy[run])
            count = round((frames[-1] - frames[0]) / max(PARAMS.anchor_seconds * clip.fps, 6)) + 2
            rows = np.unique(np.searchsorted(frames, np.linspace(frames[0], frames[-1], count).round()))
            xyxy[run[rows]] = around(_meant(clip, frames, points, frames[rows]), sizes(xyxy[run[rows]]))
            kept[run] = np.isin(run, run[rows])
    return Anchors(hints.frames[kept], xyxy[kept], hints.clicks[kept])


def boxed(clip: Clip, hints: Anchors, choice: int) -> Anchors:
    """Each click replaced by the object's box. Clicks and drawn boxes close in time vote on the size."""
    if not hints.clicks.any():
        return hints
    guesses = [
        guesses_in_clip(clip, frame, centres(box)) if click else Guesses(box[None], np.zeros(1))
        for frame, box, click in zip(hints.frames.tolist(), hints.xyxy, hints.clicks, strict=True)
    ]
    sure, seconds = ~hints.clicks, clip.seconds(hints.frames)
    if choice:
        first = int(hints.clicks.argmax())
        offers = _agreed(guesses, seconds, sure)[first].ranked()
        guesses[first], sure[first] = Guesses(offers[choice % len(offers)][None], np.zeros(1)), True
    xyxy = np.array([guess.ranked(1)[0] for guess in _agreed(guesses, seconds, sure)])
    if len(xyxy) > 1:
        nearness = np.exp(-2 * ((seconds[:, None] - seconds) / PARAMS.size_seconds) ** 2)
        size = np.exp(nearness @ _log_sizes(xyxy) / nearness.sum(axis=1, keepdims=True))
        xyxy[~sure] = around((centres(xyxy) + centres(hints.xyxy)) / 2, size)[~sure]
    for rows in np.array_split(np.arange(len(xyxy)), len(xyxy) // 24 + 1) if len(xyxy) > 2 else ():
        moves = CorrelationTracker(clip, hints.frames[rows], xyxy[rows]).misplacements()
        xyxy[rows] += np.tile(np.clip(moves, -0.2 * sizes(xyxy[rows]), 0.2 * sizes(xyxy[rows])), 2) * PARAMS.recentring
    return Anchors(hints.frames, np.where(hints.clicks[:, None], xyxy, hints.xyxy), hints.clicks)


def _agreed(guesses: list[Guesses], seconds: Floats, sure: Bools) -> list[Guesses]:
    """The same guesses, with better odds for sizes that the others find likely too."""
    bins = [np.clip(_log_sizes(guess.xyxy) / _SIZE_BIN, 0, _SIZE_BINS - 1).astype(int) for guess in guesses]
    votes = np.zeros((len(guesses), _SIZE_BINS, _SIZE_BINS), dtype=np.float32)
    for vote, guess, where in zip(votes, guesses, bins, strict=True):
        np.add.at(vote, tuple(where.T), guess.shares)
        vote[:] = np.log(cv2.GaussianBlur(vote, (0, 0), 1.5) + 1e-3)
    say = np.exp(-np.abs(seconds[:, None] - seconds) / PARAMS.size_seconds) * np.where(sure, 4, 1)
    np.fill_diagonal(say, 0)
    say *= PARAMS.agreement / np.maximum(say.sum(axis=1, keepdims=True), 1)
    return [
        Guesses(guess.xyxy, guess.odds + weights @ votes[:, where[:, 0], where[:, 1]])
        for guess, where, weights in zip(guesses, bins, say, strict=True)
    ]


def _log_sizes(xyxy: Floats) -> Floats:
    return np.log(np.maximum(sizes(xyxy), 0.5))


def _meant(clip: Clip, frames: Ints, points: Floats, at: Ints) -> Floats:
    """(N, 2) where the target of a path is on these frames.

    A hand is late, and cuts the corners of a quick target. But it starts on the target, with the video paused. So where
    the path swerves, a correlation filter walks from there, and counts for as long as it stays with the hand.
    """
    spread = max(PARAMS.smoothing_seconds * clip.fps, 2.5)
    lags = np.arange(0, max(PARAMS.lag_seconds[1] * clip.fps, 5), max(clip.fps / 30, 1))
    meant = _local_line(frames, points, at + lags[_lag_fits(clip, frames, points, lags, spread).argmax()], spread)
    box = guesses_in_clip(clip, int(frames[0]), points[0]).ranked(1)[0]
    length = sizes(box).max()
    quick, slow = (_local_line(frames, points, frames, each) for each in (spread / 2, 2 * spread))
    if np.median(np.hypot(*(quick - slow).T)) < 0.15 * length:
        return meant
    box, walked = around(points[0], sizes(box)), frames_to_match(clip, frames[0], frames[-1], sizes(box), sparse=False)
    walk = Walker(CorrelationTracker(clip, frames[:1], box[None]), walked, box, resizing=False).up_to(len(walked))
    behind = (clip.interpolated(np.maximum(frames - round(lag), frames[0]), walked, centres(walk.xyxy)) for lag in lags)
    misses = min((np.hypot(*(each - points).T) / length for each in behind), key=lambda each: np.quantile(each, 0.3))
    together = _local_line(frames, np.minimum(misses, 1)[:, None], at, 2 * spread) < PARAMS.hand_error
    return np.where(together, clip.interpolated(at, walked, centres(walk.xyxy)), meant)


def _local_line(frames: Ints, values: Floats, at: Floats | Ints, spread: float) -> Floats:
    """(N, D) noisy values at these frames, by local linear regression with a Gaussian of `spread` frames."""
    offsets = frames - at[:, None]
    weights = np.exp(-0.5 * (offsets**2 - (offsets**2).min(axis=1, keepdims=True)) / spread**2)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * offsets).sum(axis=1, keepdims=True)
    slope = weights * (offsets - mean) / ((weights * (offsets - mean) ** 2).sum(axis=1, keepdims=True) + 0.1)
    return np.asarray((weights - mean * slope) @ values)


def _lag_fits(clip: Clip, frames: Ints, points: Floats, lags: Floats, spread: float) -> Floats:
    """For each of these lags, in frames, how well the path then lies on detections."""
    samples = np.flatnonzero((clip.samples >= frames[0]) & (clip.samples <= frames[-1]))
    found = clip.detections[samples := samples[:: len(samples) // 60 + 1]]
    middles, sides = centres(found["xyxy"]), np.maximum(sizes(found["xyxy"]), 1)
    path = _local_line(frames, points, ticks := np.arange(frames[0], frames[-1] + lags[-1] + 2, 2), spread)
    later = clip.samples[samples] + lags[:, None]
    hand = np.stack([np.interp(later, ticks, column) for column in path.T], axis=-1)
    fits = found["score"] * np.exp(-(((middles - hand[:, :, None]) / sides) ** 2).sum(axis=-1) / (2 * 0.12**2))
    return np.asarray(fits.max(axis=2).sum(axis=1) - 2 * (lags / clip.fps - PARAMS.lag_seconds[0]) ** 2)
