"""The `pacer` command. A subcommand parses and prints, and imports its feature only when run."""

import signal
import sys
from typing import Annotated

import typer

from ml_backend.cli import exchange, identity, learning, projects
from tracks.errors import PacerError

app = typer.Typer(
    help="Pre-label videos with tracks in Label Studio, and exchange the results with other tools.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_JOBS = {
    "Set up and pre-label": (projects, "demo serve create connect prelabel track doctor"),
    "Exchange and measure": (exchange, "import_ export evaluate render report"),
    "Name people across cameras": (identity, "identify roster cameras share review dashboard appearances forget"),
    "Look up photos and race results": (identity, "search bibs timeline"),
    "Choose what to label, and learn from it": (learning, "score sample train adapt filter_ models rollback"),
}
for job, (module, names) in _JOBS.items():
    for name in names.split():
        app.command(name.rstrip("_"), rich_help_panel=job)(getattr(module, name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"pacer {version('label-studio-pacer')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    # An orderly end leaves no scratch files, and does not count against the videos in hand.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (PacerError, OSError) as error:
        sys.exit(f"pacer: {error}")
