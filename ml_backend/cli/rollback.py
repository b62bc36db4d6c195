"""`pacer rollback`"""

from enum import StrEnum
from typing import Annotated

import typer

from ml_backend.cli.models import Name

_Kind = StrEnum("_Kind", ["detector", "scene", "filter"])


def run(
    name: Name,
    kind: Annotated[_Kind | None, typer.Option(case_sensitive=False, help="The last one of this kind.")] = None,
) -> None:
    """Go back to the models from before the last one was adopted. Untouched tasks get their earlier pre-labels."""
    from ml_backend.learning.versions import Owner
    from ml_backend.models.store import Kind
    from ml_backend.runtime.settings import Settings

    owner = Owner.of(Settings.from_environment(), name)
    withdrawn = owner.shelf.roll_back(Kind(kind) if kind else None)
    live = ", ".join(owner.serving())
    typer.echo(f"Rolled back {withdrawn.name}. Live: {live or 'the configured detector alone'}.")
