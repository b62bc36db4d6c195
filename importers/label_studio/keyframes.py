"""A region's `sequence` of keyframes, as one array."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from operator import itemgetter
from typing import Any

import numpy as np

from tracks.arrays import Floats, Ints
from tracks.boxes import turned
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.track import Keyframes, StepFunction

FRAME, _XYWH, _ROTATION, _ENABLED, TIME, _SCORE = 0, slice(1, 5), 5, 6, 7, 8
"""The array's columns. A time or score that is not given is NaN."""
_BOX = slice(1, _ENABLED)
_PLACE = itemgetter("frame", "x", "y", "width", "height")
_FARTHEST = 1e9


def sequence_table(value: Mapping[str, Any]) -> Floats:
    """(keyframes, 9), whether or not the value is packed, without those that an interpolated export added."""
    sequence = value.get("sequence")
    if isinstance(sequence, np.ndarray):
        return sequence
    table = _table(sequence or [])
    added = np.array([bool(key.get("auto")) for key in sequence or []], dtype=bool)
    return table[~added] if added.any() and _interpolates(table[added], table[~added]) else table


def last_keyframe(value: Mapping[str, Any]) -> Floats:
    """(0 or 1, 9) the end of `sequence_table`, mostly without making it."""
    sequence = value.get("sequence")
    is_plain = isinstance(sequence, list) and sequence and not sequence[-1].get("auto")
    return _table(value["sequence"][-1:]) if is_plain else sequence_table(value)[-1:]


def _table(sequence: Sequence[Mapping[str, Any]]) -> Floats:
    cells: list[Any] = []
    for key in sequence:
        cells += _PLACE(key)
        cells += key.get("rotation") or 0, bool(key.get("enabled")), key.get("time"), key.get("score")
    return np.fromiter(cells, float, len(cells)).reshape(-1, _SCORE + 1)


def _interpolates(added: Floats, drawn: Floats) -> bool:
    """Whether `added` is just what the export fills in, which has rounded times and turns boxes the long way round.
    The mark alone does not tell: it stays on keyframes that are imported again and edited."""
    drawn = drawn[np.argsort(drawn[:, FRAME])]
    before = np.searchsorted(drawn[:, FRAME], added[:, FRAME]) - 1
    if before.min() < 0 or not (added[:, _ENABLED].all() and drawn[before, _ENABLED].all()):
        return False
    lines = [np.interp(added[:, FRAME], drawn[:, FRAME], column) for column in drawn[:, _BOX].T]
    return np.allclose(np.column_stack(lines), added[:, _BOX], rtol=0, atol=1e-6)


def packed(node: dict[str, Any]) -> dict[str, Any]:
    """For `json.loads`, on each object. Keyframes take seven times the memory as dictionaries, so none are kept."""
    if "sequence" in node:
        # A bad sequence is refused later, when its task and region are known.
        with suppress(KeyError, TypeError, ValueError, AttributeError, OverflowError):
            node["sequence"] = sequence_table(node)
    return node


def usable_rows(sequence: Sequence[Mapping[str, Any]]) -> tuple[Floats, Ints]:
    """(K, 7) the keyframes that the editor shows, without time and score; and (K,) where each is in the sequence."""
    table = _table(sequence)
    rows = _rows_in_order(table)
    return table[rows, :TIME], rows


def _rows_in_order(table: Floats) -> Ints:
    if np.count_nonzero(np.abs(table[:, :_ENABLED]) < _FARTHEST) < len(table) * _ENABLED:
        raise PacerError("a keyframe's frame, place or size is not a usable number")
    if len(table) == 1:
        return np.arange(1)
    frames = table[:, FRAME].round()
    # Of two keyframes on one frame the editor shows the first.
    return np.arange(len(frames)) if (frames[1:] > frames[:-1]).all() else np.unique(frames, return_index=True)[1]


def drawn_keyframes(table: Floats, clock: Clock) -> tuple[Keyframes, StepFunction | None]:
    """In pixels, on the editor's frames; and the scores that Label Studio's YOLO backend gives each keyframe."""
    table = table[_rows_in_order(table)]
    frames = table[:, FRAME].round().astype(np.int64) - 1
    xywh = table[:, _XYWH] * (clock.video.size_wh * 2) / 100
    keyframes = Keyframes(frames, xywh, table[:, _ENABLED] > 0, table[:, _ROTATION])
    scores = None
    if isfinite(table[0, _SCORE]) and np.isfinite(table[:, _SCORE]).all():
        scores = StepFunction.of(clock.shown[frames.clip(0, clock.frame_count - 1)], table[:, _SCORE])
    return _with_positive_sides(keyframes, clock.frame_count), scores


def _with_positive_sides(keyframes: Keyframes, frame_count: int) -> Keyframes:
    flipped = keyframes.xywh[:, 2:] < 0
    if not np.count_nonzero(flipped):
        return keyframes
    # The opposite corner moves in a straight line only while the box neither turns nor flips.
    bends = np.ptp(keyframes.rotation) or (flipped != flipped[0]).any()
    if bends and len(frames := keyframes.visible_frames(frame_count)):
        keyframes = Keyframes.on_frames(frames, keyframes.boxes(frames), keyframes.rotations(frames))
    return replace(keyframes, xywh=unflipped(keyframes.xywh, keyframes.rotation))


def unflipped(xywh: Floats, degrees: Floats) -> Floats:
    """(K, 4) the same boxes with positive sides. One that was drawn leftward or upward is saved with a negative one."""
    return np.hstack([xywh[:, :2] + turned(np.minimum(xywh[:, 2:], 0), degrees), np.abs(xywh[:, 2:])])
