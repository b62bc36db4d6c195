"""Adding proposed tracks to work that is under way."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from exporters.label_studio.results import results
from importers.label_studio.press import Json, Region, regions
from importers.label_studio.results import saved_annotation
from ml_backend.assist.press import Press, Progress
from ml_backend.runtime.cache import digest
from ml_backend.vision.track_matching import unmatched_tracks
from tracks.boxes import iou, to_xyxy
from tracks.errors import PacerError
from tracks.keys import keyframes_of
from tracks.names import check_id, target_key

_SAME_TARGET_IOU = 0.4
"""A drawn box is often looser or tighter than the proposed one."""


def prelabels(press: Press, region: Region, which: str = "") -> str:
    """A class's pre-labels arrive together. So where any has left a trace in the editor, the others were deleted."""
    if which.casefold() not in ("", "all"):
        raise PacerError("type prelabels, or prelabels all")
    if not (latest := next(filter(None, press.predictions), None)):
        return "There are no pre-labels yet. Try again in a while."
    ids, deleted = {*press.regions, *(name for draft in press.drafts[:1] for name in draft)}, list[Region]()
    ids |= press.history.answered if press.from_editor else set()
    for prediction in () if which else press.predictions:
        tracks = [each for each in prediction.values() if each.sequence]
        arrived = {each.label for each in tracks if each.id in ids or check_id(each.id) in ids}
        deleted += [each for each in tracks if each.label in arrived and each.id not in press.regions]
    wanted = _unmatched([each for each in latest.values() if each.sequence], deleted)
    added, advice = _add_missing(press, region, wanted, "prelabels")
    if _unmatched([each for each in deleted if each.label == region.label], _present(press, region)):
        advice += " For those that were deleted, type prelabels all."
    return (f"Added {added} pre-labels." if added else "No pre-label of this class is missing.") + advice


def _add_missing(press: Press, region: Region, proposed: Iterable[Region], command: str) -> tuple[int, str]:
    """Those whose target has no track yet, and only of the region's class: the editor would give its class to any
    other. Returns how many were added, and how to get the others."""
    present = _present(press, region)
    missing = _unmatched([each for each in proposed if each.sequence], present)
    names = {target_key(each.who) for each in present if each.who}
    added = [each for each in missing if each.label == region.label]
    for each in added:
        who = press.new_name(each.id) if each.who and target_key(each.who) in names else each.who
        press.put_track(each, press.track(each), each.memory, who=who)
    others = sorted({each.label or "no class" for each in missing if each.label != region.label})
    advice = f" For the others, type {command} on a box of their class: {', '.join(others)}." if others else ""
    return len(added), advice


def _present(press: Press, region: Region) -> list[Region]:
    """The editor's tracks: this class from the request, and the others from the draft."""
    drafted = (each for draft in press.drafts[:1] for each in draft.values() if each.label != region.label)
    return [each for each in (*press.regions.values(), *drafted) if each.sequence]


def _unmatched(proposed: Sequence[Region], tracks: Sequence[Region]) -> list[Region]:
    """The proposals that are none of these tracks, by id or by place.

    A track is compared on its keyframes, since one that is not tracked yet is right nowhere else. It matches a proposal
    that is the nearest on most of those on which that shows.
    """
    ours, theirs = {each.id for each in proposed}, {each.id for each in tracks}
    others = [keyframes_of(each.keys()) for each in tracks if each.id not in ours]
    rest = [each for each in proposed if each.id not in theirs]
    if not (others and rest):
        return rest
    frames, xyxy = np.concatenate([one.frames for one in others]), to_xyxy(np.vstack([one.xywh for one in others]))
    track_of_row = np.repeat(np.arange(len(others)), [len(one.frames) for one in others])
    best, nearest, shown = np.full(len(frames), _SAME_TARGET_IOU), np.full(len(frames), -1), []
    for place, each in enumerate(rest):
        keyframes = keyframes_of(each.keys())
        rows = np.flatnonzero(keyframes.visible(frames))
        overlaps = iou(to_xyxy(keyframes.boxes(frames[rows])), xyxy[rows])
        nearest[rows[overlaps > best[rows]]] = place
        best[rows] = np.maximum(best[rows], overlaps)
        shown.append(np.bincount(track_of_row[rows], minlength=len(others)))
    won = (np.bincount(track_of_row[nearest == place], minlength=len(others)) for place in range(len(rest)))
    return [each for each, wins, count in zip(rest, won, shown, strict=True) if not (2 * wins > count).any()]


def held(press: Press, region: Region, frame: int | None = None) -> str:
    """The tracks are found again, and told by their boxes: the filter may have changed since the task's pre-labels."""
    if not press.predictions:
        return "There are no pre-labels yet. Try again in a while."
    shown = [result for each in press.predictions[0].values() for result in each.results]
    found = press.background(("held", press.ref.rate, digest(shown)), partial(_unproposed, press, shown))
    if frame is not None:
        found = [each for each in found if keyframes_of(each.keys()).visible(np.array([frame])).all()]
    added, advice = _add_missing(press, region, found, "held")
    if not added:
        return f"No track of this class is held back{'' if frame is None else f' on frame {frame + 1}'}.{advice}"
    return f"Added {added} of the held-back tracks. Those that you submit teach the filter.{advice}"


def _unproposed(press: Press, shown: Sequence[Json], progress: Progress) -> list[Region]:
    ref = press.ref
    found, tolerance = press.features.unfiltered_tracks(ref, progress)
    left = unmatched_tracks(found.tracks, saved_annotation(shown, "", found.video, ref.rate).tracks, found.video)
    left_out = replace(found, tracks=tuple(replace(track, id=f"held-{track.id}") for track in left))
    written = results(left_out, ref.roles, ref.rate, tolerance).results
    return [each for each in regions(written, ref.roles).values() if each.sequence]
