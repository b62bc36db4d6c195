"""Reading a project into its store: each task's targets with their best shots, and the answers of its review."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from importers.label_studio.choice import submitted_work
from importers.race.cameras import read_recording
from label_configs.classes import PERSON, Label, match_classes
from label_configs.layouts.sequences import video_name
from label_configs.roles import Roles
from ml_backend.identity.lineage import OVERLAP, Tube, replace_targets, targets_of
from ml_backend.identity.naming import is_forgotten
from ml_backend.identity.store import Answer, PeopleStore, ProjectState, TargetRecord, VideoRecord
from ml_backend.identity.timeline import Spans
from ml_backend.runtime.cache import digest
from ml_backend.runtime.settings import Settings
from ml_backend.studio.client import Json, Studio, where
from ml_backend.studio.reader import REVISION_FIELDS, ProjectReader, revision, skipping_faults
from ml_backend.studio.session import StudioError
from ml_backend.studio.task_ref import is_pacers
from tracks.arrays import Floats
from tracks.boxes import areas, intersections, to_xyxy, upright
from tracks.pictures import decode
from tracks.race import Recording
from tracks.stills import cut, read_picture, to_jpeg
from tracks.track import Shape, Track
from tracks.video import Video, probe

NOBODY = "-"
"""The review's choice for none of the candidates."""


@dataclass(frozen=True)
class ShotParams:
    count: int = 5
    """Crops of each target. Raising it costs embedding time and disk."""
    rate: float = 3
    """Frames a second that are considered. Raising it costs time."""
    least_quality: float = 0.5
    """As a share of the target's best. Raising it leaves fewer crops."""
    side: int = 512
    """Pixels of a stored crop at most; a bib is still legible. Raising it costs disk."""


SHOTS = ShotParams()


class Shot(NamedTuple):
    """A box from which a crop may be cut."""

    quality: float
    frame: int
    xyxy: Floats


def seconds_shown(pieces: Sequence[Track], video: Video) -> Spans:
    spans = sorted(span for track in pieces for span in track.keyframes.spans(video.frame_count))
    return tuple((float(video.times[first]), float(video.times[last])) for first, last in spans)


