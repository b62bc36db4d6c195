"""`pacer demo`"""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.prelabel import with_progress
from tracks.errors import PacerError

if TYPE_CHECKING:
    from ml_backend.prelabel.backlog import Outcome, Show
    from ml_backend.setup.demo import Demo


def run(
    videos: Annotated[
        list[Path] | None, typer.Argument(metavar="[VIDEO]...", help="Default: a short clip of a street.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Label Studio's port, if it is free.")] = 8080,
    backend_port: Annotated[int, typer.Option(min=0, max=65535, help="Pacer's port, if it is free.")] = 9090,
) -> None:
    """Start Label Studio and Pacer on this machine, with a pre-labelled project. Ctrl+C stops both."""
    from ml_backend.runtime.settings import Settings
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
