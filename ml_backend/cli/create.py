"""`pacer create`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.connect import BackendUrl
from ml_backend.cli.prelabel import with_progress
from ml_backend.cli.track import listed


def run(
    title: str,
    files: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or images.")],
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="`video`, `behaviours`, `image`, or an XML file.")
    ] = None,
    labels: Annotated[str, typer.Option(help="Labels in place of the config's, as in Person,Car.")] = "",
    behaviours: Annotated[
        str, typer.Option("--behaviours", "--behaviors", help="Of targets and groups, as in Walking,Talking.")
    ] = "",
    backend: BackendUrl = None,
) -> None:
    """Make a project with a config, the backend, tasks and pre-labels."""
    from tqdm import tqdm

    from ml_backend.prelabel.backlog import connect_and_prelabel
    from ml_backend.runtime.settings import Settings
    from ml_backend.setup.projects import backend_url, choose_config, create_project
    from ml_backend.studio.client import Studio

    settings = Settings.from_environment()
    url = backend_url(settings, backend)
    xml = choose_config(config, listed(labels), files, listed(behaviours))
    with tqdm(desc="Adding", total=len(files), unit="file", delay=1, leave=False) as bar:
        project = create_project(settings, title, xml, files, bar.update)
    typer.echo(f"Project {project}: {Studio(settings).project_page(project)}")
    with_progress(lambda show: connect_and_prelabel(settings, project, url, show))
