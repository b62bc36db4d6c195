"""`pacer export`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import (
    Annotator,
    BlurHeads,
    Predictions,
    Project,
    Size,
    Videos,
    parse_fps,
    parse_hints,
    report,
)
from tracks.errors import PacerError


def run(
    format_name: Annotated[
        str,
        typer.Argument(
            metavar="FORMAT", help="mot, vitbat, visdrone, otb, vot, yolo, crops, presence or label-studio."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR|FILE.zip", help="A folder, or a zip. CVAT takes the zip of mot."),
    ],
    tasks: Annotated[Path | None, typer.Argument(help="A JSON or JSON-MIN export, or a file of tasks.")] = None,
    project: Project = None,
    videos: Videos = None,
    size: Size = None,
    predictions: Predictions = False,
    annotator: Annotator = None,
    fps: Annotated[str | None, typer.Option(metavar="N", help="Keep only N frames a second.")] = None,
    results: Annotated[bool, typer.Option("--results", help="Write a tracker's results, not truth.")] = False,
    detections: Annotated[bool, typer.Option("--detections", help="Write boxes without ids, not truth.")] = False,
    frames: Annotated[bool, typer.Option("--frames", help="Also write the pictures.")] = False,
    blur_heads: BlurHeads = False,
    val: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="For yolo, the share of the videos to validate on; 0.2 if not given."),
    ] = None,
) -> None:
    """Write submitted annotations as another tool's files."""
    from exporters.mot import Kind
    from importers.label_studio.tasks import Choice
    from ml_backend.exchange.exporting import export_tasks
    from ml_backend.exchange.reading import PROJECT, TASKS, Origin
    from ml_backend.exchange.writers import Export
    from ml_backend.runtime.settings import Settings

    if results and detections:
        raise PacerError("give --results or --detections, not both")
    if val is not None and not 0 <= val < 1:
        raise PacerError(f"--val must be a share from 0 to below 1, not {val:g}")
    kind = Kind.RESULTS if results else Kind.DETECTIONS if detections else Kind.TRUTH
    choice = Choice(annotator, predictions)
    export = Export(
        format_name, output, parse_hints(videos, size), choice, kind, parse_fps(fps), frames, blur_heads, val
    )
    if (tasks is None) == (project is None):
        raise PacerError("give either a file of tasks or --project ID")
    origin = Origin(PROJECT, str(project)) if tasks is None else Origin(TASKS, str(tasks))
    report(export_tasks(Settings.from_environment(), origin, export))
