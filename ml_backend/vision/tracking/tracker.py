"""From the analysis of a video to the tracks that are worth an annotator's time."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from ml_backend.vision.analysis import Analysis
from ml_backend.vision.doubt import weak_evidence, with_checks
from ml_backend.vision.tracking.linking import link
from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.trajectories import Path, PathFinder, doubles
from tracks.arrays import Floats, Ints
from tracks.boxes import areas, sizes, to_xywh
from tracks.names import target_name
from tracks.track import Keyframes, Track

_BAR_SHARE, _BAR_RANGE = 0.83, (0.45, 0.65)
"""A track must score this share of what its class usually scores in the video. Far, dark or blurred footage lowers
all scores, and a fixed bar would empty it."""
_END_SHARE = 0.75
"""Of the bar. A track starts and ends on a detection at least this good."""
_LEAST_EVIDENCE = 0.3
"""Score times seconds."""
_LONGEST_FILL, _LONGEST_FILL_AT_BORDER = 3.0, 0.6
"""Seconds. Across a longer gap the target keeps its name but is hidden."""
_LEAST_IN_VIEW = 0.2


def find_tracks(analysis: Analysis, labels: Mapping[int, str | None], bar: float | None = None) -> list[Track]:
    """Tracks with a keyframe on every frame, in order of appearance.

    A track's score is the mean confidence of the better half of its detections. Those that score under `bar` are left
    out; by default it follows from the video.
    """
    scene = Scene.of(analysis)
    targets = _worthwhile(scene, link(scene, analysis.embedded, analysis.embeddings), bar)
    if not targets:
        return []
    finder = PathFinder(scene, [target.rows for target in targets])
    timeline = _Timeline(analysis)
    paths = []
    for target, rows in zip(targets, finder.grown(), strict=True):
        good = np.flatnonzero(scene.scores[rows] >= _END_SHARE * target.bar)
        paths.append(finder.path(rows[good[0] : good[-1] + 1]))
    tracks: list[Track] = []
    evidence = []
    for target, path, is_double in zip(targets, paths, doubles(paths), strict=True):
        if not is_double and (keyframes := timeline.keyframes(scene, path)):
            number = len(tracks) + 1
            label, score = labels[target.kind], round(target.score, 3)
            tracks.append(Track(f"pacer{number}", keyframes, label, who=target_name(number), score=score))
            times = analysis.video.times[keyframes.frames]
            evidence.append(weak_evidence(times, scene.times[path.rows], scene.scores[path.rows]))
    return with_checks(tracks, evidence, analysis.video)


class _Target(NamedTuple):
    rows: Ints
    kind: int
    score: float
    bar: float


def _worthwhile(scene: Scene, chains: list[Ints], bar: float | None) -> list[_Target]:
    by_kind = defaultdict(list)
    for rows in chains:
        by_kind[int(np.bincount(scene.classes[rows], scene.scores[rows]).argmax())].append(rows)
    targets = []
    for kind, members in by_kind.items():
        usual = np.median(scene.scores[np.concatenate(members)])
        needed = float(np.clip(_BAR_SHARE * usual, *_BAR_RANGE)) if bar is None else bar
        for rows in members:
            score = float(np.sort(scene.scores[rows])[len(rows) // 2 :].mean())
            if score >= needed and scene.enough(scene.scores[rows].sum(), _LEAST_EVIDENCE):
                targets.append(_Target(rows, kind, score, needed))
    return sorted(targets, key=lambda target: target.rows[0])


class _Timeline:
    """Carries paths from samples in the scene to frames in the picture."""

    def __init__(self, analysis: Analysis) -> None:
        self._video, frames = analysis.video, analysis.frames
        # A sample speaks for the frames nearest to it, except toward a cut, which may lie anywhere between.
        halfway = (frames[:-1] + frames[1:]) // 2
        self._first = np.append(frames[0], np.where(analysis.cuts[1:], frames[1:], halfway + 1))
        self._last = np.append(np.where(analysis.cuts[1:], frames[:-1], halfway), frames[-1])

    def keyframes(self, scene: Scene, path: Path) -> Keyframes | None:
        seen, at_border = scene.samples[path.rows], scene.clipped[path.rows, 0] | scene.clipped[path.rows, 2]
        longest = np.where(at_border[:-1] & at_border[1:], _LONGEST_FILL_AT_BORDER, _LONGEST_FILL)
        breaks = np.flatnonzero((np.diff(scene.times[path.rows]) > longest) & (np.diff(seen) > 1))
        runs = zip(self._first[seen[np.append(0, breaks + 1)]], self._last[seen[np.append(breaks, -1)]], strict=True)
        frames = np.concatenate([np.arange(first, last + 1) for first, last in runs])

        times = self._video.times[frames]
        whole = scene.camera.to_picture(_along(scene.camera.times[path.samples], path.xyxy, times), times)
        xyxy = np.clip(whole, 0, np.tile(self._video.size_wh, 2))
        shown = (sizes(xyxy) >= 1).all(axis=1) & (areas(xyxy) >= _LEAST_IN_VIEW * areas(whole))
        return Keyframes.on_frames(frames[shown], to_xywh(xyxy[shown])) if shown.any() else None


def _along(known: Floats, xyxy: Floats, times: Floats) -> Floats:
    """Boxes at these times, going straight on for the few frames before the first sample and after the last."""
    return make_interp_spline(known, xyxy, k=1)(times) if len(known) > 1 else np.repeat(xyxy, len(times), axis=0)
