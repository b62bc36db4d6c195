"""`pacer models`"""

from typing import Annotated

import typer

Owner = Annotated[str, typer.Argument(metavar="PROJECT", help="A project's number, or the name given to `adapt`.")]


def run(owner: Owner) -> None:
    """List the models learnt for a project, how each measured, and which are live."""
    from ml_backend.settings import Settings
    from ml_backend.workflows.learning.versions import listing, shelf_of

    typer.echo("\n".join(listing(shelf_of(Settings.from_environment(), owner))) or "Nothing has been learnt.")
