"""A race's results table or start list -> runners."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from importers.sheets import Sheet, read_sheets, summary_word, words
from importers.sources import blaming
from importers.splits import GUN, NET, Layout, read_splits, split_km
from importers.starts import FIRST_HOUR, read_starts
from importers.times import duration, number, time_of_day
from tracks.errors import PacerError
from tracks.roster import Runner, identity_key, plain

_NO = "(no|nr|num|number|id)"
_TIME = "(time|zeit|tijd|temps|tiempo|tempo)"
_UNIT = "( (in )?(s|secs?|seconds|mins?|minutes|hms|h+ mm ss))?"
_END = "(official|officiel|oficial|finish|final|total|overall|elapsed|race|full|cumulative)"
_PLACES = "((overall|race) )?(overall|finish|final|total|result|race|full|chip)"
"""Whole numbers under these names are no times."""
_LEAST_SECONDS = 600


def _timed(kind: str) -> str:
    """Such as `Net`, `Chip finish time` and `Finish time (net)`."""
    return f"(({_END}|{_TIME}) )*({kind})( ?({_END}|{_TIME}))*{_UNIT}"


_ROLES = {
    "bib": [
        f"(race |runner )?bib( ?{_NO})?|no bib|(start|race|runner) ?{_NO}|stnr|startnummer|dossard|dorsal|pettorale",
        "no|nr|num|number|nummer",
    ],
    "name": [
        "(full |runner |athlete |participant )?name|naam|nombre|nome",
        "runner|athlete|participant|competitor|teilnehmer|laufer|nom",
    ],
    "first": ["(first|given|fore) ?name|first|vorname|voornaam|prenom"],
    "last": ["(last|family|sur) ?name|last|nachname|achternaam|nom|apellidos?"],
    "race": ["(race|event|contest)( name)?|wettbewerb|strecke|course", "(display )?distance|afstand", "race id"],
    "wave": ["(start )?wave|welle|startgruppe|start ?(block|group)", "corral"],
    "start": [f"((wave|gun) )?start( ?{_TIME})?( of day| tod)?"],
    "finish": [
        _timed(NET),
        f"({_END} )?{_END}( {_TIME})?{_UNIT}|laufzeit|({_END} )?{_TIME} {_END}{_UNIT}",
        f"({_TIME}|result|ziel|zielzeit|endzeit|eindtijd|meta|arrivee){_UNIT}",
        _timed(GUN),
    ],
}
"""The names that a column may have for each role, the likeliest first."""


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column for a role."""
    layout: Layout = field(default_factory=Layout)
    timed: bool = True
    """Without it, only bibs and names are read."""


@dataclass(frozen=True)
class Results:
    runners: list[Runner]
    notes: list[str]
    """What was inferred or left out."""


def read_results(paths: Sequence[Path], options: Options) -> Results:
    """Of several files, one that names no race is a race of its own."""
    if unknown := options.columns.keys() - _ROLES.keys():
        raise PacerError(f"--column knows no role {min(unknown)!r}; choose from {', '.join(_ROLES)}")
    named = {plain(name) for name in (*options.columns.values(), *options.layout.splits)}

    def known(name: str) -> bool:
        patterns = (pattern for choices in _ROLES.values() for pattern in choices)
        return plain(name) in named or bool(split_km(name)) or any(re.fullmatch(one, words(name)) for one in patterns)

    notes: list[str] = []
    found, lacking = [], set(named)
    for path in paths:
        with blaming(path.name):
            sheets = [replace(one, title=one.title or path.stem * (len(paths) > 1)) for one in read_sheets(path, known)]
            lacking -= {plain(name) for sheet in sheets for name in sheet.header}
            if lacking and path == paths[-1]:
                raise PacerError(f"it has no column {min(lacking)!r}")
            if not (rows := [row for sheet in sheets for row in _runners(sheet, options, notes)]):
                raise PacerError("no runners were found; name a column with --column bib=NAME or --column name=NAME")
            found += rows
    with blaming(", ".join(path.name for path in paths)):
        return Results(_with_identities(found), notes)


def _bib(cell: str) -> str:
    """Without what a spreadsheet does to a number. Text without a digit, or an error, is no bib."""
    bib = unicodedata.normalize("NFKC", cell).lstrip("'#")
    if re.fullmatch(r"\d{1,3}([,.' ]\d{3})+", bib):
        return re.sub(r"\D", "", bib)
    if re.fullmatch(r"\d+([.,]0+|([.,]\d+)?[eE]\+\d\d?)", bib):
        return f"{number(bib):.0f}"
    return bib if re.search(r"\d", bib) and not bib.endswith("!") else ""


