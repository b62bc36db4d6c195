"""Turning clicks and paths into boxes that the track must pass through."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml_backend.models.detections import Cells
from ml_backend.vision.dense.clip import Clip
from ml_backend.vision.following.clicks import Guesses, guesses_at
from ml_backend.vision.following.correlation import Follower
from ml_backend.vision.following.smoothing import to_boxes, to_state
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import around, centres, sizes

_PATH_GAP_SECONDS = 0.25
_FEWEST_ON_PATH = 8
_PATH_SMOOTHING_SECONDS = 0.2
_ANCHOR_SECONDS = 0.5
"""A path is reduced to a click this often."""
_USUAL_LAG, _LONGEST_LAG = 0.1, 0.6
"""Seconds by which a hand trails the target."""
_SIZE_SECONDS = 1.5
"""How long a target keeps about one size."""
_SIZE_BIN, _SIZE_BINS = 0.1, 70
_AGREEMENT = 3.0
"""How many clicks' worth of say the neighbours have in a click's size."""
_RECENTRING = 0.5


@dataclass(frozen=True, eq=False)
class Anchors:
    frames: Ints
    xyxy: Floats
    clicks: Bools
    """Which of them no person drew."""


def views_of(clip: Clip, frame: int, xyxy: Floats) -> list[tuple[Cells, Floats]]:
    """The cells of the two nearest samples, each with what moves a box from this frame to it."""
    nearest = np.argsort(np.abs(clip.samples - frame), kind="stable")[:2].tolist()
    return [(clip.cells(sample), clip.carry(frame, int(clip.samples[sample]), xyxy)) for sample in nearest]


def without_paths(clip: Clip, hints: Anchors) -> Anchors:
    """Each dense run of clicks smoothed, moved back by the hand's lag, and thinned."""
    linked = hints.clicks[1:] & hints.clicks[:-1] & (np.diff(hints.frames) <= max(_PATH_GAP_SECONDS * clip.fps, 3))
    xyxy, kept = hints.xyxy.copy(), np.ones(len(hints.frames), dtype=bool)
    for run in np.split(np.arange(len(kept)), np.flatnonzero(~linked) + 1):
        if len(run) >= _FEWEST_ON_PATH:
            frames, points = hints.frames[run], centres(hints.xyxy[run])
            marks = np.linspace(frames[0], frames[-1], round((frames[-1] - frames[0]) / _stride(clip)) + 2)
            rows = np.unique(np.searchsorted(frames, marks.round()))
            later = frames[rows] + _lag(clip, frames, points)
            xyxy[run[rows]] = around(_along(frames, points, later, clip.fps), sizes(xyxy[run[rows]]))
            kept[run] = np.isin(run, run[rows])
    return Anchors(hints.frames[kept], xyxy[kept], hints.clicks[kept])


