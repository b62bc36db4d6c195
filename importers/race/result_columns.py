"""Which column of a results table holds what, by its heading and its cells, and the seconds in a column of times."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from importers.race.times import distance, duration, time_of_day
from importers.sheets import Sheet, words
from tracks.arrays import Bools, Floats
from tracks.errors import PacerError

NET, GUN = "chip|net|nett|netto|neto|real|reel", "gun|gross|brutt?o|clock"
"""Words for a time from the runner's own start, and for one from the gun."""

_NO = "(no|nr|num|number|id)"
_TIME = "(time|zeit|tijd|temps|tiempo|tempo|czas|cas|tid)"
_UNIT = "( (in )?(s|secs?|seconds|mins?|minutes|hms|h+ mm ss))?"
_END = "(official|officiel|oficial|finish|final|total|overall|elapsed|race|full|cumulative)"
_PLACINGS = "((overall|race) )?(overall|finish|final|total|result|race|full|chip)"
"""Whole numbers under these names are no times."""
_OTHER_MEASURE = re.compile(
    r"\b(pace|tempo|ritmo|allure|speed|geschwindigkeit|kmh|km h|mph|min (km|mi|mile)|per|rank|place|pos|position"
    r"|platz|rang|plaats|puesto|miejsce|poradi|gap|diff|behind|ruckstand|name|proj\w*|pb|best|zielzeit|gun|gross"
    r"|brutt?o|(2nd|second) half)\b"
)
MIN_PACE, MAX_PACE = 130, 3000
"""Seconds a kilometre, of a field's median. The range is narrow enough to tell seconds, minutes, hours and days."""
_UNITS = {1: (1, 60, 3600, 86400), 2: (1, 60)}
"""The seconds that the last part of a time may stand for, by its number of parts."""
_STOPPED = re.compile(r"\W*(dnf|dns|dq|dsq|disq|ret|abd|aband|withdr)", re.IGNORECASE)
_SHORTEST_RACE = 600
"""Seconds."""
_SLOWEST_PACE = 13
"""Minutes a kilometre."""


def _timed(kind: str) -> str:
    """Such as `Net`, `Chip finish time` and `Finish time (net)`."""
    return f"(({_END}|{_TIME}) )*({kind})( ?({_END}|{_TIME}))*{_UNIT}"


ROLES = {
    "bib": [
        f"(race |runner )?bib( ?{_NO})?|no bib|(start|race|runner) ?{_NO}|stnr|startnummer|dossard|dorsal|pettorale"
        "|(numer|nr) startowy|startovni cislo",
        "no|nr|num|number|nummer|numer",
    ],
    "name": [
        "(full |runner |athlete |participant )?name|naam|nombre|nome|imie i nazwisko|nazwisko i imie",
        "runner|athlete|participant|competitor|teilnehmer|laufer|nom|zawodnik",
    ],
    "first": ["(first|given|fore) ?name|first|vorname|voornaam|prenom|imie"],
    "last": ["(last|family|sur) ?name|last|nachname|achternaam|nom|apellidos?|nazwisko"],
    "race": ["(race|event|contest)( name)?|wettbewerb|strecke|course", "(display )?distance|afstand", "race id"],
    "wave": ["(start )?wave|welle|startgruppe|start ?(block|group)", "corral"],
    "start": [f"((wave|gun) )?start( ?{_TIME})?( of day| tod)?"],
    "finish": [
        _timed(NET),
        f"({_END} )?{_END}( {_TIME})?{_UNIT}|laufzeit|({_END} )?{_TIME} {_END}{_UNIT}",
        f"({_TIME}|result|wynik|ziel|zielzeit|endzeit|eindtijd|meta|arrivee){_UNIT}",
        _timed(GUN),
    ],
}
"""The headings that a column may have for each role, the likeliest first."""


def is_known(heading: str) -> bool:
    patterns = (pattern for choices in ROLES.values() for pattern in choices)
    return bool(split_km(heading)) or any(re.fullmatch(pattern, words(heading)) for pattern in patterns)


def split_km(heading: str) -> float | None:
    """Where a column of split times was taken, if its heading says so."""
    return (
        None if _OTHER_MEASURE.search(words(heading)) or (duration(heading) and ":" in heading) else distance(heading)
    )


def holds_times(sheet: Sheet, index: int) -> bool:
    """Whether a column is written like 1:02:03, and its heading names no pace, gap or the like."""
    cells = _sample(sheet, index)
    timed = sum(":" in cell and duration(cell) is not None for cell in cells)
    return timed > len(cells) / 2 and not _OTHER_MEASURE.search(words(sheet.header[index]))


def find_roles(sheet: Sheet, given: Mapping[str, str]) -> dict[str, int]:
    """The column for each role. The user gives some by heading, and an empty heading for a role that has none."""
    columns = {role: index for role, name in given.items() if name and (index := sheet.find(name)) is not None}
    headings = [words(name) for name in sheet.header]
    for role, choices in ROLES.items():
        for pattern in () if role in columns or given.get(role) == "" else choices:
            named = (index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading))
            fitting = [index for index in named if index not in columns.values() and _suits(sheet, index, role)]
            if role in ("bib", "name") and len({tuple(sheet.column(index)) for index in fitting}) > 1:
                one, other = (sheet.header[index] for index in fitting[:2])
                raise PacerError(f"columns {one!r} and {other!r} could both be the {role}; give --column {role}=NAME")
            if fitting:
                columns[role] = fitting[0]
                break
    return columns


