"""`pacer filter`"""

from typing import Annotated

import typer

from ml_backend.cli.prelabel import Project


def run(
    project: Project,
    held: Annotated[
        int | None, typer.Option(metavar="TASK", min=1, help="Learn nothing; list the tracks held back in this task.")
    ] = None,
) -> None:
    """Learn from the tracks that annotators kept and deleted, and stop proposing the unwanted kind."""
    from tqdm import tqdm

    from ml_backend.settings import Settings
    from ml_backend.workflows.learning.filtering import filter_project, held_back

    settings = Settings.from_environment()
    if held:
        typer.echo("\n".join(held_back(settings, project, held)) or "No track is held back in this task.")
        return
    with tqdm(desc="Reading", unit="task", delay=1, leave=False) as bar:

        def show(done: float, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        outcome = filter_project(settings, project, show=show)
    for fault in outcome.faults:
        typer.echo(f"Left out: {fault}", err=True)
    typer.echo("\n".join(outcome.lines))
    if outcome.adopted:
        typer.echo(
            f"The backend now pre-labels the untouched tasks again. Without one, run `pacer prelabel {project}`."
        )
