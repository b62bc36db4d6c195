"""`pacer prelabel`"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.progress import bars
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.prelabel.backlog import Outcome, Show

Project = Annotated[int, typer.Argument(min=1, help="The number in the project's address.")]


def run(
    project: Project,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: auto, HOST:6379 or ray://HOST:10001.")
    ] = None,
) -> None:
    """Pre-label a project's untouched tasks, on all cores of this machine or on a cluster, with progress."""
    from ml_backend.prelabel.backlog import prelabel_project
    from ml_backend.runtime.settings import Settings

    with_progress(lambda show: prelabel_project(Settings.from_environment(), project, show, ray=ray))


def with_progress(job: "Callable[[Show], Outcome]") -> None:
    """Run the job under a progress bar, and print what came of it."""
    with bars("tasks") as show:
        outcome = job(partial(show, "Pre-labelling"))
    for line in [*outcome.notes, *(f"Task {task}: {cause}" for task, cause in outcome.failures.items())]:
        typer.echo(line, err=True)
    if outcome.failures:
        raise PacerError(f"{len(outcome.failures)} of {outcome.done + len(outcome.failures)} tasks failed")
    typer.echo(f"Tasks pre-labelled: {outcome.done}" if outcome.done else "No task needs pre-labels.")
