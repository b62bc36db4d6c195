"""The commands that choose what to label first, and learn from what was labelled."""

import shlex
from contextlib import ExitStack
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.common import (
    Labels,
    Project,
    ProjectOption,
    as_source,
    bars,
    listed,
    print_csv,
    print_notes,
    project_in,
    project_or_name,
)
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

Name = Annotated[
    str, typer.Argument(parser=project_or_name, metavar="PROJECT", help="A project, or the name given to `adapt`.")
]
_Kind = StrEnum("_Kind", ["detector", "scene", "filter"])


def score(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv", help="A new file for the table.")],
    videos: Annotated[list[Path] | None, typer.Argument(metavar="PROJECT | VIDEO...")] = None,
    project: ProjectOption = None,
    keep: Annotated[Path | None, typer.Option(metavar="TABLE", help="Take over its rows; score only others.")] = None,
    cameras: Annotated[Path | None, typer.Option(metavar="TABLE", help="Columns: video, camera.")] = None,
    by_video: Annotated[bool, typer.Option("--by-video", help="A row for each video, whatever its camera.")] = False,
    labels: Annotated[str, typer.Option(metavar="A,B", help="The targets in files. By default, Person.")] = "",
) -> None:
    """Score each camera on lighting, resolution, angle, occlusion and crowding, for `pacer sample`."""
    from tqdm import tqdm

    from ml_backend.identity.lookups import camera_table
    from ml_backend.learning import scoring

    if videos and len(videos) == 1 and not (project or videos[0].exists()) and (project := project_in(str(videos[0]))):
        videos = None
    if bool(videos) == (project is not None):
        raise PacerError("give either videos or --project ID")
    if labels and not videos:
        raise PacerError("a project has its own labels, so leave out --labels")
    if cameras and by_video:
        raise PacerError("give --cameras or --by-video, not both")
    settings, wanted = Settings.from_environment(), listed(labels)
    footage = (
        scoring.of_files(videos or (), wanted)
        if project is None
        else scoring.of_project(settings, project, camera_table)
    )
    options = scoring.Options(output, keep, cameras, by_video)
    outcome = scoring.score(settings, footage, options, partial(tqdm, unit="video", disable=None))
    typer.echo(f"Rows scored: {outcome.measured:,}. Kept: {outcome.kept:,}. Correct {output} where you know better.")
    if outcome.failures:
        raise PacerError(f"videos left out ({len(outcome.failures):,}): {'; '.join(outcome.failures[:10])}")


def sample(
    scores: Annotated[Path, typer.Argument(help="A table with a `score` column, such as `pacer score` writes.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many rows to choose.")] = 6,
) -> None:
    """Print the rows to label first: those whose scores are distributed most like the whole table's."""
    from ml_backend.learning import sampling

    chosen = sampling.sample(scores, count)
    print_notes(chosen.notes)
    print_csv(chosen.header, chosen.rows)
    typer.echo(
        f"Chose {count:,} of {chosen.total:,}. Kolmogorov-Smirnov statistic {chosen.statistic:.4f};"
        f" critical value {chosen.critical:.4f} at alpha {sampling.ALPHA}.",
        err=True,
    )


def adapt(
    places: Annotated[list[str], typer.Argument(metavar="PROJECT | VIDEO...")],
    trusted: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Labelled footage to judge by: a path, or a project.")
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
    from importers.label_studio.choice import Choice
    from importers.sources import Hints
    from ml_backend.exchange.reading import Origin
    from ml_backend.learning.scene import adapting, footage
    from ml_backend.learning.scene.model import scene_pipeline
    from ml_backend.learning.versions import verdict

    places = list(map(project_or_name, places))
    is_project = len(places) == 1 and places[0].isdecimal()
    if is_project and (name or labels):
        raise PacerError("--name and --labels are for video files; a project has its own")
    if video and not trusted:
        raise PacerError("--video names the video of --trusted; give the videos to adapt to as arguments")
    if plot and plot.suffix.lower() != ".svg":
        raise PacerError(f"the plot is an SVG, so {plot.name} must end in .svg")
    settings, name = Settings.from_environment(), name or footage.name_after(Path(places[0]))
    pipeline, sources = scene_pipeline(settings), []
    if trusted:
        origin, hints = Origin.of(as_source(trusted)), Hints(videos=tuple(video or ()))
        if origin.holds_tasks:  # Predictions are nobody's labels, so here they do not stand in for submitted work.
            read = origin.tasks(settings).read(hints, Choice(), with_videos=True)
        else:
            read = origin.read(settings, hints, Choice())
        sources = footage.trusted_videos(trusted, read.sources, videos)
    with ExitStack() as stack, bars() as show:
        if is_project:
            data = footage.of_project(settings, int(places[0]), videos, stack)
        else:
            data = footage.of_files(pipeline.models, list(map(Path, places)), name, listed(labels), videos)
        params = adapting.AdaptParams(sources, unproved)
        adapted = adapting.adapt(pipeline, data, params, lambda title: partial(show, title))
    print_notes(data.notes)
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


def filter_(
    project: Project,
    held: Annotated[
        int | None, typer.Option(metavar="TASK", min=1, help="Learn nothing; list the tracks held back in this task.")
    ] = None,
) -> None:
    """Learn from the tracks that annotators kept and deleted, and stop proposing the unwanted kind."""
    from ml_backend.identity.lookups import forgotten_regions
    from ml_backend.learning.scene.model import scene_pipeline
    from ml_backend.learning.unwanted.filtering import filter_project, held_back

    pipeline = scene_pipeline(Settings.from_environment())
    if held:
        typer.echo("\n".join(held_back(pipeline, project, held)) or "No track is held back in this task.")
        return
    with bars("tasks", leave=False) as show:
        outcome = filter_project(pipeline, project, forgotten_regions, show=partial(show, "Reading"))
    for fault in outcome.faults:
        typer.echo(f"Left out: {fault}", err=True)
    typer.echo("\n".join(outcome.lines))
    if outcome.adopted:
        typer.echo(
            f"The backend now pre-labels the untouched tasks again. Without one, run `pacer prelabel {project}`."
        )


def train(
    project: Project,
    again: Annotated[bool, typer.Option("--again", help="Even if the work is unchanged since the last time.")] = False,
) -> None:
    """Teach the detector a project's labels from its submitted work. The result goes live if it measures better."""
    from ml_backend.learning.training.job import train_project

    with bars(leave=False) as show:
        status = train_project(Settings.from_environment(), project, show, again)
    typer.echo("\n".join([*status.notes, status.message]))


def models(project: Name) -> None:
    """List the models learnt for a project, how each measured, and which are live."""
    from ml_backend.learning.versions import ModelHistory

    typer.echo("\n".join(ModelHistory.of(Settings.from_environment(), project).listing()) or "Nothing has been learnt.")


def rollback(
    project: Name,
    kind: Annotated[_Kind | None, typer.Option(case_sensitive=False, help="The last one of this kind.")] = None,
) -> None:
    """Go back to the models from before the last one was adopted. Untouched tasks get their earlier pre-labels."""
    from ml_backend.learning.versions import ModelHistory
    from ml_backend.models.store import Kind

    history = ModelHistory.of(Settings.from_environment(), project)
    withdrawn = history.store.roll_back(Kind(kind) if kind else None)
    live = ", ".join(history.serving())
    typer.echo(f"Rolled back {withdrawn.name}. Live: {live or 'the configured detector alone'}.")
