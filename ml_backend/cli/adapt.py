"""`pacer adapt`"""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import print_notes
from ml_backend.cli.progress import bars
from ml_backend.cli.track import Labels, listed
from tracks.errors import PacerError


def run(
    places: Annotated[list[str], typer.Argument(metavar="PROJECT | VIDEO...")],
    trusted: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Labelled footage to judge by: a path, or project:ID.")
    ] = None,
    video: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A video of --trusted, if not beside its labels.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Miss rate against false positives, before and after.")
    ] = None,
    videos: Annotated[int, typer.Option(min=1, max=100, help="The most videos to learn from.")] = 8,
    name: Annotated[str, typer.Option(help="For video files: the model's name. By default, the first file's.")] = "",
    labels: Labels = "",
    unproved: Annotated[
        bool, typer.Option("--unproved", help="Go live even with too few labels to judge by. Tracks may get worse.")
    ] = False,
) -> None:
    """Adapt the detector to a project or to video files. It goes live where labels show better tracks."""
    from exporters.report.charts import miss_rates
    from exporters.staging import write_file
    from ml_backend.learning.scene import footage
    from ml_backend.learning.scene.adapting import adapt
    from ml_backend.learning.versions import verdict
    from ml_backend.prelabel.prelabeller import Prelabeller
    from ml_backend.runtime.settings import Settings

    is_project = len(places) == 1 and places[0].isdecimal()
    if is_project and (name or labels):
        raise PacerError("--name and --labels are for video files; a project has its own")
    if video and not trusted:
        raise PacerError("--video names the video of --trusted; give the videos to adapt to as arguments")
    if plot and plot.suffix.lower() != ".svg":
        raise PacerError(f"the plot is an SVG, so {plot.name} must end in .svg")
    settings, name = Settings.from_environment(), name or footage.name_after(Path(places[0]))
    prelabeller = Prelabeller(settings)
    sources = footage.trusted_clips(settings, trusted, video or (), videos) if trusted else []
    with ExitStack() as stack, bars() as show:
        if is_project:
            lesson = footage.project_lesson(settings, int(places[0]), videos, stack)
        else:
            lesson = footage.files_lesson(settings, prelabeller, list(map(Path, places)), name, listed(labels), videos)
        adapted = adapt(
            prelabeller, replace(lesson, sources=sources, unproved=unproved), lambda clip: partial(show, clip)
        )
    print_notes(lesson.notes)
    version = adapted.version
    unused = "no better, and not used" if adapted.judged else "not proved, and not used without --unproved"
    typer.echo(f"{version.name} is {'live' if version.trial.better else unused}: {verdict(version)}.")
    if version.trial.better and is_project:
        typer.echo(
            f"The backend renews the pre-labels of untouched tasks; without one, run `pacer prelabel {places[0]}`."
        )
    elif version.trial.better:
        options = ["--learnt", name, *(["--labels", labels] if labels else [])]
        typer.echo(f"Use it with `pacer track {shlex.join(options)}`.")
    if plot:
        write_file(plot, miss_rates(adapted.curves, version.trial.data))
