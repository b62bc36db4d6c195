"""The split times in a results table: at which kilometre each was taken, and what it counts from."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from importers.race.finish import FIRST_HOUR, LastSplit, are_elapsed, check_finish, count_from_gun, read_finish
from importers.race.result_columns import GUN, MAX_PACE, MIN_PACE, NET, TimeColumn, holds_times, split_km
from importers.race.times import MILE_KM, duration
from importers.sheets import Sheet, words
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.race import plain

TIMES = ("total", "legs", "clock", "gun", "net", "minutes", "min.sec")

Splits = tuple[tuple[float, ...], tuple[float, ...]]
"""Kilometres, and the seconds there."""


@dataclass(frozen=True)
class Layout:
    """What the user says of a table."""

    splits: Mapping[str, float] = field(default_factory=dict)
    """Kilometres by column. Given any, no other column is a split."""
    finish: Mapping[str, float] = field(default_factory=dict)
    """Kilometres by race; under "" for any race."""
    times: Sequence[str] = ()
    """Some of TIMES."""


def read_splits(
    sheet: Sheet,
    roles: Mapping[str, int],
    races: Sequence[str],
    starts: Floats,
    layout: Layout,
    notes: list[str],
    *,
    finish_given: bool,
) -> list[Splits]:
    """For each row. `starts` are seconds since midnight or since the gun, NaN where unknown.

    A finish column that the user has not given must agree with the splits.
    """
    if unknown := set(layout.times) - set(TIMES):
        raise PacerError(f"--times takes {', '.join(TIMES)}, not {min(unknown)!r}")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Medians of columns that are blank.
        free = [index for index in range(len(sheet.header)) if index not in roles.values()]
        km, seconds, clock = _checkpoints(sheet, free, starts, layout, notes)
        delay = np.nan_to_num(starts) * (are_elapsed(starts) and not clock)
        heading = words(sheet.header[roles["finish"]]) if "finish" in roles else ""
        finish_kind = re.search(rf"\b({GUN})", heading) or re.search(rf"\b({NET})", heading)
        needs_kind = delay.any() and (len(km) or (heading and not finish_kind))
        from_gun = bool(needs_kind) and _from_gun(sheet.header[roles["start"]], km, seconds, delay, layout)
        seconds = seconds - delay[:, None] * from_gun
        ends = np.full((2, len(sheet.rows)), np.nan)
        if "finish" in roles:
            column = TimeColumn.read(sheet, roles["finish"], layout.times)
            delay *= bool(re.fullmatch(GUN, finish_kind[1])) if finish_kind else from_gun
            given = {plain(name): each for name, each in layout.finish.items()}
            for race in dict.fromkeys(races):
                rows = np.array(races) == race
                last, stated = LastSplit.of(km, seconds[rows]), given.get(plain(race)) or given.get("")
                finish = read_finish(column.of_rows(rows, delay), race, stated, last, starts[rows] if clock else None)
                if not finish_given:
                    check_finish(column.name, *finish, last)
                ends[:, rows] = finish
    return [_rising([*km, end[0]], [*row, end[1]]) for row, end in zip(seconds.tolist(), ends.T.tolist(), strict=True)]


def _checkpoints(
    sheet: Sheet, free: Sequence[int], starts: Floats, layout: Layout, notes: list[str]
) -> tuple[Floats, Floats, bool]:
    """(splits,) kilometres, (rows, splits) seconds, and whether the table has them as times of day."""
    placed = _columns_by_km(sheet, free, layout, notes)
    unplaced = [index for index in free if index not in placed.values() and holds_times(sheet, index)]
    if not placed and unplaced:
        return *_from_paces(sheet, unplaced, layout, notes), False
    if not placed:
        return np.empty(0), np.empty((len(sheet.rows), 0)), False
    left = [sheet.header[index] for index in unplaced if not split_km(sheet.header[index])]
    if left and not layout.splits:
        notes.append(f"column {left[0]!r} is left out; give --split COLUMN=KM or --column finish=COLUMN to read it")
    km = np.array(sorted(placed))
    columns = [TimeColumn.read(sheet, placed[each], layout.times) for each in km]
    clock = _is_time_of_day(columns[0], km[0], starts, layout)
    return km, _cumulative(columns, km, starts if clock else None, layout), clock


def _from_gun(start_name: str, km: Floats, seconds: Floats, delay: Floats, layout: Layout) -> bool:
    if len(said := {"gun", "net"} & set(layout.times)) == 1:
        return "gun" in said
    if (from_gun := count_from_gun(km, seconds, delay)) is None:
        raise PacerError(
            f"column {start_name!r} holds times since the gun, and the other times may count from the gun or from each"
            " runner's own start; give --times gun or --times net"
        )
    return from_gun


def _columns_by_km(sheet: Sheet, free: Sequence[int], layout: Layout, notes: list[str]) -> dict[float, int]:
    if layout.splits:
        return {km: index for name, km in layout.splits.items() if km and (index := sheet.find(name)) is not None}
    rivals: dict[float, list[int]] = {}
    for index in free:
        if not (km := split_km(sheet.header[index])):
            continue
        if any(map(duration, sheet.column(index))):
            rivals.setdefault(km, []).append(index)
        elif re.search(r"\d", "".join(sheet.column(index))):
            notes.append(f"column {sheet.header[index]!r} is left out, as it holds no time like 1:02:03 or 62.05")
    for km, indexes in rivals.items():
        totals = [index for index in indexes if not re.search("leg|lap|tod|day|split", words(sheet.header[index]))]
        if len(indexes) > 1 and len(totals) != 1:
            one, other = (sheet.header[index] for index in indexes[:2])
            raise PacerError(
                f"columns {one!r} and {other!r} are both at {km:g} km; name each split with --split COLUMN=KM"
            )
        rivals[km] = totals or indexes
    return {km: indexes[0] for km, indexes in rivals.items()}


def _is_time_of_day(first: TimeColumn, km: float, starts: Floats, layout: Layout) -> bool:
    if "clock" in layout.times and np.isnan(starts).all():
        raise PacerError("--times clock needs each runner's start; give --column start=NAME")
    if {"total", "legs", "clock"} & set(layout.times):
        return "clock" in layout.times
    return bool(
        (first.parts[first.parts > 0] == 3).all()
        and np.nanmedian(starts) > FIRST_HOUR
        and np.nanmedian(first.values - starts) > 0
        and MIN_PACE <= np.nanmedian(first.since(starts)) / km <= MAX_PACE
    )


def _cumulative(columns: Sequence[TimeColumn], km: Floats, starts: Floats | None, layout: Layout) -> Floats:
    """(rows, splits) from the start. The table counts from there or from the split before: the steadier pace tells."""
    lengths = {"total": km, "legs": np.diff(km, prepend=0)}
    kinds = ["total"] if starts is not None else [kind for kind in lengths if kind in layout.times] or list(lengths)
    read = {kind: [one.seconds(at, starts) for one, at in zip(columns, lengths[kind], strict=True)] for kind in kinds}
    if not (fitting := {kind: np.array(own).T for kind, own in read.items() if all(one is not None for one in own)}):
        place = [one is None for one in read[kinds[0]]].index(True)
        raise PacerError(
            f"the times in column {columns[place].name!r} are no race times for {km[place]:g} km; give --split"
            " COLUMN=KM or, if they are times of day, --times clock"
        )
    kind = min(fitting, key=lambda kind: np.nanstd(np.log(np.nanmedian(fitting[kind], axis=0) / lengths[kind])))
    return _summed(fitting[kind], km) if kind == "legs" else fitting[kind]


def _summed(legs: Floats, km: Floats) -> Floats:
    """(rows, splits) cumulative seconds. After a missed timing mat, a leg counts only if it also covers the gap."""
    totals = np.full(legs.shape, np.nan)
    time, place, gap = np.zeros(len(legs)), np.zeros(len(legs)), np.zeros(len(legs), dtype=bool)
    pace = np.nanmedian(legs / np.diff(km, prepend=0), axis=1)
    for index, leg in enumerate(legs.T):
        known = ~np.isnan(leg) & (~gap | (leg > 0.85 * pace * (km[index] - place)))
        time[known] += leg[known]
        place[known], gap, totals[known, index] = km[index], ~known, time[known]
    return totals


def _from_paces(sheet: Sheet, indexes: Sequence[int], layout: Layout, notes: list[str]) -> tuple[Floats, Floats]:
    """Checkpoints without a distance, each followed by the mean pace so far: time over pace is the same for all."""
    km: list[float] = []
    totals: list[Floats] = [np.zeros(len(sheet.rows))]
    pairs = [pair for pair in zip(indexes[::2], indexes[1::2], strict=False) if pair[1] == pair[0] + 1]
    for pair in pairs:
        time, pace = (TimeColumn.read(sheet, index, layout.times).values for index in pair)
        readings = [totals[-1] + time, time]
        scatter = [np.nanmedian(np.abs(each / pace / np.nanmedian(each / pace) - 1)) for each in readings]
        is_total = np.nanmedian(time / totals[-1]) > 1 and not scatter[0] < scatter[1]
        totals.append(readings[int(is_total)])
        km.append(float(np.nanmedian(totals[-1] / pace)) if scatter[int(is_total)] < 0.003 else np.nan)
    seconds, known = np.array(totals[1:]).T, ~np.isnan(km)
    # If the pace were by the mile, the course would be so long that the winner beat every record (Riegel's law).
    if known.sum() <= len(indexes) / 4 or not known[-1] or np.nanmin(seconds[:, -1]) > 125 * (km[-1] * MILE_KM) ** 1.06:
        name = sheet.header[indexes[0]]
        raise PacerError(
            f"column {name!r} holds times, but no distance; give --split '{name}=KM' for each checkpoint, or"
            f" --column 'finish={name}'"
        )
    shares = np.nanmedian(seconds / seconds[:, -1:], axis=0)
    placed = np.interp(shares, [0, *shares[known]], [0, *np.array(km)[known]]).round(2)
    notes.append(f"the distances of {len(km)} checkpoints, up to {placed[-1]:g} km, follow from the paces beside them")
    return placed, seconds


def _rising(km: Sequence[float], seconds: Sequence[float]) -> Splits:
    """Without the missing times, and those that a faulty mat put out of order."""
    points = [(float(at), time) for at, time in zip(km, seconds, strict=True) if at > 0 and time > 0]
    while fault := next(((a, b) for a, b in pairwise(points) if b[0] <= a[0] or b[1] <= a[1]), None):
        pace = np.median([time / at for at, time in points])
        points.remove(max(fault, key=lambda point: abs(np.log(point[1] / point[0] / pace))))
    return tuple(at for at, _ in points), tuple(time for _, time in points)