def best_shots(targets: Sequence[Sequence[Track]], video: Video) -> list[list[Shot]]:
    """Best-shot selection: each target's largest and least occluded box in each part of its track, the best first."""
    sampled = np.zeros(video.frame_count, dtype=bool)
    sampled[video.sample(SHOTS.rate)] = True
    on_frame = defaultdict(list)
    for place, pieces in enumerate(targets):
        for keyframes in (track.keyframes for track in pieces):
            frames = keyframes.visible_frames(video.frame_count)
            frames = frames[sampled[frames]] if sampled[frames].any() else frames[len(frames) // 2 :][:1]
            boxes = to_xyxy(upright(keyframes.boxes(frames), keyframes.rotations(frames)))
            for frame, xyxy in zip(frames.tolist(), boxes, strict=True):
                on_frame[frame].append((place, xyxy))

    scored: list[list[Shot]] = [[] for _ in targets]
    for frame, present in sorted(on_frame.items()):
        boxes = np.array([xyxy for _, xyxy in present])
        size = np.maximum(areas(boxes), 1)
        inside = intersections(boxes, np.array([0, 0, *video.size_wh])) / size
        covered = intersections(boxes[:, None], boxes[None]) / size[:, None] * (1 - np.eye(len(boxes)))
        # Whoever stands lower in the picture is in front.
        hidden = (covered * np.where(boxes[None, :, 3] > boxes[:, None, 3], 1, 0.4)).max(axis=1)
        at_edge = (boxes[:, 0] < 2) | (boxes[:, 2] > video.size_wh[0] - 2)
        quality = size**0.25 * (inside * (1 - 0.95 * hidden)) ** 2 * np.where(at_edge, 0.6, 1)
        for (place, xyxy), each in zip(present, quality.tolist(), strict=True):
            scored[place].append(Shot(each, frame, xyxy))
    return list(map(_best, scored))


def _best(scored: Sequence[Shot]) -> list[Shot]:
    step = max(-(-len(scored) // SHOTS.count), 1)
    parts = (scored[start : start + step] for start in range(0, len(scored), step))
    shots = sorted((max(part, key=lambda shot: shot.quality) for part in parts), key=lambda shot: -shot.quality)
    return [shot for shot in shots if shot.quality > SHOTS.least_quality * shots[0].quality]


def is_person(label: str | None, roles: Roles) -> bool:
    """A track without a label is a person whose kind Pacer would not guess."""
    known = next((each for each in roles.labels if each.value == label), Label(label or "", label or ""))
    return label is None or bool(match_classes([known], [PERSON]).labels)


def lasting_key(task: Json) -> str:
    """A task's key, which sorts by age. Its id will not do: Label Studio reuses those of deleted tasks."""
    return f"{task['created_at']}/{task['id']}"


def cut_crops(path: Path, video: Video, is_video: bool, shots: Sequence[Sequence[Shot]]) -> list[list[bytes]]:
    """The shots as JPEG files, in one pass over the video."""
    wanted = defaultdict(list)
    for target, own in enumerate(shots):
        for place, shot in enumerate(own):
            wanted[shot.frame].append((target, place, shot.xyxy))
    crops = [[b""] * len(own) for own in shots]
    if wanted:
        frames = decode(path, video, np.array(sorted(wanted)))
        pictures = (
            ((one.index, one.picture(video.size_wh)) for one in frames) if is_video else [(0, read_picture(path))]
        )
        for frame, picture in pictures:
            for target, place, xyxy in wanted[frame]:
                crops[target][place] = to_jpeg(cut(picture, xyxy), SHOTS.side)
    return [list(filter(None, own)) for own in crops]


class StoreUpdater:
    """Reads only what changed. It needs no model. Hold the store's lock."""

    def __init__(self, settings: Settings, studio: Studio, store: PeopleStore, roles: Roles) -> None:
        self._studio, self._store, self._roles = studio, store, roles
        self._reader = ProjectReader(settings, studio, store.project, roles)

    def read_tasks(self) -> list[str]:
        """Returns the cause for each task that cannot be read. Such a task stays as it was, and is tried again."""
        records, revisions, faults = self._store.records(), self._reader.revisions(), list[str]()
        for number in records.keys() - revisions.keys():
            self._store.drop_record(records[number])
        for number, stamp in revisions.items():
            old = records.get(number) or VideoRecord(number, "", "")
            if old.stamp != stamp and (task := self._reader.task(number)):
                with skipping_faults(f"task {number}", faults.append):
                    self._read(task, replace(old, stamp=stamp))
        return faults

    def read_answers(self) -> None:
        """Deleting an answer withdraws it. Deleting its task, or the review, does not."""
        state = self._store.state()
        if state.review is None:
            return
        before = dict(state.answers)
        try:
            for brief in self._studio.tasks(state.review, include=REVISION_FIELDS):
                key, stamp = lasting_key(brief), revision(brief)
                if not brief["annotators"]:
                    state.answers.pop(key, None)
                elif key not in before or before[key].stamp != stamp:
                    for task in self._studio.tasks(state.review, where("id", "equal", brief["id"])):
                        state.answers[key] = Answer(stamp, str(task["data"].get("target")), *_answer_in(task))
        except StudioError as error:
            if error.status != 404:
                raise
        if state.answers != before:
            self._keep_forgotten(state)
            self._store.save(state)

    def _keep_forgotten(self, state: ProjectState) -> None:
        """Whoever is given a forgotten name is that person, and is forgotten too."""
        naming = [one for one in state.answers.values() if one.identity and is_forgotten(one.identity, state.forgotten)]
        if naming:
            erase(self._store, {answer.key for answer in naming})
        for answer in naming:
            answer.identity = None

    def _read(self, task: Json, old: VideoRecord) -> None:
        address = self._roles.media_address(task["data"])
        own = [prediction for prediction in task["predictions"] if is_pacers(prediction)]
        prediction: Json = max(own, key=lambda one: one["id"], default={})
        work = submitted_work(task)
        results = (work or ({} if task["annotations"] else prediction)).get("result") or []
        record = replace(old, address=address, prediction=prediction.get("id"), version=prediction.get("model_version"))
        record.annotation = work["id"] if work else None
        stored = {key: Tube.from_bytes(one) for key, one in self._store.tubes(record.task).items()}

        def new_key() -> str:
            record.serial += 1
            return f"{record.task}/{digest(lasting_key(task))[:8]}/{record.serial}"

        with self._reader.opened(task, self._roles, results) as (path, annotation):
            video = annotation.video
            record.recording = self._recording(path, video_name(address), video)
            if not _same_video(old, record):
                record.targets, record.former, stored = [], [], {}
            targets = targets_of([one for one in annotation.targets if one.shape is not Shape.POINT])
            shown = [pair for pair in zip(targets, best_shots(targets, video), strict=True) if pair[1]]
            found = [(self._target(pieces, shots, video), Tube.of(pieces, video)) for pieces, shots in shown]
            same_regions = _origin(old) == _origin(record)
            tubes = replace_targets(record, stored, found, same_regions, new_key)
            if same_regions and record.submitted:
                _credit_edits(old, record)
            names = self._store.state().forgotten
            for target in record.targets:
                if target.forgotten or any(is_forgotten(text, names) for text in target.texts.values()):
                    target.forget()

            pictured = {one.key for one in old.targets}
            wanted = {one.key: own for one, (_, own) in zip(record.targets, shown, strict=True) if not one.forgotten}
            barred = [tubes[one.key] for one in record.everyone if one.forgotten and one.key in tubes]
            uncut = {key: _clear_of(barred, shots, video) for key, shots in wanted.items() if key not in pictured}
            pictures: dict[str, Sequence[bytes]] = dict.fromkeys(pictured - wanted.keys(), ())
            pictures.update(zip(uncut, cut_crops(path, video, self._roles.is_video, list(uncut.values())), strict=True))
        self._store.save_read(record, pictures, {key: tube.to_bytes() for key, tube in tubes.items()})

    def _recording(self, path: Path, name: str, video: Video) -> Recording:
        if self._roles.is_video:
            return read_recording(path, name, probe(path))
        return Recording(name + path.suffix, path.stat().st_size / 1e6, path.suffix[1:].upper(), 0, 0, video.size_wh)

    def _target(self, pieces: Sequence[Track], shots: Sequence[Shot], video: Video) -> TargetRecord:
        person = is_person(pieces[0].label, self._roles)
        keyframes = [(one.keyframes.frames.tolist(), one.keyframes.xywh.round(1).tolist()) for one in pieces]
        return TargetRecord(
            key="",
            regions=[track.id for track in pieces],
            who=pieces[0].who or pieces[0].id,
            is_person=person,
            spans=seconds_shown(pieces, video),
            nearest=float(video.times[shots[0].frame]),
            boxes=digest(keyframes, person),
            texts={track.id: track.identity for track in pieces if track.identity},
        )


def erase(store: PeopleStore, keys: Collection[str]) -> None:
    """Forget these targets, and those that follow them. Only their tubes stay."""
    records = list(store.records().values())
    everyone = (one for record in records for one in record.everyone)
    theirs = [one for one in everyone if any(key in keys for key in (one.key, *one.follows))]
    for target in theirs:
        target.forget()
    store.save_records((replace(record, written="") for record in records), {target.key: () for target in theirs})


def _same_video(old: VideoRecord, new: VideoRecord) -> bool:
    """A video may move to another address."""
    before, now = (one and (one.megabytes, one.duration, one.size_wh) for one in (old.recording, new.recording))
    return old.address == new.address or before == now


def _origin(record: VideoRecord) -> object:
    """What the record's regions come from."""
    return record.annotation or (record.prediction, record.version)


def _credit_edits(old: VideoRecord, new: VideoRecord) -> None:
    """A name that changed in a saved annotation is a person's, even if Pacer once proposed it."""
    before = {region: target.texts.get(region) for target in old.targets for region in target.regions}
    for region, text in (pair for target in new.targets for pair in target.texts.items()):
        if before.get(region, text) != text:
            new.filled[region], new.written = [], ""


def _clear_of(barred: Sequence[Tube], shots: Sequence[Shot], video: Video) -> list[Shot]:
    """Those that lie on no barred tube: a track may stray onto a forgotten person for a while."""
    boxes = (Tube(np.array([shot.frame]), shot.xyxy[None] / np.tile(video.size_wh, 2)) for shot in shots)
    fits = (max((box.iou(tube)[0] for tube in barred), default=0) for box in boxes)
    return [shot for shot, fit in zip(shots, fits, strict=True) if fit < OVERLAP.least_iou]


def _answer_in(task: Json) -> tuple[str | None, bool]:
    """The identity as `Answer` has it, and whether it was typed. A typed name wins over a chosen one."""
    values = [result.get("value") or {} for result in (submitted_work(task) or {}).get("result") or []]
    if written := [text.strip() for value in values for text in value.get("text", ()) if text.strip()]:
        return written[-1], True
    chosen = next((choice for value in values for choice in value.get("choices", ())), None)
    return None if chosen is None else "" if chosen == NOBODY else unquote(chosen), False
