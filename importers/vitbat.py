"""ViTBAT's four matrices -> Annotation."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from importers.boxes import check_frames, check_header, check_sides, check_within, track_runs
from importers.files import Files, open_files
from importers.sources import Hints, Read, parsing, video_in
from importers.spans import span_problems
from importers.tables import Table, read_table
from label_configs.layouts.formulas import unescape_formula
from label_configs.layouts.vitbat import COLUMNS, NAMES, NAMES_COLUMNS, Matrix, Named, unnamed
from tracks.annotation import POINT, SPAN_LABELS, Annotation, Behaviour, Group, Membership, is_label
from tracks.clock import Clock
from tracks.errors import PacerError
from tracks.limits import MAX_TRACKS
from tracks.names import group_name, target_name
from tracks.track import Keyframes, Shape, Span, Track

Names = Mapping[tuple[Named, int], str]

_START = re.compile(rf'^[ \t"]*(?:{"|".join([*Named, *NAMES_COLUMNS])})[ "]*([,;\t|])', re.IGNORECASE | re.MULTILINE)
"""The header or the first row, up to its separator."""


def read_names(text: str) -> Names:
    if not (start := _START.search(text)):
        raise PacerError(f"it needs the columns {', '.join(NAMES_COLUMNS)}")
    rows = csv.reader(io.StringIO(text[start.start() :], newline=None), delimiter=start[1], skipinitialspace=True)
    header, names = list(NAMES_COLUMNS), dict[tuple[Named, int], str]()
    try:
        for row in rows:
            cells = [" ".join(cell.split()) for cell in row]
            if set(NAMES_COLUMNS) <= {cell.lower() for cell in cells}:
                header = [cell.lower() for cell in cells]
            elif any(cells[len(header) :]):
                raise PacerError(f"it has more than {len(header)} cells; put a name with {start[1]!r} in quotes")
            elif any(cells) and not re.match(r"#(?![A-Z])", cells[0]):
                key, name = _entry(*(dict(zip(header, cells, strict=False)).get(each, "") for each in NAMES_COLUMNS))
                if names.setdefault(key, name) != name:
                    raise PacerError(f"{key[0]} {key[1]} has two names")
    except (PacerError, csv.Error) as error:
        raise PacerError(f"line {len(text[: start.start()].splitlines()) + rows.line_num}: {error}") from error
    return names


def _entry(kind: str, number: str, name: str) -> tuple[tuple[Named, int], str]:
    if (kind := kind.lower()) not in tuple(Named):
        raise PacerError(f"the kind {kind[:40]!r} is none of {', '.join(Named)}")
    if not (whole := re.fullmatch(r"(\d{1,15})([.,]0*)?", number)):
        raise PacerError(f"{number[:40]!r} is not a whole number")
    if re.search(r"[\x00-\x1f\ufffd-\uffff]", name):
        raise PacerError("a name is not plain text; save the file as UTF-8")
    if kind == Named.SHAPE and name.lower() not in tuple(Shape):
        raise PacerError(f"a shape is one of {', '.join(Shape)}")
    if kind in (Named.BEHAVIOUR, Named.GROUP_BEHAVIOUR) and is_label(name, *SPAN_LABELS):
        raise PacerError(f"{name} has a meaning of its own on Pacer's timeline; give the behaviour another name")
    return (Named(kind), int(whole[1])), unescape_formula(name)


SUFFIXES = (".txt", ".csv", ".tsv")
_PARTS = {
    Matrix.STATES: "individual.?states?",
    Matrix.BEHAVIOUR: "individual.?behaviou?rs?",
    Matrix.GROUP_STATES: "group.?states?",
    Matrix.GROUP_BEHAVIOUR: "group.?behaviou?rs?",
    NAMES: "labels",
}
_POINT_SIDE = 8
"""Pixels of the box that stands for a point in the editor."""


def part_of(file: PurePosixPath) -> tuple[str, str] | None:
    """The sequence, and which of its files this is."""
    for part, pattern in _PARTS.items():
        if named := re.fullmatch(f"(.*?)[_ -]?{pattern}", file.stem, re.IGNORECASE):
            return named[1] or file.parent.name.removesuffix(".zip"), part
    return None


def read(path: Path, hints: Hints) -> Read:
    """A folder or a zip of sequences, or one file with those of its sequence that lie beside it."""
    result = Read()
    with open_files(path, SUFFIXES) as files:
        sets = _sets(files, path)
        places = list(sets)
        sequences = hints.sequences(
            [name for _, name in places], lambda place: video_in(Path(places[place][0]), places[place][1])
        )
        for parts, (name, video_file) in zip(sets.values(), sequences, strict=True):
            notes: list[str] = []
            annotation = _annotation(files, parts, name, hints, video_file, notes)
            notes += span_problems(annotation, Clock(annotation.video, annotation.video.fps))
            result.add(annotation, video_file, notes)
    return result


def _sets(files: Files, path: Path) -> dict[tuple[PurePosixPath, str], dict[str, PurePosixPath]]:
    """By folder and sequence."""
    listed, given = files.listed, PurePosixPath(path.resolve().as_posix())
    if listed == [given]:
        if not (own := part_of(given)):
            return {(given.parent, given.stem): {_by_header(files.text(given), given): given}}
        beside = (
            given.with_name(file.name) for file in Path(given.parent).iterdir() if file.suffix.lower() in SUFFIXES
        )
        others = (file for file in beside if (other := part_of(file)) and other[0] == own[0] and other != own)
        listed = [given, *sorted(others)]
    sets: dict[tuple[PurePosixPath, str], dict[str, PurePosixPath]] = defaultdict(dict)
    for file in listed:
        if (found := part_of(file)) and (first := sets[file.parent, found[0]].setdefault(found[1], file)) != file:
            raise PacerError(f"{first} and {file.name} hold the same matrix; move one away")
    if not (sets := {place: parts for place, parts in sets.items() if parts.keys() != {NAMES}}):
        raise PacerError(f"{path} holds no file named like NAME_{Matrix.STATES}.txt")
    return sets


def _by_header(text: str, file: PurePosixPath) -> Matrix:
    words = set(re.findall(r"\w+", text[:10_000].lower()))
    for matrix in reversed(Matrix):
        if words.issuperset(column.lower() for column in COLUMNS[matrix][:4]):
            return matrix
    raise PacerError(
        f"{file}: neither its name nor a header tells which matrix it is; name it NAME_{Matrix.STATES}.txt"
    )


def _annotation(
    files: Files, parts: Mapping[str, PurePosixPath], name: str, hints: Hints, video_file: Path | None, notes: list[str]
) -> Annotation:
    tables, last = {}, 1
    for matrix in Matrix:
        with parsing(str(parts.get(matrix))):
            tables[matrix] = _table(files.text(parts[matrix]) if matrix in parts else "", matrix)
            last = max(last, check_frames(tables[matrix], _last_column(matrix)))
    with parsing(str(parts.get(NAMES))):
        names = read_names(files.text(parts[NAMES])) if NAMES in parts else {}
    with parsing(str(next(iter(parts.values())))):
        video = hints.video(video_file, last)
    for matrix, table in tables.items():
        with parsing(str(parts.get(matrix))):
            check_within(table, video.frame_count, _last_column(matrix))

    with parsing(str(parts.get(Matrix.STATES) or parts.get(Matrix.GROUP_STATES))):
        tracks = _tracks(_all_states(tables[Matrix.STATES], tables[Matrix.GROUP_STATES], notes), names)
    with parsing(str(parts.get(Matrix.GROUP_STATES))):
        groups = _groups(tables[Matrix.GROUP_STATES])
    behaviours = [
        *_behaviours(tables[Matrix.BEHAVIOUR], Named.BEHAVIOUR, names),
        *_behaviours(tables[Matrix.GROUP_BEHAVIOUR], Named.GROUP_BEHAVIOUR, names),
    ]
    return Annotation(name, video, tracks, groups, tuple(behaviours))


def _last_column(matrix: Matrix) -> int:
    """That holds a frame."""
    return int("k_end" in COLUMNS[matrix])


def _table(text: str, matrix: Matrix) -> Table:
    """States come back in area form, a point as a box of no size."""
    columns = COLUMNS[matrix]
    whole = columns.index("x") if "x" in columns else len(columns)
    table = read_table(text, columns[:whole])
    check_header(table)
    allowed = sorted({len(columns), min(whole + 2, len(columns))})
    if not len(table.values):
        return replace(table, values=np.empty((0, len(columns))))
    if (count := table.values.shape[1]) not in allowed:
        expected = " or ".join(map(str, allowed))
        raise PacerError(f"line {table.lines[0]}: it has {count} columns, and {matrix} has {expected}")
    table = replace(table, values=np.pad(table.in_order(columns[:count]).values, ((0, 0), (0, len(columns) - count))))
    check_frames(table)
    for column in range(_last_column(matrix) + 1, whole):
        values = table.values[:, column]
        table.refuse((values < 0) | (values % 1 != 0), column, f"{columns[column]} {{}} is not a whole number from 0")
    if "x" in columns:
        check_sides(table, whole + 2)
    elif len(table.values) > MAX_TRACKS:
        raise PacerError(f"it has {len(table.values):,} behaviours, and the limit is {MAX_TRACKS:,}")
    else:
        table.refuse(table.values[:, 1] < table.values[:, 0], 1, "it ends on frame {}, before it starts")
    return table


def _all_states(states: Table, members: Table, notes: list[str]) -> Table:
    """The group states repeat their members' boxes, and may be the only place that has some."""
    if not len(members.values):
        return states
    values = np.vstack([states.values, np.delete(members.values, 1, axis=1)])
    order = np.lexsort((values[:, 0], values[:, 1]))
    repeats = np.append(False, (np.diff(values[order, :2], axis=0) == 0).all(axis=1)) & (order >= len(states.values))
    moved = np.append(False, (np.abs(np.diff(values[order, 2:], axis=0)) > 0.5).any(axis=1))
    if differing := np.count_nonzero(repeats & moved):
        notes.append(f"boxes in {Matrix.GROUP_STATES} that differ from the target's own are left out ({differing})")
    kept = np.sort(order[~repeats])
    if len(states.values) and (added := len(kept) - len(states.values)):
        notes.append(f"boxes that only {Matrix.GROUP_STATES} has are added to their targets ({added})")
    return Table(values[kept], np.append(states.lines, members.lines)[kept], [])


