"""`pacer sample`"""

from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import print_notes
from ml_backend.cli.results_table import print_csv


def run(
    scores: Annotated[Path, typer.Argument(help="A table with a `score` column, such as `pacer score` writes.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many rows to choose.")] = 6,
) -> None:
    """Print the rows to label first: those whose scores are distributed most like the whole table's."""
    from ml_backend.learning.sampling import ALPHA, sample

    chosen = sample(scores, count)
    print_notes(chosen.notes)
    print_csv(chosen.header, chosen.rows)
    typer.echo(
        f"Chose {count:,} of {chosen.total:,}. Kolmogorov-Smirnov statistic {chosen.statistic:.4f};"
        f" critical value {chosen.critical:.4f} at alpha {ALPHA}.",
        err=True,
    )
