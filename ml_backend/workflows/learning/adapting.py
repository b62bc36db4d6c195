"""Adapting the detector to some videos, from analysing them to going live."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from filelock import Timeout

from label_configs.classes import is_person, shows_person
from label_configs.roles import Roles
from ml_backend.analysis.result import Analysis
from ml_backend.analysis.scan import Progress
from ml_backend.cache import digest
from ml_backend.learning.scene.ensemble import SceneModel, modest_size
from ml_backend.learning.scene.fitting import Footage, fit
from ml_backend.learning.scene.truth import Truth, curve
from ml_backend.store.shelf import Kind, Learnt, Shelf, Trial, Version
from ml_backend.workflows.prelabelling.prelabeller import Prelabeller, matched
from tracks.annotation import Annotation, is_target
from tracks.errors import PacerError
from tracks.miss_rate import Curve

_LEAST_GAIN = 0.03
"""Of the log-average miss rate. Adopting a model pre-labels all untouched tasks again."""
_FEWEST_FRAMES = 3
_MOST_SAMPLES = 1500
"""Of one video, about three minutes. All videos are in memory at once."""
_SURE = 0.25
_MODEST_EVIDENCE = 0.7
"""The smaller input is taken if the detector keeps this share of its confidence there. It then errs less."""

Watch = Callable[[str], Progress]
"""Takes the name of a video that is about to be analysed."""


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    path: Path
    labelled: Annotation | None = None


@dataclass(frozen=True)
class Lesson:
    """What to adapt to, and whose models those are."""

    shelf: Shelf
    roles: Roles
    targets: Sequence[Clip]
    sources: Sequence[Clip] = ()
    """Labelled footage that the user trusts. If it is one of the targets, it also decides what goes live."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Adapted:
    version: Version
    curves: dict[str, Curve]


def adapt(prelabeller: Prelabeller, lesson: Lesson, watch: Watch) -> Adapted:
    try:
        with lesson.shelf.learning(Kind.SCENE).acquire(timeout=1):
            return _Adaptation(prelabeller, lesson, lesson.shelf.live(), watch).run()
    except Timeout:
        raise PacerError("another `pacer adapt` is at work on these models") from None


