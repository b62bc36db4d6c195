"""Which column of a results table holds what, by its heading and its cells."""

import re
from collections.abc import Mapping
from statistics import median

from importers.race.times import distance, duration, time_of_day
from importers.sheets import Sheet, words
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
