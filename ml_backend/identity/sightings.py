"""Keeping a project's stored targets in step with its tasks, and with the answers of its review."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from importers.label_studio.choice import submitted_work
from importers.label_studio.results import image_tracks, saved_annotation
from importers.race.cameras import read_recording
from importers.sources import blaming
from label_configs.classes import PERSON, match_classes
from label_configs.layouts.sequences import video_name
from label_configs.roles import Label, Roles
from ml_backend.identity.crops import Pick, choose_crops, seconds_shown, targets_of
from ml_backend.identity.naming import is_forgotten
from ml_backend.identity.store import Answer, Notes, PeopleStore, Seen, VideoRecord
from ml_backend.identity.succession import succeed
from ml_backend.identity.trails import OVERLAP, Trail
from ml_backend.runtime.cache import digest, in_use
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio, where
from ml_backend.studio.media import Media
from ml_backend.studio.session import StudioError, StudioUnavailable
from ml_backend.studio.task_ref import is_pacers
from tracks.annotation import is_target
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.race import Recording
from tracks.stills import cut, read_picture, to_jpeg
from tracks.track import Shape, Track
from tracks.video import Video, probe

CROP_SIDE = 512
"""Pixels that a stored crop has at most. A bib on it is still legible."""
NOBODY = "-"
"""The review's choice for none of the candidates."""

_STAMP = "id,created_at,updated_at,annotators,total_predictions"


def is_person(label: str | None, roles: Roles) -> bool:
    """A track without a label is a person whose kind Pacer would not guess."""
    known = next((each for each in roles.labels if each.value == label), Label(label or "", label or ""))
    return label is None or bool(match_classes([known], [PERSON]).labels)


def lasting_key(task: Json) -> str:
    """Label Studio gives the id of a deleted task to a new one. These keys sort by age."""
    return f"{task['created_at']}/{task['id']}"


def cut_crops(path: Path, video: Video, is_video: bool, picks: Sequence[Sequence[Pick]]) -> list[list[bytes]]:
    """The picks as JPEG files, in one pass over the video."""
    wanted = defaultdict(list)
    for target, own in enumerate(picks):
        for place, pick in enumerate(own):
            wanted[pick.frame].append((target, place, pick.xyxy))
    crops = [[b""] * len(own) for own in picks]
    if wanted:
        frames = decode(path, video, np.array(sorted(wanted)))
        pictures = (
            ((one.index, one.picture(video.size_wh)) for one in frames) if is_video else [(0, read_picture(path))]
        )
        for frame, picture in pictures:
            for target, place, xyxy in wanted[frame]:
                crops[target][place] = to_jpeg(cut(picture, xyxy), CROP_SIDE)
    return [list(filter(None, own)) for own in crops]


