"""Adding imported annotations to a project: to the task that has their video, or to a new one."""

import filecmp
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import itemgetter
from pathlib import Path

from exporters.label_studio.results import (
    Json,
    Results,
    all_spans,
    imported_annotation,
    rate_data,
    results,
    skipped_pictures,
)
from importers.label_studio.views import Task
from importers.sources import Hints, Source
from label_configs.classes import match_classes
from label_configs.editing import missing_span_labels, with_span_labels
from label_configs.layouts.meta import is_as_imported, task_meta, with_import
from label_configs.layouts.sequences import may_be_upload_of, video_name
from label_configs.roles import Roles, read_roles
from ml_backend.exchange.converting import Converted, highest_given
from ml_backend.exchange.reading import READERS, pick
from ml_backend.runtime.settings import Settings
from ml_backend.studio.reader import ProjectReader
from ml_backend.studio.uploads import media_data
from tracks.annotation import IGNORE, POINT, Annotation, is_label
from tracks.errors import PacerError, collecting, left_out
from tracks.transcode import playable
from tracks.video import probe


@dataclass(frozen=True)
class _Placement:
    """Where a sequence goes: to a task that has its video, or to a new one for a file or an address."""

    annotation: Annotation
    """On the video that the editor will show."""
    task: Task | None = None
    file: Path | None = None
    address: str | None = None


class _WouldHideError(PacerError):
    """An export would take the import in place of a person's work."""


def import_to_project(settings: Settings, format_name: str, path: Path, hints: Hints, project: int) -> Converted:
    read_format, importer = pick(READERS, format_name), _ProjectImporter(settings, project)
    read = read_format(path, replace(hints, project_video=importer.video_named))
    added, notes = importer.add(read.sources)
    return Converted.of(added, importer.page, read.notes + notes)


