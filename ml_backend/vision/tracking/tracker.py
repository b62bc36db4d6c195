"""Tracking by detection: link, keep the confident tracklets, smooth, and interpolate to every frame."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from ml_backend.vision.analysis import Analysis
from ml_backend.vision.doubt import weak_evidence, with_checks
from ml_backend.vision.tracking.linking import LinkingParams, link
from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.trajectories import SmoothingParams, Trajectory, TrajectoryFitter, duplicates
from tracks.arrays import Floats, Ints
from tracks.boxes import areas, cut_to, sizes, to_xywh
from tracks.names import target_name
from tracks.track import Keyframes, Track


@dataclass(frozen=True)
class TrackerParams:
    score_share: float = 0.83
    """A track must score this share of its class's median in the video, within `score_range`: far, dark or blurred
    footage lowers all scores, and a fixed threshold would empty it. More leaves more tracks to draw."""
    score_range: tuple[float, float] = (0.45, 0.65)
    end_share: float = 0.75
    """Of that threshold. A track starts and ends on a detection at least this good. More shortens tracks."""
    min_evidence: float = 0.3
    """Score times seconds. More drops brief targets."""
    max_fill_seconds: float = 3.0
    """Across a longer gap the target keeps its name but is hidden. More interpolates boxes where nobody is."""
    max_fill_seconds_at_border: float = 0.6
    min_share_in_view: float = 0.2
    linking: LinkingParams = field(default_factory=LinkingParams)
    smoothing: SmoothingParams = field(default_factory=SmoothingParams)


def find_tracks(
    analysis: Analysis,
    labels: Mapping[int, str | None],
    min_score: float | None = None,
    params: TrackerParams = TrackerParams(),
) -> list[Track]:
    """Tracks with a keyframe on every frame, in order of appearance.

    A track's score is the mean confidence of the better half of its detections. Those that score under `min_score` are
    left out; by default it follows from the video.
    """
    scene = Scene.of(analysis)
    targets = _confident(scene, link(scene, analysis.embedded, analysis.embeddings, params.linking), min_score, params)
    if not targets:
        return []
    fitter = TrajectoryFitter(scene, [target.rows for target in targets], params.smoothing)
    upsampler = _Upsampler(analysis, params)
    trajectories = []
    for target, rows in zip(targets, fitter.with_weak_detections(), strict=True):
        good = np.flatnonzero(scene.scores[rows] >= params.end_share * target.min_score)
        trajectories.append(fitter.fit(rows[good[0] : good[-1] + 1]))
    tracks: list[Track] = []
    evidence = []
    for target, trajectory, is_duplicate in zip(
        targets, trajectories, duplicates(trajectories, params.smoothing), strict=True
    ):
        if not is_duplicate and (keyframes := upsampler.keyframes(scene, trajectory)):
            number = len(tracks) + 1
            label, score = labels[target.kind], round(target.score, 3)
            tracks.append(Track(f"pacer{number}", keyframes, label, who=target_name(number), score=score))
            times = analysis.video.times[keyframes.frames]
            evidence.append(weak_evidence(times, scene.times[trajectory.rows], scene.scores[trajectory.rows]))
    return with_checks(tracks, evidence, analysis.video)


class _Target(NamedTuple):
    rows: Ints
    kind: int
    score: float
    min_score: float


def _confident(scene: Scene, tracklets: list[Ints], min_score: float | None, params: TrackerParams) -> list[_Target]:
    by_kind = defaultdict(list)
    for rows in tracklets:
        by_kind[int(np.bincount(scene.classes[rows], scene.scores[rows]).argmax())].append(rows)
    targets = []
    for kind, members in by_kind.items():
        usual = np.median(scene.scores[np.concatenate(members)])
        needed = float(np.clip(params.score_share * usual, *params.score_range)) if min_score is None else min_score
        for rows in members:
            score = float(np.sort(scene.scores[rows])[len(rows) // 2 :].mean())
            if score >= needed and scene.enough(scene.scores[rows].sum(), params.min_evidence):
                targets.append(_Target(rows, kind, score, needed))
    return sorted(targets, key=lambda target: target.rows[0])


class _Upsampler:
    """Interpolates trajectories from samples in scene coordinates to every frame in the picture's."""

    def __init__(self, analysis: Analysis, params: TrackerParams) -> None:
        self._video, self._params, frames = analysis.video, params, analysis.frames
        # A sample speaks for the frames nearest to it, except toward a cut, which may lie anywhere between.
        halfway = (frames[:-1] + frames[1:]) // 2
        self._first = np.append(frames[0], np.where(analysis.cuts[1:], frames[1:], halfway + 1))
        self._last = np.append(np.where(analysis.cuts[1:], frames[:-1], halfway), frames[-1])

    def keyframes(self, scene: Scene, trajectory: Trajectory) -> Keyframes | None:
        params = self._params
        seen, at_border = (
            scene.samples[trajectory.rows],
            scene.clipped[trajectory.rows, 0] | scene.clipped[trajectory.rows, 2],
        )
        longest = np.where(at_border[:-1] & at_border[1:], params.max_fill_seconds_at_border, params.max_fill_seconds)
        breaks = np.flatnonzero((np.diff(scene.times[trajectory.rows]) > longest) & (np.diff(seen) > 1))
        runs = zip(self._first[seen[np.append(0, breaks + 1)]], self._last[seen[np.append(breaks, -1)]], strict=True)
        frames = np.concatenate([np.arange(first, last + 1) for first, last in runs])

        times = self._video.times[frames]
        whole = scene.camera.to_picture(
            _interpolate(scene.camera.times[trajectory.samples], trajectory.xyxy, times), times
        )
        xyxy = cut_to(whole, self._video.size_wh)
        shown = (sizes(xyxy) >= 1).all(axis=1) & (areas(xyxy) >= params.min_share_in_view * areas(whole))
        return Keyframes.on_frames(frames[shown], to_xywh(xyxy[shown])) if shown.any() else None


def _interpolate(known: Floats, xyxy: Floats, times: Floats) -> Floats:
    """Boxes at these times, going straight on for the few frames before the first sample and after the last."""
    return make_interp_spline(known, xyxy, k=1)(times) if len(known) > 1 else np.repeat(xyxy, len(times), axis=0)