class TaskReader:
    """Reads only what changed. It needs no model. Hold the store's lock."""

    def __init__(self, settings: Settings, studio: Studio, store: PeopleStore, roles: Roles) -> None:
        self._studio, self._store, self._roles = studio, store, roles
        self._media = Media(settings, studio.session)

    def read_tasks(self) -> list[str]:
        """Returns the cause for each task that cannot be read. Such a task stays as it was, and is tried again."""
        clips, faults = self._store.clips(), []
        listed = {task["id"]: _stamp(task) for task in self._studio.tasks(self._store.project, include=_STAMP)}
        for number in clips.keys() - listed.keys():
            self._store.drop_clip(clips[number])
        for number, stamp in listed.items():
            old = clips.get(number) or VideoRecord(number, "", "")
            if old.stamp != stamp and (task := self._studio.task(self._store.project, number, full=True)):
                try:
                    with blaming(f"task {number}"):
                        self._read(task, replace(old, stamp=stamp))
                except StudioUnavailable:
                    raise
                except (PacerError, OSError) as error:
                    faults.append(str(error))
        return faults

    def read_answers(self) -> None:
        """Deleting an answer withdraws it. Deleting its task, or the review, does not."""
        notes = self._store.notes()
        if notes.review is None:
            return
        before = dict(notes.answers)
        try:
            for brief in self._studio.tasks(notes.review, include=_STAMP):
                key, stamp = lasting_key(brief), _stamp(brief)
                if not brief["annotators"]:
                    notes.answers.pop(key, None)
                elif key not in before or before[key].stamp != stamp:
                    for task in self._studio.tasks(notes.review, where("id", "equal", brief["id"])):
                        notes.answers[key] = Answer(stamp, str(task["data"].get("target")), *answer_in(task))
        except StudioError as error:
            if error.status != 404:
                raise
        if notes.answers != before:
            self._keep_forgotten(notes)
            self._store.save(notes)

    def _keep_forgotten(self, notes: Notes) -> None:
        """Whoever is given a forgotten name is that person, and is forgotten too."""
        naming = [one for one in notes.answers.values() if one.identity and is_forgotten(one.identity, notes.forgotten)]
        if naming:
            erase(self._store, {answer.key for answer in naming})
        for answer in naming:
            answer.identity = None

    def _read(self, task: Json, old: VideoRecord) -> None:
        address = self._roles.media_address(task["data"])
        own = [prediction for prediction in task["predictions"] if is_pacers(prediction)]
        prediction: Json = max(own, key=lambda one: one["id"], default={})
        work = submitted_work(task)
        results = self._roles.own((work or ({} if task["annotations"] else prediction)).get("result") or [])
        clip = replace(old, address=address, prediction=prediction.get("id"), version=prediction.get("model_version"))
        clip.annotation = work["id"] if work else None
        stored = {key: Trail.from_bytes(one) for key, one in self._store.trails(clip.task).items()}

        def new_key() -> str:
            clip.serial += 1
            return f"{clip.task}/{digest(lasting_key(task))[:8]}/{clip.serial}"

        with in_use(self._media.fetch(address, task["id"], task.get("created_at"))) as path:
            video, clip.recording, tracks = self._tracks(path, video_name(address), task["data"], results)
            if not _same_video(old, clip):
                clip.targets, clip.former, stored = [], [], {}
            targets = targets_of([one for one in tracks if is_target(one) and one.shape is not Shape.POINT])
            shown = [pair for pair in zip(targets, choose_crops(targets, video), strict=True) if pair[1]]
            found = [(self._target(pieces, picks, video), Trail.of(pieces, video)) for pieces, picks in shown]
            same_regions = _origin(old) == _origin(clip)
            trails = succeed(clip, stored, found, same_regions, new_key)
            if same_regions and clip.submitted:
                _disown_edits(old, clip)
            forgotten = self._store.notes().forgotten
            for target in clip.targets:
                if target.forgotten or any(is_forgotten(text, forgotten) for text in target.texts.values()):
                    target.forget()

            pictured = {one.key for one in old.targets}
            wanted = {one.key: picks for one, (_, picks) in zip(clip.targets, shown, strict=True) if not one.forgotten}
            barred = [trails[one.key] for one in clip.everyone if one.forgotten and one.key in trails]
            uncut = {key: _clear_of(barred, picks, video) for key, picks in wanted.items() if key not in pictured}
            pictures: dict[str, Sequence[bytes]] = dict.fromkeys(pictured - wanted.keys(), ())
            pictures.update(zip(uncut, cut_crops(path, video, self._roles.is_video, list(uncut.values())), strict=True))
        self._store.save_read(clip, pictures, {key: trail.to_bytes() for key, trail in trails.items()})

    def _tracks(self, path: Path, name: str, data: Json, results: list[Json]) -> tuple[Video, Recording, list[Track]]:
        if self._roles.is_video:
            video = probe(path)
            tracks = saved_annotation(results, name, video, self._roles.editor_rate(data), self._roles).tracks
            return video, read_recording(path, name, video), list(tracks)
        height, width = read_picture(path).shape[:2]
        recording = Recording(
            name + path.suffix, path.stat().st_size / 1e6, path.suffix[1:].upper(), 0, 0, (width, height)
        )
        return Video.steady((width, height), 1, 1), recording, image_tracks(results, (width, height))

    def _target(self, pieces: Sequence[Track], picks: Sequence[Pick], video: Video) -> Seen:
        person = is_person(pieces[0].label, self._roles)
        keyframes = [(one.keyframes.frames.tolist(), one.keyframes.xywh.round(1).tolist()) for one in pieces]
        return Seen(
            key="",
            regions=[track.id for track in pieces],
            who=pieces[0].who or pieces[0].id,
            is_person=person,
            spans=seconds_shown(pieces, video),
            nearest=float(video.times[picks[0].frame]),
            boxes=digest(keyframes, person),
            texts={track.id: track.identity for track in pieces if track.identity},
        )


def erase(store: PeopleStore, keys: Collection[str]) -> None:
    """Forget these targets, and those that follow them. Only their trails stay."""
    clips = list(store.clips().values())
    theirs = [one for clip in clips for one in clip.everyone if any(key in keys for key in (one.key, *one.follows))]
    for target in theirs:
        target.forget()
    store.save_clips((replace(clip, written="") for clip in clips), {target.key: () for target in theirs})


def _same_video(old: VideoRecord, new: VideoRecord) -> bool:
    """A video may move to another address."""
    before, now = (one and (one.megabytes, one.duration, one.size_wh) for one in (old.recording, new.recording))
    return old.address == new.address or before == now


def _origin(clip: VideoRecord) -> object:
    """What the clip's regions come from."""
    return clip.annotation or (clip.prediction, clip.version)


def _disown_edits(old: VideoRecord, new: VideoRecord) -> None:
    """Only a person changes a saved annotation, be it to a name that Pacer once proposed."""
    before = {region: target.texts.get(region) for target in old.targets for region in target.regions}
    for region, text in (pair for target in new.targets for pair in target.texts.items()):
        if before.get(region, text) != text:
            new.filled[region], new.written = [], ""


def _clear_of(barred: Sequence[Trail], picks: Sequence[Pick], video: Video) -> list[Pick]:
    """A track may stray onto a forgotten person for a while."""
    boxes = (Trail(np.array([pick.frame]), pick.xyxy[None] / np.tile(video.size_wh, 2)) for pick in picks)
    fits = (max((box.iou(trail)[0] for trail in barred), default=0) for box in boxes)
    return [pick for pick, fit in zip(picks, fits, strict=True) if fit < OVERLAP.least_iou]


def _stamp(task: Json) -> str:
    return digest([task[field] for field in _STAMP.split(",")])


def answer_in(task: Json) -> tuple[str | None, bool]:
    """The identity as `Answer` has it, and whether it was typed. A typed name wins over a chosen one."""
    values = [result.get("value") or {} for result in (submitted_work(task) or {}).get("result") or []]
    if written := [text.strip() for value in values for text in value.get("text", ()) if text.strip()]:
        return written[-1], True
    chosen = next((choice for value in values for choice in value.get("choices", ())), None)
    return None if chosen is None else "" if chosen == NOBODY else unquote(chosen), False
