"""`pacer rollback`"""

from enum import StrEnum
from typing import Annotated

import typer

from ml_backend.cli.models import Owner

_Kind = StrEnum("_Kind", ["detector", "scene", "filter"])


def run(
    owner: Owner,
    kind: Annotated[_Kind | None, typer.Option(case_sensitive=False, help="The last one of this kind.")] = None,
) -> None:
    """Go back to the models from before the last one was adopted. Untouched tasks get their earlier pre-labels."""
    from ml_backend.settings import Settings
    from ml_backend.store.shelf import Kind
    from ml_backend.workflows.learning.versions import shelf_of

    shelf = shelf_of(Settings.from_environment(), owner)
    withdrawn = shelf.roll_back(Kind(kind) if kind else None)
    live = ", ".join(model.name for model in shelf.live().models)
    typer.echo(f"Rolled back {withdrawn.name}. Live: {live or 'the configured detector alone'}.")
