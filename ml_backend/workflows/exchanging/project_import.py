"""Adding imported annotations to a project: to the task that has their video, or to a new one."""

import filecmp
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from exporters.label_studio import imported_annotation, rate_data, results, skipped_pictures
from exporters.label_studio_spans import all_spans
from importers.label_studio_tasks import Task, named_tasks
from importers.sources import Source
from label_configs.behaviours import missing_span_labels, with_span_labels
from label_configs.classes import match_classes
from label_configs.roles import Roles, read_roles
from ml_backend.settings import Settings
from ml_backend.studio.client import Studio
from ml_backend.studio.media import Media
from ml_backend.workflows.setting_up.projects import media_data
from tracks.annotation import IGNORE, POINT, Annotation, is_label
from tracks.errors import PacerError
from tracks.meta import task_meta
from tracks.names import video_name
from tracks.transcode import playable
from tracks.video import probe


@dataclass(frozen=True)
class _Placed:
    annotation: Annotation
    """On the video that the editor will show."""
    task: Task | None = None
    file: Path | None = None
    address: str | None = None


def video_roles(studio: Studio, project: int) -> Roles:
    roles = read_roles(studio.project(project)["label_config"])
    if not roles.is_video:
        raise PacerError(f"project {project} labels images, and tracks need a video project")
    return roles


def fetch_video(media: Media, task: Task) -> Path:
    if not task.address:
        raise PacerError("its data has no video")
    return media.fetch(task.address, task.id, task.stored["created_at"])


class Destination:
    def __init__(self, settings: Settings, project: int) -> None:
        self._settings, self._project = settings, project
        self._studio = Studio(settings)
        self._media = Media(settings, self._studio.session)
        self._roles = video_roles(self._studio, project)
        stored = list(self._studio.tasks(project, full=False))
        self._tasks = [task for task in named_tasks(stored, self._roles) if task.address]
        self._fetched: dict[Path, Task] = {}
        self.page = self._studio.project_page(project)

    def video_named(self, name: str) -> Path | None:
        if len(namesakes := self._namesakes(name)) > 1:
            ids = ", ".join(str(task.id) for task in namesakes)
            raise PacerError(f"tasks {ids} all have a video named {name}; give the right one with --video")
        task = next(iter(namesakes or [task for task in self._tasks if task.name == name]), None)
        return self._fetch(task) if task else None

    def add(self, sources: Sequence[Source]) -> list[str]:
        """Nothing is written until every sequence has its place. Saved annotations are never changed."""
        notes = []
        with tempfile.TemporaryDirectory(prefix="pacer-") as scratch:
            places = [self._place(one, Path(scratch, str(n)), len(sources)) for n, one in enumerate(sources)]
            notes += self._make_room([span.label for placed in places for span in all_spans(placed.annotation)])
            for placed in places:
                notes += [f"{placed.annotation.name}: {note}" for note in self._write(placed)]
        return notes

    def _make_room(self, span_labels: Sequence[str]) -> list[str]:
        """The editor drops a span whose label the config lacks, and the next submit would lose it."""
        config = self._studio.label_config(self._project) if span_labels else ""
        if not config or not ((missing := missing_span_labels(config, span_labels)) or not self._roles.who):
            return []
        self._studio.update_project(self._project, label_config=(config := with_span_labels(config, missing)))
        self._roles = read_roles(config)
        return [f"the project's config now has what these spans need: {', '.join(missing) or 'the tag who'}"]

    def _namesakes(self, name: str) -> list[Task]:
        return [task for task in self._tasks if video_name(task.address or "").casefold() == name.casefold()]

    def _fetch(self, task: Task) -> Path:
        file = fetch_video(self._media, task)
        self._fetched[file] = task
        return file

    def _place(self, source: Source, scratch: Path, sequence_count: int) -> _Placed:
        annotation, file = source.annotation, source.video_file
        if file in self._fetched:
            return _Placed(annotation, self._fetched[file])
        if file:
            shown = playable(file, scratch)
            # Cameras give their files the same names, so the bytes decide. An upload's spaces become underscores.
            names = dict.fromkeys([file.stem, file.stem.replace(" ", "_")])
            namesakes = (task for name in names for task in self._namesakes(name))
            task = next((task for task in namesakes if filecmp.cmp(self._fetch(task), shown, shallow=False)), None)
            return _Placed(replace(annotation, video=probe(shown)), task, shown)
        if source.address and "://" in source.address:
            return _Placed(annotation, address=source.address)
        if sequence_count == len(self._tasks) == 1:
            video = probe(self._fetch(self._tasks[0]))
            if video.size_wh == annotation.video.size_wh and video.frame_count >= annotation.video.frame_count:
                return _Placed(replace(annotation, video=video), self._tasks[0])
        raise PacerError(f"no task of project {self._project} has a video named {annotation.name}; give --video FILE")

    def _write(self, placed: _Placed) -> list[str]:
        roles, task, video = self._roles, placed.task, placed.annotation.video
        rate = rate_data(roles, video)
        if task:
            data = task.stored["data"]
            if rate.keys() - data.keys() and self._is_untouched(task):
                self._studio.set_task_data(task.id, data := data | rate)
        elif placed.file:
            data = media_data(self._settings, self._studio, self._project, roles, placed.file)
        else:
            data = {roles.data_key: placed.address, **rate}

        annotation, notes = _in_project_labels(placed.annotation, roles)
        if (editor_rate := roles.editor_rate(data)) < 0.99 * video.fps:
            notes.append(
                f"the project steps {editor_rate:g} frames a second through a video of {video.fps:g}, so boxes on the "
                'pictures between will be interpolated; frameRate="$fps" in the config keeps them all'
            )
        else:
            notes += skipped_pictures(annotation, editor_rate)
        written = results(annotation, roles, editor_rate)
        if task:
            self._studio.add_annotation(task.id, imported_annotation(written))
            others = task.stored["total_annotations"]
            notes.append(f"added to task {task.id}" + (f", beside the annotations it had ({others})" if others else ""))
        else:
            made = {"data": data, "annotations": [imported_annotation(written)]}
            # A video that was not seen is known only by the numbers that the user gave.
            meta = {"meta": task_meta(annotation.name, video)} if placed.file else {}
            self._studio.import_tasks(self._project, [made | meta])
        return notes + written.notes

    def _is_untouched(self, task: Task) -> bool:
        """A new frame rate would move the keyframes that a task already has."""
        full = self._studio.task(self._project, task.id, full=True) or {}
        return not any(full.get(key) for key in ("annotations", "predictions", "drafts", "draft_exists"))


def _in_project_labels(annotation: Annotation, roles: Roles) -> tuple[Annotation, list[str]]:
    """With `person` or `pedestrian` as the project's Person, say."""
    known = {label.value for label in roles.labels}
    foreign = Counter(track.label for track in annotation.tracks if track.label and track.label not in known)
    names = list(foreign)
    matched = {names[index]: label for index, label in match_classes(roles.labels, names).labels.items() if label}
    # A format without classes leaves no choice in a project that has one.
    if len(classes := [label for label in known if not is_label(label, POINT, IGNORE)]) == 1:
        matched[""] = classes[0]
    tracks = tuple(replace(track, label=matched.get(track.label or "", track.label)) for track in annotation.tracks)
    notes = [
        f"the project has no label {name}: its tracks show without one, and keep their class unless labelled ({count})"
        for name, count in foreign.items()
        if name not in matched
    ]
    return replace(annotation, tracks=tracks), notes
