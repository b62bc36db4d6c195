"""What a person's edits mean for the track that was there. Frames are the editor's, from 0, and boxes in percent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d, label

from exporters.label_studio.answer import table_of
from ml_backend.assist.editor_track import EditorTrack
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import iou, to_xyxy
from tracks.keys import CHECKSUM, Key, checksums, keyframes_of
from tracks.track import Keyframes


@dataclass(frozen=True)
class CorrectionParams:
    nudge_iou: float = 0.35
    """With the old box; from it an edit only adjusts that. A lower one keeps more of a track that had gone astray."""
    nudge_seconds: float = 0.5
    """How far beyond its end a track can be nudged. More fills longer extensions without an anchor in the old track."""
    agreement_iou: float = 0.5
    """Below it a new box departs from the old one. A higher one keeps more old boxes, also wrong ones."""
    near_seconds: float = 0.5
    """A departure this near an edit is what the person asked for. More lets more good boxes be lost."""
    blend_seconds: float = 0.1
    """Of a change between old and new boxes. More leaves more boxes halfway between the two."""
    border_percent: float = 0.5
    """A track that ends this near a side has left the picture. More leaves more gaps before a later box unfilled."""


PARAMS = CorrectionParams()


def reopened(track: EditorTrack, edits: Collection[int], proposed: Sequence[Key]) -> tuple[EditorTrack, list[Key]]:
    """The track with interpolation on where it is off by no wish of the person's, and their keyframes among those.

    Past a track's end the editor can only add a keyframe that inherits `enabled: false`, and a mended last keyframe
    keeps that flag. Either asks for more of the track. Give the keyframes to `EditorTrack.restored` afterwards.
    """
    keys, closed = list(track.keys), []
    for row, key in enumerate(track.keys):
        if key.machine:
            continue
        previous, following = track.keys[max(row - 1, 0)], track.keys[min(row + 1, len(keys) - 1)]
        if key.enabled:
            if key.frame in edits and following is not key and _is_only_switched_on(key, proposed):
                keys[row] = key._replace(machine=True, sent=None)
            continue
        in_gap = not previous.enabled and key.frame - previous.frame > 1 and (previous.machine or previous in closed)
        asks = key.frame in edits and (in_gap or key.frame == track.lost.get(1))
        if asks or (following.machine and following.frame == key.frame + 1):
            keys[row] = key.switched(True)
            closed.append(key)
        if asks and in_gap and (previous.frame == track.lost.get(1) or not _is_at_side(previous)):
            keys[row - 1] = keys[row - 1].switched(True)
    return replace(track, keys=keys), closed


def _is_only_switched_on(key: Key, proposed: Sequence[Key]) -> bool:
    """Whether it is the machine's box from the end of a run, on which a person turned interpolation on."""
    off, *given = checksums(
        table_of([key._replace(enabled=False), *(one for one in proposed if one.frame == key.frame)])
    )
    return off in (*given, (key.sent or {}).get(CHECKSUM))


def _is_at_side(key: Key) -> bool:
    x, _, width, _ = key.xywh
    return min(x, 100 - x - width) < PARAMS.border_percent


@dataclass(frozen=True, eq=False)
class Prior:
    """The track before the edits. Where an edit only nudges it, it was on the target, and a new solution must not
    lose that."""

    boxes: Keyframes
    edits: Sequence[Key]
    """The person's new keyframes."""
    rate: float
    proposed: Keyframes | None
    """The pre-label that it came from, if any."""

    @classmethod
    def of(cls, track: EditorTrack, edits: Collection[int], proposed: Sequence[Key], rate: float) -> "Prior | None":
        """Where a keyframe was moved, the pre-label tells from where. None if nothing is left of the old track."""
        fresh = {key.frame: key for key in track.drawn if key.frame in edits}
        keys = [key for key in track.keys if key.frame not in fresh] + [key for key in proposed if key.frame in fresh]
        prelabel = keyframes_of(proposed) if proposed else None
        return cls(keyframes_of(sorted(keys)), list(fresh.values()), rate, prelabel) if keys else None

    def was_proposed(self, frame: int) -> bool:
        return self.proposed is not None and bool(self.proposed.visible(np.array(frame)))

    def overlap(self, key: Key) -> float:
        """The IoU with the old box on its frame, or with the old track's first or last if that is near."""
        reach, frames = PARAMS.nudge_seconds * self.rate, self.boxes.frames
        near = frames[0] - reach <= key.frame <= frames[-1] + reach
        return near * float(iou(to_xyxy(self.boxes.boxes(np.array(key.frame))), to_xyxy(np.array(key.xywh))))

    def is_nudge(self, key: Key) -> bool:
        return key in self.edits and self.overlap(key) >= PARAMS.nudge_iou

    def merged(self, new: Keyframes, stops: Sequence[Key]) -> Keyframes:
        """The new dense boxes, but for the old ones where those are likelier to be right.

        `stops` are the window's ends and the person's keyframes between.
        """
        xywh = new.xywh.copy()
        for first, last in pairwise(stops):
            rows = slice(*new.frames.searchsorted([first.frame, last.frame + 1]))
            if (edits := [key for key in (first, last) if key in self.edits]) and first.enabled:
                frames = new.frames[rows]
                kept = self._kept(frames, xywh[rows], edits) & self.boxes.visible(frames)
                share = gaussian_filter1d(1.0 * kept, PARAMS.blend_seconds * self.rate, mode="nearest")
                xywh[rows][1:-1] += (share[:, None] * (self.boxes.boxes(frames) - xywh[rows]))[1:-1]
        return replace(new, xywh=xywh)

    def _kept(self, frames: Ints, xywh: Floats, edits: Sequence[Key]) -> Bools:
        """(N,) the departures from the old boxes that these edits give no reason for.

        A nudge bears the old track out. Any other edit condemns what Track filled in and, if it is on the pre-label's
        own frames, the stretch of that around it.
        """
        departs = iou(to_xyxy(xywh), to_xyxy(self.boxes.boxes(frames))) < PARAMS.agreement_iou
        near = np.abs(frames[:, None] - [key.frame for key in edits]) <= PARAMS.near_seconds * self.rate
        kept = departs & ~near.any(axis=1)
        if all(map(self.is_nudge, edits)):
            return kept
        runs, against = label(departs)[0], [self.was_proposed(key.frame) and not self.is_nudge(key) for key in edits]
        kept &= ~np.isin(runs, runs[near[:, against].any(axis=1)])
        return kept & (self.proposed is not None and self.proposed.visible(frames))
