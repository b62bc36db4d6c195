"""What the commands share: options, their parsing, progress bars and printing."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracks.errors import PacerError, one_line

if TYPE_CHECKING:
    from importers.sources import Hints
    from ml_backend.exchange.formats import Converted
    from ml_backend.exchange.reading import Origin

SOURCE_HELP = "A file, folder or zip in any format that `pacer import` reads; FORMAT:PATH; or project:ID."
Source = Annotated[str | None, typer.Argument(help=SOURCE_HELP)]
ProjectOption = Annotated[int | None, typer.Option(metavar="ID", help="Read this project instead of a file.")]
Predictions = Annotated[bool, typer.Option("--predictions", help="Take unreviewed predictions too.")]
Annotator = Annotated[str | None, typer.Option(metavar="A", help="Take only this user's work: id or email.")]
BlurHeads = Annotated[bool, typer.Option("--blur-heads", help="Blur the head of everyone in the pictures.")]
Videos = Annotated[
    list[Path] | None,
    typer.Option("--video", metavar="FILE", help="The video. For several sequences, give one named after each."),
]
Size = Annotated[
    str | None, typer.Option(metavar="WxH", help="The picture's size in pixels, where no video is at hand.")
]
Project = Annotated[int, typer.Argument(min=1, help="The number in the project's address.")]
Labels = Annotated[str, typer.Option(metavar="A,B", help="What to track in video files. By default, Person.")]


def parse_fps(text: str | None) -> float | None:
    """Also 29,97 and 30000/1001."""
    if text is None:
        return None
    number = text.strip().replace(",", ".")
    if not re.fullmatch(r"\d{0,9}\.?\d{1,20}|\d{1,9}/[1-9]\d{0,9}", number) or not Fraction(number):
        raise PacerError(f"--fps must be a number above 0, not {text!r}")
    return float(Fraction(number))


def parse_hints(videos: list[Path] | None, size: str | None, fps: str | None = None) -> "Hints":
    from importers.sources import Hints

    if videos and (size or fps):
        raise PacerError(f"give --video or {'--size' if size else '--fps'}, not both: the video tells its own")
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\N{MULTIPLICATION SIGN}*,]\s*(\d{1,9})\s*", size or "")
    if size is not None and not sides:
        raise PacerError(f"--size must be like 1920x1080, not {size!r}")
    return Hints(tuple(videos or ()), (int(sides[1]), int(sides[2])) if sides else None, parse_fps(fps))


def parse_origin(source: str | None, project: int | None) -> "Origin":
    from ml_backend.exchange.reading import PROJECT, Origin

    if (source is None) == (project is None):
        raise PacerError("give either a file of annotations or --project ID")
    return Origin(PROJECT, str(project)) if source is None else Origin.of(source)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"note: {one_line(note)}", err=True)


def print_converted(converted: "Converted") -> None:
    print_notes(converted.notes)
    counts = (converted.tracks, "track"), (converted.sequences, "sequence")
    tracks, sequences = (f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)
    typer.echo(f"Wrote {tracks} of {sequences} to {converted.place}")


@contextmanager
def bars(counting: str = "", **options: Any) -> Iterator[Callable[..., None]]:
    """A function that takes a title and the share done or, if it is `counting` things, those done and those in all.

    A bar appears with the first call, and ends at a new title. `options` are tqdm's.
    """
    from tqdm import tqdm

    count = f"{{n:.1f}}/{{total}} {counting} " if counting else ""
    layout = "{desc}: {percentage:3.0f}%|{bar}| " + count + "[{elapsed}<{remaining}]"
    bar: tqdm | None = None
    with ExitStack() as current:

        def show(title: str, done: float, total: int = 1) -> None:
            nonlocal bar
            if bar is None or bar.desc != title:
                current.close()
                bar = current.enter_context(tqdm(desc=title, total=total, bar_format=layout, miniters=0, **options))
            bar.total = total
            bar.update(min(done, total) - bar.n)

        yield show


def listed(labels: str) -> list[str]:
    return [label.strip() for label in labels.split(",") if label.strip()]


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from exporters.tables import csv_text

    typer.echo(csv_text(header, rows), nl=False)
