"""The `pacer` command. Each subcommand is a module that parses and prints, and imports its workflow only when run."""

import signal
import sys
from typing import Annotated

import typer

from ml_backend.cli import (
    adapt,
    bibs,
    connect,
    create,
    demo,
    doctor,
    evaluate,
    export,
    filter_,
    import_,
    models,
    people,
    prelabel,
    render,
    report,
    rollback,
    sample,
    score,
    search,
    serve,
    timeline,
    track,
    train,
)
from tracks.errors import PacerError

app = typer.Typer(
    help="Pre-label videos with tracks in Label Studio, and exchange the results with other tools.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (
    demo,
    serve,
    create,
    connect,
    prelabel,
    doctor,
    track,
    import_,
    export,
    evaluate,
    render,
    report,
    search,
    bibs,
    timeline,
    score,
    sample,
    adapt,
    filter_,
    train,
    models,
    rollback,
):
    app.command(module.__name__.rpartition(".")[2].rstrip("_"))(module.run)
for command in people.COMMANDS:
    app.command()(command)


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
