"""`pacer models`"""

from typing import Annotated

import typer

Name = Annotated[str, typer.Argument(metavar="PROJECT", help="A project's number, or the name given to `adapt`.")]


def run(name: Name) -> None:
    """List the models learnt for a project, how each measured, and which are live."""
    from ml_backend.learning.versions import Owner
    from ml_backend.runtime.settings import Settings

    typer.echo("\n".join(Owner.of(Settings.from_environment(), name).listing()) or "Nothing has been learnt.")
