"""Keeping a project's stored targets in step with its tasks, and with the answers of its review."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from importers.cameras import read_recording
from importers.label_studio import saved_annotation
from importers.label_studio_images import image_tracks
from importers.label_studio_tasks import submitted_work
from importers.sources import blaming
from label_configs.classes import PERSON, match_classes
from label_configs.roles import Label, Roles
from ml_backend.cache import digest, in_use
from ml_backend.identity.crops import Pick, choose_crops, seconds_shown, targets_of
from ml_backend.settings import Settings
from ml_backend.store.people import Answer, Clip, PeopleStore, Seen
from ml_backend.studio.client import Json, Studio, where
from ml_backend.studio.media import Media
from ml_backend.studio.session import StudioError, StudioUnavailable
from ml_backend.workflows.setting_up.projects import is_pacers
from tracks.annotation import is_target
from tracks.cameras import Recording
from tracks.errors import PacerError
from tracks.names import video_name
from tracks.pictures import decode
from tracks.stills import cut, read_picture, to_jpeg
from tracks.track import Shape, Track
from tracks.video import Video, probe

CROP_SIDE = 512
"""Pixels that a stored crop has at most. A bib on it is still legible."""
NOBODY = "-"
"""The review's choice for none of the candidates."""

_STAMP = "id,created_at,updated_at,total_annotations,cancelled_annotations,total_predictions"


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
            old = clips.get(number) or Clip(number, "", "")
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
                if not brief["total_annotations"]:
                    notes.answers.pop(key, None)
                elif key not in before or before[key].stamp != stamp:
                    for task in self._studio.tasks(notes.review, where("id", "equal", brief["id"])):
                        notes.answers[key] = Answer(stamp, str(task["data"].get("target")), _answer(task))
        except StudioError as error:
            if error.status != 404:
                raise
        if notes.answers != before:
            self._store.save(notes)

    def _read(self, task: Json, clip: Clip) -> None:
        address = self._roles.media_address(task["data"])
        own = [prediction for prediction in task["predictions"] if is_pacers(prediction)]
        prediction: Json = max(own, key=lambda one: one["id"], default={})
        work = submitted_work(task)
        results = (work or ({} if task["annotations"] else prediction)).get("result") or []
        # Another prediction, or another video, uses the same region ids for other people.
        made = prediction.get("id"), prediction.get("model_version")
        same = address == clip.address and (work or (clip.prediction, clip.version) == made)
        earlier = {region: target for target in clip.targets if same for region in target.regions}
        pictures: dict[str, Sequence[bytes]] = {target.key: () for target in clip.targets}
        is_edited = work is not None and work["id"] == clip.annotation
        clip = replace(clip, address=address, prediction=made[0], version=made[1], targets=[])
        clip.annotation = work["id"] if work else None

        with in_use(self._media.fetch(address, task["id"], task.get("created_at"))) as path:
            video, clip.recording, tracks = self._tracks(path, video_name(address), task["data"], results)
            tracks = [one for one in tracks if is_target(one) and one.shape is not Shape.POINT]
            targets, uncut = targets_of(tracks), {}
            for pieces, picks in zip(targets, choose_crops(targets, video), strict=True):
                if not picks:
                    continue
                target = self._target(pieces, picks, video)
                old = next((earlier[region] for region in target.regions if region in earlier), None)
                if old and old.key in pictures:
                    target = replace(target, key=old.key, placeholder=old.placeholder, forgotten=old.forgotten)
                    del pictures[old.key]
                else:
                    clip.serial += 1
                    target.key = f"{clip.task}/{digest(lasting_key(task))[:8]}/{clip.serial}"
                # Only a person changes a saved annotation, be it to a name that Pacer once proposed.
                for region, text in target.texts.items() if is_edited else ():
                    if region in earlier and earlier[region].texts.get(region) != text:
                        clip.filled[region], clip.written = [], ""
                if target.forgotten:
                    target.texts = {}
                elif old and (old.key, old.boxes) == (target.key, target.boxes):
                    target.votes = old.votes
                else:
                    uncut[target.key] = picks
                clip.targets.append(target)
            pictures.update(zip(uncut, cut_crops(path, video, self._roles.is_video, list(uncut.values())), strict=True))
        self._store.save_clips([clip], pictures)

    def _tracks(self, path: Path, name: str, data: Json, results: list[Json]) -> tuple[Video, Recording, list[Track]]:
        if self._roles.is_video:
            video = probe(path)
            tracks = saved_annotation(results, name, video, self._roles.editor_rate(data)).tracks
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


def _stamp(task: Json) -> str:
    return digest([task[field] for field in _STAMP.split(",")])


def _answer(task: Json) -> str | None:
    """A typed name wins over a chosen one."""
    values = [result.get("value") or {} for result in (submitted_work(task) or {}).get("result") or []]
    if written := [text.strip() for value in values for text in value.get("text", ()) if text.strip()]:
        return written[-1]
    chosen = next((choice for value in values for choice in value.get("choices", ())), None)
    return None if chosen is None else "" if chosen == NOBODY else unquote(chosen)
