"""One interactive request, and the answer that is being made for it."""

import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from exporters.label_studio.answer import PREFIXES, check_result, echoed, sequence_of, sparklines, table_of, text_result
from importers.label_studio.press import Region, regions, stored
from label_configs.layouts.meta import PressState, highest_id, with_state
from label_configs.roles import Roles
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.assist.resources import Resources
from ml_backend.runtime.executor import PATIENCE
from ml_backend.studio.client import Json
from ml_backend.studio.session import StudioError
from ml_backend.studio.task_ref import TaskRef
from ml_backend.vision.dense.footage import Footage
from tracks.annotation import Annotation
from tracks.keys import PROPOSED, keyframes_of, stamps, to_digest
from tracks.names import target_name, target_number
from tracks.thinning import Tolerance
from tracks.track import Span, Track
from tracks.video import Video

_MOST_TASKS = 500
_DRAFT_WAIT_SECONDS = 15.0
"""The editor saves a draft at most five seconds after a change. The rest is for a busy Label Studio."""
_DRAFT_POLL_SECONDS = 0.3

Regions = Mapping[str, Region]
"""By id: those of a request, a draft, an annotation or a prediction."""
Progress = Callable[[float], None]
T = TypeVar("T")


class OtherFeatures(NamedTuple):
    identify: Callable[[int, Json, Track, Path, Video, str | None], str]
    """From project, task, track, media and text to a status line: who has that text, or for None who this may be."""
    unfiltered_tracks: Callable[[TaskRef, Progress], tuple[Annotation, Tolerance]]
    """The pre-labels that the task would get without the project's filter, and how they would be thinned."""


@dataclass(eq=False)
class History:
    """What earlier presses on one task showed. It only refines answers, so a restart may lose it."""

    seen: set[tuple[int, bool]] = field(default_factory=set)
    """Each `Region.state` that tracks had in requests and answers, with `Region.is_touched`."""
    replaced: set[int] = field(default_factory=set)
    """The states that an answer changed. One that comes again was undone."""
    cleared: set[tuple[Hashable, ...]] = field(default_factory=set)
    """The commands that an answer cleared, which a draft goes on showing for some seconds."""
    answered: set[str] = field(default_factory=set)
    """The ids of the tracks that went back with their origin reset. A draft may show it as it was before."""
    rearranged: set[int] = field(default_factory=set)
    """The states in which another track's correction left pre-labels. They are still untouched."""
    last_track: str | None = None
    has_spans: bool = False
    """Whether a command has added any."""
    suggested: dict[str, tuple[Region, bool]] | None = None
    """On an image, the points and rectangles behind the suggestions on show, and whether a smart tool drew each."""
    numbers: dict[Hashable, dict[str, int]] = field(default_factory=dict)
    """The numbers given in names, by spelling and region id. A request shows one class only, and drafts lag."""


