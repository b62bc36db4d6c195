"""`pacer track`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import print_notes
from ml_backend.cli.progress import bars
from tracks.errors import PacerError

Labels = Annotated[str, typer.Option(metavar="A,B", help="What to track in video files. By default, Person.")]


def run(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write importable tasks here.")],
    labels: Labels = "",
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="The config that the tasks are for: Pacer's, or an XML file.")
    ] = None,
    learnt: Annotated[
        str | None,
        typer.Option(
            metavar="PROJECT", help="Use this project's learnt models and config, or the models of this name."
        ),
    ] = None,
) -> None:
    """Pre-label videos without Label Studio."""
    from ml_backend.learning.versions import Owner
    from ml_backend.prelabel.files import track_files
    from ml_backend.runtime.settings import Settings

    settings = Settings.from_environment()
    owner = Owner.of(settings, learnt) if learnt else None
    with bars() as show:
        outcome = track_files(settings, videos, output, config, listed(labels), lambda name: partial(show, name), owner)
    print_notes(outcome.notes)
    typer.echo(f"Wrote {outcome.tracks:,} tracks of {outcome.videos:,} of {len(videos):,} videos to {output}")
    if outcome.failures:
        raise PacerError("; ".join(outcome.failures))


def listed(labels: str) -> list[str]:
    return [label.strip() for label in labels.split(",") if label.strip()]
