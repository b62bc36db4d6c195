"""Training examples for the filter: the tracks that people kept and deleted, cached for each revision of a task."""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from importers.label_studio.choice import submitted_work
from importers.label_studio.press import Region, regions
from label_configs.roles import Roles
from ml_backend.learning.project import LearningProject
from ml_backend.learning.scene.model import SceneModel
from ml_backend.learning.unwanted.filter import TrackFeatures, track_features
from ml_backend.learning.unwanted.fitting import Examples
from ml_backend.models.store import Kind, ModelStore, ProjectKey
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json
from ml_backend.studio.reader import skipping_faults
from ml_backend.studio.task_ref import is_pacers
from ml_backend.vision.pipeline import TrackingPipeline
from ml_backend.vision.track_matching import MATCH_FPS, SampledBoxes, match_boxes, unmatched_tracks
from ml_backend.vision.views import view_of
from tracks.annotation import IGNORE, Annotation, is_label
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, intersections
from tracks.errors import writing_to
from tracks.track import Keyframes, Track
from tracks.video import Video

FORMAT = 3
_MAX_TRACKS = 3000
_FOLDER = "examples"
_NO_FEATURES = TrackFeatures(np.zeros(0, str), *[np.zeros((0, 0))] * 3)
_EMPTY = Examples(_NO_FEATURES, np.zeros(0, bool), np.zeros(0), np.zeros(0, int))

Forgotten = Callable[[Settings, Json, int, Sequence[Track]], set[str]]
"""Takes a project, a task's id and its tracks, and gives the ids of the regions that show someone who was forgotten."""
Progress = Callable[[float, int], None]
"""Takes the tasks done, and their number."""


@dataclass(frozen=True)
class ReviewParams:
    kept_share: float = 0.3
    kept_seconds: float = 2.0
    """A track is wanted if either much of it stays. Raising them counts more trimmed tracks as deleted."""
    deleted_seconds: float = 0.3
    """A shorter deleted track is no example."""
    gave_up_alpha: float = 0.02
    """A final run of deletions that is less likely than this is taken for unfinished work."""


_PARAMS = ReviewParams()


@dataclass(frozen=True, eq=False)
class Review:
    """Tracks, each cut to the reviewed part of the video."""

    tracks: list[Track]
    wanted: Bools
    seconds: Floats
    """For how long each was kept if it is wanted, else for how long it was deleted."""


def review(proposed: Sequence[Track], submitted: Annotation) -> Review:
    """`proposed` is what the annotator was shown. People merge, split, trim and redraw, so box overlap decides.
    Submitted tracks that no proposed one explains are wanted too."""
    video, targets = submitted.video, submitted.targets
    samples = video.sample(MATCH_FPS)
    if not len(frames := samples[submitted.boxed_frames(targets)[samples]]):
        return Review([], np.zeros(0, dtype=bool), np.zeros(0))
    step = video.frame_count / video.fps / len(samples)
    ignored = [track for track in submitted.tracks if is_label(track.label, IGNORE)]
    ours, theirs, ignore_regions = (SampledBoxes.of(tracks, frames) for tracks in (proposed, targets, ignored))
    matched, overlapping, explained = match_boxes(ours, theirs)
    shown, kept, unclear = (
        np.bincount(ours.tracks, mask, len(proposed)) * step
        for mask in (None, matched, overlapping | _inside(ours, ignore_regions))
    )
    wanted = (kept > 0) & (kept >= np.minimum(_PARAMS.kept_share * shown, _PARAMS.kept_seconds))
    # A second box on a kept target is deleted too, and is just like the first.
    deleted = ~wanted & (unclear < shown / 2) & (shown >= _PARAMS.deleted_seconds)
    deleted &= ~_after_giving_up(np.array([track.keyframes.frames[0] for track in proposed]), wanted, deleted)
    whole, added = (np.bincount(theirs.tracks, mask, len(targets)) * step for mask in (None, ~explained))

    tracks, judged = [*proposed, *targets], np.flatnonzero(np.append(wanted | deleted, added > whole / 2))
    return Review(
        [_cut(tracks[row], frames[0], frames[-1], video) for row in judged],
        np.append(wanted, np.ones(len(targets), dtype=bool))[judged],
        np.append(np.where(wanted, kept, shown - kept), added)[judged],
    )


