"""Where a proposed track is most likely wrong: weak evidence, jumps in place or area, crossings, and its ends."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.boxes import areas, centres, iou, sizes, to_xyxy
from tracks.track import Keyframes, Track
from tracks.video import Video


@dataclass(frozen=True)
class DoubtParams:
    """The first three each give a doubt of one half. Raising one flags fewer frames, and misses more errors."""

    unseen_seconds: float = 0.6
    """From the nearest detection."""
    position_jump: float = 0.4
    """The centre's second difference over `jump_seconds`, in box sizes."""
    area_jump: float = 0.3
    """The change of the area's logarithm over that time."""
    jump_seconds: float = 0.2
    end_seconds: float = 0.2
    checks_per_track: int = 12


_PARAMS = DoubtParams()


def distance_to_nearest(times: Floats, seen_times: Floats) -> Floats:
    """(N,) seconds from each time to the nearest of the `seen_times`, which rise."""
    after = seen_times.searchsorted(times).clip(max=len(seen_times) - 1)
    return np.minimum(np.abs(seen_times[after] - times), np.abs(seen_times[np.maximum(after - 1, 0)] - times))


def weak_evidence(times: Floats, seen_times: Floats, seen_scores: Floats) -> Floats:
    """From 0 to 1 at these seconds, for a target that was detected at others."""
    unseen = distance_to_nearest(times, seen_times)
    return _noisy_or(
        _saturate(unseen / _PARAMS.unseen_seconds), 0.6 * (1 - np.interp(times, seen_times, seen_scores)) ** 2
    )


def with_checks(tracks: Sequence[Track], evidence: Sequence[Floats], video: Video) -> list[Track]:
    """The tracks have a keyframe on every frame, and `evidence` the doubt that their detections leave on each."""
    checked = []
    for track, weak, crossing in zip(tracks, evidence, _crossings(tracks), strict=True):
        doubt = _noisy_or(weak, _jumps(track.keyframes, video.fps), 0.6 * crossing**1.5, _ends(track.keyframes, video))
        checks = peaks(track.keyframes.frames, doubt, video.fps, _PARAMS.checks_per_track)
        checked.append(replace(track, checks=checks))
    return checked


def peaks(frames: Ints, doubt: Floats, fps: float, most: int, drawn: Collection[int] = ()) -> dict[int, float]:
    """Temporal NMS: the worst frames not `drawn`, no two within a second unless a drawn one lies between them."""
    left = np.where(np.isin(frames, list(drawn)), -1.0, doubt)
    gaps = np.searchsorted(sorted(drawn), frames)
    found: dict[int, float] = {}
    while len(found) < most and left[worst := left.argmax()] >= 0:
        found[int(frames[worst])] = float(left[worst])
        left[(gaps == gaps[worst]) & (np.abs(frames - frames[worst]) <= fps)] = -1
    return found


def _saturate(amount: Floats) -> Floats:
    """0 for none, one half for 1, and toward 1 beyond."""
    return amount**2 / (1 + amount**2)


def _noisy_or(*doubts: Floats) -> Floats:
    return 1 - np.prod(1 - np.array(doubts), axis=0)


def _jumps(boxes: Keyframes, fps: float) -> Floats:
    step = max(round(_PARAMS.jump_seconds * fps), 1)
    before, here, after = (to_xyxy(boxes.boxes(boxes.frames + shift)) for shift in (-step, 0, step))
    bend = (centres(before) - 2 * centres(here) + centres(after)) / np.maximum(sizes(here), 1)
    growth = np.log(np.maximum(areas(after), 1) / np.maximum(areas(before), 1))
    doubt = _noisy_or(_saturate(np.hypot(*bend.T) / _PARAMS.position_jump), _saturate(growth / 2 / _PARAMS.area_jump))
    return doubt * (boxes.visible(boxes.frames - step) & boxes.visible(boxes.frames + step))


def _ends(boxes: Keyframes, video: Video) -> Floats:
    """Where a target comes or goes it is half hidden, and the track may well start or stop on the wrong frame."""
    ends = np.setdiff1d(boxes.spans(video.frame_count), [0, video.frame_count - 1])
    apart = np.abs(boxes.frames[:, None] - ends).min(axis=1, initial=video.frame_count) / video.fps
    return 0.4 * np.exp(-apart / _PARAMS.end_seconds)


def _crossings(tracks: Sequence[Track]) -> list[Floats]:
    """For each frame of each track, its largest overlap with another of its class."""
    boxes = [track.keyframes for track in tracks]
    overlaps: list[Floats] = [np.zeros(len(each)) for each in boxes]
    present: list[int] = []
    for one in sorted(range(len(tracks)), key=lambda index: boxes[index].frames[0]):
        present = [other for other in present if boxes[other].frames[-1] >= boxes[one].frames[0]]
        for other in (other for other in present if tracks[other].label == tracks[one].label):
            theirs = boxes[other].frames.searchsorted(boxes[one].frames).clip(max=len(boxes[other]) - 1)
            (ours,) = (boxes[other].frames[theirs] == boxes[one].frames).nonzero()
            shared = iou(to_xyxy(boxes[one].xywh[ours]), to_xyxy(boxes[other].xywh[theirs[ours]]))
            for index, rows in ((one, ours), (other, theirs[ours])):
                overlaps[index][rows] = np.maximum(overlaps[index][rows], shared)
        present.append(one)
    return overlaps
