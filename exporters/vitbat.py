"""Annotation -> ViTBAT's four matrices, and the names of their numbers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from exporters.losses import Loss, write_each
from exporters.tables import write_csv, write_numbers
from label_configs.layouts.vitbat import COLUMNS, NAMES, NAMES_COLUMNS, Matrix, Named
from tracks.annotation import POINT, Annotation, Behaviour
from tracks.arrays import Floats, Ints
from tracks.names import group_number, target_key, target_number
from tracks.rows import Rows, target_ids
from tracks.track import Shape

_AFTER_HEADER = "\n\n\n"
"""Some users' scripts skip one line and pass over empty ones; others skip three."""
_HELD = Loss.SHAPES | Loss.BEHAVIOURS | Loss.GROUPS

Numbers = dict[tuple[Named, str], int]
Ids = dict[int | str, int]


def write(annotations: Sequence[Annotation], folder: Path, labels: Sequence[str] = ()) -> list[str]:
    """`labels` are the project's behaviours, whose order numbers them. Returns notes on what ViTBAT cannot hold."""
    return write_each(annotations, _HELD, partial(_write_sequence, folder, _label_numbers(annotations, labels)))


def _kind(behaviour: Behaviour, targets: set[int | str], groups: set[int | str]) -> Named | None:
    """None if it has no place. An imported row goes back as it came, even if its file came without the states."""
    who, imported = behaviour.who or "", behaviour.number is not None
    if target_key(who) in targets or (imported and target_number(who) is not None):
        return Named.BEHAVIOUR
    if target_key(who) in groups or (imported and group_number(who) is not None):
        return Named.GROUP_BEHAVIOUR
    return None


def _placed(annotation: Annotation) -> list[tuple[Named, Behaviour]]:
    targets = {target_key(track.who) for track in annotation.targets if track.who}
    groups = {target_key(group.who) for group in annotation.groups}
    return [(kind, one) for one in annotation.actions if (kind := _kind(one, targets, groups))]


def _label_numbers(annotations: Sequence[Annotation], labels: Sequence[str]) -> Numbers:
    """For all sequences: the number that a label was imported with, else its place in the config, else a free one."""
    placed = [pair for annotation in annotations for pair in _placed(annotation)]
    numbers = {(kind, one.label): one.number for kind, one in placed if one.number is not None}
    imported = {(kind, one.number) for kind, one in placed if one.number is not None}
    order = {label: place for place, label in enumerate(labels, 1)}
    for kind in (Named.BEHAVIOUR, Named.GROUP_BEHAVIOUR):
        taken = {number for other, number in imported if other is kind}
        new = sorted({one.label for other, one in placed if other is kind and (kind, one.label) not in numbers})
        listed = {label: order[label] for label in new if label in order and order[label] not in taken}
        free = count(max([0, *taken, *order.values()]) + 1)
        numbers |= {(kind, label): listed.get(label) or next(free) for label in new}
    return numbers


def _write_sequence(folder: Path, numbers: Numbers, annotation: Annotation, notes: list[str]) -> None:
    rows = Rows.of(annotation, annotation.targets)
    ids = target_ids(rows, notes)
    states = _states(rows, rows.spread(ids))
    targets = {target_key(track.who): number for track, number in zip(rows.tracks, ids, strict=True) if track.who}
    groups = _group_ids(annotation, notes)

    names: dict[tuple[Named, int], str] = {}
    spans = defaultdict(list)
    placed = _placed(annotation)
    # Sequences may have been imported with different numbers for one label.
    numbers = numbers | {(kind, one.label): one.number for kind, one in placed if one.number is not None}
    for kind, one in placed:
        who, label = one.who or "", numbers[kind, one.label] if one.number is None else one.number
        if kind is Named.BEHAVIOUR:
            number = targets.get(target_key(who), target_number(who))
        else:
            number = groups.get(target_key(who), group_number(who))
        spans[kind].append((one.span.first + 1, one.span.last + 1, number, label))
        names[kind, label] = one.label
    if unplaced := len(annotation.actions) - len(placed):
        notes.append(f"behaviours that name no target or group are left out ({unplaced})")
    for track, number in zip(rows.tracks, ids, strict=True):
        if track.label and not (track.label == POINT and track.shape is Shape.POINT):
            names.setdefault((Named.CLASS, number), track.label)
        if track.shape is Shape.ELLIPSE:
            names[Named.SHAPE, number] = track.shape

    matrices = {
        Matrix.STATES: states[np.lexsort((states[:, 1], states[:, 0]))],
        Matrix.BEHAVIOUR: _by_id(spans[Named.BEHAVIOUR]),
        Matrix.GROUP_STATES: _group_states(annotation, states, targets, groups),
        Matrix.GROUP_BEHAVIOUR: _by_id(spans[Named.GROUP_BEHAVIOUR]),
    }
    for matrix, table in matrices.items():
        header = "\t".join(COLUMNS[matrix][: table.shape[1]]) + _AFTER_HEADER
        write_numbers(folder / f"{annotation.name}_{matrix}.txt", table, "\t", header)
    listed = ((*key, names[key]) for key in sorted(names, key=lambda key: (list(Named).index(key[0]), key[1])))
    write_csv(folder / f"{annotation.name}_{NAMES}.csv", NAMES_COLUMNS, listed)


def _states(rows: Rows, ids: Ints) -> Floats:
    """In point form if all targets are points. Among boxes, a point is a box of no size."""
    xywh = rows.upright_xywh()
    points = rows.spread([track.shape is Shape.POINT for track in rows.tracks]) > 0
    xywh[points, :2] += xywh[points, 2:] / 2
    xywh[points, 2:] = 0
    places = (xywh + np.array([1, 1, 0, 0])).round(2)
    return np.column_stack([rows.frames + 1, ids, places[:, :2] if points.any() and points.all() else places])


def _group_ids(annotation: Annotation, notes: list[str]) -> Ids:
    mentioned = [*(group.who for group in annotation.groups), *(one.who or "" for one in annotation.behaviours)]
    free = count(max((group_number(who) or 0 for who in mentioned), default=0) + 1)
    ids = {}
    for group in annotation.groups:
        if (number := group_number(group.who)) is None:
            notes.append(f"ids are numbers: the group {group.who} is {(number := next(free))}")
        ids[target_key(group.who)] = number
    return ids


def _group_states(annotation: Annotation, states: Floats, targets: Ids, groups: Ids) -> Floats:
    """A member has a row on each frame of its stay on which it is in view."""
    states = states[np.lexsort((states[:, 0], states[:, 1]))]
    frames, ids = np.ascontiguousarray(states[:, :2].T)
    parts = [np.empty((0, states.shape[1] + 1))]
    for group in annotation.groups:
        rows = [np.empty(0, dtype=np.int64)]
        for stay in group.members:
            if (number := targets.get(target_key(stay.who))) is not None:
                start, stop = ids.searchsorted([number, number + 0.5])
                rows.append(
                    np.arange(*start + frames[start:stop].searchsorted([stay.span.first + 1, stay.span.last + 2]))
                )
        parts.append(np.insert(states[np.unique(np.concatenate(rows))], 1, groups[target_key(group.who)], axis=1))
    table = np.concatenate(parts)
    return table[np.lexsort(table[:, [2, 1, 0]].T)]


def _by_id(rows: Sequence[tuple[int, int, int | None, int]]) -> Floats:
    table = np.array(rows, dtype=float).reshape(-1, 4)
    return table[np.argsort(table[:, 2], kind="stable")]