def shown_prelabels(predictions: Sequence[Json], work: Json, view: Roles) -> list[Json]:
    """The results that the annotation `work` started from: those of the labels of which some proposed keyframe is
    still in it, since late pre-labels are fetched label by label. Of several predictions that fit, the one that Label
    Studio names, else the shortest: what a filter held back, nobody deleted."""
    saved, fitting = regions(view.own(work["result"]), view), []
    for prediction in sorted(predictions, key=lambda one: len(one["result"])):
        proposed = regions(view.own(prediction["result"]), view).values()
        labels = {region.label for region in proposed if _shares_keyframe(region, saved.get(region.id))}
        if shown := [dict(result) for region in proposed if region.label in labels for result in region.results]:
            if prediction["id"] == work.get("parent_prediction"):
                return shown
            fitting.append(shown)
    return next(iter(fitting), [])


def _shares_keyframe(proposed: Region, saved: Region | None) -> bool:
    return bool(saved and proposed.sequence and np.isin(proposed.stamps, saved.stamps).any())


def _inside(boxes: SampledBoxes, areas_to_ignore: SampledBoxes) -> Bools:
    shared = np.zeros(len(boxes.tracks))
    for rows, columns in boxes.shared_frames(areas_to_ignore.samples):
        shared[rows] = intersections(boxes.xyxy[rows, None], areas_to_ignore.xyxy[columns]).max(axis=1)
    return shared > areas(boxes.xyxy) / 2


def _after_giving_up(starts: Ints, wanted: Bools, deleted: Bools) -> Bools:
    """One who stops halfway may delete all tracks that start later, and leave the earlier ones whole."""
    late = starts > starts[wanted].max(initial=0)
    deletion_rate = ((deleted & ~late).sum() + 1) / (((deleted | wanted) & ~late).sum() + 2)
    return late & (deletion_rate ** (deleted & late).sum() < _PARAMS.gave_up_alpha)


def _cut(track: Track, first: int, last: int, video: Video) -> Track:
    frames = track.keyframes.visible_frames(video.frame_count)
    frames = frames[(frames >= first) & (frames <= last)]
    return replace(track, keyframes=Keyframes.on_frames(frames, track.keyframes.boxes(frames)))


def drop_examples(settings: Settings, project: Json) -> None:
    """They hold embeddings. When they are made again, those of forgotten people are left out."""
    store = ModelStore(settings, ProjectKey.of(project))
    with store.learning(Kind.FILTER), suppress(FileNotFoundError):
        shutil.rmtree(store.folder / _FOLDER)


