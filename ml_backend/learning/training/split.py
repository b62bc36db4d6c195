"""Which frames to learn from, and which to test on."""

from collections.abc import Iterator, Sequence

import numpy as np

from ml_backend.learning.training.dataset import Clip
from tracks.arrays import Bools, Ints

MOST_TO_LEARN, MOST_TO_TEST = 500, 120
LEAST_TO_LEARN, LEAST_TO_TEST = 15, 5
"""Pictures that show a class."""
_SEVERAL = 3
_PERIOD, _RUN, _GAP = 100, (38, 54), 8
"""In frames at up to 30 a second: of each period this run is held out, and the frames beside it serve neither side."""
_BACKGROUND = 0.15
"""The share of the pictures that may show no target."""

Frames = list[Bools]
"""(frames,) for each clip."""


class Split:
    """What is held out mostly stays so as work is added: a model that had learnt it would be hard to beat."""

    def __init__(self, clips: Sequence[Clip], classes: int) -> None:
        self._clips = clips
        self.tested: Frames = [np.zeros(len(clip.shows), dtype=bool) for clip in clips]
        self.counts = [self._count([~part for part in self.tested], kind) for kind in range(classes)]
        """Of the pictures that show each class."""
        served: list[int] = []
        for kind in np.argsort(self.counts, kind="stable").tolist():
            for more in self._ways(kind):
                tested = [old | new for old, new in zip(self.tested, more, strict=True)]
                learnt = self._apart_from(tested)
                if all(self._suffices(learnt, tested, each) for each in (kind, *served)):
                    self.tested, served = tested, [*served, kind]
                    break
        self.classes = sorted(served)
        """Those that have enough pictures on both sides."""
        self.learnt = self._apart_from(self.tested)

    @property
    def description(self) -> str:
        whole = all(part.all() for part in self.tested if part.any())
        return "held-out tasks" if whole else "held-out runs of frames"

    def showing(self, frames: Frames, kinds: Sequence[int]) -> list[Clip]:
        """The clips that show one of these classes on these frames."""
        return [clip for clip, part in zip(self._clips, frames, strict=True) if clip.shows[part][:, kinds].any()]

    def sample(self, frames: Frames, most: int) -> Iterator[tuple[Clip, Ints]]:
        """About `most` of these frames, shared evenly between the classes and then between the clips."""
        pairs = list(zip(self._clips, frames, strict=True))
        each = max(round(most * (1 - _BACKGROUND)) // len(self.classes), LEAST_TO_LEARN)
        groups = [_evenly([part & clip.shows[:, kind] for clip, part in pairs], each) for kind in self.classes]
        empty = [part & (clip.complete > clip.shows)[:, self.classes].any(axis=1) for clip, part in pairs]
        found = sum(len(chosen) for group in groups for chosen in group)
        groups.append(_evenly(empty, round(found * _BACKGROUND / (1 - _BACKGROUND))))
        for clip, *chosen in zip(self._clips, *groups, strict=True):
            if len(wanted := np.unique(np.concatenate(chosen))):
                yield clip, wanted

    def _ways(self, kind: int) -> Iterator[Frames]:
        """Of holding out more, the best first."""
        showing = [clip for clip in self._clips if clip.shows[:, kind].any()]
        if self._count(self.tested, kind) >= 0.1 * self.counts[kind]:
            yield self.tested
        if len(showing) >= _SEVERAL:
            yield [np.full(len(clip.shows), clip.task % 5 == 0) for clip in self._clips]
            for count in (max(len(showing) // 5, 1), LEAST_TO_TEST):
                newest = set(showing[-count:])
                yield [np.full(len(clip.shows), clip in newest) for clip in self._clips]
        runs = []
        for clip in self._clips:
            place = (np.cumsum(clip.shows[:, kind]) - 1) // _pace(clip) % _PERIOD
            runs.append(clip.shows[:, kind] & (place >= _RUN[0]) & (place < _RUN[1]))
        yield runs

    def _suffices(self, learnt: Frames, tested: Frames, kind: int) -> bool:
        to_test, to_learn = self._count(tested, kind), self._count(learnt, kind)
        return to_test >= LEAST_TO_TEST and to_learn >= max(LEAST_TO_LEARN, to_test)

    def _apart_from(self, tested: Frames) -> Frames:
        gaps = (_GAP * _pace(clip) for clip in self._clips)
        return [np.convolve(part, np.ones(2 * gap + 1))[gap:-gap] == 0 for part, gap in zip(tested, gaps, strict=True)]

    def _count(self, frames: Frames, kind: int) -> int:
        return sum(int(clip.shows[part, kind].sum()) for clip, part in zip(self._clips, frames, strict=True))


def _pace(clip: Clip) -> int:
    return max(round(clip.annotation.video.fps / 30), 1)


def _evenly(frames: Frames, most: int) -> list[Ints]:
    """A short clip gives what it has, and the others make up for it."""
    chosen: list[Ints] = [np.flatnonzero(part) for part in frames]
    order = sorted(range(len(chosen)), key=lambda place: len(chosen[place]))
    for done, place in enumerate(order):
        count = min(len(chosen[place]), most // (len(order) - done))
        chosen[place] = chosen[place][np.linspace(0, len(chosen[place]) - 1, count).astype(int)]
        most -= count
    return chosen
