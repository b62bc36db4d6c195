"""The Track key, and the commands track, next and snap. Frames are the editor's, from 0.

`plan` decides which windows to track and which keyframes are clicks; `run` tracks them within one press's limits.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median

import numpy as np

from exporters.label_studio.answer import marked_frames, sparklines
from importers.label_studio.press import Region, stored
from label_configs.layouts.meta import recorded_video
from ml_backend.assist import windows
from ml_backend.assist.corrections import Prior, reopened
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.assist.press import Press, Regions
from ml_backend.assist.resources import clock_of
from ml_backend.assist.retracking import TrackSolver, Window
from ml_backend.assist.scene import Scene
from ml_backend.assist.selection import possible_tracks
from ml_backend.runtime.executor import NotReadyError
from ml_backend.studio.client import ANNOTATED
from ml_backend.studio.session import StudioError
from ml_backend.vision.dense.footage import NotAnalysedError
from tracks.errors import PacerError
from tracks.keys import Key, keyframes_of
from tracks.track import Span


@dataclass(frozen=True)
class PressParams:
    max_frames: int = 3600
    """Decoded frames between the keyframes that one press fills. More keeps the person waiting longer."""
    cache_bytes_a_frame: int = 1_500_000
    """Above what the analysis takes, so that a press's frames fit into the cache. More shortens a press."""
    growth_seconds: float = 2.0
    """Spent on extending open ends. More keeps the person waiting longer, and saves presses."""
    prefetch_frames: int = 450
    """Analysed next, beyond an open end. More delays other presses."""
    min_partial_frames: int = 900
    """A shorter track is given whole or not yet. If higher, more presses are answered with `Analysing`."""
    min_rest_frames: int = 10
    """Of a pre-label, to be kept beyond the end of a correction. More drops longer remainders."""
    click_pixels: int = 12
    """The longer side of a click. If higher, small targets' boxes are taken for clicks."""
    small_target_pixels: int = 36
    """Beside a box up to this size, a tiny one is the same target farther away. If higher, fewer count as clicks."""


PARAMS = PressParams()
_MOST_CLICKS_KEPT = 200
_MOST_SAMPLED_TRACKS, _MOST_SAMPLED_TASKS = 50, 20


@dataclass(frozen=True)
class Plan:
    track: EditorTrack
    windows: Sequence[Window]
    solver: TrackSolver
    clicks: Sequence[Key]
    """The keyframes that fix only a point."""
    scene: Scene
    closed: Sequence[Key] = ()
    """A person's disabled keyframes that `track` has enabled. They go back as they came."""
    anchors: Collection[int] = ()
    """The frames of machine keyframes that stay."""


def track_selected(press: Press, region: Region | None) -> str:
    """`region` is the selected track, if that is known."""
    if not (possible := possible_tracks(press)):
        return "Select a box, then press the Track key."
    if region and press.awaits_tracking(region):
        line = retrack(press, region)
    else:
        line = f"Nothing has changed{f' in {press.title(region)}' if region else ' since the last press'}."
        line += " Move the box where it is wrong and press again, or type help in its command field."
    if left := next((each for each in possible if each is not region and press.edits(each) != set()), None):
        line += f" Not tracked: {press.title(left)}. If you meant that, type track in its command field."
    return line


def retrack(press: Press, region: Region) -> str:
    return run(press, region, plan(press, region))


def next_box(press: Press, region: Region) -> str:
    """Start again from the track's clicks, with the next likely box."""
    track, solver = press.track(region), _solver(press, region)
    clicks = click_keys(track, press.untracked(region, track), solver.clock.video.size_wh)
    clicks += [Key(int(frame), tuple(xywh), bool(on), machine=False) for frame, *xywh, on in region.memory.clicks]
    drawn = {key.frame: key for key in track.drawn}
    clicks = [click for click in clicks if drawn.get(click.frame, click) is click]
    if solver.keep_size or not clicks:
        raise PacerError("next offers another box for a click, and this track was not made from one")
    track, solver = EditorTrack(clicks).with_keys(track.drawn), replace(solver, choice=region.memory.choice + 1)
    scene, whole = Scene(press, region, solver.clock.frame_count), windows.whole(track, solver.clock.frame_count)
    return run(press, region, Plan(track, whole, replace(solver, others=scene.vouched), clicks, scene))