class ExampleReader:
    """Hold the store's lock for learning a filter. Analysis is put off until there is a filter or a deleted track."""

    def __init__(self, project: LearningProject, pipeline: TrackingPipeline[SceneModel], forgotten: Forgotten) -> None:
        self._project, self._pipeline = project, pipeline
        self._forgotten = partial(forgotten, project.settings, project.record)
        self._folder, self._live = project.store.folder / _FOLDER, project.store.live()
        self.faults: dict[int, str] = {}
        self.compared = 0
        """The number of tasks that `compare` learnt from."""

    def read(self, revisions: Mapping[int, str], show: Progress) -> Examples | None:
        """From reviewed pre-labels, the newest task first. None while analysis is put off."""
        recipe = (FORMAT, self._pipeline.models.embedder_digest, self._project.roles.labels)
        files = {number: self._folder / digest(revision, recipe) for number, revision in revisions.items()}
        self._folder.mkdir(parents=True, exist_ok=True)
        for stale in set(self._folder.iterdir()) - set(files.values()):
            stale.unlink()
        found = {number: part for number, file in files.items() if (part := _load(file)) is not None}
        # An empty file marks a task that was put off. The second round reads it if the first found a deletion.
        for place, (number, file) in enumerate([*files.items()] * 2):
            needed = self._needs_analysis(found.values())
            if number not in found and (needed or not file.exists()):
                show(min(place, len(files)), len(files))
                part = self._of_task(number, partial(self._reviewed, needed=needed))
                if number not in self.faults:
                    _save(file, part, number)
                if part is not None:
                    found[number] = part
        parts = [found[number] for number in files if len(found.get(number, ()))]
        if not (parts and self._needs_analysis(parts)):
            return None
        return Examples.joined(parts[: np.searchsorted(np.cumsum(list(map(len, parts))), _MAX_TRACKS) + 1])

    def compare(self, revisions: Mapping[int, str], show: Progress) -> Examples | None:
        """Like `read`, but work that did not start from pre-labels deletes what Pacer would have proposed beside it.
        None if that is nothing."""
        parts: list[Examples] = []
        for place, number in enumerate(revisions):
            if sum(map(len, parts)) < _MAX_TRACKS:
                show(place, len(revisions))
                parts += filter(None, [self._of_task(number, self._compared)])
        if all(part.wanted.all() for part in parts):
            return None
        self.compared = len(parts)
        own, reviewed = Examples.joined(parts), self.read(revisions, show)
        return Examples.joined([own, reviewed[~np.isin(reviewed.tasks, own.tasks)]]) if reviewed else own

    def _needs_analysis(self, parts: Iterable[Examples]) -> bool:
        return bool(self._live.filter or self.compared) or any(not part.wanted.all() for part in parts)

    def _of_task(self, number: int, of_view: Callable[[Json, Roles, Json], Examples | None]) -> Examples | None:
        """None if put off. A task that cannot be read counts as empty, and is read again next time."""
        with skipping_faults(f"task {number}", partial(self.faults.__setitem__, number)):
            if (task := self._project.task(number)) and (work := submitted_work(task)) and work["result"]:
                task["predictions"] = list(filter(is_pacers, task["predictions"]))
                parts = [of_view(task, view, work) for view in self._project.views(task)]
                if found := [part for part in parts if part]:
                    return Examples.joined(found)
                return None if None in parts else _EMPTY
        return _EMPTY

    def _reviewed(self, task: Json, view: Roles, work: Json, needed: bool) -> Examples | None:
        if not task["predictions"]:  # Then the video has not been analysed either.
            return _EMPTY
        if not (shown := shown_prelabels(task["predictions"], work, view)) and not needed:
            return None
        with self._project.opened(task, view, work["result"]) as (path, submitted):
            judged = review(self._project.annotation(task, view, shown, path).targets if shown else (), submitted)
            return self._examples(task, view, path, submitted, judged) if needed or not judged.wanted.all() else None

    def _compared(self, task: Json, view: Roles, work: Json) -> Examples | None:
        """Only of the labels that the work uses."""
        if shown_prelabels(task["predictions"], work, view):
            return None
        with self._project.opened(task, view, work["result"]) as (path, submitted):
            if not (used := {track.label for track in self._as_proposed(submitted.targets, view)} & self._labels(view)):
                return None
            found, _ = self._pipeline.track(path, view, live=self._live)
            judged = review([track for track in found.tracks if track.label in used], submitted)
            return self._examples(task, view, path, submitted, judged)

    def _examples(self, task: Json, view: Roles, path: Path, submitted: Annotation, judged: Review) -> Examples:
        analysis = self._pipeline.analyse(path, view, live=self._live)
        features = track_features(self._as_proposed(judged.tracks, view), analysis, view_of(path, analysis.video))
        ids = self._forgotten(task["id"], submitted.tracks)
        if forgotten := [track for track in submitted.tracks if track.id in ids]:
            others = unmatched_tracks(judged.tracks, forgotten, submitted.video)
            rows = [row for row, track in enumerate(judged.tracks) if track not in others or track.id in ids]
            features.embeddings[rows] = np.nan
        return Examples(features, judged.wanted, judged.seconds, np.full(len(features), task["id"]))

    def _labels(self, view: Roles) -> set[str | None]:
        return set(self._pipeline.models.match(view, self._live).labels.values())

    def _as_proposed(self, tracks: Iterable[Track], view: Roles) -> list[Track]:
        """People who are proposed without a label get one from whoever draws them."""
        labels = self._labels(view)
        return [track if track.label in labels else replace(track, label=None) for track in tracks]


def _save(file: Path, part: Examples | None, task: int) -> None:
    with writing_to(file.parent), file.open("wb") as opened:
        if part is not None:
            np.savez_compressed(opened, **vars(part.features), wanted=part.wanted, seconds=part.seconds, task=task)


def _load(file: Path) -> Examples | None:
    try:
        with np.load(file) as stored:
            features = TrackFeatures(*(stored[name] for name in vars(_NO_FEATURES)))
            return Examples(features, stored["wanted"], stored["seconds"], np.full(len(features), stored["task"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
