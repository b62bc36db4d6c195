"""One id for one identity in every sequence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path

from exporters.spool import Lazy
from exporters.tables import write_csv
from label_configs.layouts.mot import IDENTITIES
from tracks.annotation import Annotation, Group
from tracks.errors import PacerError
from tracks.names import target_key, target_name
from tracks.race import identity_key, is_placeholder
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
