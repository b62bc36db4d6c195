"""The commands that read, write, score and show annotations."""

import json
import re
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml_backend.cli.common import PROJECT, ProjectOption, as_source, bars, print_notes, stepping
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import current_names
from tracks.errors import PacerError

if TYPE_CHECKING:
    from importers.sources import Hints
    from ml_backend.exchange.converting import Converted
    from ml_backend.exchange.reading import Origin

SOURCE_HELP = "A file, folder or zip in any format that `pacer import` reads; FORMAT:PATH; or a project."
Source = Annotated[str | None, typer.Argument(help=SOURCE_HELP)]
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


def one_source(source: str | None, project: int | None, what: str = "a file of annotations") -> str:
    if (source is None) == (project is None):
        raise PacerError(f"give either {what} or --project ID")
    return f"project:{project}" if source is None else as_source(source)


def parse_origin(source: str | None, project: int | None) -> "Origin":
    from ml_backend.exchange.reading import Origin

    return Origin.of(one_source(source, project))


def print_converted(converted: "Converted") -> None:
    print_notes(converted.notes)
    counts = (converted.tracks, "track"), (converted.sequences, "sequence")
    tracks, sequences = (f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)
    typer.echo(f"Wrote {tracks} of {sequences} to {converted.place}")


def import_(
    format_name: Annotated[
        str, typer.Argument(metavar="FORMAT", help="mot, vitbat, visdrone, otb, vot or label-studio.")
    ],
    path: Annotated[Path, typer.Argument(help="A file, or a folder or zip of sequences.")],
    into: Annotated[int | None, PROJECT] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write tasks here.")] = None,
    project: ProjectOption = None,
    videos: Videos = None,
    size: Size = None,
    fps: Annotated[
        str | None, typer.Option(metavar="N", help="The video's frame rate, where it is not at hand.")
    ] = None,
) -> None:
    """Turn another tool's files into Label Studio annotations."""
    from ml_backend.exchange.converting import import_to_file

    settings, hints = Settings.from_environment(), parse_hints(videos, size, fps)
    if [output, into, project].count(None) != 2:
        raise PacerError("give either -o FILE or --project ID")
    if output is not None:
        print_converted(import_to_file(settings, format_name, path, hints, output))
    elif number := into or project:
        from ml_backend.exchange.importing import import_to_project  # With the HTTP client.

        print_converted(import_to_project(settings, format_name, path, hints, number))


def export(
    format_name: Annotated[
        str,
        typer.Argument(
            metavar="FORMAT", help="mot, vitbat, visdrone, otb, vot, yolo, crops, presence or label-studio."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR|FILE.zip", help="A folder, or a zip. CVAT takes the zip of mot."),
    ],
    tasks: Annotated[
        str | None, typer.Argument(help="A project, a JSON or JSON-MIN export, or a file of tasks.")
    ] = None,
    project: ProjectOption = None,
    videos: Videos = None,
    size: Size = None,
    predictions: Predictions = False,
    annotator: Annotator = None,
    fps: Annotated[str | None, typer.Option(metavar="N", help="Keep only N frames a second.")] = None,
    results: Annotated[bool, typer.Option("--results", help="Write a tracker's results, not truth.")] = False,
    detections: Annotated[bool, typer.Option("--detections", help="Write boxes without ids, not truth.")] = False,
    frames: Annotated[bool, typer.Option("--frames", help="Also write the pictures.")] = False,
    blur_heads: BlurHeads = False,
    val: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="For yolo, the share of the videos to validate on; 0.2 if not given."),
    ] = None,
) -> None:
    """Write submitted annotations as another tool's files."""
    from exporters.mot import Kind
    from importers.label_studio.choice import Choice
    from ml_backend.exchange.exporting import export_tasks
    from ml_backend.exchange.reading import TASKS, Origin
    from ml_backend.exchange.writers import Export

    if results and detections:
        raise PacerError("give --results or --detections, not both")
    if val is not None and not 0 <= val < 1:
        raise PacerError(f"--val must be a share from 0 to below 1, not {val:g}")
    kind = Kind.RESULTS if results else Kind.DETECTIONS if detections else Kind.TRUTH
    choice = Choice(annotator, predictions)
    export = Export(
        format_name, output, parse_hints(videos, size), choice, kind, parse_fps(fps), frames, blur_heads, val
    )
    source = one_source(tasks, project, "a file of tasks")
    origin = Origin.of(source) if source.lower().startswith("project:") else Origin(TASKS, source)
    print_converted(export_tasks(Settings.from_environment(), origin, export, current_names))


