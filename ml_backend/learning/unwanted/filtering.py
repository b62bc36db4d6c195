"""Learning which tracks a project does not want, and telling what the filter holds back."""

from dataclasses import dataclass

from ml_backend.learning.project import LearningProject
from ml_backend.learning.scene.model import SceneModel
from ml_backend.learning.unwanted.examples import ExampleReader, Forgotten, Progress
from ml_backend.learning.unwanted.filter import Filter
from ml_backend.learning.unwanted.fitting import PARAMS, Examples, FittedFilter, fit_filter
from ml_backend.learning.versions import verdict
from ml_backend.models.registry import ModelRegistry
from ml_backend.models.store import Kind, LiveModels, ModelStore, State, Trial
from ml_backend.runtime.cache import digest
from ml_backend.runtime.files import in_use
from ml_backend.runtime.settings import Settings
from ml_backend.vision.pipeline import TrackingPipeline
from tracks.errors import PacerError

MAX_TASKS = 200


@dataclass(frozen=True)
class AdoptionParams:
    """What a new filter must do. Lowering them costs time: each adoption pre-labels all untouched tasks again."""

    caution: float
    """Divides each cue's significance level."""
    min_tracks: int
    """That it judges better than the live one."""
    min_gain: float
    """The unwanted boxes that it removes beyond the live one, as a share of all boxes."""


ASKED, UNASKED = AdoptionParams(1, 1, 0.0), AdoptionParams(20, 5, 0.05)
"""For `pacer filter`, and for the server, which tests again after each submission."""


@dataclass(frozen=True)
class Outcome:
    lines: list[str]
    faults: list[str]
    adopted: bool = False


def is_paused(store: ModelStore) -> bool:
    """After a rollback the same work would only give the same filter again, so a person must ask for the next."""
    states = [each.state for each in store.versions() if each.kind == Kind.FILTER and each.state != State.REJECTED]
    return states[-1:] == [State.WITHDRAWN]


def filter_project(
    pipeline: TrackingPipeline[SceneModel],
    number: int,
    forgotten: Forgotten,
    params: AdoptionParams = ASKED,
    show: Progress = lambda done, total: None,
) -> Outcome:
    project = _video_project(pipeline.models.settings, number)
    with project.store.learning(Kind.FILTER):
        reader, live = ExampleReader(project, pipeline, forgotten), project.store.live()
        old, revisions = _live_filter(live, pipeline.models), project.revisions(MAX_TASKS)
        examples = reader.read(revisions, show)
        # Such work may be partial, so it counts only when a person asks and no review says more.
        if params is ASKED and (examples is None or examples.wanted.all()):
            examples = reader.compare(revisions, show) or examples
        lines, faults = [], list(reader.faults.values())
        if reader.compared:
            lines.append(
                f"Tasks whose work did not start from pre-labels: {reader.compared}. There, on frames that hold a box,"
                " Pacer's other tracks count as deleted."
            )
        if examples is None:
            lines.append(
                "Nothing to learn: no track was deleted or left out on a frame that holds a submitted box"
                f" (submitted tasks: {len(revisions)})."
            )
        else:
            lines.append(f"Tracks kept: {examples.wanted.sum()}. Deleted: {(~examples.wanted).sum()}.")
            fitted = fit_filter(examples, old, params.caution)
            trial = _trial(examples, old, fitted, params)
            if trial.better and (params is ASKED or not is_paused(project.store)):
                content = fitted.filter.to_bytes(pipeline.models.embedder_digest)
                version = project.store.offer(Kind.FILTER, content, trial, digest(revisions))
                scope = (
                    f"It holds back {fitted.filter}. Other views than the reviewed ones keep all their tracks."
                    f" `pacer rollback {number}` undoes this."
                )
                return Outcome([*lines, f"Adopted {version.name}: {verdict(version)}.", scope], faults, adopted=True)
            lines.append(
                "No new filter: none removes more of the deleted boxes, beyond chance, and keeps"
                f" {PARAMS.min_recall:.0%} of the others. Submit more tasks, and ask again."
            )
        if live.filter:
            lines.append(f"{live.filter.name} stays, and holds back {old}.")
        return Outcome(lines, faults)


def held_back(pipeline: TrackingPipeline[SceneModel], number: int, task_id: int) -> list[str]:
    """A line for each track that the live filter keeps out of a task's pre-labels."""
    project = _video_project(pipeline.models.settings, number)
    if not (task := project.task(task_id)):
        raise PacerError(f"project {number} has no task {task_id}")
    live, views, lines = project.store.live(), project.views(task), []
    for view in views:
        with in_use(project.fetch(task, view)) as path:
            found, analysis = pipeline.track(path, view, live=live)
            held = _live_filter(live, pipeline.models).held(found.tracks, analysis, path)
        for track, rule in held.items():
            first, last = found.video.times[track.keyframes.frames[[0, -1]]]
            place = f" in {view.media}" if len(views) > 1 else ""
            lines.append(f"{track.who}{place}, {first:.1f} to {last:.1f} s: {rule}")
    return lines


def _live_filter(live: LiveModels, models: ModelRegistry) -> Filter:
    return Filter.load(live.filter.file(), models.embedder_digest) if live.filter else Filter()


def _video_project(settings: Settings, number: int) -> LearningProject:
    if not (project := LearningProject.of(settings, number)).roles.is_video:
        raise PacerError(f"project {number} has images, and the filter learns only from tracks in videos")
    return project


def _trial(examples: Examples, live: Filter, fitted: FittedFilter, params: AdoptionParams) -> Trial:
    before, after = live.holds(examples.features), fitted.held
    data = f"{len(examples)} tracks, each left out of training"
    if examples.kept(before) < PARAMS.min_recall:
        # Only what people took the trouble to bring back can show this, so less of it is needed.
        better = (before & ~after & examples.wanted).sum() >= params.min_tracks // 2
        return Trial("wanted boxes kept", data, examples.kept(before), examples.kept(after), bool(better))
    caught = after & ~before & ~examples.wanted
    better = caught.sum() >= params.min_tracks and examples.seconds @ caught > params.min_gain * examples.seconds.sum()
    data += f", keeping {examples.kept(after):.1%} of the wanted boxes"
    return Trial("unwanted boxes removed", data, examples.removed(before), examples.removed(after), bool(better))
