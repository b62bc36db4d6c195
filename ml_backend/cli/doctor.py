"""`pacer doctor`"""

from typing import Annotated

import typer


def run(project: Annotated[int | None, typer.Argument(help="The project's number, as in its address.")] = None) -> None:
    """Find out why no pre-labels are showing. Exits with 1 if it finds a fault."""
    from ml_backend.runtime.settings import Settings
    from ml_backend.setup.doctor import Level, examine

    faults = 0
    for finding in examine(Settings.from_environment(), project):
        typer.echo(f"{finding.level:<6}{finding.text}")
        faults += finding.level is Level.FAULT
    raise typer.Exit(1 if faults else 0)
