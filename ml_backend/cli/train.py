"""`pacer train`"""

from typing import Annotated

import typer

from ml_backend.cli.prelabel import Project


def run(
    project: Project,
    again: Annotated[bool, typer.Option("--again", help="Even if the work is unchanged since the last time.")] = False,
) -> None:
    """Teach the detector a project's labels from its submitted work. The result goes live if it measures better."""
    from tqdm import tqdm

    from ml_backend.settings import Settings
    from ml_backend.workflows.learning.training import train_project

    layout = "{desc} {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
    with tqdm(total=1, bar_format=layout, miniters=0, leave=False, delay=0.001) as bar:

        def show(stage: str, share: float) -> None:
            if stage != bar.desc:
                bar.desc = stage
                bar.reset()
            bar.update(share - bar.n)

        status = train_project(Settings.from_environment(), project, show, again)
    typer.echo("\n".join([*status.notes, status.message]))
