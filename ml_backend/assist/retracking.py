"""Putting the solver's boxes into a track, between keyframes that stay as they are. Frames are the editor's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ml_backend.assist.guide import TrackSolver
from ml_backend.assist.windows import Window
from ml_backend.vision.doubt import peaks
from tracks.keys import Key

CLICK_PIXELS = 12
_SMALL_PIXELS = 3 * CLICK_PIXELS
"""Beside a box that is no larger, a tiny one is the same target farther away."""
_PATH_FRAMES = 5
"""Clicks closer than this are a path, which keeps no keyframes of its own."""
_HINT_FRAMES = 600
"""Keyframes farther from a window tell the solver nothing that it needs."""
_MOST_DOUBTS = 60


@dataclass(frozen=True)
class EditorTrack:
    """A track in the editor."""

    keys: Sequence[Key]
    doubts: Mapping[int, float] = field(default_factory=dict)
    """The worst frames of its stretches, with their doubt."""
    unfinished: frozenset[int] = frozenset()
    """The directions in which it may grow further: -1 for back, 1 for on."""


def longer_side(key: Key, size_wh: tuple[int, int]) -> float:
    """Pixels, without the noise of a round trip through percent."""
    return round(max(key.xywh[2] * size_wh[0], key.xywh[3] * size_wh[1]) / 100, 2)


def clicks_among(keys: Sequence[Key], fresh: Collection[int], size_wh: tuple[int, int]) -> list[Key]:
    """The tiny boxes that a person drew on the `fresh` frames, unless the track shows its target to be that small."""
    tiny = [key for key in keys if key.frame in fresh and not key.machine and longer_side(key, size_wh) <= CLICK_PIXELS]
    frames = {key.frame for key in tiny}
    boxes = [key for key in keys if key.frame not in frames]
    if not tiny or not boxes:
        return tiny
    sides = np.interp(
        [key.frame for key in tiny], [key.frame for key in boxes], [longer_side(key, size_wh) for key in boxes]
    )
    return [key for key, side in zip(tiny, sides, strict=True) if side > _SMALL_PIXELS]


def refilled(
    draft: EditorTrack, window: Window, guide: TrackSolver, clicks: Collection[int] = (), anchors: Collection[int] = ()
) -> EditorTrack:
    """With the window tracked anew. `clicks` give way to boxes; machine keyframes at the `anchors` stay."""
    reach, ends = window.reach, (window.first, window.last)
    stays = [
        key
        for key in draft.keys
        if not (key.machine and reach.first <= key.frame <= reach.last) or key.frame in ends or key.frame in anchors
    ]
    if window.on_to is not None:
        stays = [key.switched(True) if key.frame == window.last and key.machine else key for key in stays]
    followed = guide.follow(_hints(stays, window), reach, clicks)
    if followed is None:
        return replace(draft, unfinished=frozenset())

    solved = set(followed.boxes.frames.tolist())
    fixed = {key.frame: key for key in stays if key.frame not in clicks or key.frame not in solved}
    spaced = sorted(clicks)
    crowded = {frame for pair in pairwise(spaced) if pair[1] - pair[0] < _PATH_FRAMES for frame in pair}
    # On the way from a negative side to a positive one, the editor would shrink the box to nothing.
    beside_flipped = {key.frame + step for key in fixed.values() if key.is_flipped for step in (-1, 1)}
    made = guide.sparse(followed.boxes, ({*fixed, *clicks} - crowded) | beside_flipped)
    (closing,) = (key for key in stays if key.frame == window.last)
    if window.on_to is None and made[-1].frame == window.last:
        made[-1] = made[-1].switched(closing.enabled)
    elif window.on_to is not None and made[-1].frame in fixed and made[-1].frame < window.on_to:
        # The target is gone at once, and an enabled keyframe would hold it to the end of the video.
        made.append(made[-1]._replace(frame=made[-1].frame + 1))
    keys = sorted(({key.frame: key for key in made} | fixed).values())

    doubts = {frame: doubt for frame, doubt in draft.doubts.items() if not reach.first <= frame <= reach.last}
    drawn = [frame for frame, key in fixed.items() if not key.machine]
    doubts |= peaks(followed.boxes.frames, followed.doubt, guide.clock.rate, _MOST_DOUBTS, drawn)
    worst = sorted(doubts, key=lambda frame: -doubts[frame])[:_MOST_DOUBTS]
    grew = {step for step, limit in ((-1, window.back_to), (1, window.on_to)) if limit is not None}
    unfinished = (draft.unfinished - grew) | (followed.unfinished & grew)
    return replace(draft, keys=keys, doubts={frame: doubts[frame] for frame in worst}, unfinished=unfinished)


def _hints(keys: Sequence[Key], window: Window) -> list[Key]:
    """To the solver a track grows where it has no more keyframes, if its last is enabled."""
    first = window.first - _HINT_FRAMES * (window.back_to is None)
    last = window.last + _HINT_FRAMES * (window.on_to is None)
    hints = [
        key
        for key in keys
        if first <= key.frame <= last and (not key.machine or window.first <= key.frame <= window.last)
    ]
    grows = window.back_to is not None or window.on_to is not None
    return [*hints[:-1], hints[-1].switched(grows)]
