"""The `pacer` command. A subcommand parses and prints, and imports its feature only when run."""

import logging
import re
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ml_backend.cli import exchange, identity, learning, projects
from ml_backend.cli.common import parse_project
from tracks.errors import PacerError

_JOBS = {
    "Set up and pre-label": (projects, "demo serve create connect prelabel track doctor"),
    "Exchange and measure": (exchange, "import_ export evaluate render report"),
    "Name people across cameras": (identity, "identify roster cameras share review dashboard appearances forget"),
    "Look up photos and race results": (identity, "search bibs timeline"),
    "Choose what to label, and learn from it": (learning, "score sample train adapt filter_ models rollback"),
}


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """A section for each job, and each command's first sentence whole."""
        for job, (_, names) in _JOBS.items():
            helps = {name: self.commands[name].help or "" for name in names.replace("_", "").split()}
            with formatter.section(job):
                formatter.write_dl([(f"{name:<11}", text.split(". ")[0].rstrip(".")) for name, text in helps.items()])


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Where a project is an argument, `--project 7` stands for `project:7`."""
        if self.params[0].name in ("project", "places", "truth"):
            end = args.index("--") if "--" in args else len(args)
            words = [part for word in args[:end] for part in re.split("(?<=^--project)=", word)]
            while "--project" in words[:-1]:
                words.pop(place := words.index("--project"))
                project = f"project:{parse_project(words.pop(place))}"
                # Truth and result are told apart by their order. Elsewhere the project comes first.
                words.insert(place if self.params[0].name == "truth" else 0, project)
            args = words + args[end:]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Group,
    help="Pre-label videos with tracks in Label Studio, and exchange the results with other tools.",
    epilog="Name a project as 7, project:7 or --project 7. `pacer COMMAND -h` lists the options.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module, names in _JOBS.values():
    for name in names.split():
        app.command(name.rstrip("_"), cls=_Command)(getattr(module, name))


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
    # Only Pacer's own notes: the HTTP client's would show signed media URLs.
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("ml_backend").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # An orderly end leaves no scratch files, and does not count against the videos in hand.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (PacerError, OSError) as error:
        sys.exit(f"pacer: {error}")
