"""`pacer export`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import Format, Size, Videos, parse_fps, parse_hints, report
from tracks.errors import PacerError


def run(
    format_name: Format,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")],
    tasks: Annotated[Path | None, typer.Argument(help="A JSON or JSON-MIN export, or a file of tasks.")] = None,
    project: Annotated[int | None, typer.Option(metavar="ID", help="Read this project instead of a file.")] = None,
    videos: Videos = None,
    size: Size = None,
    predictions: Annotated[bool, typer.Option("--predictions", help="Take unreviewed predictions too.")] = False,
    annotator: Annotated[str | None, typer.Option(metavar="A", help="Take only this user's work: id or email.")] = None,
    fps: Annotated[str | None, typer.Option(metavar="N", help="Keep only N frames a second.")] = None,
    results: Annotated[bool, typer.Option("--results", help="Write a tracker's results, not truth.")] = False,
    detections: Annotated[bool, typer.Option("--detections", help="Write boxes without ids, not truth.")] = False,
    frames: Annotated[bool, typer.Option("--frames", help="Also write the pictures, to img1/.")] = False,
) -> None:
    """Write submitted annotations as another tool's files."""
    from exporters.mot import Kind
    from importers.label_studio_tasks import Choice
    from ml_backend.settings import Settings
    from ml_backend.workflows.exporting import Export, export_file, export_project

    if results and detections:
        raise PacerError("give --results or --detections, not both")
    kind = Kind.RESULTS if results else Kind.DETECTIONS if detections else Kind.TRUTH
    choice = Choice(annotator, predictions)
    export = Export(format_name, output, parse_hints(videos, size), choice, kind, parse_fps(fps), frames)
    if tasks is not None and project is None:
        report(export_file(Settings.from_environment(), tasks, export))
    elif project is not None and tasks is None:
        report(export_project(Settings.from_environment(), project, export))
    else:
        raise PacerError("give either a file of tasks or --project ID")
