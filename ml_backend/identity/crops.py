"""Choosing the few frames on which each target is seen best."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracks.arrays import Floats
from tracks.boxes import areas, intersections, to_xyxy, upright
from tracks.names import target_key
from tracks.track import Track
from tracks.video import Video

CROPS = 5
_LOOKS_A_SECOND = 3


class Pick(NamedTuple):
    quality: float
    frame: int
    xyxy: Floats


def targets_of(tracks: Sequence[Track]) -> list[list[Track]]:
    """Tracks that share `who` are pieces of one target."""
    pieces = defaultdict(list)
    for track in tracks:
        pieces[target_key(track.who) if track.who else (track.id,)].append(track)
    return list(pieces.values())


def seconds_shown(pieces: Sequence[Track], video: Video) -> tuple[tuple[float, float], ...]:
    spans = sorted(span for track in pieces for span in track.keyframes.spans(video.frame_count))
    return tuple((float(video.times[first]), float(video.times[last])) for first, last in spans)


def choose_crops(targets: Sequence[Sequence[Track]], video: Video) -> list[list[Pick]]:
    """For each target, large and clear boxes from different parts of its stay, the best first."""
    looked_at = np.zeros(video.frame_count, dtype=bool)
    looked_at[video.sample(_LOOKS_A_SECOND)] = True
    on_frame = defaultdict(list)
    for place, pieces in enumerate(targets):
        for keyframes in (track.keyframes for track in pieces):
            frames = keyframes.visible_frames(video.frame_count)
            frames = frames[looked_at[frames]] if looked_at[frames].any() else frames[len(frames) // 2 :][:1]
            boxes = to_xyxy(upright(keyframes.boxes(frames), keyframes.rotations(frames)))
            for frame, xyxy in zip(frames.tolist(), boxes, strict=True):
                on_frame[frame].append((place, xyxy))

    seen: list[list[Pick]] = [[] for _ in targets]
    for frame, present in sorted(on_frame.items()):
        boxes = np.array([xyxy for _, xyxy in present])
        size = np.maximum(areas(boxes), 1)
        inside = intersections(boxes, np.array([0, 0, *video.size_wh])) / size
        covered = intersections(boxes[:, None], boxes[None]) / size[:, None] * (1 - np.eye(len(boxes)))
        # Whoever stands lower in the picture is in front.
        hidden = (covered * np.where(boxes[None, :, 3] > boxes[:, None, 3], 1, 0.4)).max(axis=1)
        at_edge = (boxes[:, 0] < 2) | (boxes[:, 2] > video.size_wh[0] - 2)
        quality = size**0.25 * (inside * (1 - 0.95 * hidden)) ** 2 * np.where(at_edge, 0.6, 1)
        for (place, xyxy), each in zip(present, quality.tolist(), strict=True):
            seen[place].append(Pick(each, frame, xyxy))
    return list(map(_best, seen))


def _best(seen: Sequence[Pick]) -> list[Pick]:
    step = max(-(-len(seen) // CROPS), 1)
    parts = (seen[start : start + step] for start in range(0, len(seen), step))
    picks = sorted((max(part, key=lambda pick: pick.quality) for part in parts), key=lambda pick: -pick.quality)
    return [pick for pick in picks if pick.quality > 0.5 * picks[0].quality]
