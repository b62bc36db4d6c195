"""`pacer render`"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.conversion import (
    Annotator,
    BlurHeads,
    Predictions,
    Project,
    Source,
    Videos,
    parse_hints,
    parse_origin,
    report,
)
from tracks.errors import PacerError


def run(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.mp4|DIR", help="A folder takes several videos.")
    ],
    source: Source = None,
    project: Project = None,
    videos: Videos = None,
    links: Annotated[
        str, typer.Option(metavar="centre|pairs", help="Join a group's members to their centre, or to each other.")
    ] = "centre",
    blur_heads: BlurHeads = False,
    predictions: Predictions = False,
    annotator: Annotator = None,
) -> None:
    """Make a video that shows targets, groups and behaviours."""
    from tqdm import tqdm

    from exporters.report.overlay import Links
    from importers.label_studio.tasks import Choice
    from ml_backend.exchange.reporting import Rendering, render
    from ml_backend.runtime.settings import Settings

    if (style := links.lower().replace("center", "centre")) not in tuple(Links):
        raise PacerError(f"--links is centre or pairs, not {links!r}")
    wish = Rendering(output, parse_hints(videos, None), Choice(annotator, predictions), Links(style), blur_heads)
    with ExitStack() as stack:

        def watch(frames: int) -> Callable[[], object]:
            return stack.enter_context(tqdm(desc="Drawing", total=frames, unit="frame", delay=1, leave=False)).update

        rendered = render(Settings.from_environment(), parse_origin(source, project), wish, watch)
    report(rendered)