class Histories:
    """The `History` of the most recently used tasks. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: OrderedDict[Hashable, History] = OrderedDict()
        self.small_classes: dict[tuple[int, str | None], bool] = {}
        """By project and label: whether its targets are as small as a click."""

    def of(self, ref: TaskRef) -> History:
        with self._lock:
            history = self._tasks.setdefault(key := (ref.key, ref.created, ref.roles.media), History())
            self._tasks.move_to_end(key)
            if len(self._tasks) > _MOST_TASKS:
                self._tasks.popitem(last=False)
            return history

    def name(self, ref: TaskRef, region_id: str, highest_seen: int, spell: Callable[[int], str] = target_name) -> str:
        """The next free name, or the same again for the same region, as after an undo. Each `spell` counts apart."""
        given = self.of(ref).numbers.setdefault(spell, {})
        with self._lock:
            if given.get(region_id, 0) <= highest_seen:
                given[region_id] = max(highest_seen, *given.values(), 0) + 1
            return spell(given[region_id])


@dataclass(eq=False)
class Press:
    ref: TaskRef
    task: Json
    """As the request gave it, with its annotations, predictions and the user's drafts."""
    regions: Regions
    """All that have the selected one's type and class. Which is selected, the request does not say."""
    resources: Resources
    features: OtherFeatures
    histories: Histories
    answer: dict[str, list[Json]] = field(default_factory=dict)
    """Results by region id. They replace the regions with these ids, and add the others."""
    needed: list[tuple[Footage, Span]] = field(default_factory=list)
    """Decoded frames that the next press will need."""
    worked_on: list[tuple[Footage, Span]] = field(default_factory=list)
    """Decoded frames that this press tracked. The next will probably be near them."""

    @property
    def roles(self) -> Roles:
        return self.ref.roles

    @cached_property
    def history(self) -> History:
        return self.histories.of(self.ref)

    @cached_property
    def from_editor(self) -> bool:
        """The editor gives every result an origin. Programs that call /predict do not keep it up."""
        return all("origin" in result for region in self.regions.values() for result in region.results)

    @cached_property
    def annotations(self) -> list[Regions]:
        return list(stored(self.task, "annotations", self.roles))

    @cached_property
    def predictions(self) -> list[Regions]:
        return list(stored(self.task, "predictions", self.roles))

    @cached_property
    def drafts(self) -> list[Regions]:
        return list(stored(self.task, "drafts", self.roles))

    @property
    def saved(self) -> list[Regions]:
        return self.annotations + self.predictions

    @property
    def results(self) -> list[Json]:
        """The answer so far, as the editor takes it."""
        return [result for results in self.answer.values() for result in results]

    def known_regions(self) -> Iterator[Region]:
        """Those of the request, then of drafts, annotations and predictions. An id may come several times."""
        for each in (self.regions, *self.drafts, *self.saved):
            yield from each.values()

    def background(self, key: Hashable, work: Callable[[Progress], T], wait: float = PATIENCE, keep: bool = True) -> T:
        """The result of work on this task that may outlast the press. Raises `NotReadyError` after `wait` seconds."""
        name = key, self.ref.key, self.ref.created
        return self.resources.executor.result(name, work, wait, keep, guard=("press", self.ref.key, self.ref.created))

    def next_draft(self, region: Region) -> Regions | None:
        """Wait for a draft that was saved after the request, which is one that has this region with its command.

        Only a draft shows the other classes and the spans. None without an API key, or if none comes.
        """
        tasks, deadline = self.resources.tasks, time.monotonic() + _DRAFT_WAIT_SECONDS
        # The same command may have been typed before.
        older = {each.get("updated_at") for each in self.task.get("drafts") or () if region.commands}
        with suppress(StudioError):
            while tasks.has_api and time.monotonic() < deadline:
                for saved in tasks.studio.drafts(self.ref.task):
                    found = {} if saved["updated_at"] in older else regions(saved["result"], self.roles)
                    if region.id in found and found[region.id].commands == region.commands:
                        return found
                time.sleep(_DRAFT_POLL_SECONDS)
        return None

    def track(self, region: Region) -> EditorTrack:
        keys = region.keys(versions(region, self.predictions))
        lost = {end[0]: end[1] for end in region.memory.lost}
        return EditorTrack(keys, region.memory.doubts, frozenset(region.memory.unfinished), lost)

    def edits(self, region: Region) -> set[int] | None:
        """The frames on which a person changed a track. None if they drew it."""
        frames = region.edits(versions(region, self.saved))
        return None if frames is None else set(frames.tolist())

    def awaits_tracking(self, region: Region) -> bool:
        """Whether it is new, edited or unfinished. One that was submitted unfinished is a person's work."""
        submitted = (np.array_equal(region.stamps, each.stamps) for each in versions(region, self.annotations))
        return bool(region.memory.unfinished and not any(submitted)) or self.edits(region) != set()

    def untracked(self, region: Region, track: EditorTrack) -> set[int]:
        """The frames of `track`, a form of this region, that wait for the Track key: its edits, or all if it is new."""
        edits = self.edits(region)
        return {key.frame for key in track.keys} if edits is None else edits

    def new_name(self, region_id: str) -> str:
        return self.histories.name(self.ref, region_id, self._highest_number)

    def title(self, region: Region) -> str:
        """What the status line calls a track: the name that it has in the answer, or its class and start."""
        if who := Region(region.id, list(self.answer.get(region.id, region.results)), self.roles).who:
            return who
        start = f" from frame {region.keys()[0].frame + 1}" if region.sequence else ""
        return f"the {region.label or 'box'}{start}"

    def put(self, region: Region, who: str | None = None) -> None:
        """Return a region as it came, but for its command and perhaps its name."""
        results = echoed(region.results, self.roles)
        if who and (tag := self.roles.who):
            results = [each for each in results if each["from_name"] != tag]
            results.append(text_result(region.id, tag, self.roles.media, who))
        elif who:
            memory = replace(region.memory, who=who)
            results[0]["meta"] = with_state(results[0].get("meta"), memory, region.id, region.label)
        if region.sequence and region.is_touched:
            results[0]["origin"] = PROPOSED  # So the next press on it shows: see `selection`.
        self.answer[region.id] = results

    def put_track(
        self,
        region: Region,
        track: EditorTrack,
        memory: PressState | None = None,
        pending: Collection[int] = (),
        who: str | None = None,
    ) -> None:
        """Return a track with new keyframes. The next press leaves it alone, but for its `pending` keyframes."""
        who = who or region.who or (self.roles.who and self.new_name(region.id))
        self.put(region, who if who != region.who else None)
        box, rate = self.answer[region.id][0], self.ref.rate
        settled = stamps(table_of(track.keys))[~np.isin([key.frame for key in track.keys], list(pending))]
        doubts = track.doubts
        if region.memory.doubts and not doubts:
            doubts = {track.keys[0].frame: 0.0}  # An answer cannot delete the old marks, only move them.
        memory = replace(memory or PressState(), digest=to_digest(settled), who=who, doubts=doubts)
        memory = replace(memory, unfinished=sorted(track.unfinished), lost=list(map(list, sorted(track.lost.items()))))
        meta = with_state(box.get("meta"), memory, region.id, region.label)
        notes = [line for line in _lines(meta.get("text")) if not line.startswith(PREFIXES)]
        meta["text"] = notes + [f"{line}\n" for line in sparklines(keyframes_of(track.keys), rate)]
        box |= {"value": box["value"] | {"sequence": sequence_of(track.keys, rate)}, "meta": meta, "origin": PROPOSED}
        self.answer[region.id] += check_result(region.id, self.roles, doubts)

    @cached_property
    def _highest_number(self) -> int:
        names = {name for region in self.known_regions() for name in re.split(r"[\s,;]+", region.who or "")}
        return max(highest_id(self.task), *(target_number(name) or 0 for name in names), 0)


def versions(region: Region, stored: Iterable[Regions]) -> list[Region]:
    """The region as each of these drafts, annotations or predictions has it."""
    return [each[region.id] for each in stored if region.id in each]


def _lines(text: Any) -> list[str]:
    return [text] if isinstance(text, str) else list(map(str, text or ()))
