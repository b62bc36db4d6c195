"""The times in a results table: which columns hold them, in what unit, and at which kilometre.

Much that a table leaves unsaid follows from how fast people can run.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from importers.sheets import Sheet, words
from importers.starts import are_elapsed, count_from_gun
from importers.times import HALF_KM, MARATHON_KM, MILE_KM, distance, duration
from tracks.arrays import Floats
from tracks.errors import PacerError
from tracks.roster import plain

TIMES = ("total", "legs", "clock", "gun", "net", "minutes", "min.sec")

NET, GUN = "chip|net|nett|netto|neto|real|reel", "gun|gross|brutt?o|clock"
"""Words for a time from the runner's own start, and for one from the gun."""

_PACE = (130, 3000)
"""Seconds a kilometre, of a field's median. The range is narrow enough to tell seconds, minutes, hours and days."""
_USUAL_KM = np.array([5, 10, 15, 10 * MILE_KM, HALF_KM, MARATHON_KM, 50, 50 * MILE_KM, 100, 100 * MILE_KM])
_NO_SPLIT = re.compile(
    r"\b(pace|tempo|speed|geschwindigkeit|kmh|km h|mph|min (km|mi|mile)|per|rank|place|pos|position|platz|gap|diff"
    r"|behind|ruckstand|name|proj\w*|pb|best|zielzeit|gun|gross|brutt?o|(2nd|second) half)\b"
)

_STOPPED = re.compile(r"\W*(dnf|dns|dq|dsq|disq|ret|abd|aband|withdr)", re.IGNORECASE)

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


@dataclass(frozen=True)
class _Column:
    name: str
    values: Floats
    """As written; NaN where missing."""
    parts: Floats
    late: float | Floats = 0.0
    """The seconds in them before each runner crossed the start."""

    def seconds(self, km: float | Floats, starts: Floats, clock: bool) -> Floats | None:
        """In the unit that gives a human pace over this distance. None if no unit does."""
        if clock:
            return (self.values * np.where(self.parts == 2, 60, 1) - starts) % 86400
        seconds = self.values.copy()
        exact = self.parts == 3
        # A spreadsheet takes 25:30 for hours and minutes, and saves it as 25:30:00.
        mangled = exact & (self.values % 60 == 0) & (self.values / km > 60 * _PACE[0])
        seconds[mangled] /= 60
        for parts, units in ((1, (1, 60, 3600, 86400)), (2, (1, 60))):
            if (rows := (self.parts == parts) & ~np.isnan(self.values / km)).any():
                pace = np.median((self.values / km)[rows])
                # Beside h:mm:ss, two parts are minutes and seconds however fast that is.
                fitting = [1] if parts == 2 and exact.any() else [u for u in units if _PACE[0] <= pace * u <= _PACE[1]]
                if not fitting:
                    return None
                seconds[self.parts == parts] *= fitting[0]
        return None if np.nanmedian(seconds / km) > _PACE[1] else seconds - self.late


def split_km(name: str) -> float | None:
    return None if _NO_SPLIT.search(words(name)) or (duration(name) and ":" in name) else distance(name)


def read_splits(
    sheet: Sheet, roles: Mapping[str, int], races: Sequence[str], starts: Floats, layout: Layout, notes: list[str]
) -> list[Splits]:
    """For each row. `starts` are seconds since midnight or since the gun, NaN where unknown."""
    if unknown := set(layout.times) - set(TIMES):
        raise PacerError(f"--times takes {', '.join(TIMES)}, not {min(unknown)!r}")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Medians of columns that are blank.
        free = [index for index in range(len(sheet.header)) if index not in roles.values()]
        placed = _placed(sheet, free, layout)
        unplaced = [index for index in free if index not in placed.values() and _looks_timed(sheet, index)]
        clock = False
        if placed:
            km = np.array(sorted(placed))
            columns = [_column(sheet, placed[each], layout) for each in km]
            clock = _is_clock(columns[0], km[0], starts, layout)
            seconds = _totals(columns, km, starts, clock, layout)
            if not layout.splits and (left := [sheet.header[i] for i in unplaced if not split_km(sheet.header[i])]):
                notes.append(f"column {left[0]!r} is left out; --split COLUMN=KM gives its distance")
        elif unplaced:
            km, seconds = _from_paces(sheet, unplaced, layout, notes)
        else:
            km, seconds = np.empty(0), np.empty((len(sheet.rows), 0))
        late = np.nan_to_num(starts) * (are_elapsed(starts) and not clock)
        from_gun = bool(len(km) and late.any()) and _from_gun(sheet.header[roles["start"]], km, seconds, late, layout)
        seconds = seconds - late[:, None] * from_gun
        ends = np.full((len(sheet.rows), 2), np.nan)
        if "finish" in roles:
            finish = _column(sheet, roles["finish"], layout)
            if re.search(rf"\b({NET}|{GUN})", words(finish.name)):
                from_gun = bool(re.search(rf"\b({GUN})", words(finish.name)))
            elif late.any() and not len(km):
                from_gun = _from_gun(sheet.header[roles["start"]], km, seconds, late, layout)
            for race in dict.fromkeys(races):
                rows = np.array(races) == race
                own = _Column(finish.name, finish.values[rows], finish.parts[rows], late[rows] * from_gun)
                ends[rows] = _finish(own, race, km, seconds[rows], starts[rows], clock, layout)
    return [_rising([*km, end[0]], [*row, end[1]]) for row, end in zip(seconds.tolist(), ends.tolist(), strict=True)]