def boxed(clip: Clip, hints: Anchors, choice: int) -> Anchors:
    """Each click replaced by the object's box. Clicks and drawn boxes close in time vote on the size."""
    if not hints.clicks.any():
        return hints
    guesses = [
        guesses_at(centres(box), clip.picture(frame), views_of(clip, frame, around(centres(box), np.full(2, 24.0))))
        if click
        else Guesses(box[None], np.zeros(1))
        for frame, box, click in zip(hints.frames.tolist(), hints.xyxy, hints.clicks, strict=True)
    ]
    sure = ~hints.clicks
    if choice:
        first = int(hints.clicks.argmax())
        offers = _agreed(guesses, hints.frames / clip.fps, sure)[first].ranked()
        guesses[first], sure[first] = Guesses(offers[choice % len(offers)][None], np.zeros(1)), True
    state = to_state(np.array([guess.ranked(1)[0] for guess in _agreed(guesses, hints.frames / clip.fps, sure)]))
    if len(state) > 1:
        nearness = np.exp(-2 * ((hints.frames[:, None] - hints.frames) / clip.fps / _SIZE_SECONDS) ** 2)
        state[~sure, 2:] = (nearness @ state[:, 2:] / nearness.sum(axis=1, keepdims=True))[~sure]
        state[~sure, :2] = (state[:, :2] + centres(hints.xyxy))[~sure] / 2
    xyxy = to_boxes(state)
    for rows in np.array_split(np.arange(len(xyxy)), len(xyxy) // 24 + 1) if len(xyxy) > 2 else ():
        moves = Follower(clip, hints.frames[rows], xyxy[rows]).misplacements()
        xyxy[rows] += np.tile(np.clip(moves, -0.2 * sizes(xyxy[rows]), 0.2 * sizes(xyxy[rows])), 2) * _RECENTRING
    return Anchors(hints.frames, np.where(hints.clicks[:, None], xyxy, hints.xyxy), hints.clicks)


def _agreed(guesses: list[Guesses], seconds: Floats, sure: Bools) -> list[Guesses]:
    """The same guesses, with better odds for sizes that the others find likely too."""
    bins = [np.clip(to_state(guess.xyxy)[:, 2:] / _SIZE_BIN, 0, _SIZE_BINS - 1).astype(int) for guess in guesses]
    votes = np.zeros((len(guesses), _SIZE_BINS, _SIZE_BINS), dtype=np.float32)
    for vote, guess, where in zip(votes, guesses, bins, strict=True):
        np.add.at(vote, tuple(where.T), guess.shares)
        vote[:] = np.log(cv2.GaussianBlur(vote, (0, 0), 1.5) + 1e-3)
    say = np.exp(-np.abs(seconds[:, None] - seconds) / _SIZE_SECONDS) * np.where(sure, 4, 1)
    np.fill_diagonal(say, 0)
    say *= _AGREEMENT / np.maximum(say.sum(axis=1, keepdims=True), 1)
    return [
        Guesses(guess.xyxy, guess.odds + weights @ votes[:, where[:, 0], where[:, 1]])
        for guess, where, weights in zip(guesses, bins, say, strict=True)
    ]


def _stride(clip: Clip) -> float:
    return max(_ANCHOR_SECONDS * clip.fps, 6)


def _along(frames: Ints, points: Floats, at: Floats, fps: float) -> Floats:
    """(N, 2) a noisy path at these frames, by a straight line through the points near each."""
    offsets = frames - at[:, None]
    spread = max(_PATH_SMOOTHING_SECONDS * fps, 2.5)
    weights = np.exp(-0.5 * (offsets**2 - (offsets**2).min(axis=1, keepdims=True)) / spread**2)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * offsets).sum(axis=1, keepdims=True)
    slope = weights * (offsets - mean) / ((weights * (offsets - mean) ** 2).sum(axis=1, keepdims=True) + 0.1)
    return (weights - mean * slope) @ points


def _lag(clip: Clip, frames: Ints, points: Floats) -> float:
    """Frames by which the path trails the detections that it fits best."""
    lags = np.arange(0, max(_LONGEST_LAG * clip.fps, 5), max(clip.fps / 30, 1))
    samples = np.flatnonzero((clip.samples >= frames[0]) & (clip.samples <= frames[-1]))
    found = clip.found[samples := samples[:: len(samples) // 60 + 1]]
    middles, sides = centres(found["xyxy"]), np.maximum(sizes(found["xyxy"]), 1)
    path = _along(frames, points, ticks := np.arange(frames[0], frames[-1] + lags[-1] + 2, 2), clip.fps)
    later = clip.samples[samples] + lags[:, None]
    hand = np.stack([np.interp(later, ticks, column) for column in path.T], axis=-1)
    fits = found["score"] * np.exp(-(((middles - hand[:, :, None]) / sides) ** 2).sum(axis=-1) / (2 * 0.12**2))
    return float(lags[(fits.max(axis=2).sum(axis=1) - 2 * (lags / clip.fps - _USUAL_LAG) ** 2).argmax()])