class _Adaptation:
    def __init__(self, prelabeller: Prelabeller, lesson: Lesson, learnt: Learnt, watch: Watch) -> None:
        self._prelabeller, self._lesson, self._learnt, self._watch = prelabeller, lesson, learnt, watch
        self._labels = matched(prelabeller.match(lesson.roles, learnt)).labels
        self._names = prelabeller.detector(lesson.roles, learnt).names
        self._stretches: dict[Clip, slice] = {}

    def run(self) -> Adapted:
        lesson, live = self._lesson, self._prelabeller.scene(self._lesson.roles, self._learnt)
        plain, modest = self._at_both_sizes()
        is_modest = _is_better_small(plain, modest)
        targets = modest if is_modest else plain
        labelled = [footage for footage in targets if footage.labelled]
        sources = [source for clip in lesson.sources if (source := self._footage(clip, is_modest)).labelled]
        if lesson.sources and not sources:
            raise PacerError(
                "the trusted source has too few frames with a box of one of the labels that Pacer proposes;"
                " --labels names those for video files"
            )
        ensembles = fit(targets, sources or labelled, self._labels)
        model = SceneModel(self._prelabeller.weights(lesson.roles, self._learnt).digest, is_modest, ensembles)
        truths = [one.test.on(one.held_out & bool(one.labelled or not labelled)) for one in targets]
        frames = sum(
            int(truth.frames[one.analysis.frames].sum())
            for one, truth in zip(targets, truths, strict=True)
            if truth.classes
        )
        if not ensembles or frames < _FEWEST_FRAMES:
            raise PacerError("the footage shows too few long, confident tracks to learn from; add videos with more")

        def measured(model: SceneModel | None, videos: Sequence[Footage], classes: Collection[int]) -> Curve:
            seen = (model.applied(one.analysis, one.evidence) if model else one.analysis for one in videos)
            return curve(list(zip(seen, truths, strict=True)), classes)

        # Or a class that gains would bring along one that loses, or that the work says nothing of.
        for kind in list(ensembles) if len(ensembles) > 1 else ():
            if measured(model, targets, [kind]).log_average >= measured(None, targets, [kind]).log_average:
                del ensembles[kind]
                lesson.notes.append(f"{self._names[kind]} shows no gain of its own, and is left to the detector")
        curves = {
            "Before": measured(live, modest if live and live.modest else plain, self._labels),
            "After": measured(model, targets, self._labels),
        }
        old, new = (100 * each.log_average for each in curves.values())
        against = "labelled frames" if sources else "submitted work"
        data = f"{frames} held-out frames, against {against if labelled else 'long, confident tracks'}"
        trial = Trial("log-average miss rate (%)", data, old, new, new < (1 - _LEAST_GAIN) * old)
        names = digest([clip.name for clip in (*lesson.targets, *lesson.sources)])
        return Adapted(lesson.shelf.offer(Kind.SCENE, model.to_bytes(), trial, names), curves)

    def _at_both_sizes(self) -> tuple[list[Footage], list[Footage]]:
        """A video that cannot be read is left out, with a note."""
        plain, modest, faults = [], [], []
        size = self._prelabeller.query(self._lesson.roles, self._learnt).size
        for clip in self._lesson.targets:
            try:
                footage = self._footage(clip, False)
                is_small = modest_size(size, footage.analysis.video.size_wh) < size
                modest.append(self._footage(clip, True) if is_small else footage)
                plain.append(footage)
            except PacerError as error:
                faults.append(f"{clip.name} is left out: {error}")
        if not plain:
            raise PacerError("; ".join(faults))
        self._lesson.notes.extend(faults)
        return plain, modest

    def _footage(self, clip: Clip, modest: bool) -> Footage:
        roles, progress = self._lesson.roles, self._watch(clip.name)
        analysis = self._prelabeller.candidates(clip.path, roles, progress, self._learnt, modest)
        same = (source.labelled for source in self._lesson.sources if source.path.samefile(clip.path))
        labelled = clip.labelled or next(same, None)
        truth = self._truth(labelled, analysis) if labelled else None
        analysis = analysis.part(self._stretches.setdefault(clip, _busiest(analysis, truth)))
        return Footage(analysis, truth and truth.on(analysis.covered))

    def _truth(self, labelled: Annotation, analysis: Analysis) -> Truth | None:
        """On the frames with a box of a class that is proposed, unless they are too few to judge by. People label
        parts of a video, and the rest is no background."""
        tracks = tuple(
            replace(track, label=self._class_of(track.label)) if is_target(track) else track
            for track in labelled.tracks
        )
        annotation = replace(labelled, tracks=tracks)
        frames = annotation.boxed_frames(track for track in annotation.targets if track.label)
        return Truth(annotation, frames) if frames[analysis.frames].sum() >= 3 * _FEWEST_FRAMES else None

    def _class_of(self, label: str | None) -> str | None:
        text = (label or "").casefold()
        kinds = [kind for kind, own in self._labels.items() if own and own.casefold() == text]
        named = [kind for kind in self._labels if self._names[kind].casefold() == text]
        people = [kind for kind in self._labels if is_person(self._names[kind]) and shows_person(label)]
        return next(map(str, kinds + named + people), None)


def _busiest(analysis: Analysis, truth: Truth | None) -> slice:
    """The samples to keep: those with the most labelled frames, or else the most confident detections."""
    count = len(analysis.frames)
    worth = truth.frames[analysis.frames] if truth else np.bincount(analysis.above(_SURE).samples, minlength=count)
    sums, length = np.append(0, np.cumsum(worth)), min(count, _MOST_SAMPLES)
    start = int(np.argmax(sums[length:] - sums[:-length]))
    return slice(start, start + length)


def _is_better_small(plain: Sequence[Footage], modest: Sequence[Footage]) -> bool:
    def confidence(footage: Footage) -> float:
        return float(np.sum(footage.analysis.above(_SURE).detections.scores ** 2))

    pairs = [(confidence(one), confidence(other)) for one, other in zip(plain, modest, strict=True) if one is not other]
    large, small = np.reshape(pairs, (-1, 2)).sum(axis=0)
    return bool(small > _MODEST_EVIDENCE * large and small != large)
