"""Pacer from Python. Boxes are pixels of the displayed picture and frames are decoded ones, both from 0.

Settings come from the environment, as for the command. A fault raises `PacerError`, and what was assumed or left out is
a warning of the logger `pacer`. Each function imports its feature when it is called.
"""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from importers.sources import Hints, Source
from ml_backend import wiring
from ml_backend.exchange.checking import Finding, findings
from ml_backend.runtime.settings import Settings, http_url
from tracks.annotation import Annotation, Behaviour, Group, Membership
from tracks.errors import PacerError
from tracks.track import Keyframes, Reading, Shape, Span, StepFunction, Track
from tracks.video import Video, probe

if TYPE_CHECKING:
    from label_studio_sdk import LabelStudio

    from ml_backend.exchange.reading import Origin
    from ml_backend.prelabel.backlog import Outcome

__all__ = [
    "Annotation",
    "Behaviour",
    "Finding",
    "Group",
    "Keyframes",
    "Membership",
    "PacerError",
    "Reading",
    "Shape",
    "Span",
    "StepFunction",
    "Track",
    "Video",
    "check",
    "evaluate",
    "prelabel",
    "read",
    "refine",
    "track",
    "write",
]

File = str | os.PathLike[str]
Annotations = File | Annotation | Sequence[Annotation]
"""A path in any format that Pacer reads, `FORMAT:PATH`, `project:7`, or annotations at hand."""

_prelabeller = lru_cache(maxsize=1)(wiring.make_prelabeller)  # Its models stay loaded between calls.


def track(video: File, labels: Sequence[str] = ()) -> Annotation:
    """The proposed tracks of a video, with a keyframe on every frame. Without `labels`, those of people."""
    from ml_backend.models.registry import roles_for_files

    probe(path := Path(video))
    prelabeller = _prelabeller(Settings.from_environment())
    roles = roles_for_files(prelabeller.models, None, [labels] if isinstance(labels, str) else labels)
    _warn(f"the detector has no class for {label}" for label in prelabeller.models.check_labels(roles))
    return prelabeller.annotate(path, roles)


def refine(video: File, track: Track, *, keep_size: bool = False) -> Track:
    """What the Track key does: follow the target between the keyframes, and beyond them if the last is enabled.

    A box of at most 12 pixels a side is a click, unless `keep_size` says that the target is that small.
    """
    from ml_backend.assist import refining
    from ml_backend.vision.dense.footage import Footage

    settings = Settings.from_environment()
    footage = Footage(settings, Path(video), probe(Path(video), whole=True))
    return refining.refine(footage, _prelabeller(settings).models.detector(), track, settings.cache_bytes, keep_size)


def read(
    source: File, *, video: File | None = None, size_wh: tuple[int, int] | None = None, fps: float | None = None
) -> list[Annotation]:
    """One annotation for each sequence. Files that state no size or rate need `video`, or `size_wh` and `fps`."""
    return [one.annotation for one in _sources(source, replace(_hints(video), size_wh=size_wh, fps=fps))]


def write(
    annotations: Annotation | Sequence[Annotation],
    format: str,
    output: File,
    *,
    video: File | None = None,
    results: bool = False,
) -> None:
    """As `pacer export`, to a folder or a zip. Formats with pictures need `video`. `results` is for mot."""
    from exporters.mot import Kind
    from importers.label_studio.choice import Choice
    from ml_backend.exchange.exporting import export_tasks
    from ml_backend.exchange.writers import Export

    export = Export(format, Path(output), _hints(video), Choice(), Kind.RESULTS if results else Kind.TRUTH)
    _warn(export_tasks(Settings.from_environment(), _origin(annotations), export, wiring.current_names).notes)


def evaluate(truth: Annotations, result: Annotations, *, video: File | None = None) -> dict[str, Any]:
    """The figures of `pacer evaluate --json`: HOTA, MOTA, IDF1 and others, and each sequence's under `sequences`."""
    from importers.label_studio.choice import Choice
    from ml_backend.exchange import evaluation

    true = _origin(truth)
    sides = evaluation.Side(true, Choice()), evaluation.Side(_origin(result, true.format_name), Choice())
    figures, notes = evaluation.evaluate(Settings.from_environment(), *sides, _hints(video))
    _warn(notes)
    return figures


def check(source: Annotations, *, video: File | None = None) -> list[Finding]:
    """Faulty spans, and tracks that share a name, are left open, lack a label or outlast the video."""
    return [finding for one in _sources(source, replace(_hints(video), numbers_only=True)) for finding in findings(one)]


def prelabel(client: "LabelStudio", project: int) -> "Outcome":
    """Pre-label the untouched tasks. The outcome counts those `done`, and has the cause of `failures` by task id."""
    wrapper = client._client_wrapper  # The SDK has no public way to ask for its address or token.
    url, token = http_url("the client's base_url", wrapper.get_base_url()), wrapper._tokens_client._api_key
    settings = replace(Settings.from_environment(), label_studio_url=url, api_key=token)
    outcome = wiring.prelabel_project(settings, project, lambda done, total: None)
    _warn(outcome.notes)
    return outcome


def _origin(source: Annotations, like: str | None = None) -> "Origin":
    from ml_backend.exchange.reading import Origin

    if isinstance(source, str | os.PathLike):
        return Origin.of(os.fspath(source), like)
    return Origin.of_annotations([source] if isinstance(source, Annotation) else source)


def _sources(source: Annotations, hints: Hints) -> list[Source]:
    from importers.label_studio.choice import Choice

    found = _origin(source).read(Settings.from_environment(), hints, Choice())
    _warn(found.notes)
    return found.sources


def _hints(video: File | None) -> Hints:
    return Hints((Path(video),) if video else ())


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)
