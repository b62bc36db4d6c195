"""`pacer prelabel`"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.workflows.prelabelling.backlog import Outcome, Show

Project = Annotated[int, typer.Argument(min=1, help="The number in the project's address.")]


def run(
    project: Project,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: auto, HOST:6379 or ray://HOST:10001.")
    ] = None,
) -> None:
    """Pre-label a project's untouched tasks, on all cores of this machine or on a cluster, with progress."""
    from ml_backend.settings import Settings
    from ml_backend.workflows.prelabelling.backlog import prelabel_project

    with_progress(lambda show: prelabel_project(Settings.from_environment(), project, show, ray=ray))


def with_progress(job: "Callable[[Show], Outcome]") -> None:
    """Run the job under a progress bar, and print what came of it."""
    from tqdm import tqdm

    bars: list[tqdm] = []

    def show(done: float, total: int) -> None:
        if not bars:
            layout = "Pre-labelling {percentage:3.0f}%|{bar}| {n:.1f}/{total} tasks [{elapsed}<{remaining}]"
            bars.append(tqdm(total=total, bar_format=layout, miniters=0))
        bars[0].total = total
        bars[0].update(min(done, total) - bars[0].n)

    try:
        outcome = job(show)
    finally:
        for bar in bars:
            bar.close()
    for line in [*outcome.notes, *(f"Task {task}: {cause}" for task, cause in outcome.failures.items())]:
        typer.echo(line, err=True)
    if outcome.failures:
        raise PacerError(f"{len(outcome.failures)} of {outcome.done + len(outcome.failures)} tasks failed")
    typer.echo(f"Tasks pre-labelled: {outcome.done}" if outcome.done else "No task needs pre-labels.")
