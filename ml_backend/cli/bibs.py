"""`pacer bibs`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.results_table import Columns, print_csv, read_runners
from tracks.errors import PacerError


def run(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Photos, or folders of them.")],
    roster: Annotated[Path | None, typer.Option(metavar="RESULTS", help="Read only the bibs in this table.")] = None,
    confidence: Annotated[float, typer.Option(min=0, max=1, help="Leave out what is less sure than this.")] = 0.4,
    columns: Columns = None,
) -> None:
    """Print the bib numbers in photos."""
    from ml_backend.identity.photos import read_bibs
    from ml_backend.runtime.settings import Settings

    bibs = [runner.bib for runner in read_runners([roster], columns, timed=False) if runner.bib] if roster else []
    if roster and not bibs:
        raise PacerError(f"{roster.name} has no bibs; name their column with --column bib=NAME")
    found = read_bibs(Settings.from_environment(), images, list(dict.fromkeys(bibs)))
    print_csv(("file", "bib", "confidence"), (row for row in found if row[2] >= confidence))
