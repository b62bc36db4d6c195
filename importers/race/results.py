"""A race's results table or start list -> runners."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from importers.race.finish import FIRST_HOUR, read_starts
from importers.race.result_columns import ROLES, find_roles, is_known, possible_bibs
from importers.race.splits import Layout, read_splits
from importers.race.times import number
from importers.sheets import Sheet, read_sheets, summary_word
from importers.sources import parsing
from tracks.errors import PacerError
from tracks.race import Runner, identity_key, plain


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The heading for a role; empty if no column has it."""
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
    if unknown := options.columns.keys() - ROLES.keys():
        raise PacerError(f"--column knows no role {min(unknown)!r}; choose from {', '.join(ROLES)}")
    named = {plain(name) for name in (*options.columns.values(), *options.layout.splits) if name}

    def known(name: str) -> bool:
        return plain(name) in named or is_known(name)

    notes: list[str] = []
    found, lacking = [], set(named)
    for path in paths:
        with parsing(path.name):
            sheets = [replace(one, title=one.title or path.stem * (len(paths) > 1)) for one in read_sheets(path, known)]
            lacking -= {plain(name) for sheet in sheets for name in sheet.header}
            if lacking and path == paths[-1]:
                raise PacerError(f"it has no column {min(lacking)!r}")
            if not (rows := [row for sheet in sheets for row in _runners(sheet, options, notes)]):
                raise PacerError("no runners were found; name a column with --column bib=NAME or --column name=NAME")
            found += rows
    with parsing(", ".join(path.name for path in paths)):
        return Results(_with_identities(found), notes)


def _bib(cell: str) -> str:
    """Without what a spreadsheet does to a number. Text without a digit, or an error, is no bib."""
    bib = unicodedata.normalize("NFKC", cell).lstrip("'#")
    if re.fullmatch(r"\d{1,3}([,.' ]\d{3})+", bib):
        return re.sub(r"\D", "", bib)
    if re.fullmatch(r"\d+([.,]0+|([.,]\d+)?[eE]\+\d\d?)", bib):
        return f"{number(bib):.0f}"
    return bib if re.search(r"\d", bib) and not bib.endswith("!") else ""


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
    columns = find_roles(sheet if sheet.rows else sheet.with_rows(sheet.summaries), options.columns)
    sheet = sheet.with_rows(_named_like_summaries(sheet, columns))
    if "bib" not in {*columns, *options.columns} and (heading := possible_bibs(sheet, columns)):
        question = f"column {heading!r} may hold the bibs; give --column 'bib={heading}', or --column bib= for none"
        if not columns.keys() & {"name", "first", "last"}:
            raise PacerError(question)
        notes.append(question)
    cells = {role: sheet.column(columns.get(role)) for role in ROLES}
    spellings: dict[str, str] = {}
    races = [spellings.setdefault(race.casefold(), race) or sheet.title for race in cells["race"]]
    starts = read_starts(cells["start"])
    splits, given = None, "finish" in options.columns
    if options.timed:
        splits = read_splits(sheet, columns, races, starts, options.layout, notes, finish_given=given)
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