def _columns(sheet: Sheet, given: Mapping[str, str]) -> dict[str, int]:
    columns = {role: index for role, name in given.items() if (index := sheet.find(name)) is not None}
    names = [words(name) for name in sheet.header]

    def suits(role: str, index: int) -> bool:
        filled = [cell for cell in sheet.column(index) if re.search(r"\d", cell)][:50]
        if role == "finish":
            times = [time for cell in filled if (time := duration(cell))]
            places = all(time.parts == 1 and time.value.is_integer() for time in times)
            places &= names[index] != "finish" or any(time.value < _LEAST_SECONDS for time in times)
            return bool(times) and not (places and re.fullmatch(_PLACES, names[index]))
        return any(map(time_of_day, filled)) if role == "start" else any(sheet.column(index))

    for role, choices in _ROLES.items():
        for pattern in choices if role not in columns else ():
            fitting = [index for index, name in enumerate(names) if re.fullmatch(pattern, name) and suits(role, index)]
            fitting = [index for index in fitting if index not in columns.values()]
            if role in ("bib", "name") and len({tuple(sheet.column(index)) for index in fitting}) > 1:
                one, other = (sheet.header[index] for index in fitting[:2])
                raise PacerError(f"columns {one!r} and {other!r} could both be the {role}; give --column {role}=NAME")
            if fitting:
                columns[role] = fitting[0]
                break
    return columns


def _named_like_summaries(sheet: Sheet, columns: Mapping[str, int]) -> list[tuple[int, list[str]]]:
    """Sum and Mean are names too. A runner has a bib that is nobody else's or, without bibs, both parts of a name."""
    names = [columns[role] for role in ("name", "first", "last") if role in columns]

    def entry(row: list[str]) -> tuple[str, str]:
        return _bib(row[columns["bib"]]), row[columns["race"]] if "race" in columns else ""

    def is_runner(line: int, row: list[str]) -> bool:
        if row.index(next(filter(None, row))) not in names:
            return False
        if "bib" not in columns:
            return sum(bool(re.search(r"[^\W\d]", row[index])) for index in names) > 1
        bib, is_below = entry(row)[0], line > max(sheet.lines, default=0)
        is_count = is_below and bib == str(len(sheet.rows)) and summary_word(row) not in ("sum", "mean")
        return bool(bib) and not (is_count or re.search("[.,]", bib) or entry(row) in taken)

    taken = set(map(entry, sheet.rows)) if sheet.summaries and "bib" in columns else set()
    return [(line, row) for line, row in sheet.summaries if is_runner(line, row)]


def _runners(sheet: Sheet, options: Options, notes: list[str]) -> list[tuple[int, Runner]]:
    columns = _columns(sheet if sheet.rows else sheet.with_rows(sheet.summaries), options.columns)
    sheet = sheet.with_rows(_named_like_summaries(sheet, columns))
    cells = {role: sheet.column(columns.get(role)) for role in _ROLES}
    spellings: dict[str, str] = {}
    races = [spellings.setdefault(race.casefold(), race) or sheet.title for race in cells["race"]]
    starts = read_starts(cells["start"])
    splits = read_splits(sheet, columns, races, starts, options.layout, notes) if options.timed else None
    runners = []
    for row, line in enumerate(sheet.lines):
        first, last, name = (cells[role][row] for role in ("first", "last", "name"))
        # Beside only one part of a name, `Name` may be the other part.
        if not (name and ((first and last) or (first or last) in name)):
            name = f"{first or name} {last or name}".strip()
        bib = _bib(cells["bib"][row])
        km, seconds = splits[row] if splits else ((), ())
        wave = "" if "start" in columns else " ".join(filter(None, (races[row], cells["wave"][row])))
        start = 0.0 if "start" not in columns else None if np.isnan(starts[row]) else float(starts[row])
        if bib or name or km:
            runners.append((line, Runner("", bib, name, races[row], wave, start, km, seconds)))
    people = {(runner.bib, runner.name) for _, runner in runners}
    entries = {(runner.bib, runner.name, runner.race) for _, runner in runners if runner.bib or runner.name}
    if "race" not in options.columns and 0 < 2 * len(people) <= len(entries):
        column = sheet.header[columns["race"]]
        raise PacerError(
            f"runners have a row for each {column!r}; if these are races, give --column race={column}, and if they"
            " are splits, make each a column"
        )
    return runners


def _with_identities(found: list[tuple[int, Runner]]) -> list[Runner]:
    """A bib that several races use gets the race's name before it. Namesakes without a bib get a number."""
    races: dict[str, set[str]] = {}
    for _, runner in found:
        races.setdefault(identity_key(runner.bib), set()).add(runner.race)
    first_start = min((runner.start for _, runner in found if runner.start is not None), default=0.0)
    first_start *= first_start >= FIRST_HOUR  # Else they count from the gun already.
    made: dict[str, tuple[int, Runner]] = {}
    namesakes = Counter[str]()
    for place, (line, runner) in enumerate(found, 1):
        identity = runner.bib or runner.name or f"Runner {place}"
        if runner.bib and len(races[identity_key(runner.bib)]) > 1:
            identity = f"{runner.race} {runner.bib}"
        if not runner.bib:
            namesakes[key := identity_key(identity)] += 1
            identity += f" ({namesakes[key]})" * (namesakes[key] > 1)
        runner = replace(runner, identity=identity, start=None if runner.start is None else runner.start - first_start)
        earlier_line, earlier = made.setdefault(identity_key(identity), (line, runner))
        if earlier != runner:
            raise PacerError(
                f"lines {earlier_line} and {line} both have bib {runner.bib}; if they are of different races, give"
                " --column race=NAME, and if the bibs are in another column, --column bib=NAME"
            )
    return [runner for _, runner in made.values()]
