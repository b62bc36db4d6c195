"""The commands that start Pacer, set up projects and pre-label."""

import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.common import (
    PROJECT,
    Labels,
    Project,
    bars,
    listed,
    print_notes,
    project_or_name,
    stepping,
)
from ml_backend.runtime.settings import Settings
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.prelabel.backlog import Outcome, Show
    from ml_backend.setup.demo import Demo

BackendUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Where Label Studio reaches `pacer serve`. Default: PACER_URL, or http://127.0.0.1:9090."
    ),
]


def demo(
    videos: Annotated[
        list[Path] | None, typer.Argument(metavar="[VIDEO]...", help="Default: a short clip of a street.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Label Studio's port, if it is free.")] = 8080,
    backend_port: Annotated[int, typer.Option(min=0, max=65535, help="Pacer's port, if it is free.")] = 9090,
) -> None:
    """Start Label Studio and Pacer on this machine, with a pre-labelled project. Ctrl+C stops both."""
    from ml_backend.setup.demo import running_demo

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # Under nohup, SIGHUP stays ignored.
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    paths = [path.expanduser() for path in videos or []]
    with (
        suppress(KeyboardInterrupt),
        running_demo(Settings.from_environment(), paths, (port, backend_port), typer.echo) as demo,
    ):
        _prelabel(demo)
        demo.watch()
    typer.echo("Stopped. Your work is kept for the next run.")


def _prelabel(demo: "Demo") -> None:
    """The address comes with the first task's pre-labels, so that nobody is sent to an empty editor."""
    from tqdm import tqdm

    from ml_backend.prelabel.backlog import follow

    unsaid = [_invitation(demo)]

    def job(show: "Show") -> "Outcome":
        def show_and_invite(done: float, total: int) -> None:
            show(done, total)
            if unsaid and 1 <= done < total:
                with tqdm.external_write_mode():
                    typer.echo(unsaid.pop())

        return follow(demo.settings, demo.backend.url, demo.project, show_and_invite)

    try:
        with_progress(job)
    except PacerError as error:  # The editor is of use even so.
        demo.check()
        typer.echo(f"pacer: {error}", err=True)
    if unsaid:
        typer.echo(unsaid.pop())


def _invitation(demo: "Demo") -> str:
    return f"""
  Address   {demo.page}
  Email     {demo.login.email}
  Password  {demo.login.password}

Open a task, correct its tracks and press Submit. To export them, in another terminal:

  . {shlex.quote(str(demo.environment_file))}
  pacer export mot --project {demo.project} -o mot

Ctrl+C stops Label Studio and Pacer."""


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs BASIC_AUTH_USER and _PASS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 9090,
    attach_new_projects: Annotated[
        bool, typer.Option("--attach-new-projects", help="Connect to each video or image project made from now on.")
    ] = False,
) -> None:
    """Run the backend for Label Studio."""
    from ml_backend.server import serving

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serving.serve(Settings.from_environment(), host, port, attach_new_projects)


def create(
    title: str,
    files: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or images.")],
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="`video`, `behaviours`, `image`, or an XML file.")
    ] = None,
    labels: Annotated[str, typer.Option(help="Labels in place of the config's, as in Person,Car.")] = "",
    behaviours: Annotated[
        str, typer.Option("--behaviours", "--behaviors", help="Of targets and groups, as in Walking,Talking.")
    ] = "",
    backend: BackendUrl = None,
) -> None:
    """Make a project with a config, the backend, tasks and pre-labels."""
    from label_configs.editing import choose_config
    from ml_backend.setup.projects import create_project
    from ml_backend.studio.backend import backend_url
    from ml_backend.studio.client import Studio
    from ml_backend.wiring import connect_and_prelabel

    settings = Settings.from_environment()
    url = backend_url(settings, backend)
    xml = choose_config(config, listed(labels), files, listed(behaviours))
    with bars(leave=False) as show:
        project = create_project(settings, title, xml, files, stepping(show, "Adding", len(files)))
    typer.echo(f"Project {project}: {Studio(settings).project_page(project)}")
    with_progress(lambda show: connect_and_prelabel(settings, project, url, show))


def connect(project: Project, backend: BackendUrl = None) -> None:
    """Connect a running `pacer serve` to a project, which it then pre-labels, and add the assistance tags."""
    from ml_backend.setup.projects import connect_with_assistance, server_notes
    from ml_backend.studio.backend import backend_url
    from ml_backend.studio.client import Studio

    settings = Settings.from_environment()
    studio, url = Studio(settings), backend_url(settings, backend)
    notes = connect_with_assistance(settings, studio, project, url)
    for note in notes + server_notes(settings, url, project):
        typer.echo(note, err=True)
    typer.echo(f"Project {project} uses the backend at {url}: {studio.project_page(project)}")


def prelabel(
    project: Project,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: auto, HOST:6379 or ray://HOST:10001.")
    ] = None,
) -> None:
    """Pre-label a project's untouched tasks, on all cores of this machine or on a cluster, with progress."""
    from ml_backend.wiring import prelabel_project

    with_progress(lambda show: prelabel_project(Settings.from_environment(), project, show, ray=ray))


def with_progress(job: "Callable[[Show], Outcome]") -> None:
    """Run the job under a progress bar, and print what came of it."""
    with bars("tasks") as show:
        outcome = job(partial(show, "Pre-labelling"))
    for line in [*outcome.notes, *(f"Task {task}: {cause}" for task, cause in outcome.failures.items())]:
        typer.echo(line, err=True)
    if outcome.failures:
        raise PacerError(f"{len(outcome.failures)} of {outcome.done + len(outcome.failures)} tasks failed")
    typer.echo(f"Tasks pre-labelled: {outcome.done}" if outcome.done else "No task needs pre-labels.")


def doctor(
    project: Annotated[int | None, PROJECT] = None,
) -> None:
    """Find out why no pre-labels are showing. Exits with 1 if it finds a fault."""
    from ml_backend.setup.doctor import Level
    from ml_backend.wiring import examine

    faults = 0
    for finding in examine(Settings.from_environment(), project):
        typer.echo(f"{finding.level:<6}{finding.text}")
        faults += finding.level is Level.FAULT
    raise typer.Exit(1 if faults else 0)


def track(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write importable tasks here.")],
    labels: Labels = "",
    config: Annotated[
        str | None, typer.Option(metavar="NAME", help="The config that the tasks are for: Pacer's, or an XML file.")
    ] = None,
    learnt: Annotated[
        str | None,
        typer.Option(
            parser=project_or_name,
            metavar="PROJECT",
            help="Use this project's learnt models and config, or the models of this name.",
        ),
    ] = None,
) -> None:
    """Pre-label videos without Label Studio."""
    from ml_backend.learning.versions import ModelHistory
    from ml_backend.prelabel.files import track_files
    from ml_backend.wiring import make_prelabeller

    settings = Settings.from_environment()
    own = ((history := ModelHistory.of(settings, learnt)).roles, history.live()) if learnt else ()
    with bars() as show:
        outcome = track_files(
            make_prelabeller(settings), videos, output, config, listed(labels), lambda name: partial(show, name), *own
        )
    print_notes(outcome.notes)
    typer.echo(f"Wrote {outcome.tracks:,} tracks of {outcome.videos:,} of {len(videos):,} videos to {output}")
    if outcome.failures:
        raise PacerError("; ".join(outcome.failures))
