"""A project as a source of training data: its most useful submitted tasks, and the store of its learnt models."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Self

from importers.label_studio.choice import submitted_work
from label_configs.roles import Roles, read_roles
from ml_backend.models.store import ModelStore, ProjectKey
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio
from ml_backend.studio.reader import ProjectReader


class LearningProject(ProjectReader):
    def __init__(self, settings: Settings, studio: Studio, project: int, roles: Roles) -> None:
        super().__init__(settings, studio, project, roles)
        self.settings, self.record = settings, studio.brief(project)
        self.key = ProjectKey.of(self.record)
        self.store = ModelStore(settings, self.key)

    @classmethod
    def of(cls, settings: Settings, project: int) -> Self:
        """Of videos or of images."""
        studio = Studio(settings)
        return cls(settings, studio, project, read_roles(studio.brief(project)["label_config"]))


@dataclass(frozen=True, eq=False)
class Submission:
    """The one annotation of a task that counts."""

    task: Json
    """Without its annotations and predictions."""
    results: Sequence[Json]
    saved: str
    """When, in a form that sorts."""

    @cached_property
    def labels(self) -> set[str]:
        values = (result.get("value") for result in self.results if isinstance(result, dict))
        lists = (one.get(key) for one in values if isinstance(one, dict) for key in ("labels", "rectanglelabels"))
        return {str(label) for listed in lists if isinstance(listed, list) for label in listed}


def newest_submissions(tasks: Iterable[Json], most: int) -> tuple[list[Submission], dict[str, str]]:
    """At most so many, oldest first; and when each label was first used. Memory does not grow with the tasks."""
    kept: list[Submission] = []
    first_use: dict[str, str] = {}
    for task in tasks:
        if work := submitted_work(task):
            lean = {key: task.get(key) for key in ("id", "data", "meta", "created_at")}
            kept.append(one := Submission(lean, work.get("result") or [], work["updated_at"]))
            first_use |= {label: min(one.saved, first_use.get(label, one.saved)) for label in one.labels}
        if len(kept) > 2 * most:
            kept = _round_robin(kept, most)
    return _round_robin(kept, most), first_use


def _round_robin(submissions: list[Submission], most: int) -> list[Submission]:
    """The labels take turns to pick their newest, so that a rare one keeps its tasks however old they are."""
    by_age, by_label = sorted(submissions, key=lambda one: (one.saved, one.task["id"])), defaultdict(list)
    for one in reversed(by_age):
        for label in sorted(one.labels) or [""]:
            by_label[label].append(one)
    picked = set(list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_label.values())))))[:most])
    return [one for one in by_age if one in picked]
