"""`pacer timeline`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.results_table import Columns, Distances, Splits, Times, print_csv, read_runners
from tracks.errors import PacerError


def run(
    results: Annotated[Path, typer.Argument(help="A results table: CSV or XLSX.")],
    km: Annotated[str, typer.Option("--km", metavar="KM", help="The place on the course.")],
    columns: Columns = None,
    splits: Splits = None,
    distances: Distances = None,
    times: Times = None,
) -> None:
    """Print each runner's time at one kilometre. It is empty for a runner who was not timed that far."""
    from importers.race.times import kilometres

    place, runners = kilometres(km), read_runners([results], columns, splits, distances, times)
    seconds = [runner.seconds_at(place) for runner in runners]
    if not (farthest := max((runner.km[-1] for runner in runners if runner.km), default=0)):
        raise PacerError(f"{results.name} holds no times; name their columns with --split NAME=KM")
    if all(time is None for time in seconds):
        raise PacerError(f"--km {km} is past the last split in {results.name}, at {farthest:g} km")
    rows = ((runner.bib, runner.name, time and round(time, 1)) for runner, time in zip(runners, seconds, strict=True))
    print_csv(("bib", "name", "seconds"), rows)
