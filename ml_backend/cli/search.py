"""`pacer search`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.results_table import print_csv


def run(
    probes: Annotated[list[Path], typer.Argument(metavar="PROBE...", help="An image, or a folder of one target's.")],
    gallery: Annotated[Path, typer.Option(metavar="DIR", help="Holds a folder of pictures for each identity.")],
    top: Annotated[int, typer.Option(min=1, help="Identities for each probe.")] = 20,
) -> None:
    """Print who each probe looks like. `_c3` in a file's name means camera 3."""
    from ml_backend.identity.photos import search
    from ml_backend.runtime.settings import Settings

    print_csv(("probe", "rank", "identity", "score"), search(Settings.from_environment(), probes, gallery, top))