class _ProjectImporter:
    def __init__(self, settings: Settings, project: int) -> None:
        self._settings, self._project = settings, project
        self._reader = ProjectReader.of_videos(settings, project)
        self._studio, self._roles = self._reader.studio, self._reader.roles
        self._tasks = [task for task in self._reader.sequences() if task.address]
        self._fetched: dict[Path, Task] = {}
        self.page = self._studio.project_page(project)

    def video_named(self, name: str) -> Path | None:
        namesakes = self._tasks_named(name)
        exact = [task for task in namesakes if video_name(task.address or "").casefold() == name.casefold()]
        if len(namesakes := exact or namesakes) > 1:
            ids = ", ".join(str(task.id) for task in namesakes)
            raise PacerError(f"tasks {ids} all have a video named {name}; give the right one with --video")
        task = next(iter(namesakes or [task for task in self._tasks if task.name == name]), None)
        return self._fetch(task) if task else None

    def add(self, sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
        """Nothing is written until every sequence has its place. Saved annotations are never changed, nor hidden.

        Returns the sources that the project now holds, and notes.
        """
        notes, refused = [], set()
        with tempfile.TemporaryDirectory(prefix="pacer-") as scratch:
            places = [self._place(one, Path(scratch, str(n)), len(sources)) for n, one in enumerate(sources)]
            by_task: dict[int, list[_Placement]] = defaultdict(list)
            for placed in places:
                if placed.task:
                    _check_one_import_per_video(placed, by_task[placed.task.id])
                    by_task[placed.task.id].append(placed)
            notes += self._add_span_labels([span.label for placed in places for span in all_spans(placed.annotation)])
            for number, own in by_task.items():
                try:
                    notes += self._add_to_task(number, own)
                except _WouldHideError as error:
                    notes.append(left_out(error))
                    refused.add(number)
            for placed in places:
                notes += () if placed.task else self._add_as_task(placed)
        taken = [not (placed.task and placed.task.id in refused) for placed in places]
        return list(compress(sources, taken)), notes

    def _add_span_labels(self, span_labels: Sequence[str]) -> list[str]:
        """The editor drops a span whose label the config lacks, and the next submit would lose it."""
        config = self._studio.brief(self._project)["label_config"] if span_labels else ""
        if not config or not ((missing := missing_span_labels(config, span_labels)) or not self._roles.who):
            return []
        self._studio.update_project(self._project, label_config=(config := with_span_labels(config, missing)))
        self._roles = read_roles(config)
        return [f"the project's config now has what these spans need: {', '.join(missing) or 'the tag who'}"]

    def _tasks_named(self, name: str) -> list[Task]:
        return [task for task in self._tasks if may_be_upload_of(video_name(task.address or ""), name)]

    def _fetch(self, task: Task) -> Path:
        file = self._reader.fetch_sequence(task)
        self._fetched[file] = task
        return file

    def _task_with_file(self, name: str, file: Path) -> Task | None:
        """Cameras give their files the same names, so the bytes decide. A task whose video is gone holds none."""
        for task in self._tasks_named(name):
            with collecting([]):
                if filecmp.cmp(self._fetch(task), file, shallow=False):
                    return task
        return None

    def _place(self, source: Source, scratch: Path, sequence_count: int) -> _Placement:
        annotation, file = source.annotation, source.video_file
        if file in self._fetched:
            return _Placement(annotation, self._fetched[file])
        if file:
            task = self._task_with_file(file.stem, shown := file)
            if not task and (shown := playable(file, scratch)) != file:
                task = self._task_with_file(file.stem, shown)
            return _Placement(replace(annotation, video=probe(shown)), task, shown)
        if source.address and "://" in source.address:
            return _Placement(annotation, address=source.address)
        if sequence_count == len(self._tasks) == 1:
            video = probe(self._fetch(self._tasks[0]))
            if video.size_wh == annotation.video.size_wh and video.frame_count >= annotation.video.frame_count:
                return _Placement(replace(annotation, video=video), self._tasks[0])
        raise PacerError(f"no task of project {self._project} has a video named {annotation.name}; give --video FILE")

    def _add_as_task(self, placed: _Placement) -> list[str]:
        roles, annotation = self._roles.views[0], placed.annotation
        if placed.file:
            data = media_data(self._settings, self._studio, self._project, roles, placed.file)
        else:
            data = {roles.data_key: placed.address, **rate_data(roles, annotation.video)}
        written = _results(annotation, roles, data)
        # A video that was not seen is known only by the numbers that the user gave.
        meta = task_meta(annotation.name, annotation.video) if placed.file else {}
        meta = with_import(meta, highest_given(annotation), written.results)
        self._studio.import_tasks(
            self._project, [{"data": data, "annotations": [imported_annotation(written)], "meta": meta}]
        )
        return written.notes

    def _add_to_task(self, number: int, places: Sequence[_Placement]) -> list[str]:
        """One annotation holds all the videos of a task."""
        names = ", ".join(placed.annotation.name for placed in places)
        if not (task := self._reader.task(number)):
            raise PacerError(f"{names}: task {number} has just been deleted")
        views = {view.media: view for view in self._roles.views}
        viewed = [(placed.annotation, views.pop(placed.task.tag)) for placed in places if placed.task]
        data, meta = task["data"], task.get("meta")
        # A new frame rate would move the keyframes that a task already has.
        if not any(task.get(key) for key in ("annotations", "predictions", "drafts", "draft_exists")):
            for annotation, view in viewed:
                data = rate_data(view, annotation.video) | data
        written = Results([], [])
        for annotation, view in viewed:
            own = _results(annotation, view, data)
            written.results.extend(own.results)
            written.notes.extend(own.notes)

        saved = sorted((work for work in task["annotations"] if not work.get("was_cancelled")), key=itemgetter("id"))
        imports = [work for work in saved if is_as_imported(meta, work["result"]) or work["result"] == written.results]
        if self._would_hide([work for work in saved if work not in imports], written):
            raise _WouldHideError(
                f"{names}: the import would hide a person's work in task {number}, unless you delete that annotation"
            )
        for view in views.values() if imports else ():
            written.results.extend(view.own(imports[-1]["result"]))
        if imports and imports[-1]["result"] == written.results:
            return [f"{names}: task {number} has this import already"]

        if data != task["data"]:
            self._studio.set_task_data(number, data)
        highest = max(highest_given(annotation) for annotation, _ in viewed)
        self._studio.session.json(
            "PATCH", f"/api/tasks/{number}/", json={"meta": with_import(meta, highest, written.results)}
        )
        self._studio.add_annotation(number, imported_annotation(written))
        beside = f", beside the annotations it had ({len(saved)})" if saved else ""
        return [*written.notes, f"{names}: added to task {number}{beside}"]

    def _would_hide(self, works: Sequence[Json], written: Results) -> bool:
        """Whether one of these corrects an import, or has the same author, of whose work only the newest counts.

        An annotation keeps its first author, whoever corrects it.
        """
        regions = {result["id"] for result in written.results}
        if any(result.get("id") in regions for work in works for result in work["result"] or ()):
            return True
        authors = [by["id"] if isinstance(by := work.get("completed_by"), dict) else by for work in works]
        return bool(authors) and self._studio.session.json("GET", "/api/current-user/whoami")["id"] in authors


def _check_one_import_per_video(placed: _Placement, others: Sequence[_Placement]) -> None:
    if rival := next((other for other in others if other.task is placed.task), None):
        raise PacerError(f"{rival.annotation.name} and {placed.annotation.name} are for the same video; import one")


def _results(annotation: Annotation, view: Roles, data: Json) -> Results:
    """Its notes begin with the sequence's name."""
    annotation, notes = _in_project_labels(annotation, view)
    if (editor_rate := view.editor_rate(data)) < 0.99 * (fps := annotation.video.fps):
        notes.append(
            f"the project steps {editor_rate:g} frames a second through a video of {fps:g}, so boxes on the "
            'pictures between will be interpolated; frameRate="$fps" in the config keeps them all'
        )
    else:
        notes += skipped_pictures(annotation, editor_rate)
    tracks = tuple(replace(track, id=view.id_prefix + track.id) for track in annotation.tracks)
    written = results(replace(annotation, tracks=tracks), view, editor_rate)
    for result in written.results:
        if "ranges" in result["value"] and not result["id"].startswith(view.id_prefix):
            result["id"] = view.id_prefix + result["id"]
    return Results(written.results, [f"{annotation.name}: {note}" for note in notes + written.notes])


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