def evaluate(
    truth: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    result: Annotated[
        str, typer.Argument(help="Likewise. The same tasks twice score pre-labels against people's work.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    plots: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Draw the success and precision plots.")
    ] = None,
    truth_annotator: Annotated[str | None, typer.Option(metavar="A", help="Whose work is the truth.")] = None,
    annotator: Annotated[str | None, typer.Option(metavar="B", help="Whose work is the result.")] = None,
    predictions: Annotated[bool, typer.Option("--predictions", help="The result is its tasks' predictions.")] = False,
    videos: Videos = None,
    size: Size = None,
) -> None:
    """Score one source of annotations against another."""
    from exporters.report import charts
    from exporters.report.page import figure_rows, sequence_rows
    from exporters.staging import write_file
    from importers.label_studio.choice import Choice
    from ml_backend.exchange import evaluation
    from ml_backend.exchange.reading import Origin

    if predictions and annotator:
        raise PacerError("give --predictions or --annotator, not both")
    if plots and plots.suffix.lower() != ".svg":
        raise PacerError(f"the plots are drawn as SVG, so name the file {plots.stem}.svg")
    true_origin = Origin.of(as_source(truth))
    figures, notes = evaluation.evaluate(
        Settings.from_environment(),
        evaluation.Side(true_origin, Choice(truth_annotator)),
        evaluation.Side(
            Origin.of(as_source(result), true_origin.format_name), Choice(annotator, only_predictions=predictions)
        ),
        parse_hints(videos, size),
    )
    print_notes(notes)
    if plots:
        write_file(plots, charts.plots(figures["success_plot"], figures["precision_plot"]))
    if as_json:
        typer.echo(json.dumps(figures))
        return
    if len(figures["sequences"]) > 1:
        _print_table(sequence_rows(figures["sequences"]))
        typer.echo()
    _print_table(list(map(list, figure_rows(figures))))


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for title, *values in rows:
        typer.echo("  ".join([title.ljust(widths[0]), *map(str.rjust, values, widths[1:])]))


def render(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.mp4|DIR", help="A folder takes several videos.")
    ],
    source: Source = None,
    project: ProjectOption = None,
    videos: Videos = None,
    links: Annotated[
        str, typer.Option(metavar="centre|pairs", help="Join a group's members to their centre, or to each other.")
    ] = "centre",
    blur_heads: BlurHeads = False,
    predictions: Predictions = False,
    annotator: Annotator = None,
) -> None:
    """Make a video that shows targets, groups and behaviours."""
    from exporters.report.overlay import Links
    from importers.label_studio.choice import Choice
    from ml_backend.exchange import reporting

    if (style := links.lower().replace("center", "centre")) not in tuple(Links):
        raise PacerError(f"--links is centre or pairs, not {links!r}")
    request = reporting.Rendering(
        output, parse_hints(videos, None), Choice(annotator, predictions), Links(style), blur_heads
    )
    with bars(leave=False) as show:
        watch = partial(stepping, show, "Drawing")
        rendered = reporting.render(
            Settings.from_environment(), parse_origin(source, project), request, current_names, watch
        )
    print_converted(rendered)


def report(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html")],
    source: Source = None,
    project: ProjectOption = None,
    videos: Videos = None,
    size: Size = None,
    predictions: Predictions = False,
    annotator: Annotator = None,
) -> None:
    """Make one HTML page of a project's tracks, behaviours, metrics and problems."""
    from importers.label_studio.choice import Choice
    from ml_backend.exchange.reporting import write_report

    origin, hints = parse_origin(source, project), parse_hints(videos, size)
    print_converted(
        write_report(Settings.from_environment(), origin, hints, Choice(annotator, predictions), output, current_names)
    )
