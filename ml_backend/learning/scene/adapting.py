"""Adapting the detector to some videos: analyse them, fit a scene model, test it on people's labels, and store it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from filelock import Timeout

from label_configs.classes import is_person, shows_person
from ml_backend.learning.scene.evaluation import MEASURE, PARAMS, GroundTruth, IdCounts, miss_rate_curve
from ml_backend.learning.scene.fitting import AnalysedVideo, fit
from ml_backend.learning.scene.footage import AdaptationSet, InputVideo
from ml_backend.learning.scene.model import SceneModel
from ml_backend.models.registry import matched
from ml_backend.models.store import Kind, Trial, Version
from ml_backend.runtime.cache import digest
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.pipeline import TrackingPipeline, modest_size
from ml_backend.vision.scan import Progress
from ml_backend.vision.tracking.tracker import find_tracks
from ml_backend.vision.views import similar_footage, view_of
from tracks.annotation import Annotation, is_target
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.metrics.miss_rate import MissRateCurve
from tracks.track import Track

Videos = Sequence[InputVideo]


@dataclass(frozen=True)
class AdaptParams:
    trusted: Videos = ()
    """Labelled footage from elsewhere. It selects the ensemble's members, and can prove the model for its own views."""
    unproved: bool = False
    """Whether the model goes live even if there are too few labels to test it on."""
    max_samples: int = 1500
    """Analysed frames of one video, about three minutes. Raising it costs memory, which holds all videos at once."""
    min_labelled: int = 9
    """Analysed frames with a box. A video with fewer counts as unlabelled."""
    confident_score: float = 0.25
    """From this score a detection counts in choosing the stretch of a long video, and the input size."""
    small_input_share: float = 0.7
    """The smaller input is taken if the detector keeps this share of its confidence there. It then errs less."""


@dataclass(frozen=True)
class Adapted:
    version: Version
    curves: dict[str, MissRateCurve]
    judged: bool
    """Whether there were enough labels to test it on."""


def adapt(
    pipeline: TrackingPipeline[SceneModel], data: AdaptationSet, params: AdaptParams, watch: Callable[[str], Progress]
) -> Adapted:
    """`watch` is told the name of each video that is about to be analysed. Remarks are added to `data.notes`."""
    try:
        with data.store.learning(Kind.SCENE).acquire(timeout=1):
            return _Adaptation(pipeline, data, params, watch).run()
    except Timeout:
        raise PacerError("another `pacer adapt` is at work on these models") from None


