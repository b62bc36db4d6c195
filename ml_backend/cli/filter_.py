"""`pacer filter`"""

from functools import partial
from typing import Annotated

import typer

from ml_backend.cli.prelabel import Project
from ml_backend.cli.progress import bars


def run(
    project: Project,
    held: Annotated[
        int | None, typer.Option(metavar="TASK", min=1, help="Learn nothing; list the tracks held back in this task.")
    ] = None,
) -> None:
    """Learn from the tracks that annotators kept and deleted, and stop proposing the unwanted kind."""
    from ml_backend.learning.unwanted.filtering import filter_project, held_back
    from ml_backend.runtime.settings import Settings

    settings = Settings.from_environment()
    if held:
        typer.echo("\n".join(held_back(settings, project, held)) or "No track is held back in this task.")
        return
    with bars("tasks", delay=1, leave=False) as show:
        outcome = filter_project(settings, project, show=partial(show, "Reading"))
    for fault in outcome.faults:
        typer.echo(f"Left out: {fault}", err=True)
    typer.echo("\n".join(outcome.lines))
    if outcome.adopted:
        typer.echo(
            f"The backend now pre-labels the untouched tasks again. Without one, run `pacer prelabel {project}`."
        )
