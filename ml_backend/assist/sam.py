"""The command sam: SAM 2.1 propagates a mask from each keyframe over a few frames, and the solver fills those between.

Frames are the editor's, from 0.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from importers.label_studio.press import Region
from ml_backend.assist import track_key
from ml_backend.assist.press import Press, Progress
from ml_backend.assist.retracking import TrackSolver
from ml_backend.models import segmenter
from tracks.arrays import Floats
from tracks.boxes import centres, iou, sizes, to_xywh, to_xyxy
from tracks.errors import PacerError
from tracks.keys import Key
from tracks.pictures import decode


@dataclass(frozen=True)
class SamParams:
    step_seconds: tuple[float, float] = (0.4, 1.0)
    """The least and the most between two pictures that SAM sees. Over longer steps it loses the target more often."""
    usual_pictures: int = 20
    """For a track, where the steps allow. Each takes seconds on a CPU."""
    max_seconds: int = 60
    """Of a track, for one command. More lets one command take longer."""
    growth_seconds: int = 3
    """Beyond an open end, from where the solver goes on. More takes more pictures."""
    style_iou: float = 0.3
    """Below it a mask is of something other than the drawn box. If higher, fewer boxes keep the person's margins."""


PARAMS = SamParams()
_INPUT_PIXELS = 1024


class _Prompt(NamedTuple):
    """A keyframe's box or click on the first of `frames`, to be propagated over the others."""

    frames: tuple[int, ...]
    xywh: tuple[float, ...]
    is_click: bool


def sam(press: Press, region: Region) -> str:
    """It takes a minute or so, so the first call starts it and a later one takes its boxes."""
    plan = track_key.plan(press, region)
    if plan.solver.keep_size:
        raise PacerError("this target keeps its size, so SAM has no outline to follow")
    prompts = _prompts(plan, press.ref.rate)
    found = press.background(("sam", plan.solver.clock, prompts), partial(_propagate, prompts, plan.solver))
    anchors, windows = {key.frame for key in found}, []
    for window in plan.windows:
        inside = [frame for frame in anchors if window.reach.first <= frame <= window.reach.last]
        windows.append(window._replace(first=min([window.first, *inside]), last=max([window.last, *inside])))
    clicks = [click for click in plan.clicks if click.frame not in anchors]
    anchored = replace(plan, track=plan.track.with_keys(found), windows=windows, clicks=clicks, anchors=anchors)
    return track_key.run(press, region, anchored)


def _prompts(plan: track_key.Plan, rate: float) -> tuple[_Prompt, ...]:
    keys, clicks = plan.track.keys, {click.frame for click in plan.clicks}
    if any(key.rotation for key in keys):
        raise PacerError("SAM gives upright boxes, and this track is turned")
    by_frame, growth = {key.frame: key for key in keys}, round(PARAMS.growth_seconds * rate)
    stretches: list[tuple[int, int]] = []
    for first, last, back_to, on_to in plan.windows:
        drawn = (key.frame for key in keys if first < key.frame < last and not key.machine)
        stretches += pairwise(sorted({first, *drawn, last}))
        if back_to is not None:
            stretches.append((first, max(back_to, first - growth)))
        if on_to is not None:
            stretches.append((last, min(on_to, last + growth)))
    seconds = sum(abs(stop - start) for start, stop in stretches) / rate
    if seconds > PARAMS.max_seconds:
        raise PacerError(
            f"SAM takes {PARAMS.max_seconds} seconds of a track at most: correct a box, then type sam again"
        )
    step = np.clip(seconds / PARAMS.usual_pictures, *PARAMS.step_seconds) * rate
    prompts = []
    for start, stop in stretches:
        frames = np.linspace(start, stop, max(round(abs(stop - start) / step), 2), endpoint=False).round().astype(int)
        inner = tuple(frame for frame in dict.fromkeys(frames.tolist()) if frame not in (start, stop))
        if inner:
            prompts.append(_Prompt((start, *inner), by_frame[start].xywh, start in clicks))
    return tuple(prompts)


def _propagate(prompts: Sequence[_Prompt], solver: TrackSolver, progress: Progress) -> list[Key]:
    """The masks' bounding boxes, with the margins that the person left on the prompt's keyframe."""
    video, total, done, found = solver.clock.video, sum(len(prompt.frames) for prompt in prompts), 0, []
    size_wh = video.shrunk_wh(_INPUT_PIXELS)
    pixels = np.array(size_wh * 2) / 100
    for prompt in prompts:
        shown = solver.decoded(np.array(prompt.frames))
        pictures = {each.index: each.picture(size_wh) for each in decode(solver.footage.path, video, np.unique(shown))}
        drawn = to_xyxy(np.array(prompt.xywh) * pixels)
        style = np.zeros_like(drawn)
        given = centres(drawn) if prompt.is_click else drawn
        with closing(segmenter.follow((pictures[index] for index in shown), given)) as boxes:
            for frame, xyxy in zip(prompt.frames, boxes, strict=True):
                progress((done := done + 1) / total)
                if xyxy is None:
                    continue
                if frame == prompt.frames[0] and not prompt.is_click:
                    style = _margins(drawn, xyxy)
                else:
                    styled = xyxy + style * np.tile(sizes(xyxy), 2)
                    found.append(Key(frame, tuple((to_xywh(styled) / pixels).tolist()), True))
    return found


def _margins(drawn_xyxy: Floats, mask_xyxy: Floats) -> Floats:
    """(4,) offsets of the drawn edges from the mask's, in its width and height. 0 if it masks something else."""
    return (drawn_xyxy - mask_xyxy) / np.tile(sizes(mask_xyxy), 2) * (iou(drawn_xyxy, mask_xyxy) > PARAMS.style_iou)
