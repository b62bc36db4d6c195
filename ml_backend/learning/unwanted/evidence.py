"""What submitted work says of the tracks that were proposed. People merge, split, trim and redraw, so boxes decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml_backend.vision.track_matching import MATCH_FPS, SampledBoxes, match_boxes
from tracks.annotation import IGNORE, Annotation, is_label
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, intersections
from tracks.track import Keyframes, Track
from tracks.video import Video

_KEPT_SHARE, _KEPT_SECONDS = 0.3, 2.0
"""A track is wanted if this much of it stays."""
_LEAST_SECONDS = 0.3
_UNLIKELY = 0.02


@dataclass(frozen=True, eq=False)
class Evidence:
    """Tracks, each cut to the reviewed part of the video."""

    tracks: list[Track]
    wanted: Bools
    seconds: Floats
    """For how long each was kept if it is wanted, else for how long it was deleted."""


def evidence(proposed: Sequence[Track], submitted: Annotation) -> Evidence:
    """`proposed` is what the annotator was shown. Submitted tracks that none of it explains are wanted too."""
    video, targets = submitted.video, submitted.targets
    samples = video.sample(MATCH_FPS)
    if not len(frames := samples[submitted.boxed_frames(targets)[samples]]):
        return Evidence([], np.zeros(0, dtype=bool), np.zeros(0))
    step = video.frame_count / video.fps / len(samples)
    ours, theirs = SampledBoxes.of(proposed, frames), SampledBoxes.of(targets, frames)
    claimed, touched, explained = match_boxes(ours, theirs)
    ignored = _inside(
        ours, SampledBoxes.of([track for track in submitted.tracks if is_label(track.label, IGNORE)], frames)
    )
    shown, kept, unclear = (
        np.bincount(ours.tracks, each, len(proposed)) * step for each in (None, claimed, touched | ignored)
    )
    wanted = (kept > 0) & (kept >= np.minimum(_KEPT_SHARE * shown, _KEPT_SECONDS))
    # A second box on a kept target is deleted too, and is just like the first.
    deleted = ~wanted & (unclear < shown / 2) & (shown >= _LEAST_SECONDS)
    deleted &= ~_after_giving_up(np.array([track.keyframes.frames[0] for track in proposed]), wanted, deleted)
    whole, added = (np.bincount(theirs.tracks, each, len(targets)) * step for each in (None, ~explained))

    tracks, judged = [*proposed, *targets], np.flatnonzero(np.append(wanted | deleted, added > whole / 2))
    return Evidence(
        [_cut(tracks[row], frames[0], frames[-1], video) for row in judged],
        np.append(wanted, np.ones(len(targets), dtype=bool))[judged],
        np.append(np.where(wanted, kept, shown - kept), added)[judged],
    )


def _inside(boxes: SampledBoxes, regions: SampledBoxes) -> Bools:
    shared = np.zeros(len(boxes.tracks))
    for rows, columns in boxes.shared_frames(regions.samples):
        shared[rows] = intersections(boxes.xyxy[rows, None], regions.xyxy[columns]).max(axis=1)
    return shared > areas(boxes.xyxy) / 2


def _after_giving_up(starts: Ints, wanted: Bools, deleted: Bools) -> Bools:
    """One who stops halfway may delete all tracks that start later, and leave the earlier ones whole."""
    late = starts > starts[wanted].max(initial=0)
    usual = ((deleted & ~late).sum() + 1) / (((deleted | wanted) & ~late).sum() + 2)
    return late & (usual ** (deleted & late).sum() < _UNLIKELY)


def _cut(track: Track, first: int, last: int, video: Video) -> Track:
    frames = track.keyframes.visible_frames(video.frame_count)
    frames = frames[(frames >= first) & (frames <= last)]
    return replace(track, keyframes=Keyframes.on_frames(frames, track.keyframes.boxes(frames)))