class _Adaptation:
    """In these methods, a model of None stands for the detector alone."""

    def __init__(
        self,
        pipeline: TrackingPipeline[SceneModel],
        data: AdaptationSet,
        params: AdaptParams,
        watch: Callable[[str], Progress],
    ) -> None:
        self._pipeline, self._data, self._params, self._watch = pipeline, data, params, watch
        self._live = live = data.store.live()
        self._labels = matched(pipeline.models.match(data.roles, live)).labels
        self._names = pipeline.models.detector(data.roles, live).names
        self._query, self._old = pipeline.models.query(data.roles, live), pipeline.scene(data.roles, live)
        self._stretches: dict[InputVideo, slice] = {}
        self._unreadable: dict[InputVideo, str] = {}
        self._analysed, self._view, self._tracks = cache(self._analyse), cache(self._view_of), cache(self._track)

    def run(self) -> Adapted:
        data, targets = self._data, self._readable()
        modest = self._prefers_small_input(targets)
        labelled = [video for video in targets if self._at(video, modest).labelled]
        trusted = [video for video in self._params.trusted if self._at(video, modest).labelled]
        if self._params.trusted and not trusted:
            raise PacerError(
                "the trusted source has too few frames with a box of one of the labels that Pacer proposes;"
                " --labels names those for video files"
            )
        validation = [self._at(video, modest) for video in trusted or labelled]
        if not (ensembles := fit([self._at(video, modest) for video in targets], validation, self._labels)):
            raise PacerError("the footage shows too few long, confident tracks to learn from; add videos with more")
        detector = self._pipeline.models.weights(data.roles, self._live).digest
        model = SceneModel(detector, modest, ensembles, self._views(targets))
        labelled += [video for video in trusted if not any(video.path.samefile(other.path) for other in labelled)]

        testable = [video for video in labelled if self._counts(None, self._similar(video, labelled)).suffices]
        if testable:
            model, trial = self._tested(self._gaining_classes(model, labelled), testable, labelled)
            curves = self._curves(model, labelled)
        else:
            curves = self._curves(model, targets)
            old, new = (100 * each.log_average for each in curves.values())
            on = "too few labels" if labelled else "its own confident tracks"
            trial = Trial("log-average miss rate (%)", f"{on}, which prove nothing", old, new, self._params.unproved)
            data.notes.append(
                f"To prove a scene model, box every target in {3 * PARAMS.min_seconds} seconds of a view."
            )
        names = digest([video.name for video in (*data.targets, *self._params.trusted)])
        return Adapted(data.store.offer(Kind.SCENE, model.to_bytes(), trial, names), curves, bool(testable))

    def _gaining_classes(self, model: SceneModel, videos: Videos) -> SceneModel:
        """Without the classes that show no gain of their own, which one that gains would otherwise bring along."""
        kept = dict(model.ensembles)
        for kind in model.ensembles if len(kept) > 1 else ():
            if not self._gains(model, videos, [kind]):
                del kept[kind]
                self._data.notes.append(f"{self._names[kind]} shows no gain of its own, and is left to the detector")
        return replace(model, ensembles=kept)

    def _tested(self, model: SceneModel, testable: Videos, labelled: Videos) -> tuple[SceneModel, Trial]:
        """The model, limited to the views where it beats the detector; and its test against the live one."""
        won = [video for video in testable if self._gains(model, self._similar(video, labelled))]
        model = replace(model, views=self._views(won or labelled))
        if won and (left := [video.name for video in self._data.targets if not self._serving(model, video)]):
            self._data.notes.append(f"It is not proved for the views of {', '.join(left)}, and leaves them alone.")
        changed = [video for video in labelled if self._serving(model, video) or self._serving(self._old, video)]
        before, after = (
            IdCounts.joined([self._counts(self._serving(one, video), [video]) for video in changed])
            for one in (self._old, model)
        )
        against = "labelled frames" if self._params.trusted else "submitted work"
        on = f"{after.frames.sum()} held-out frames, against {against}"
        return model, Trial(MEASURE, on, 100 * before.idf1, 100 * after.idf1, bool(won) and after.beats(before))

    def _gains(self, model: SceneModel, videos: Videos, classes: Collection[int] = ()) -> bool:
        return self._counts(model, videos, classes).beats(self._counts(None, videos, classes))

    def _counts(self, model: SceneModel | None, videos: Videos, classes: Collection[int] = ()) -> IdCounts:
        pairs = [(self._tracks(model, video), self._analysed(video, False)) for video in videos]
        return IdCounts.joined(
            [IdCounts.of(tracks, one.test, one.analysis.frames, classes or self._labels) for tracks, one in pairs]
        )

    def _curves(self, model: SceneModel, videos: Videos) -> dict[str, MissRateCurve]:
        truths = [self._at(video, model.modest).test for video in videos]
        before = [self._rescored(self._serving(self._old, video), video) for video in videos]
        sides = {"Before": before, "After": [self._rescored(model, video) for video in videos]}
        return {name: miss_rate_curve(list(zip(one, truths, strict=True)), self._labels) for name, one in sides.items()}

    def _track(self, model: SceneModel | None, video: InputVideo) -> list[Track]:
        """The pre-labels, labelled with the numbers of their classes."""
        analysis = self._rescored(model, video).above(self._query.confidence)
        return find_tracks(analysis, {kind: str(kind) for kind in self._labels}, self._data.roles.model.score_threshold)

    def _rescored(self, model: SceneModel | None, video: InputVideo) -> Analysis:
        analysed = self._at(video, bool(model and model.modest))
        return model.applied(analysed.analysis, analysed.features) if model else analysed.analysis

    def _view_of(self, video: InputVideo) -> Floats:
        return view_of(video.path, self._analysed(video, False).analysis.video)

    def _views(self, videos: Videos) -> Floats:
        return np.array([self._view(video) for video in videos])

    def _serving(self, model: SceneModel | None, video: InputVideo) -> SceneModel | None:
        return model if model and video not in self._unreadable and model.serves(self._view(video)) else None

    def _similar(self, video: InputVideo, others: Videos) -> Videos:
        return [other for other in others if similar_footage(self._view(other)[None], self._view(video)).all()]

    def _readable(self) -> Videos:
        """A video that cannot be read is left out, with a note."""
        for video in self._data.targets:
            try:
                self._at(video, True)
            except PacerError as error:
                self._unreadable[video] = f"{video.name} is left out: {error}"
        if not (videos := [video for video in self._data.targets if video not in self._unreadable]):
            raise PacerError("; ".join(self._unreadable.values()))
        self._data.notes.extend(self._unreadable.values())
        return videos

    def _at(self, video: InputVideo, modest: bool) -> AnalysedVideo:
        """At the full or the smaller input size. Both give the same object, unless the video is small."""
        size, size_wh = self._query.size, self._analysed(video, False).analysis.video.size_wh
        return self._analysed(video, modest and modest_size(size, size_wh) < size)

    def _prefers_small_input(self, videos: Videos) -> bool:
        def confidence(video: AnalysedVideo) -> float:
            return float(np.sum(video.analysis.above(self._params.confident_score).detections.scores ** 2))

        pairs = [(self._at(video, False), self._at(video, True)) for video in videos]
        sums = [(confidence(one), confidence(other)) for one, other in pairs if one is not other]
        large, small = np.reshape(sums, (-1, 2)).sum(axis=0)
        return bool(small > self._params.small_input_share * large and small != large)

    def _analyse(self, video: InputVideo, modest: bool) -> AnalysedVideo:
        analysis = self._pipeline.candidates(video.path, self._data.roles, self._watch(video.name), self._live, modest)
        same = (other.labelled for other in self._params.trusted if other.path.samefile(video.path))
        labelled = video.labelled or next(same, None)
        truth = self._truth(labelled, analysis) if labelled else None
        analysis = analysis.part(self._stretches.setdefault(video, self._busiest(analysis, truth)))
        return AnalysedVideo(analysis, truth and truth.on(analysis.covered))

    def _busiest(self, analysis: Analysis, truth: GroundTruth | None) -> slice:
        """The stretch of samples with the most labelled frames, or else with the most confident detections."""
        count, confident = len(analysis.frames), analysis.above(self._params.confident_score)
        worth = truth.frames[analysis.frames] if truth else np.bincount(confident.samples, minlength=count)
        sums, length = np.append(0, np.cumsum(worth)), min(count, self._params.max_samples)
        start = int(np.argmax(sums[length:] - sums[:-length]))
        return slice(start, start + length)

    def _truth(self, labelled: Annotation, analysis: Analysis) -> GroundTruth | None:
        """Only on the frames with a box of a proposed class: people label parts of a video, and the rest is unknown."""
        tracks = (replace(one, label=self._class_of(one.label)) if is_target(one) else one for one in labelled.tracks)
        annotation = replace(labelled, tracks=tuple(tracks))
        frames = annotation.boxed_frames(track for track in annotation.targets if track.label)
        return GroundTruth(annotation, frames) if frames[analysis.frames].sum() >= self._params.min_labelled else None

    def _class_of(self, label: str | None) -> str | None:
        text = (label or "").casefold()
        kinds = [kind for kind, own in self._labels.items() if own and own.casefold() == text]
        named = [kind for kind in self._labels if self._names[kind].casefold() == text]
        people = [kind for kind in self._labels if is_person(self._names[kind]) and shows_person(label)]
        return next(map(str, kinds + named + people), None)