def possible_bibs(sheet: Sheet, roles: Mapping[str, int]) -> str | None:
    """The heading of an unread column of distinct whole numbers that are not just the rows' own."""
    for index, heading in enumerate(sheet.header):
        if index in roles.values() or distance(heading) or _OTHER_MEASURE.search(words(heading)):
            continue
        numbers = {int(found[1]) for cell in sheet.column(index) if (found := re.fullmatch(r"(\d{1,6})(\.0)?", cell))}
        if heading and len(numbers) == len(sheet.rows) > 1 and max(numbers) > len(numbers):
            return heading
    return None


def _sample(sheet: Sheet, index: int) -> list[str]:
    return [cell for cell in sheet.column(index) if re.search(r"\d", cell)][:50]


def _suits(sheet: Sheet, index: int, role: str) -> bool:
    if role == "start":
        return any(map(time_of_day, _sample(sheet, index)))
    if role != "finish":
        return any(sheet.column(index))
    heading = words(sheet.header[index])
    if not (times := [time for cell in _sample(sheet, index) if (time := duration(cell))]):
        return False
    if "tempo" in heading:  # The time in Italian and Portuguese, and the pace in German, Polish and Czech.
        return median(time.value / (1 if time.parts == 1 else 60) for time in times) > _SLOWEST_PACE
    whole = all(time.parts == 1 and time.value.is_integer() for time in times)
    seconds = heading == "finish" and all(time.value >= _SHORTEST_RACE for time in times)
    return seconds or not (whole and re.fullmatch(_PLACINGS, heading))


@dataclass(frozen=True)
class TimeColumn:
    """A column of times whose unit may still be open."""

    name: str
    values: Floats
    """(rows,) in units of the last part written; NaN where missing."""
    parts: Floats
    """(rows,) 3 for h:mm:ss, 2 for m:ss or h:mm, and 1 for a bare number."""
    delay: float | Floats = 0.0
    """The seconds in them between the gun and each runner's start."""

    @classmethod
    def read(cls, sheet: Sheet, index: int, times: Sequence[str]) -> "TimeColumn":
        """`times` is what the user gave with --times."""
        name, cells = sheet.header[index], sheet.column(index)
        written = {cell: duration(cell) for cell in set(cells)}
        for cell, line in zip(cells, sheet.lines, strict=True):
            if written[cell] is None and re.search(r"\d", cell) and not _STOPPED.match(cell):
                raise PacerError(f"line {line}: {cell[:40]!r} in column {name!r} is not a time like 1:02:03 or 62.05")
        values, parts = np.array([written[cell] or (0, 0) for cell in cells], dtype=float).reshape(-1, 2).T
        values[values == 0] = np.nan
        bare = parts == 1
        if "min.sec" in times:
            seconds = values // 1 * 60 + np.round(values % 1 * 100)
            return cls(name, np.where(bare, seconds, values), np.where(bare, 3, parts))
        hundredths = np.round(values[bare & (values > 0)] % 1 * 100, 6)
        if "minutes" not in times and len(set(hundredths)) > 15 and np.isin(hundredths, range(60)).all():
            raise PacerError(
                f"in column {name!r}, {max(cells)} could be decimal minutes or minutes and seconds;"
                " give --times minutes or --times min.sec"
            )
        return cls(name, values, parts)

    def of_rows(self, rows: Bools, delay: Floats) -> "TimeColumn":
        return replace(self, values=self.values[rows], parts=self.parts[rows], delay=delay[rows])

    def since(self, starts: Floats) -> Floats:
        """Seconds, if the column holds times of day."""
        return (self.values * np.where(self.parts == 2, 60, 1) - starts) % 86400

    def seconds(self, km: float, starts: Floats | None = None) -> Floats | None:
        """In the unit that gives a human pace over this distance; None if none does. With `starts`, of times of day."""
        if starts is not None:
            return self.since(starts)
        seconds, exact = self.values.copy(), self.parts == 3
        # A spreadsheet takes 25:30 for hours and minutes, and saves it as 25:30:00.
        seconds[exact & (seconds % 60 == 0) & (seconds / km > 60 * MIN_PACE)] /= 60
        for parts, units in _UNITS.items():
            rows = (self.parts == parts) & ~np.isnan(seconds)
            # Beside h:mm:ss, two parts are minutes and seconds however fast that is.
            if rows.any() and not (parts == 2 and exact.any()):
                pace = np.median(seconds[rows]) / km
                if not (unit := next((unit for unit in units if MIN_PACE <= pace * unit <= MAX_PACE), None)):
                    return None
                seconds[rows] *= unit
        return None if np.nanmedian(seconds) / km > MAX_PACE else seconds - self.delay
