"""Annotation -> what is known of each identity: when it is in view, and its crops for re-identification."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from exporters.identities import identities_of
from exporters.pictures import Pictures, save_jpeg
from exporters.tables import write_csv
from label_configs.layouts.sequences import folder_names
from tracks.annotation import Annotation
from tracks.arrays import Ints
from tracks.boxes import areas, intersections, to_xyxy
from tracks.errors import naming
from tracks.names import target_name
from tracks.race import identity_key
from tracks.rows import Rows, by_frame, target_ids

_PRESENCE_HEADER = "sequence,who,identity,label,first_frame,last_frame,frames,first_second,last_second"
CROPS_A_SECOND = 2.0
_LEAST_SHOWN = 0.5
"""Of a box, the share that must be visible and inside the picture."""


@dataclass(frozen=True)
class _Target:
    who: str
    identity: str | None
    label: str | None
    rows: Ints
    """Those that count, in order of frame."""


def _targets(rows: Rows) -> list[_Target]:
    ids, counted = target_ids(rows, []), np.flatnonzero(rows.counted())
    counted = counted[np.argsort(rows.frames[counted], kind="stable")]
    own_rows, identities = by_frame(rows.spread(ids)[counted]), identities_of(rows.annotation)
    first_pieces = dict(reversed(list(zip(ids, rows.tracks, strict=True))))
    return [
        _Target(track.who or target_name(number), identities.get(track.id), track.label, own)
        for number, track in sorted(first_pieces.items())
        if not track.is_forgotten and len(own := counted[own_rows(number)])
    ]


def _by_person(rows: Rows) -> list[tuple[object, _Target]]:
    """Each target, after what stands for that person in all sequences."""
    with naming(name := rows.annotation.name):
        return [(identity_key(one.identity) if one.identity else (name, one.who), one) for one in _targets(rows)]


def write_presence(annotations: Sequence[Annotation], folder: Path) -> list[str]:
    """A row for each identity in each sequence, and for each target without one."""
    table = []
    for annotation in annotations:
        rows, same = Rows.of(annotation), defaultdict(list)
        for key, target in _by_person(rows):
            same[key].append(target)
        for targets in same.values():
            frames = np.concatenate([rows.frames[target.rows] for target in targets])
            ends, who = np.array([frames.min(), frames.max()]), " ".join(target.who for target in targets)
            seconds = (annotation.video.times[ends] - annotation.video.times[0]).round(3)
            table.append(
                (annotation.name, who, targets[0].identity, targets[0].label, *ends + 1, len(frames), *seconds)
            )
    write_csv(folder / "presence.csv", _PRESENCE_HEADER.split(","), table)
    return []


def write_crops(
    annotations: Sequence[Annotation], folder: Path, pictures: Pictures, cameras: Mapping[str, int], fps: float | None
) -> list[str]:
    """A folder for each identity, with names like Market-1501's: 0007_c3s1_000120.jpg. `cameras` are by sequence."""
    from tracks.stills import cut

    people: dict[object, str] = {}
    for annotation in annotations:
        for key, target in _by_person(Rows.of(annotation)):
            people.setdefault(key, target.identity or f"{annotation.name}-{target.who}")
    numbers = {key: number for number, key in enumerate(people, 1)}
    homes = dict(zip(people, folder_names(zip(people.values(), numbers.values(), strict=True)), strict=True))

    table, notes = [], []
    for place, annotation in enumerate(annotations, 1):
        rows = Rows.of(annotation)
        xyxy = to_xyxy(rows.upright_xywh())
        inside = intersections(xyxy, np.array([0, 0, *annotation.video.size_wh])) / np.maximum(areas(xyxy), 1)
        clear = (inside >= _LEAST_SHOWN) & (np.abs(rows.visibility()) >= _LEAST_SHOWN)
        sampled = np.isin(rows.frames, annotation.video.sample(fps or CROPS_A_SECOND))
        wanted = defaultdict(list)
        for key, target in _by_person(rows):
            if not len(usable := target.rows[clear[target.rows]]):
                notes.append(f"{annotation.name}: {target.who} is never half in view, and has no crop")
            for row in usable[sampled[usable]] if sampled[usable].any() else usable[len(usable) // 2 :][:1]:
                wanted[int(rows.frames[row])].append((key, xyxy[row]))
        camera = cameras[annotation.name]
        with naming(annotation.name):
            for frame, picture in pictures.of(annotation, np.array(sorted(wanted), dtype=np.int64)):
                for key, box in wanted[frame]:
                    file = f"{homes[key]}/{numbers[key]:04d}_c{camera}s{place}_{frame + 1:06d}.jpg"
                    save_jpeg(cut(picture, box), folder / "crops" / file)
                    table.append((f"crops/{file}", people[key], camera, annotation.name, frame + 1))
    write_csv(folder / "crops.csv", ("file", "identity", "camera", "sequence", "frame"), sorted(table))
    return notes
