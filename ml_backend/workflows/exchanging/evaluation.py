"""Scoring one source of annotations against another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from importers.label_studio_tasks import Choice
from importers.sources import UNKNOWN_FPS, UNKNOWN_WH, Hints, Read
from label_configs.classes import PERSON, is_person
from ml_backend.settings import Settings
from ml_backend.workflows.exchanging.reading import Origin
from tracks import metrics, tallies
from tracks.annotation import Annotation
from tracks.comparison import compare
from tracks.errors import PacerError, naming
from tracks.video import Video

Figures = dict[str, Any]


@dataclass(frozen=True)
class Side:
    origin: Origin
    choice: Choice


@dataclass(frozen=True)
class Scored:
    """One sequence."""

    name: str
    scores: metrics.Scores
    tally: tallies.Tally


def evaluate(settings: Settings, truth: Side, result: Side, hints: Hints) -> tuple[Figures, list[str]]:
    """Also returns notes. The same tasks on both sides mean their predictions against the submitted work."""
    if truth == result and truth.origin.holds_tasks and not truth.choice.annotator:
        tasks = truth.origin.tasks(settings)
        if not tasks.unreviewed and any(task.stored.get("predictions") for task in tasks.tasks):
            result = replace(result, choice=Choice(only_predictions=True))
    true, found = _read_both(settings, truth, result, hints)
    notes = list(dict.fromkeys(true.notes + found.notes))
    if result.choice.only_predictions:
        notes.append("the result is the newest prediction of each task")
    pairs = _paired([one.annotation for one in true.sources], [one.annotation for one in found.sources], notes)
    return figures([score(*pair) for pair in pairs]), notes


def score(truth: Annotation, result: Annotation) -> Scored:
    with naming(truth.name):
        if truth.tracks and result.tracks:
            _check_same_frames(truth.video, result.video)
        comparison = compare(_comparable(truth, truth.video), _comparable(result, truth.video))
    return Scored(truth.name, metrics.score(comparison), tallies.tally(comparison))


def figures(scored: Sequence[Scored]) -> Figures:
    """Of all sequences together, with each one's under `sequences`."""

    def together(some: Sequence[Scored]) -> Figures:
        return metrics.figures([one.scores for one in some]) | tallies.figures([one.tally for one in some])

    return together(scored) | {"sequences": {one.name: together([one]) for one in scored}}


def _read_both(settings: Settings, truth: Side, result: Side, hints: Hints) -> tuple[Read, Read]:
    """Tasks hold percentages, so they are read last, and may take the size and timing from the other source."""
    truth_last = truth.origin.holds_tasks and not result.origin.holds_tasks
    first, second = (result, truth) if truth_last else (truth, result)
    hints = replace(hints, numbers_only=True)
    read = first.origin.read(settings, hints, first.choice)
    lending = [] if hints.size_wh else read.sources
    videos = {source.annotation.name.casefold(): source.annotation.video for source in lending}
    known = {name: video for name, video in videos.items() if video.size_wh != UNKNOWN_WH and video.fps != UNKNOWN_FPS}
    only = next(iter(known.values()), None) if len(videos) == 1 else None
    other = second.origin.read(
        settings, replace(hints, known_video=lambda name: known.get(name.casefold(), only)), second.choice
    )
    return (other, read) if truth_last else (read, other)


def _paired(
    truths: Sequence[Annotation], results: Sequence[Annotation], notes: list[str]
) -> list[tuple[Annotation, Annotation]]:
    """By name, unless there is one of each."""
    if len(truths) == len(results) == 1:
        return [(truths[0], results[0])]
    true, found = ({one.name.casefold(): one for one in side} for side in (truths, results))
    if not true.keys() & found.keys():
        raise PacerError(f"no sequence is in both: the truth has {truths[0].name}, and the result {results[0].name}")
    for own, other, lacking in ((true, found, "result"), (found, true, "truth")):
        if alone := [one.name for key, one in own.items() if key not in other]:
            notes.append(f"not scored, as the {lacking} lacks them: {', '.join(alone)}")
    return [(one, found[key]) for key, one in true.items() if key in found]


def _check_same_frames(truth: Video, result: Video) -> None:
    rates = truth.fps, result.fps
    if UNKNOWN_FPS not in rates and max(rates) > 1.01 * min(rates) and truth.frame_count != result.frame_count:
        raise PacerError(
            f"the truth has {truth.frame_count} frames at {truth.fps:g} a second, and the result {result.frame_count} "
            f"at {result.fps:g}, so they count other frames; give --video, or export both at one rate"
        )


def _comparable(annotation: Annotation, true_video: Video) -> Annotation:
    """In the truth's pixels, and with one label for all words for people."""
    sizes = true_video.size_wh, annotation.video.size_wh
    scale = np.ones(4) if UNKNOWN_WH in sizes else np.tile(np.divide(*sizes), 2)
    people = {label for label in {track.label for track in annotation.tracks} if label and is_person(label)}
    tracks = (
        replace(
            track,
            keyframes=replace(track.keyframes, xywh=track.keyframes.xywh * scale),
            label=PERSON if track.label in people else track.label,
        )
        for track in annotation.tracks
    )
    return replace(annotation, tracks=tuple(tracks))
