"""`pacer report`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import (
    Annotator,
    Predictions,
    Project,
    Size,
    Source,
    Videos,
    parse_hints,
    parse_origin,
    report,
)


def run(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html")],
    source: Source = None,
    project: Project = None,
    videos: Videos = None,
    size: Size = None,
    predictions: Predictions = False,
    annotator: Annotator = None,
) -> None:
    """Make one HTML page of a project's tracks, behaviours, metrics and problems."""
    from importers.label_studio.tasks import Choice
    from ml_backend.exchange.reporting import write_report
    from ml_backend.runtime.settings import Settings

    origin, hints = parse_origin(source, project), parse_hints(videos, size)
    report(write_report(Settings.from_environment(), origin, hints, Choice(annotator, predictions), output))