def _tracks(states: Table, names: Names) -> tuple[Track, ...]:
    order, runs = track_runs(states)
    values, tracks = states.values[order], []
    for rows in runs:
        number, xywh = int(values[rows.start, 1]), values[rows, 2:] - (1, 1, 0, 0)
        shape = Shape(names.get((Named.SHAPE, number), Shape.RECTANGLE).lower())
        if not xywh[:, 2:].any():
            shape, xywh = Shape.POINT, xywh + np.array([-0.5, -0.5, 1, 1]) * _POINT_SIDE
        keyframes = Keyframes.on_frames(values[rows, 0].astype(np.int64) - 1, xywh)
        label = names.get((Named.CLASS, number)) or (POINT if shape is Shape.POINT else None)
        tracks.append(Track(f"id{number}", keyframes, label, shape, target_name(number)))
    return tuple(tracks)


def _groups(members: Table) -> tuple[Group, ...]:
    if not len(members.values):
        return ()
    order = np.lexsort(members.values[:, [0, 2, 1]].T)
    rows = members.values[order, :3].astype(np.int64)
    steps = np.diff(rows, axis=0)
    if len(twice := np.flatnonzero(~steps.any(axis=1))):
        frame, group, target = rows[twice[0]]
        raise PacerError(
            f"line {members.lines[order[twice[0] + 1]]}: id {target} is in group {group} on frame {frame} twice"
        )
    lasts = np.append(np.flatnonzero((steps != (1, 0, 0)).any(axis=1)), len(rows) - 1)
    if len(lasts) > MAX_TRACKS:
        raise PacerError(f"it has {len(lasts):,} stays in groups, and the limit is {MAX_TRACKS:,}")
    stays = defaultdict(list)
    for (first, group, target), last in zip(
        rows[np.append(0, lasts[:-1] + 1)].tolist(), rows[lasts, 0].tolist(), strict=True
    ):
        stays[group].append(Membership(target_name(target), Span(first - 1, last - 1)))
    return tuple(Group(group_name(group), tuple(own)) for group, own in stays.items())


def _behaviours(table: Table, kind: Named, names: Names) -> list[Behaviour]:
    who = target_name if kind is Named.BEHAVIOUR else group_name
    return [
        Behaviour(names.get((kind, label)) or unnamed(kind, label), Span(first - 1, last - 1), who(number), label)
        for first, last, number, label in table.values.astype(np.int64).tolist()
    ]
