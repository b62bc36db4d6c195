"""Which proposed tracks an annotator kept or deleted. People merge, split, trim and redraw, so box overlap decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from importers.label_studio.press import Region, regions
from importers.label_studio.results import Json
from label_configs.roles import Roles
from ml_backend.vision.track_matching import MATCH_FPS, SampledBoxes, match_boxes
from tracks.annotation import IGNORE, Annotation, is_label
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, intersections
from tracks.track import Keyframes, Track
from tracks.video import Video


@dataclass(frozen=True)
class ReviewParams:
    kept_share: float = 0.3
    kept_seconds: float = 2.0
    """A track is wanted if either much of it stays. Raising them counts more trimmed tracks as deleted."""
    deleted_seconds: float = 0.3
    """A shorter deleted track is no example."""
    gave_up_alpha: float = 0.02
    """A final run of deletions that is less likely than this is taken for unfinished work."""


_PARAMS = ReviewParams()


@dataclass(frozen=True, eq=False)
class Review:
    """Tracks, each cut to the reviewed part of the video."""

    tracks: list[Track]
    wanted: Bools
    seconds: Floats
    """For how long each was kept if it is wanted, else for how long it was deleted."""


def review(proposed: Sequence[Track], submitted: Annotation) -> Review:
    """`proposed` is what the annotator was shown. Submitted tracks that none of it explains are wanted too."""
    video, targets = submitted.video, submitted.targets
    samples = video.sample(MATCH_FPS)
    if not len(frames := samples[submitted.boxed_frames(targets)[samples]]):
        return Review([], np.zeros(0, dtype=bool), np.zeros(0))
    step = video.frame_count / video.fps / len(samples)
    ignored = [track for track in submitted.tracks if is_label(track.label, IGNORE)]
    ours, theirs, ignore_regions = (SampledBoxes.of(tracks, frames) for tracks in (proposed, targets, ignored))
    matched, overlapping, explained = match_boxes(ours, theirs)
    shown, kept, unclear = (
        np.bincount(ours.tracks, mask, len(proposed)) * step
        for mask in (None, matched, overlapping | _inside(ours, ignore_regions))
    )
    wanted = (kept > 0) & (kept >= np.minimum(_PARAMS.kept_share * shown, _PARAMS.kept_seconds))
    # A second box on a kept target is deleted too, and is just like the first.
    deleted = ~wanted & (unclear < shown / 2) & (shown >= _PARAMS.deleted_seconds)
    deleted &= ~_after_giving_up(np.array([track.keyframes.frames[0] for track in proposed]), wanted, deleted)
    whole, added = (np.bincount(theirs.tracks, mask, len(targets)) * step for mask in (None, ~explained))

    tracks, judged = [*proposed, *targets], np.flatnonzero(np.append(wanted | deleted, added > whole / 2))
    return Review(
        [_cut(tracks[row], frames[0], frames[-1], video) for row in judged],
        np.append(wanted, np.ones(len(targets), dtype=bool))[judged],
        np.append(np.where(wanted, kept, shown - kept), added)[judged],
    )


def shown_prelabels(predictions: Sequence[Json], work: Json, view: Roles) -> list[Json]:
    """The results that the annotation `work` started from: those of the labels of which some proposed keyframe is
    still in it, since late pre-labels are fetched label by label. Of several predictions that fit, the one that Label
    Studio names, else the shortest: what a filter held back, nobody deleted."""
    saved, fitting = regions(view.own(work["result"]), view), []
    for prediction in sorted(predictions, key=lambda one: len(one["result"])):
        proposed = regions(view.own(prediction["result"]), view).values()
        labels = {region.label for region in proposed if _shares_keyframe(region, saved.get(region.id))}
        if shown := [result for region in proposed if region.label in labels for result in region.results]:
            if prediction["id"] == work.get("parent_prediction"):
                return shown
            fitting.append(shown)
    return next(iter(fitting), [])


def _shares_keyframe(proposed: Region, saved: Region | None) -> bool:
    return bool(saved and proposed.sequence and np.isin(proposed.stamps, saved.stamps).any())


def _inside(boxes: SampledBoxes, areas_to_ignore: SampledBoxes) -> Bools:
    shared = np.zeros(len(boxes.tracks))
    for rows, columns in boxes.shared_frames(areas_to_ignore.samples):
        shared[rows] = intersections(boxes.xyxy[rows, None], areas_to_ignore.xyxy[columns]).max(axis=1)
    return shared > areas(boxes.xyxy) / 2


def _after_giving_up(starts: Ints, wanted: Bools, deleted: Bools) -> Bools:
    """One who stops halfway may delete all tracks that start later, and leave the earlier ones whole."""
    late = starts > starts[wanted].max(initial=0)
    deletion_rate = ((deleted & ~late).sum() + 1) / (((deleted | wanted) & ~late).sum() + 2)
    return late & (deletion_rate ** (deleted & late).sum() < _PARAMS.gave_up_alpha)


def _cut(track: Track, first: int, last: int, video: Video) -> Track:
    frames = track.keyframes.visible_frames(video.frame_count)
    frames = frames[(frames >= first) & (frames <= last)]
    return replace(track, keyframes=Keyframes.on_frames(frames, track.keyframes.boxes(frames)))
