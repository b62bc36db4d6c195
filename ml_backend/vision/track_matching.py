"""Matching two sets of tracks box by box, by IoU on sampled frames. Track ids play no part."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import iou, to_xyxy
from tracks.track import Track
from tracks.video import Video

MATCH_FPS = 5.0
_MATCH_IOU = 0.4
"""Low, since a redrawn box is often looser or tighter than the proposed one."""


class SampledBoxes(NamedTuple):
    """The boxes of many tracks on some frames, a row for each, sorted by time."""

    samples: Ints
    """(N,) index into those frames."""
    tracks: Ints
    """(N,) index into the tracks."""
    xyxy: Floats

    @classmethod
    def of(cls, tracks: Sequence[Track], frames: Ints) -> Self:
        shown = [np.flatnonzero(track.keyframes.visible(frames)) for track in tracks]
        xywh = [track.keyframes.boxes(frames[own]) for track, own in zip(tracks, shown, strict=True)]
        samples = np.concatenate([frames[:0], *shown])
        indices, order = np.repeat(np.arange(len(tracks)), list(map(len, shown))), samples.argsort(kind="stable")
        return cls(samples[order], indices[order], to_xyxy(np.concatenate([np.empty((0, 4)), *xywh]))[order])

    def shared_frames(self, samples: Ints) -> Iterator[tuple[slice, slice]]:
        """For each frame that both have, its rows here and its rows in the sorted `samples`."""
        marks = np.arange(self.samples.max(initial=-1) + 2)
        ours, theirs = (pairwise(np.searchsorted(each, marks).tolist()) for each in (self.samples, samples))
        return ((slice(*a), slice(*b)) for a, b in zip(ours, theirs, strict=True) if a[0] < a[1] and b[0] < b[1])


def match_boxes(ours: SampledBoxes, theirs: SampledBoxes) -> tuple[Bools, Bools, Bools]:
    """Masks: our boxes that are the best match of one of theirs, ours that overlap one, theirs that overlap one."""
    best, overlapping, explained = (np.zeros(len(boxes.tracks), dtype=bool) for boxes in (ours, ours, theirs))
    for rows, columns in ours.shared_frames(theirs.samples):
        ious = iou(ours.xyxy[rows, None], theirs.xyxy[columns])
        near = ious >= _MATCH_IOU
        best[rows] = (near & (ious == ious.max(axis=0))).any(axis=1)
        overlapping[rows], explained[columns] = near.any(axis=1), near.any(axis=0)
    return best, overlapping, explained


def unmatched_tracks(tracks: Sequence[Track], others: Sequence[Track], video: Video) -> list[Track]:
    """The tracks of which most boxes match no box of the others."""
    frames = video.sample(MATCH_FPS)
    ours = SampledBoxes.of(tracks, frames)
    balance = np.bincount(ours.tracks, match_boxes(ours, SampledBoxes.of(others, frames))[0] - 0.5, len(tracks))
    return [track for track, matched in zip(tracks, balance, strict=True) if matched < 0]
