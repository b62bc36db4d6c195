"""Identities across sequences: one id for each, when each is in view, and its crops for re-identification."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from exporters.pictures import Pictures, save_jpeg
from exporters.spool import Lazy
from exporters.tables import write_csv
from label_configs.layouts.mot import IDENTITIES
from label_configs.layouts.sequences import folder_names
from tracks.annotation import Annotation, Group
from tracks.arrays import Ints
from tracks.boxes import areas, intersections, to_xyxy
from tracks.errors import PacerError, error_context
from tracks.names import target_key, target_name
from tracks.race import identity_key, is_placeholder
from tracks.rows import Rows, by_frame, target_ids
from tracks.track import Track


def share_ids(
    annotations: Sequence[Annotation], folder: Path, about: Mapping[str, Sequence[str]]
) -> Sequence[Annotation]:
    """Give tracks of one identity one `who`, which nobody else has in any sequence, and write the table of those.

    It is the first of their own that is free. Tracks without an identity keep theirs.
    `about` has the bib and name of an identity, where known.
    """
    identities = [_identities(annotation) for annotation in annotations]
    if not any(identities):
        return annotations
    taken: set[int] = set()
    unnumbered = []
    for annotation, own in zip(annotations, identities, strict=True):
        groups = {group.who for group in annotation.groups}
        others = dict.fromkeys(
            target_of(one) for one in annotation.tracks if target_of(one) not in own and one.who not in groups
        )
        taken.update(key for key in others if isinstance(key, int))
        unnumbered.append([key for key in others if not isinstance(key, int)])
    spelt: dict[str, str] = {}
    numbers: dict[str, int] = {}
    for key, text in (pair for own in identities for pair in own.items()):
        spelt.setdefault(identity_key(text), text)
        if isinstance(key, int) and key not in taken and identity_key(text) not in numbers:
            numbers[identity_key(text)] = key
            taken.add(key)
    free = count(max([*taken, *(annotation.highest_id for annotation in annotations)]) + 1)
    numbers |= zip([key for key in spelt if key not in numbers], free, strict=False)
    # Left to the writer, a target without a number would get one that is an identity's elsewhere.
    renamed = [dict(zip(keys, free, strict=False)) for keys in unnumbered]

    sequences = defaultdict(list)
    for annotation, own, new in zip(annotations, identities, renamed, strict=True):
        new.update({key: numbers[identity_key(text)] for key, text in own.items()})
        for key in dict.fromkeys(map(identity_key, own.values())):
            sequences[key].append(annotation.name)
    rows = ((numbers[key], spelt[key], *about.get(spelt[key], ("", "")), " ".join(sequences[key])) for key in spelt)
    write_csv(folder / IDENTITIES, ("id", "identity", "bib", "name", "sequences"), rows)
    return Lazy(len(annotations), lambda place: renumbered(annotations[place], renamed[place]))


def identities_of(annotation: Annotation) -> dict[str, str]:
    """By track, for all pieces of the targets that have one."""
    found = _identities(annotation)
    return {track.id: found[target_of(track)] for track in annotation.tracks if target_of(track) in found}


def target_of(track: Track) -> object:
    """Equal for the pieces of one target."""
    return target_key(track.who) if track.who else (track.id,)


def _identities(annotation: Annotation) -> dict[object, str]:
    """By target. A real name on one of its pieces wins over placeholders on the others."""
    found: dict[object, str] = {}
    for track in sorted(annotation.tracks, key=lambda track: is_placeholder(track.identity or "")):
        if track.identity:
            known = found.setdefault(target_of(track), track.identity)
            if identity_key(known) != identity_key(track.identity) and not is_placeholder(track.identity):
                raise PacerError(f"{annotation.name}: {track.who} is both {known!r} and {track.identity!r}; keep one")
    stays = sorted(
        (identity_key(found[target_of(track)]), *span, track.who or track.id, found[target_of(track)])
        for track in annotation.tracks
        if target_of(track) in found
        for span in track.keyframes.spans(annotation.video.frame_count)
    )
    for (key, _, last, who, text), (next_key, first, _, other, _) in pairwise(stays):
        if key == next_key and first <= last and who != other:
            raise PacerError(f"{annotation.name}: {who} and {other} are both {text!r} on frame {first + 1}; rename one")
    return found


def renumbered(annotation: Annotation, numbers: Mapping[object, int]) -> Annotation:
    """With new ids for these targets, by `target_of`, in their tracks, groups and spans."""

    def name(who: str) -> str:
        return target_name(numbers[target_key(who)]) if target_key(who) in numbers else who

    def track(one: Track) -> Track:
        return replace(one, who=target_name(numbers[target_of(one)])) if target_of(one) in numbers else one

    def group(one: Group) -> Group:
        return replace(one, members=tuple(replace(stay, who=name(stay.who)) for stay in one.members))

    tracks, groups = tuple(map(track, annotation.tracks)), tuple(map(group, annotation.groups))
    behaviours = tuple(replace(one, who=one.who and name(one.who)) for one in annotation.behaviours)
    return replace(annotation, tracks=tracks, groups=groups, behaviours=behaviours)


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
    with error_context(name := rows.annotation.name):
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
        with error_context(annotation.name):
            for frame, picture in pictures.of(annotation, np.array(sorted(wanted), dtype=np.int64)):
                for key, box in wanted[frame]:
                    file = f"{homes[key]}/{numbers[key]:04d}_c{camera}s{place}_{frame + 1:06d}.jpg"
                    save_jpeg(cut(picture, box), folder / "crops" / file)
                    table.append((f"crops/{file}", people[key], camera, annotation.name, frame + 1))
    write_csv(folder / "crops.csv", ("file", "identity", "camera", "sequence", "frame"), sorted(table))
    return notes
