"""`pacer track`"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from tracks.errors import PacerError


def run(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write importable tasks here.")],
    labels: Annotated[str, typer.Option(metavar="A,B", help="What to track. By default, Person.")] = "",
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="The config that the tasks are for: Pacer's, or an XML file.")
    ] = None,
) -> None:
    """Pre-label videos without Label Studio."""
    from tqdm import tqdm

    from ml_backend.settings import Settings
    from ml_backend.workflows.prelabelling.tracking_files import track_files

    with ExitStack() as current:

        def watch(path: Path, frames: int) -> Callable[[float], None]:
            current.close()
            bar = current.enter_context(tqdm(desc=path.name, total=frames, unit="frame"))

            def show(share: float) -> None:
                bar.update(round(share * frames) - bar.n)

            return show

        wanted = [label.strip() for label in labels.split(",") if label.strip()]
        outcome = track_files(Settings.from_environment(), videos, output, config, wanted, watch)
    for note in outcome.notes:
        typer.echo(f"note: {note}", err=True)
    typer.echo(f"Wrote {outcome.tracks:,} tracks of {outcome.videos:,} of {len(videos):,} videos to {output}")
    if outcome.failures:
        raise PacerError("; ".join(outcome.failures))