def _from_gun(start_name: str, km: Floats, seconds: Floats, late: Floats, layout: Layout) -> bool:
    if len(said := {"gun", "net"} & set(layout.times)) == 1:
        return "gun" in said
    if (from_gun := count_from_gun(km, seconds, late)) is None:
        raise PacerError(
            f"column {start_name!r} holds times since the gun, and the other times may count from the gun or from each"
            " runner's own start; give --times gun or --times net"
        )
    return from_gun


def _looks_timed(sheet: Sheet, index: int) -> bool:
    filled = [cell for cell in sheet.column(index) if re.search(r"\d", cell)][:50]
    timed = sum(":" in cell and duration(cell) is not None for cell in filled)
    return timed > len(filled) / 2 and not _NO_SPLIT.search(words(sheet.header[index]))


def _placed(sheet: Sheet, free: Sequence[int], layout: Layout) -> dict[float, int]:
    """The column at each kilometre."""
    if layout.splits:
        return {km: index for name, km in layout.splits.items() if km and (index := sheet.find(name)) is not None}
    rivals: dict[float, list[int]] = {}
    for index in free:
        if (km := split_km(sheet.header[index])) and any(map(duration, sheet.column(index))):
            rivals.setdefault(km, []).append(index)
    for km, indexes in rivals.items():
        totals = [index for index in indexes if not re.search("leg|lap|tod|day|split", words(sheet.header[index]))]
        if len(indexes) > 1 and len(totals) != 1:
            one, other = (sheet.header[index] for index in indexes[:2])
            raise PacerError(
                f"columns {one!r} and {other!r} are both at {km:g} km; name each split with --split COLUMN=KM"
            )
        rivals[km] = totals or indexes
    return {km: indexes[0] for km, indexes in rivals.items()}


