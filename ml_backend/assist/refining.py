"""The Track key without an editor: pixels and decoded frames in and out, and no limit on a press's time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ml_backend.assist import windows
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.assist.retracking import TrackSolver
from ml_backend.assist.track_key import PARAMS, click_keys, most_frames, open_ends
from ml_backend.models.detections import Detector
from ml_backend.vision.dense.footage import CACHE_TOO_SMALL, Footage, NotAnalysedError
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.keys import Key, keyframes_of
from tracks.track import Shape, Span, Track
from tracks.video import Video

T = TypeVar("T")

_FASTEST_EXACT_RATE = 100
"""Frames a second. The editor's seeks are rounded, and far above this they miss pictures."""


def refine(footage: Footage, detector: Detector, track: Track, cache_bytes: int, keep_size: bool) -> Track:
    """As if a person drew these keyframes, and pressed the Track key until nothing was left to do."""
    video, given = footage.video, track.keyframes
    if given.frames[0] < 0 or given.frames[-1] >= video.frame_count:
        raise PacerError(f"track {track.id} has keyframes outside the video's frames, 0 to {video.frame_count - 1}")
    if not np.isfinite(given.xywh).all() or (given.xywh[:, 2:] < 0).any():
        raise PacerError(f"track {track.id} has a box with a negative side, or one that is not a number")
    # At a steady rate the editor's frames are the decoded ones.
    rate, pixels = min(video.fps, _FASTEST_EXACT_RATE), np.array(video.size_wh * 2) / 100
    clock = Clock(Video.steady(video.size_wh, rate, video.frame_count), rate)
    solver = TrackSolver(footage, clock, keep_size or track.shape is Shape.POINT)
    columns = given.frames.tolist(), map(tuple, given.xywh / pixels), given.enabled.tolist(), given.rotation.tolist()
    edited = EditorTrack([Key(*key, machine=False) for key in zip(*columns, strict=True)])
    drawn = given.frames.tolist()
    clicks = set() if solver.keep_size else {key.frame for key in click_keys(edited, set(drawn), video.size_wh)}

    wanted, unsolved = windows.whole(edited, video.frame_count), set(clicks)
    while wanted:
        now, later, too_long = windows.within_limit(wanted, drawn, most_frames(solver, cache_bytes))
        for first, last in too_long:
            raise PacerError(f"track {track.id}: from frame {first} to {last} is too far; add a keyframe between")
        for window in now:
            edited = _analysing(footage, detector, partial(solver.retrack, edited, window, unsolved))
            unsolved -= set(range(window.first, window.last + 1))
        rest = partial(windows.around, edited, later, solver, Span(0, video.frame_count - 1))
        wanted = _analysing(footage, detector, rest) if later else open_ends(edited, solver)[-1:]

    found = keyframes_of(edited.keys)
    xywh, boxes = found.xywh * pixels, ~np.isin(given.frames, list(clicks))
    xywh[found.frames.searchsorted(given.frames[boxes])] = given.xywh[boxes]  # Free of the rounding through percent.
    return replace(track, keyframes=replace(found, xywh=xywh), checks=dict(edited.doubts))


def _analysing(footage: Footage, detector: Detector, work: Callable[[], T]) -> T:
    """Analyse the frames that `work` lacks, and those around them that the server would prefetch, until it is done."""
    analysed, margin = set(), min(PARAMS.prefetch_frames, footage.reach)
    while True:
        try:
            return work()
        except NotAnalysedError as lack:
            if lack.span in analysed:
                raise PacerError(CACHE_TOO_SMALL) from None
            analysed.add(lack.span)
            for _ in footage.analyse(Span(lack.span.first - margin, lack.span.last + margin), detector):
                pass
