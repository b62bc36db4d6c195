"""Learning which tracks a project does not want, and telling what the filter holds back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from label_configs.roles import read_roles
from ml_backend.learning.unwanted.examples import ExampleReader
from ml_backend.learning.unwanted.filter import Filter
from ml_backend.learning.unwanted.fitting import PARAMS, Examples, FittedFilter, fit_filter
from ml_backend.learning.versions import verdict
from ml_backend.models.store import Kind, ModelStore, ProjectKey, State, Trial
from ml_backend.prelabel.delivery import Delivery
from ml_backend.prelabel.prelabeller import Prelabeller
from ml_backend.runtime.cache import digest, in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.task_ref import TaskRef
from ml_backend.wiring import make_prelabeller
from tracks.errors import PacerError

_MOST_TASKS = 200
_STAMP = "id,created_at,updated_at,annotators"


@dataclass(frozen=True)
class Bar:
    """What a new filter must do. Each adoption pre-labels all untouched tasks again."""

    caution: float
    tracks: int
    """That it judges better than the live one."""
    gain: float
    """The unwanted boxes that it removes beyond the live one, as a share of all boxes."""


ASKED, UNASKED = Bar(1, 1, 0.0), Bar(20, 5, 0.05)


@dataclass
class Outcome:
    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    adopted: bool = False


def latest_work(studio: Studio, project: int) -> list[Json]:
    """One request, however large the project. It changes whenever there is something new to learn from."""
    return studio.last_submitted(project, _MOST_TASKS, _STAMP)


def is_paused(shelf: ModelStore) -> bool:
    """After a rollback the same work would only give the same filter again, so a person must ask for the next."""
    states = [each.state for each in shelf.versions() if each.kind == Kind.FILTER and each.state != State.REJECTED]
    return states[-1:] == [State.WITHDRAWN]


def filter_project(
    settings: Settings,
    project: int,
    bar: Bar = ASKED,
    show: Callable[[float, int], None] = lambda done, total: None,
    prelabeller: Prelabeller | None = None,
) -> Outcome:
    delivery = Delivery(settings, prelabeller or make_prelabeller(settings))
    found, embedder = _video_project(delivery.studio, project), delivery.models.embedder_digest
    shelf = ModelStore(settings, ProjectKey.of(found))
    with shelf.learning(Kind.FILTER):
        reader, model = ExampleReader(settings, delivery, found), shelf.live().filter
        live, tasks = Filter.load(model.file(), embedder) if model else Filter(), latest_work(delivery.studio, project)
        examples = reader.read(tasks, show)
        # Such work may be partial, so it counts only when a person asks and no review says more.
        if bar is ASKED and (examples is None or examples.wanted.all()):
            examples = reader.compare(tasks, show) or examples
        outcome = Outcome(faults=list(reader.faults.values()))
        if reader.compared:
            outcome.lines.append(
                f"Tasks whose work did not start from pre-labels: {reader.compared}. There, on frames that hold a box,"
                " Pacer's other tracks count as deleted."
            )
        if examples is None:
            outcome.lines.append(
                "Nothing to learn: no track was deleted or left out on a frame that holds a submitted box"
                f" (submitted tasks: {len(tasks)})."
            )
        else:
            outcome.lines.append(f"Tracks kept: {examples.wanted.sum()}. Deleted: {(~examples.wanted).sum()}.")
            fitted = fit_filter(examples, live, bar.caution)
            trial = _trial(examples, live, fitted, bar)
            if trial.better and (bar is ASKED or not is_paused(shelf)):
                version = shelf.offer(Kind.FILTER, fitted.filter.to_bytes(embedder), trial, digest(tasks))
                outcome.adopted = True
                outcome.lines.append(f"Adopted {version.name}: {verdict(version)}.")
                outcome.lines.append(
                    f"It holds back {fitted.filter}. Other views than the reviewed ones keep all their tracks."
                    f" `pacer rollback {project}` undoes this."
                )
                return outcome
            outcome.lines.append(
                f"No new filter: none removes more of the deleted boxes, beyond chance, and keeps"
                f" {PARAMS.min_recall:.0%} of the others. Submit more tasks, and ask again."
            )
        if model:
            outcome.lines.append(f"{model.name} stays, and holds back {live}.")
        return outcome


def held_back(settings: Settings, project: int, task: int, prelabeller: Prelabeller | None = None) -> list[str]:
    """A line for each track that the live filter keeps out of a task's pre-labels."""
    delivery = Delivery(settings, prelabeller or make_prelabeller(settings))
    found = _video_project(delivery.studio, project)
    if not (stored := delivery.studio.task(project, task)):
        raise PacerError(f"project {project} has no task {task}")
    orders = TaskRef.of(project, stored, read_roles(found["label_config"])).views
    learnt, lines = ModelStore(settings, ProjectKey.of(found)).live(), []
    for order in orders:
        with in_use(delivery.fetch(order)) as path:
            shown, held = delivery.prelabeller.sift(path, order.roles, learnt=learnt)
        for track, rule in held.items():
            first, last = shown.video.times[track.keyframes.frames[[0, -1]]]
            place = f" in {order.roles.media}" if len(orders) > 1 else ""
            lines.append(f"{track.who}{place}, {first:.1f} to {last:.1f} s: {rule}")
    return lines


def _video_project(studio: Studio, project: int) -> Json:
    found = studio.brief(project)
    if not read_roles(found["label_config"]).is_video:
        raise PacerError(f"project {project} has images, and the filter learns only from tracks in videos")
    return found


def _trial(examples: Examples, live: Filter, fitted: FittedFilter, bar: Bar) -> Trial:
    before, after = live.holds(examples.features), fitted.held
    data = f"{len(examples)} tracks, each left out of training"
    if examples.kept(before) < PARAMS.min_recall:
        freed = (before & ~after & examples.wanted).sum()
        # Only what people took the trouble to bring back can show this, so less of it is needed.
        return Trial(
            "wanted boxes kept", data, examples.kept(before), examples.kept(after), bool(freed >= bar.tracks // 2)
        )
    caught = after & ~before & ~examples.wanted
    better = caught.sum() >= bar.tracks and examples.seconds[caught].sum() > bar.gain * examples.seconds.sum()
    data += f", keeping {examples.kept(after):.1%} of the wanted boxes"
    return Trial("unwanted boxes removed", data, examples.removed(before), examples.removed(after), bool(better))
