"""`pacer import`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import Size, Videos, parse_hints, report
from tracks.errors import PacerError


def run(
    format_name: Annotated[
        str, typer.Argument(metavar="FORMAT", help="mot, vitbat, visdrone, otb, vot or label-studio.")
    ],
    path: Annotated[Path, typer.Argument(help="A file, or a folder or zip of sequences.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write tasks here.")] = None,
    project: Annotated[int | None, typer.Option(metavar="ID", help="Add them to this project.")] = None,
    videos: Videos = None,
    size: Size = None,
    fps: Annotated[
        str | None, typer.Option(metavar="N", help="The video's frame rate, where it is not at hand.")
    ] = None,
) -> None:
    """Turn another tool's files into Label Studio annotations."""
    from ml_backend.exchange.importing import import_to_file, import_to_project
    from ml_backend.runtime.settings import Settings

    settings, hints = Settings.from_environment(), parse_hints(videos, size, fps)
    if output is not None and project is None:
        report(import_to_file(settings, format_name, path, hints, output))
    elif project is not None and output is None:
        report(import_to_project(settings, format_name, path, hints, project))
    else:
        raise PacerError("give either -o FILE or --project ID")
