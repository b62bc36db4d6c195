"""What the commands share: options, their parsing, progress bars and printing."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from tracks.errors import one_line

_LOG_SECONDS = 30.0
"""Between two lines of progress, where there is no terminal."""
_NUMBER = "[0-9]{1,18}"


def project_in(text: str) -> int | None:
    """The project that `7` or `project:7` names."""
    found = re.fullmatch(f"(?:project:)?({_NUMBER})", text.strip(), re.IGNORECASE)
    return int(found[1]) if found else None


def parse_project(text: str) -> int:
    if not (number := project_in(text)):
        raise typer.BadParameter(f"{text!r} names no project; write the number in its address, as in 7 or project:7")
    return number


def project_or_name(text: str) -> str:
    return str(project_in(text) or text)


PROJECT = typer.Argument(parser=parse_project, metavar="PROJECT", help="As 7, project:7 or --project 7.")
ProjectOption = Annotated[
    int | None, typer.Option(parser=parse_project, metavar="ID", help="The project, also as 7 or project:7.")
]
Project = Annotated[int, PROJECT]
Labels = Annotated[str, typer.Option(metavar="A,B", help="What to track in video files. By default, Person.")]


def as_source(text: str) -> str:
    """A bare number is a project, unless a file or folder has that name."""
    return f"project:{text}" if re.fullmatch(_NUMBER, text) and not Path(text).exists() else text


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"note: {one_line(note)}", err=True)


@contextmanager
def bars(counting: str = "", *, leave: bool = True) -> Iterator[Callable[..., None]]:
    """A function that takes a title and the share done or, if it is `counting` things, those done and those in all.

    A bar appears with the first call, and ends at a new title. A quick one shows only if it is to `leave` a line.
    """
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    count = f"{{n:.1f}}/{{total}} {counting} " if counting else ""
    options: dict[str, Any] = {"miniters": 0, "leave": leave, "delay": 0 if leave else 1}
    drawn = "|{bar}|" if sys.stderr.isatty() else ""
    options["bar_format"] = "{desc}: {percentage:3.0f}%" + f"{drawn} {count}" + "[{elapsed}<{remaining}]"
    if not drawn:
        pause = _LOG_SECONDS
        options |= {"file": _Lines(), "mininterval": pause, "maxinterval": pause, "delay": 0 if leave else pause}
    bar: tqdm | None = None
    with logging_redirect_tqdm() if drawn else nullcontext(), ExitStack() as current:

        def show(title: str, done: float, total: int = 1) -> None:
            nonlocal bar
            if bar is None or bar.desc != title:
                current.close()
                bar = current.enter_context(tqdm(desc=title, total=total, **options))
            bar.total = total
            bar.update(min(done, total) - bar.n)

        yield show


class _Lines(io.StringIO):
    """A log file cannot redraw a bar, so each state of one becomes a line."""

    def write(self, text: str) -> int:
        if text.strip():
            typer.echo(text.strip(), err=True)
        return len(text)


def stepping(show: Callable[..., None], title: str, total: int) -> Callable[..., None]:
    """What to call after each of `total` steps, or with a number after so many."""
    done = 0

    def advance(steps: int = 1) -> None:
        nonlocal done
        show(title, done := done + steps, total)

    return advance


def listed(labels: str) -> list[str]:
    return [label.strip() for label in labels.split(",") if label.strip()]


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from exporters.tables import csv_text

    typer.echo(csv_text(header, rows), nl=False)