def snap(press: Press, region: Region, frame: int | None = None) -> str:
    """The box on one frame; else the keyframes that the person has just drawn or, without any, all theirs."""
    track, solver = press.track(region), _solver(press, region)
    untracked = press.untracked(region, track)
    rough = [key for key in track.drawn if key.frame in untracked] or track.drawn
    if frame is not None:
        given = [key for key in track.keys if key.frame == frame]
        rough = given or [key.switched(True) for key in track.part(frame, frame).keys]
    if not rough or rough[0].frame >= solver.clock.frame_count:
        raise PacerError("there is no box to snap: draw a rough one, or name a frame that has one, as in snap 120")
    pending = untracked | {key.frame for key in rough}
    press.put_track(region, track.with_keys(map(solver.snap, rough)), region.memory, pending)
    return "Snapped. Press the Track key to follow it."


def plan(press: Press, region: Region) -> Plan:
    """Windows around its edits. Without edits an unfinished track grows on, and any other is tracked all over."""
    track, edits, solver = press.track(region), press.edits(region), _solver(press, region)
    scene = Scene(press, region, solver.clock.frame_count)
    (track, closed), solver = reopened(track, edits or (), scene.proposed.keys), replace(solver, others=scene.vouched)
    if edits:
        track, seams = scene.claim(track, edits)
        solver = replace(solver, prior=Prior.of(track, edits, scene.proposed.keys, press.ref.rate))
        wanted = windows.around(track, edits | seams, solver, scene.room(track))
    else:
        wanted = (edits is not None and open_ends(track, solver)) or windows.whole(track, solver.clock.frame_count)
    clicks = click_keys(track, press.untracked(region, track), size_wh := solver.clock.video.size_wh)
    if clicks and not solver.keep_size and _is_small_class(press, region.label, size_wh):
        solver = replace(solver, keep_size=True)
    return Plan(track, wanted, solver, [] if solver.keep_size else clicks, scene, closed)


def run(press: Press, region: Region, plan: Plan) -> str:
    """Track the plan's windows, put the result into the answer, and return the status line."""
    track, solver, memory = plan.track, plan.solver, region.memory
    most = most_frames(solver, press.resources.settings.cache_bytes)
    now, later, too_long = windows.within_limit(plan.windows, [key.frame for key in track.drawn], most)
    for window in now:
        tracked = solver.retrack(track, window, {click.frame for click in plan.clicks}, plan.anchors)
        track = _with_rest(tracked, track, window) if plan.scene.proposed.keys else tracked
    track = _extended(press, track, replace(solver, prior=None)).restored(plan.closed)
    ends = {-1: track.keys[0].frame, 1: track.keys[-1].frame}
    track = replace(track, lost={step: ends[step] for step, at in track.lost.items() if abs(ends[step] - at) <= 1})
    track, others = plan.scene.settle(track, solver.prior.boxes if solver.prior else None)

    if plan.clicks:
        kept = plan.clicks if len(plan.clicks) <= _MOST_CLICKS_KEPT else ()
        memory = replace(memory, clicks=[[key.frame, *key.xywh, key.enabled] for key in kept], choice=solver.choice)
    press.put_track(region, track, memory, later)
    press.worked_on += [(solver.footage, solver.clock.span_to_decoded(Span(*window[:2]))) for window in now[-1:]]
    notes = [f"Tracked {press.title(region)}{' so far: press again to go on' if track.unfinished or later else ''}."]
    notes += others + _losses(press.title(region), track)
    notes += [f"Check frame {frame + 1} first." for frame in marked_frames(track.doubts)[:1]]
    notes += sparklines(keyframes_of(track.keys), press.ref.rate)
    notes += [f"From {gap.first + 1} to {gap.last + 1} is too far: add a keyframe between." for gap in too_long[:1]]
    return " ".join(notes)


def _losses(name: str, track: EditorTrack) -> list[str]:
    """A sentence for each end at which the target is lost."""
    words = {-1: ("before", "an earlier"), 1: ("after", "a later")}
    return [
        f"{name} is lost {words[step][0]} frame {frame + 1}: put its box on {words[step][1]} frame."
        for step, frame in sorted(track.lost.items(), reverse=True)
    ]


