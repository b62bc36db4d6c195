"""`pacer score`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.track import listed
from tracks.errors import PacerError


def run(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv", help="A new file for the table.")],
    videos: Annotated[list[Path] | None, typer.Argument(metavar="VIDEO...")] = None,
    project: Annotated[int | None, typer.Option(metavar="ID", help="Score this project's videos instead.")] = None,
    keep: Annotated[Path | None, typer.Option(metavar="TABLE", help="Take over its rows; score only others.")] = None,
    cameras: Annotated[Path | None, typer.Option(metavar="TABLE", help="Columns: video, camera.")] = None,
    by_video: Annotated[bool, typer.Option("--by-video", help="A row for each video, whatever its camera.")] = False,
    labels: Annotated[str, typer.Option(metavar="A,B", help="The targets in files. By default, Person.")] = "",
) -> None:
    """Score each camera on lighting, resolution, angle, occlusion and crowding, for `pacer sample`."""
    from tqdm import tqdm

    from ml_backend.learning import scoring
    from ml_backend.runtime.settings import Settings

    if bool(videos) == (project is not None):
        raise PacerError("give either videos or --project ID")
    if labels and not videos:
        raise PacerError("a project has its own labels, so leave out --labels")
    if cameras and by_video:
        raise PacerError("give --cameras or --by-video, not both")
    settings, wanted = Settings.from_environment(), listed(labels)
    footage = scoring.of_files(videos or (), wanted) if project is None else scoring.of_project(settings, project)
    options = scoring.Options(output, keep, cameras, by_video)
    outcome = scoring.score(settings, footage, options, partial(tqdm, unit="video", disable=None))
    typer.echo(f"Rows scored: {outcome.measured:,}. Kept: {outcome.kept:,}. Correct {output} where you know better.")
    if outcome.failures:
        raise PacerError(f"videos left out ({len(outcome.failures):,}): {'; '.join(outcome.failures[:10])}")
