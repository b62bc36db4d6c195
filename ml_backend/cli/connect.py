"""`pacer connect`"""

from typing import Annotated

import typer

from ml_backend.cli.prelabel import Project

BackendUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Where Label Studio reaches `pacer serve`. Default: PACER_URL, or http://127.0.0.1:9090."
    ),
]


def run(project: Project, backend: BackendUrl = None) -> None:
    """Connect a running `pacer serve` to a project, which it then pre-labels, and add the assistance tags."""
    from ml_backend.runtime.settings import Settings
    from ml_backend.setup.projects import backend_url, connect_with_assistance, server_notes
    from ml_backend.studio.client import Studio

    settings = Settings.from_environment()
    studio, url = Studio(settings), backend_url(settings, backend)
    notes = connect_with_assistance(settings, studio, project, url)
    for note in notes + server_notes(settings, url, project):
        typer.echo(note, err=True)
    typer.echo(f"Project {project} uses the backend at {url}: {studio.project_page(project)}")