def _column(sheet: Sheet, index: int, layout: Layout) -> _Column:
    name, cells = sheet.header[index], sheet.column(index)
    written = {cell: duration(cell) for cell in set(cells)}
    for cell, line in zip(cells, sheet.lines, strict=True):
        if written[cell] is None and re.search(r"\d", cell) and not _STOPPED.match(cell):
            raise PacerError(f"line {line}: {cell[:40]!r} in column {name!r} is not a time like 1:02:03 or 62.05")
    values, parts = np.array([written[cell] or (0, 0) for cell in cells], dtype=float).reshape(-1, 2).T
    values[values == 0] = np.nan
    hundredths = np.round(values[(parts == 1) & (values > 0)] % 1 * 100, 6)
    if "min.sec" in layout.times:
        values = np.where(parts == 1, values // 1 * 60 + np.round(values % 1 * 100), values)
        parts = np.where(parts == 1, 3, parts)
    elif "minutes" not in layout.times and len(set(hundredths)) > 15 and np.isin(hundredths, range(60)).all():
        raise PacerError(
            f"in column {name!r}, {max(cells)} could be decimal minutes or minutes and seconds;"
            " give --times minutes or --times min.sec"
        )
    return _Column(name, values, parts)


def _is_clock(first: _Column, km: float, starts: Floats, layout: Layout) -> bool:
    """Whether splits are times of day."""
    since_start = first.seconds(km, starts, clock=True)
    assert since_start is not None
    if "clock" in layout.times and np.isnan(starts).all():
        raise PacerError("--times clock needs each runner's start; give --column start=NAME")
    if {"total", "legs", "clock"} & set(layout.times):
        return "clock" in layout.times
    return bool(np.nanmin(first.parts[first.parts > 0]) == 3 and np.nanmedian(starts) > 3600) and bool(
        _PACE[0] <= np.nanmedian(since_start) / km <= _PACE[1] and np.nanmedian(first.values - starts) > 0
    )


def _totals(columns: Sequence[_Column], km: Floats, starts: Floats, clock: bool, layout: Layout) -> Floats:
    """(rows, splits) from the start, whether the table counts from there or from the split before."""
    readings = {}
    for kind, lengths in (("total", km), ("legs", np.diff(km, prepend=0))):
        if (kind == "legs" and (clock or "total" in layout.times)) or (kind == "total" and "legs" in layout.times):
            continue
        read = [column.seconds(length, starts, clock) for column, length in zip(columns, lengths, strict=True)]
        if all(each is not None for each in read):
            seconds = np.array(read).T
            readings[kind] = np.nanstd(np.log(np.nanmedian(seconds, axis=0) / lengths)), seconds
    if not readings:
        name, at = next(
            ((one.name, at) for one, at in zip(columns, km, strict=True) if one.seconds(at, starts, clock) is None),
            (columns[0].name, km[0]),
        )
        raise PacerError(
            f"the times in column {name!r} are no race times for {at:g} km; give --split COLUMN=KM or, if they are"
            " times of day, --times clock"
        )
    kind = min(readings, key=lambda kind: readings[kind][0])
    return _summed(readings[kind][1], km) if kind == "legs" else readings[kind][1]


def _summed(legs: Floats, km: Floats) -> Floats:
    """After a missed mat, a leg counts only if it is long enough to cover the gap."""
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
        time, pace = (_column(sheet, index, layout).values for index in pair)
        readings = [totals[-1] + time, time]
        scatter = [np.nanmedian(np.abs(each / pace / np.nanmedian(each / pace) - 1)) for each in readings]
        is_total = np.nanmedian(time / totals[-1]) > 1 and not scatter[0] < scatter[1]
        totals.append(readings[int(is_total)])
        km.append(float(np.nanmedian(totals[-1] / pace)) if scatter[int(is_total)] < 0.003 else np.nan)
    seconds, known = np.array(totals[1:]).T, ~np.isnan(km)
    # If the pace were by the mile, the course would be so long that the winner beat every record.
    if known.sum() <= len(indexes) / 4 or not known[-1] or np.nanmin(seconds[:, -1]) > 125 * (km[-1] * MILE_KM) ** 1.06:
        name = sheet.header[indexes[0]]
        raise PacerError(f"column {name!r} holds times, but no distance; give --split '{name}=KM' for each checkpoint")
    shares = np.nanmedian(seconds / seconds[:, -1:], axis=0)
    placed = np.interp(shares, [0, *shares[known]], [0, *np.array(km)[known]]).round(2)
    notes.append(f"the distances of {len(km)} checkpoints, up to {placed[-1]:g} km, follow from the paces beside them")
    return placed, seconds


def _finish(
    column: _Column, race: str, km: Floats, seconds: Floats, starts: Floats, clock: bool, layout: Layout
) -> Floats:
    """(rows, 2) the kilometre and the time of the finish, for one race."""
    if np.isnan(column.values).all():
        return np.full((len(seconds), 2), np.nan)
    last_km = np.nanmax(np.column_stack([np.where(np.isnan(seconds), np.nan, km), starts * np.nan]), axis=1)
    last = np.nanmax(np.column_stack([seconds, starts * np.nan]), axis=1)
    given = {plain(name): each for name, each in layout.finish.items()}
    stated = given.get(plain(race)) or given.get("") or _named_km(race, column, last_km, last, starts, clock)
    about = stated or np.nanmedian(last_km) * 1.1
    clock = clock and np.nanmedian(column.values - starts - last) >= 0
    finish = None if np.isnan(about) else column.seconds(about, starts, bool(clock))
    if finish is not None:
        if np.nanmedian(finish / last) < 0.9:  # The last leg, and not the whole time.
            finish = finish + last
        if not stated and abs(np.nanmedian(finish - last)) < 1:  # The last split is the finish.
            return np.column_stack([np.full(len(finish), np.nanmedian(last_km[finish == last])), finish])
        reached = last_km * finish / last
        usual = _USUAL_KM[np.argmin(np.abs(np.log(np.nan_to_num(reached, nan=1)[:, None] / _USUAL_KM)), axis=1)]
        if not stated and abs(np.nanmedian(reached / usual) - 1) < 0.04:
            # One table can hold several races without saying so. Only a distance that many share is one.
            values, counts = np.unique(usual[np.abs(reached / usual - 1) < 0.04], return_counts=True)
            common = values[counts >= 0.05 * counts.sum()]
            own = np.where(np.isin(usual, common), usual, common[0] if len(common) == 1 else np.nan)
            return np.column_stack([own, finish])
        if stated:
            return np.column_stack([np.full(len(finish), stated), finish])
    option = f"--distance '{race}=KM'" if race else "--distance KM"
    raise PacerError(f"column {column.name!r} holds finish times, but their distance is not clear; give {option}")


def _named_km(race: str, finish: _Column, last_km: Floats, last: Floats, starts: Floats, clock: bool) -> float | None:
    """The distance in a race's name, unless the times rule it out: `Marathon Weekend` has shorter races too."""
    if (km := distance(race)) is None or (seconds := finish.seconds(km, starts, clock)) is None:
        return None
    is_last_leg = np.nanmedian(seconds / last) < 0.9
    return None if np.nanmedian(last_km * seconds / last) < 0.8 * km and not is_last_leg else km


def _rising(km: Sequence[float], seconds: Sequence[float]) -> Splits:
    """Without the missing times, and those that a faulty mat put out of order."""
    points = [(float(at), time) for at, time in zip(km, seconds, strict=True) if at > 0 and time > 0]
    while fault := next(((a, b) for a, b in pairwise(points) if b[0] <= a[0] or b[1] <= a[1]), None):
        pace = np.median([time / at for at, time in points])
        points.remove(max(fault, key=lambda point: abs(np.log(point[1] / point[0] / pace))))
    return tuple(at for at, _ in points), tuple(time for _, time in points)
