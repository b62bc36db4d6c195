"""One solver for all hints: keyframes, clicks and paths. It reads the dense analysis, and runs no model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ml_backend.vision.dense.footage import Footage
from ml_backend.vision.following.clicks import snapped_in_clip
from ml_backend.vision.following.hints import Hints, Solution
from ml_backend.vision.following.piece import Piece
from tracks.arrays import Floats, Ints
from tracks.boxes import to_xyxy
from tracks.track import Keyframes, Span


@dataclass(frozen=True)
class SolverParams:
    """In frames. Raising any of them costs time in a press, and cache."""

    reach: int = 450
    """That an open end grows in one press at most, and around an edit from which keyframes teach."""
    least_reach: int = 150
    """Beside an open end that must be analysed."""
    longest_run: int = 1800
    """Solved at once. In a longer gap, only the reach from each end is tracked."""


PARAMS = SolverParams()

_UNTRACKED_DOUBT = 0.9


class _Run(NamedTuple):
    """Keyframes with the target visible between them, and whether it grows from the first and from the last."""

    frames: Ints
    back: bool
    on: bool

    def widened(self, reach: int, within: Span) -> Span:
        first, last = int(self.frames[0]) - reach * self.back, int(self.frames[-1]) + reach * self.on
        return Span(max(first, within.first), min(last, within.last))


def solve(footage: Footage, hints: Hints, within: Span | None = None, params: SolverParams = PARAMS) -> Solution:
    """The track on its visible frames, or on those of them `within` a span. Raises `NotAnalysedError`."""
    keys, end = hints.keyframes, footage.video.frame_count - 1
    within = Span(max(within.first, 0), min(within.last, end)) if within else Span(0, end)
    drawn = keys[~hints.clicks] if not hints.clicks.all() else None
    tables = [_table(drawn)] if drawn else []
    unfinished, lost = False, set[int]()
    for run in _runs(keys, end, params.longest_run):
        wanted, least = run.widened(params.reach, within), run.widened(min(params.least_reach, footage.reach), within)
        if wanted.first > wanted.last:
            continue
        keyed = Span(int(run.frames[0]), int(run.frames[-1]))
        before, after = run.frames[run.frames <= wanted.first], run.frames[run.frames >= wanted.last]
        first, last = int(before.max(initial=keyed.first)), int(after.min(initial=keyed.last))
        needed = Span(min(first, least.first), max(last, least.last))
        piece = Piece(footage.clip(needed, Span(first - params.reach, last + params.reach)), hints, wanted)
        tables.append(piece.solve(keyed))
        lost |= piece.lost
        unfinished |= bool(np.isin(list({*piece.span} - {*within, *keyed}), tables[-1][:, 0]).any())

    # The first row for a frame stands. What no run reached, in the middle of a very long gap, goes straight.
    table = np.vstack([*tables, _table(keys)])
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    between = np.arange(max(keys.frames[0], within.first), min(keys.frames[-1], within.last) + 1)
    frames = np.union1d(table[:, 0].astype(int), between[keys.visible(between)])
    frames = frames[(frames >= within.first) & (frames <= within.last)]
    dense = np.column_stack([np.interp(frames, table[:, 0], column) for column in table[:, 1:].T])
    doubt = np.where(np.isin(frames, table[:, 0]), dense[:, 4], _UNTRACKED_DOUBT)
    return Solution(frames, dense[:, :4], doubt, unfinished, frozenset(lost))


def snap(footage: Footage, frame: int, xyxy: Floats) -> Floats:
    """The object's box for a rough one. Raises `NotAnalysedError`."""
    return snapped_in_clip(footage.clip(Span(frame, frame)), frame, xyxy)


def _table(keys: Keyframes) -> Floats:
    return np.column_stack([keys.frames, to_xyxy(keys.xywh), np.zeros(len(keys))])


def _runs(keys: Keyframes, end: int, longest: int) -> Iterator[_Run]:
    frames: list[int] = []
    back, visible = bool(keys.enabled[-1]), True
    for frame, enabled in zip(keys.frames.tolist(), keys.enabled.tolist(), strict=True):
        if not 0 <= frame <= end:
            continue
        if frames and (not visible or frame - frames[-1] > longest):
            yield _Run(np.array(frames), back, visible)
            frames, back = [], visible
        elif frames and frame - frames[0] > longest:
            yield _Run(np.array(frames), back, False)
            frames, back = frames[-1:], False
        frames.append(frame)
        visible = enabled
    if frames:
        yield _Run(np.array(frames), back, visible)
