"""Anchors from SAM 2.1 on a few frames of a track. The solver fills the frames between. Frames are the editor's."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ml_backend.assist.guide import TrackSolver
from ml_backend.assist.windows import Window
from ml_backend.models import segmenter
from tracks.arrays import Floats
from tracks.boxes import centres, iou, sizes, to_xywh, to_xyxy
from tracks.errors import PacerError
from tracks.keys import Key
from tracks.pictures import decode

_STEP_SECONDS = (0.4, 1.0)
"""The least and the most between two pictures that SAM sees."""
_USUAL_PICTURES = 20
_MOST_SECONDS = 60
_GROWTH_SECONDS = 3
"""Beyond an open end. The solver goes on from there."""
_SIDE = 1024
"""Pixels. SAM sees no more."""


class Leg(NamedTuple):
    """SAM is prompted with a keyframe, and follows it over these frames."""

    frames: tuple[int, ...]
    xywh: tuple[float, ...]
    is_click: bool


def plan(keys: Sequence[Key], windows: Sequence[Window], clicks: Collection[int], rate: float) -> tuple[Leg, ...]:
    if any(key.rotation for key in keys):
        raise PacerError("SAM gives upright boxes, and this track is turned")
    by_frame, growth = {key.frame: key for key in keys}, round(_GROWTH_SECONDS * rate)
    stretches: list[tuple[int, int]] = []
    for first, last, back_to, on_to in windows:
        drawn = (key.frame for key in keys if first < key.frame < last and not key.machine)
        stretches += pairwise(sorted({first, *drawn, last}))
        if back_to is not None:
            stretches.append((first, max(back_to, first - growth)))
        if on_to is not None:
            stretches.append((last, min(on_to, last + growth)))
    seconds = sum(abs(stop - start) for start, stop in stretches) / rate
    if seconds > _MOST_SECONDS:
        raise PacerError(f"SAM takes {_MOST_SECONDS} seconds of a track at most: correct a box, then type sam again")
    step = np.clip(seconds / _USUAL_PICTURES, *_STEP_SECONDS) * rate
    legs = []
    for start, stop in stretches:
        frames = np.linspace(start, stop, max(round(abs(stop - start) / step), 2), endpoint=False).round().astype(int)
        inner = tuple(frame for frame in dict.fromkeys(frames.tolist()) if frame not in (start, stop))
        if inner:
            legs.append(Leg((start, *inner), by_frame[start].xywh, start in clicks))
    return tuple(legs)


def anchors(legs: Sequence[Leg], guide: TrackSolver, progress: Callable[[float], None]) -> list[Key]:
    """In the style of the keyframe that each leg starts from. Takes seconds for each of their frames."""
    video, total, done, found = guide.clock.video, sum(len(leg.frames) for leg in legs), 0, []
    size_wh = video.shrunk_wh(_SIDE)
    pixels = np.array(size_wh * 2) / 100
    for leg in legs:
        shown = guide.pictures(np.array(leg.frames))
        pictures = {each.index: each.picture(size_wh) for each in decode(guide.footage.path, video, np.unique(shown))}
        drawn = to_xyxy(np.array(leg.xywh) * pixels)
        style = np.zeros_like(drawn)
        prompt = centres(drawn) if leg.is_click else drawn
        with closing(segmenter.follow((pictures[index] for index in shown), prompt)) as boxes:
            for frame, xyxy in zip(leg.frames, boxes, strict=True):
                progress((done := done + 1) / total)
                if xyxy is None:
                    continue
                if frame == leg.frames[0] and not leg.is_click:
                    style = _style(drawn, xyxy)
                else:
                    styled = xyxy + style * np.tile(sizes(xyxy), 2)
                    found.append(Key(frame, tuple((to_xywh(styled) / pixels).tolist()), True))
    return found


def _style(drawn_xyxy: Floats, mask_xyxy: Floats) -> Floats:
    """How far a person's edges lie from the mask's, in its sizes. Nothing if the mask is of something else."""
    return (drawn_xyxy - mask_xyxy) / np.tile(sizes(mask_xyxy), 2) * (iou(drawn_xyxy, mask_xyxy) > 0.3)
