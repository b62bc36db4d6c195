"""Scoring one source of annotations against another: HOTA, CLEAR MOT and identity metrics, and simple tallies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from importers.label_studio.choice import Choice
from importers.sources import UNKNOWN_FPS, UNKNOWN_WH, Hints, Read, Source
from label_configs.classes import PERSON, is_person
from ml_backend.exchange.reading import Origin
from ml_backend.runtime.installing import provide_trackeval
from ml_backend.runtime.settings import Settings
from tracks.annotation import EXCLUDED, Annotation, Behaviour
from tracks.errors import PacerError, error_context
from tracks.metrics import scores
from tracks.metrics.matching import compare
from tracks.track import Span
from tracks.video import Video

Figures = dict[str, Any]


@dataclass(frozen=True)
class Side:
    """The ground truth or the result: where it is, and whose work to take."""

    origin: Origin
    choice: Choice


@dataclass(frozen=True)
class Scored:
    """One sequence."""

    name: str
    tally: scores.Tally


def evaluate(settings: Settings, truth: Side, result: Side, hints: Hints) -> tuple[Figures, list[str]]:
    """Also returns notes. The same tasks on both sides mean their predictions against the submitted work."""
    if truth.origin.holds_tasks and truth == result and not truth.choice.annotator:
        tasks = truth.origin.tasks(settings)
        if tasks.unreviewed and tasks.project is not None:
            raise PacerError(f"nobody has submitted a task of project {tasks.project}, so it holds no truth yet")
        if not tasks.unreviewed and any(task.stored.get("predictions") for task in tasks.tasks):
            result = replace(result, choice=Choice(only_predictions=True))
    true, found = _read_both(settings, truth, result, hints)
    notes = list(dict.fromkeys(true.notes + found.notes))
    if result.choice.only_predictions:
        notes.append("the result is the newest prediction of each task")
    pairs = _paired(true.sources, found.sources, notes)
    overlong = [
        (one.annotation, other.annotation) for one, other in pairs if _runs_past_truth(other.annotation, one, truth)
    ]
    if overlong and not result.origin.holds_tasks:
        _refuse_overlong(settings, result, hints, *overlong[0])
    provide_trackeval(settings, notes.append)
    return figures(
        [score(one.annotation, _excluding_unseen(other.annotation, one, notes)) for one, other in pairs]
    ), notes


def score(truth: Annotation, result: Annotation) -> Scored:
    with error_context(truth.name):
        if truth.tracks and result.tracks:
            _check_same_frames(truth.video, result.video)
        comparison = compare(_comparable(truth, truth.video), _comparable(result, truth.video))
    return Scored(truth.name, scores.tally(comparison))


def figures(scored: Sequence[Scored]) -> Figures:
    """Of all sequences together, with each one's under `sequences`."""
    each = {one.name: scores.figures([one.tally]) for one in scored}
    return scores.figures([one.tally for one in scored]) | {"sequences": each}


def _read_both(settings: Settings, truth: Side, result: Side, hints: Hints) -> tuple[Read, Read]:
    """Tasks hold percentages, so they are read last, and may take the size and timing from the other source."""
    truth_last = truth.origin.holds_tasks and not result.origin.holds_tasks
    first, second = (result, truth) if truth_last else (truth, result)
    hints = replace(hints, numbers_only=True)
    read = first.origin.read(settings, hints, first.choice)
    stating = [] if hints.size_wh else read.sources
    videos = {source.annotation.name.casefold(): source.annotation.video for source in stating}
    known = {name: video for name, video in videos.items() if video.size_wh != UNKNOWN_WH and video.fps != UNKNOWN_FPS}
    only = next(iter(known.values()), None) if len(videos) == 1 else None
    other = second.origin.read(
        settings, replace(hints, known_video=lambda name: known.get(name.casefold(), only)), second.choice
    )
    return (other, read) if truth_last else (read, other)


def _frames_used(annotation: Annotation) -> int:
    spans = (span for track in annotation.tracks for span in track.keyframes.spans(annotation.video.frame_count))
    return max((span.last + 1 for span in spans), default=0)


def _runs_past_truth(result: Annotation, source: Source, truth: Side) -> bool:
    """A truth that does not state its length merely ends with its last box."""
    video = source.annotation.video
    stated = source.frames_offered if truth.origin.holds_tasks else video.fps != UNKNOWN_FPS
    return bool(stated) and result.video.frame_count > video.frame_count and _frames_used(result) > video.frame_count


def _refuse_overlong(settings: Settings, side: Side, hints: Hints, truth: Annotation, result: Annotation) -> None:
    """A reader that is told the length may name the line."""
    with error_context(truth.name):
        _check_same_frames(truth.video, result.video)
    lengths = {result.name: truth.video}
    side.origin.read(settings, replace(hints, numbers_only=True, known_video=lengths.get), side.choice)
    raise PacerError(f"{side.origin.place}: frame {_frames_used(result)} is past the last, {truth.video.frame_count}")


def _excluding_unseen(result: Annotation, truth: Source, notes: list[str]) -> Annotation:
    """Without the frames that the truth's author never saw: there, a missing box says nothing."""
    offered = truth.frames_offered
    if not offered or result.video.frame_count <= offered or _frames_used(result) <= offered:
        return result
    notes.append(f"{truth.annotation.name}: the truth ends on frame {offered}, so later frames are not scored")
    rest = Behaviour(EXCLUDED, Span(offered, result.video.frame_count - 1))
    return replace(result, behaviours=(*result.behaviours, rest))


def _paired(truths: Sequence[Source], results: Sequence[Source], notes: list[str]) -> list[tuple[Source, Source]]:
    """By name, unless there is one of each."""
    if len(truths) == len(results) == 1:
        return [(truths[0], results[0])]
    true, found = ({one.annotation.name.casefold(): one for one in side} for side in (truths, results))
    if not true.keys() & found.keys():
        names = truths[0].annotation.name, results[0].annotation.name
        raise PacerError("no sequence is in both: the truth has {}, and the result {}".format(*names))
    for own, other, lacking in ((true, found, "result"), (found, true, "truth")):
        if alone := [one.annotation.name for key, one in own.items() if key not in other]:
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
