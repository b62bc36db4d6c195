"""The options of every command that reads a results table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.conversion import print_notes

if TYPE_CHECKING:
    from tracks.race import Runner

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="The column for bib, name, race, wave, start or finish."),
]
Splits = Annotated[
    list[str] | None, typer.Option("--split", metavar="NAME=KM", help="A column of times and its distance. Give all.")
]
Distances = Annotated[list[str] | None, typer.Option("--distance", metavar="[RACE=]KM", help="Where the finish is.")]
Times = Annotated[
    list[str] | None, typer.Option("--times", metavar="HOW", help="total, legs, clock, gun, net, minutes or min.sec.")
]


def pairs(given: Iterable[str] | None) -> dict[str, str]:
    """What comes before each `=`, if any, and what comes after."""
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given or ())}


def read_runners(
    paths: Sequence[Path],
    columns: Columns,
    splits: Splits = None,
    ends: Distances = None,
    times: Times = None,
    timed: bool = True,
) -> "list[Runner]":
    from importers.race.results import Options, read_results
    from importers.race.splits import Layout
    from importers.race.times import kilometres

    split_km, finish_km = ({name: kilometres(km) for name, km in pairs(given).items()} for given in (splits, ends))
    roles = {role.lower(): name for role, name in pairs(columns).items()}
    results = read_results(paths, Options(roles, Layout(split_km, finish_km, times or ()), timed))
    print_notes(results.notes)
    return results.runners


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from exporters.tables import csv_text

    typer.echo(csv_text(header, rows), nl=False)
