"""Adapting the detector to some videos, from analysing them to going live."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from filelock import Timeout

from label_configs.classes import is_person, shows_person
from label_configs.roles import Roles
from ml_backend.learning.scene.evaluation import MEASURE, PARAMS, GroundTruth, IdCounts, miss_rate_curve
from ml_backend.learning.scene.fitting import AnalysedVideo, fit
from ml_backend.learning.scene.model import SceneModel
from ml_backend.models.registry import matched
from ml_backend.models.store import Kind, LiveModels, ModelStore, Trial, Version
from ml_backend.runtime.cache import digest
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.pipeline import TrackingPipeline, modest_size
from ml_backend.vision.scan import Progress
from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.views import similar_footage, view_of
from tracks.annotation import Annotation, is_target
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.metrics.miss_rate import Curve
from tracks.track import Track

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

    shelf: ModelStore
    roles: Roles
    targets: Sequence[Clip]
    sources: Sequence[Clip] = ()
    """Labelled footage that the user trusts. It can prove the model for its own views."""
    notes: list[str] = field(default_factory=list)
    unproved: bool = False
    """Whether the model goes live even if there are too few labels to judge it by."""


@dataclass(frozen=True)
class Adapted:
    version: Version
    curves: dict[str, Curve]
    judged: bool
    """Whether there were enough labels to judge it by."""


def adapt(pipeline: TrackingPipeline[SceneModel], lesson: Lesson, watch: Watch) -> Adapted:
    try:
        with lesson.shelf.learning(Kind.SCENE).acquire(timeout=1):
            return _Adaptation(pipeline, lesson, lesson.shelf.live(), watch).run()
    except Timeout:
        raise PacerError("another `pacer adapt` is at work on these models") from None


class _Adaptation:
    def __init__(
        self, pipeline: TrackingPipeline[SceneModel], lesson: Lesson, learnt: LiveModels, watch: Watch
    ) -> None:
        self._pipeline, self._lesson, self._learnt, self._watch = pipeline, lesson, learnt, watch
        self._labels = matched(pipeline.models.match(lesson.roles, learnt)).labels
        self._names = pipeline.models.detector(lesson.roles, learnt).names
        self._stretches: dict[Clip, slice] = {}
        self._unreadable: dict[Clip, str] = {}
        self._live = pipeline.scene(lesson.roles, learnt)
        self._footage, self._view, self._tracks = cache(self._analysed), cache(self._view_of), cache(self._tracked)

    def run(self) -> Adapted:
        lesson, targets = self._lesson, self._readable()
        modest = _is_better_small(*([self._at(clip, small) for clip in targets] for small in (False, True)))
        labelled = [clip for clip in targets if self._at(clip, modest).labelled]
        sources = [clip for clip in lesson.sources if self._at(clip, modest).labelled]
        if lesson.sources and not sources:
            raise PacerError(
                "the trusted source has too few frames with a box of one of the labels that Pacer proposes;"
                " --labels names those for video files"
            )
        judges = [self._at(clip, modest) for clip in sources or labelled]
        if not (ensembles := fit([self._at(clip, modest) for clip in targets], judges, self._labels)):
            raise PacerError("the footage shows too few long, confident tracks to learn from; add videos with more")
        detector = self._pipeline.models.weights(lesson.roles, self._learnt).digest
        model = SceneModel(detector, modest, ensembles, np.array([self._view(clip) for clip in targets]))
        labelled += [clip for clip in sources if not any(clip.path.samefile(other.path) for other in labelled)]

        judgeable = [clip for clip in labelled if self._tallies(None, self._like(clip, labelled)).suffices]
        if judgeable:
            model, trial = self._judged(self._gaining_classes(model, labelled), judgeable, labelled)
            curves = self._curves(model, labelled)
        else:
            curves = self._curves(model, targets)
            old, new = (100 * each.log_average for each in curves.values())
            data = "too few labels" if labelled else "its own confident tracks"
            trial = Trial("log-average miss rate (%)", f"{data}, which prove nothing", old, new, lesson.unproved)
            lesson.notes.append(
                f"To prove a scene model, box every target in {3 * PARAMS.min_seconds} seconds of a view."
            )
        names = digest([clip.name for clip in (*lesson.targets, *lesson.sources)])
        return Adapted(lesson.shelf.offer(Kind.SCENE, model.to_bytes(), trial, names), curves, bool(judgeable))

    def _gaining_classes(self, model: SceneModel, clips: Sequence[Clip]) -> SceneModel:
        """Or a class that gains would bring along one that loses, or that the work says nothing of."""
        kept = dict(model.ensembles)
        for kind in model.ensembles if len(kept) > 1 else ():
            if not self._tallies(model, clips, [kind]).beats(self._tallies(None, clips, [kind])):
                del kept[kind]
                self._lesson.notes.append(f"{self._names[kind]} shows no gain of its own, and is left to the detector")
        return replace(model, ensembles=kept)

    def _judged(self, model: SceneModel, clips: Sequence[Clip], labelled: Sequence[Clip]) -> tuple[SceneModel, Trial]:
        """The model for those of the clips' views where it beats the detector, and that against the live one."""
        groups = {clip: self._like(clip, labelled) for clip in clips}
        model = replace(model, views=np.array([self._view(clip) for clip in labelled]))
        won = [clip for clip, like in groups.items() if self._tallies(model, like).beats(self._tallies(None, like))]
        if won:
            model = replace(model, views=np.array([self._view(clip) for clip in won]))
            left = [clip.name for clip in self._lesson.targets if not self._serves(model, clip)]
            if left:
                self._lesson.notes.append(
                    f"It is not proved for the views of {', '.join(left)}, and leaves them alone."
                )
        changed = [clip for clip in labelled if self._serves(model, clip) or self._serves(self._live, clip)]
        before, after = (
            IdCounts.joined([self._tallies(one if self._serves(one, clip) else None, [clip]) for clip in changed])
            for one in (self._live, model)
        )
        against = "labelled frames" if self._lesson.sources else "submitted work"
        data = f"{after.frames.sum()} held-out frames, against {against}"
        return model, Trial(MEASURE, data, 100 * before.idf1, 100 * after.idf1, bool(won) and after.beats(before))

    def _tallies(self, model: SceneModel | None, clips: Sequence[Clip], classes: Collection[int] = ()) -> IdCounts:
        plain = [self._footage(clip, False) for clip in clips]
        return IdCounts.joined(
            [
                IdCounts.of(self._tracks(model, clip), one.test, one.analysis.frames, classes or self._labels)
                for clip, one in zip(clips, plain, strict=True)
            ]
        )

    def _curves(self, model: SceneModel, clips: Sequence[Clip]) -> dict[str, Curve]:
        truths = [self._at(clip, model.modest).test for clip in clips]
        before = [self._seen(self._live if self._serves(self._live, clip) else None, clip) for clip in clips]
        sides = {"Before": before, "After": [self._seen(model, clip) for clip in clips]}
        return {
            name: miss_rate_curve(list(zip(seen, truths, strict=True)), self._labels) for name, seen in sides.items()
        }

    def _tracked(self, model: SceneModel | None, clip: Clip) -> list[Track]:
        """The pre-labels, labelled with the numbers of their classes."""
        roles = self._lesson.roles
        seen = self._seen(model, clip).above(self._pipeline.models.query(roles, self._learnt).confidence)
        return find_tracks(seen, {kind: str(kind) for kind in self._labels}, roles.model.score_threshold)

    def _seen(self, model: SceneModel | None, clip: Clip) -> Analysis:
        footage = self._at(clip, bool(model and model.modest))
        return model.applied(footage.analysis, footage.features) if model else footage.analysis

    def _view_of(self, clip: Clip) -> Floats:
        return view_of(clip.path, self._footage(clip, False).analysis.video)

    def _serves(self, model: SceneModel | None, clip: Clip) -> bool:
        return bool(model and clip not in self._unreadable and model.serves(self._view(clip)))

    def _like(self, clip: Clip, others: Sequence[Clip]) -> list[Clip]:
        return [other for other in others if similar_footage(self._view(other)[None], self._view(clip)).all()]

    def _readable(self) -> list[Clip]:
        """A video that cannot be read is left out, with a note."""
        for clip in self._lesson.targets:
            try:
                self._at(clip, True)
            except PacerError as error:
                self._unreadable[clip] = f"{clip.name} is left out: {error}"
        if not (clips := [clip for clip in self._lesson.targets if clip not in self._unreadable]):
            raise PacerError("; ".join(self._unreadable.values()))
        self._lesson.notes.extend(self._unreadable.values())
        return clips

    def _at(self, clip: Clip, modest: bool) -> AnalysedVideo:
        """The same object at either size, unless the video is small."""
        size = self._pipeline.models.query(self._lesson.roles, self._learnt).size
        size_wh = self._footage(clip, False).analysis.video.size_wh
        return self._footage(clip, modest and modest_size(size, size_wh) < size)

    def _analysed(self, clip: Clip, modest: bool) -> AnalysedVideo:
        roles, progress = self._lesson.roles, self._watch(clip.name)
        analysis = self._pipeline.candidates(clip.path, roles, progress, self._learnt, modest)
        same = (source.labelled for source in self._lesson.sources if source.path.samefile(clip.path))
        labelled = clip.labelled or next(same, None)
        truth = self._truth(labelled, analysis) if labelled else None
        analysis = analysis.part(self._stretches.setdefault(clip, _busiest(analysis, truth)))
        return AnalysedVideo(analysis, truth and truth.on(analysis.covered))

    def _truth(self, labelled: Annotation, analysis: Analysis) -> GroundTruth | None:
        """On the frames with a box of a class that is proposed, unless they are too few to judge by. People label
        parts of a video, and the rest is no background."""
        tracks = tuple(
            replace(track, label=self._class_of(track.label)) if is_target(track) else track
            for track in labelled.tracks
        )
        annotation = replace(labelled, tracks=tracks)
        frames = annotation.boxed_frames(track for track in annotation.targets if track.label)
        return GroundTruth(annotation, frames) if frames[analysis.frames].sum() >= 3 * _FEWEST_FRAMES else None

    def _class_of(self, label: str | None) -> str | None:
        text = (label or "").casefold()
        kinds = [kind for kind, own in self._labels.items() if own and own.casefold() == text]
        named = [kind for kind in self._labels if self._names[kind].casefold() == text]
        people = [kind for kind in self._labels if is_person(self._names[kind]) and shows_person(label)]
        return next(map(str, kinds + named + people), None)


def _busiest(analysis: Analysis, truth: GroundTruth | None) -> slice:
    """The samples to keep: those with the most labelled frames, or else the most confident detections."""
    count = len(analysis.frames)
    worth = truth.frames[analysis.frames] if truth else np.bincount(analysis.above(_SURE).samples, minlength=count)
    sums, length = np.append(0, np.cumsum(worth)), min(count, _MOST_SAMPLES)
    start = int(np.argmax(sums[length:] - sums[:-length]))
    return slice(start, start + length)


def _is_better_small(plain: Sequence[AnalysedVideo], modest: Sequence[AnalysedVideo]) -> bool:
    def confidence(footage: AnalysedVideo) -> float:
        return float(np.sum(footage.analysis.above(_SURE).detections.scores ** 2))

    pairs = [(confidence(one), confidence(other)) for one, other in zip(plain, modest, strict=True) if one is not other]
    large, small = np.reshape(pairs, (-1, 2)).sum(axis=0)
    return bool(small > _MODEST_EVIDENCE * large and small != large)