def most_frames(solver: TrackSolver, cache_bytes: int) -> int:
    """Between the keyframes that one press fills."""
    return solver.editor_frames(min(PARAMS.max_frames, cache_bytes // PARAMS.cache_bytes_a_frame))


def _solver(press: Press, region: Region) -> TrackSolver:
    """It keeps the box's size if the region's shape is Point, or its label is marked as small."""
    chosen = (str(choice).casefold() for each in region.results for choice in each["value"].get("choices") or ())
    is_small = "point" in chosen or any(label.small and label.value == region.label for label in press.roles.labels)
    footage = press.resources.footage_soon(press.ref)
    return TrackSolver(footage, clock_of(footage, press.ref.rate), is_small)


def _extended(press: Press, track: EditorTrack, solver: TrackSolver) -> EditorTrack:
    """Followed on until the target is gone, time is up or, for a long track, the analysed frames end."""
    deadline, waiting = time.monotonic() + PARAMS.growth_seconds, False
    while (ends := open_ends(track, solver)) and not waiting and time.monotonic() < deadline:
        try:
            track = solver.retrack(track, ends[-1])
        except NotAnalysedError:
            waiting = True
    reach = solver.editor_frames(solver.footage.reach)
    ahead = min(PARAMS.prefetch_frames, reach)
    beyond = (Span(max(end.reach.first, end.first - ahead), min(end.reach.last, end.last + ahead)) for end in ends)
    needed = list(map(solver.clock.span_to_decoded, beyond))
    press.needed += [(solver.footage, span) for span in needed]
    if waiting and track.keys[-1].frame - track.keys[0].frame < min(PARAMS.min_partial_frames, reach // 2):
        raise NotReadyError(solver.footage.share(needed[-1]))
    return replace(track, unfinished=frozenset(-1 if end.on_to is None else 1 for end in ends))


def open_ends(track: EditorTrack, solver: TrackSolver) -> list[Window]:
    """A window that grows from each unfinished end, unless a person has since set that end's keyframe."""
    first, last, end = track.keys[0], track.keys[-1], solver.clock.frame_count - 1
    ends = (
        (-1, first, Window(first.frame, first.frame, back_to=0)),
        (1, last, Window(last.frame, last.frame, on_to=end)),
    )
    return [window for step, key, window in ends if step in track.unfinished and key.machine]


def _with_rest(new: EditorTrack, old: EditorTrack, window: Window) -> EditorTrack:
    """Where a correction could be followed no further, the old track goes on, under a Check mark.

    It may be on another target, or the correction was lost behind one. Only a person can tell.
    """
    end = max(key.frame for key in new.keys if key.frame <= window.reach.last)
    if window.on_to is None or not any(end + PARAMS.min_rest_frames < key.frame <= window.on_to for key in old.keys):
        return new
    joined = new.with_tail(old, end + 1)
    return EditorTrack(joined.keys, {**joined.doubts, end + 1: 1.0}, new.unfinished - {1})


def click_keys(track: EditorTrack, fresh: Collection[int], size_wh: tuple[int, int]) -> list[Key]:
    """The tiny boxes that a person drew on the `fresh` frames, unless the track shows its target to be that small."""
    tiny = {key.frame: key for key in track.drawn if key.frame in fresh and _side(key, size_wh) <= PARAMS.click_pixels}
    boxes = [key for key in track.keys if key.frame not in tiny]
    if not tiny or not boxes:
        return list(tiny.values())
    sides = np.interp(list(tiny), [key.frame for key in boxes], [_side(key, size_wh) for key in boxes])
    return [key for key, side in zip(tiny.values(), sides, strict=True) if side > PARAMS.small_target_pixels]


def _is_small_class(press: Press, label: str | None, size_wh: tuple[int, int]) -> bool:
    """Whether its saved boxes are as small as a click: the task's own or, if it has none, the project's."""

    def sides_in_project(_: object) -> list[float]:
        found = []
        try:
            for task in islice(press.resources.tasks.studio.tasks(press.ref.project, ANNOTATED), _MOST_SAMPLED_TASKS):
                video = recorded_video(task.get("meta"))
                saved = stored(task, "annotations", press.roles)
                found += _median_sides(saved, label, video.size_wh if video else size_wh)
        except StudioError:
            return []
        return found

    if sides := _median_sides(press.saved, label, size_wh):
        return median(sides) <= PARAMS.click_pixels
    known, key = press.histories.small_classes, (press.ref.project, label)
    asks = key not in known and press.resources.tasks.has_api
    if asks and (sides := press.background(("sides", label), sides_in_project)):
        known[key] = median(sides) <= PARAMS.click_pixels
    return known.get(key, False)


def _median_sides(saved: Iterable[Regions], label: str | None, size_wh: tuple[int, int]) -> list[float]:
    """One for each track of the class. A lone keyframe is left out: it may be a click that was never tracked."""
    alike = (each for regions in saved for each in regions.values() if each.label == label and len(each.sequence) > 1)
    return [
        median(_side(key, size_wh) for key in keys) for keys in map(Region.keys, islice(alike, _MOST_SAMPLED_TRACKS))
    ]


def _side(key: Key, size_wh: tuple[int, int]) -> float:
    """The longer one in pixels, without the noise of a round trip through percent."""
    return round(max(key.xywh[2] * size_wh[0], key.xywh[3] * size_wh[1]) / 100, 2)
