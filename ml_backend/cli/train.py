"""`pacer train`"""

from typing import Annotated

import typer

from ml_backend.cli.prelabel import Project
from ml_backend.cli.progress import bars


def run(
    project: Project,
    again: Annotated[bool, typer.Option("--again", help="Even if the work is unchanged since the last time.")] = False,
) -> None:
    """Teach the detector a project's labels from its submitted work. The result goes live if it measures better."""
    from ml_backend.learning.training.job import train_project
    from ml_backend.runtime.settings import Settings

    with bars(leave=False) as show:
        status = train_project(Settings.from_environment(), project, show, again)
    typer.echo("\n".join([*status.notes, status.message]))
