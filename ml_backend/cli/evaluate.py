"""`pacer evaluate`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import SOURCE_HELP, Size, Videos, parse_hints, print_notes
from tracks.errors import PacerError


def run(
    truth: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    result: Annotated[
        str, typer.Argument(help="Likewise. The same tasks twice score pre-labels against people's work.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    plots: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Draw the success and precision plots.")
    ] = None,
    truth_annotator: Annotated[str | None, typer.Option(metavar="A", help="Whose work is the truth.")] = None,
    annotator: Annotated[str | None, typer.Option(metavar="B", help="Whose work is the result.")] = None,
    predictions: Annotated[bool, typer.Option("--predictions", help="The result is its tasks' predictions.")] = False,
    videos: Videos = None,
    size: Size = None,
) -> None:
    """Score one source of annotations against another."""
    from exporters.report import charts
    from exporters.report.figures import figure_rows, sequence_rows
    from exporters.staging import write_file
    from importers.label_studio.tasks import Choice
    from ml_backend.exchange.evaluation import Side, evaluate
    from ml_backend.exchange.reading import Origin
    from ml_backend.runtime.settings import Settings

    if predictions and annotator:
        raise PacerError("give --predictions or --annotator, not both")
    if plots and plots.suffix.lower() != ".svg":
        raise PacerError(f"the plots are drawn as SVG, so name the file {plots.stem}.svg")
    true_origin = Origin.of(truth)
    figures, notes = evaluate(
        Settings.from_environment(),
        Side(true_origin, Choice(truth_annotator)),
        Side(Origin.of(result, true_origin.format_name), Choice(annotator, only_predictions=predictions)),
        parse_hints(videos, size),
    )
    print_notes(notes)
    if plots:
        write_file(plots, charts.plots(figures["success_plot"], figures["precision_plot"]))
    if as_json:
        typer.echo(json.dumps(figures))
        return
    if len(figures["sequences"]) > 1:
        _print_table(sequence_rows(figures["sequences"]))
        typer.echo()
    _print_table(list(map(list, figure_rows(figures))))


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for title, *values in rows:
        typer.echo("  ".join([title.ljust(widths[0]), *map(str.rjust, values, widths[1:])]))
