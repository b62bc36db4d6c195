"""One interactive request, and the answer that is being made for it."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from exporters.label_studio.answer import check_result, echoed, marked_frames, sequence_of, table_of, text_result
from exporters.label_studio.sparklines import PREFIXES, sparklines
from importers.label_studio.press import Region, stored
from label_configs.layouts.meta import Memory, highest_id, remembering
from label_configs.roles import Roles
from ml_backend.assist.history import History, Recall
from ml_backend.assist.library import Library
from ml_backend.assist.retracking import EditorTrack
from ml_backend.identity.identities import Identities
from ml_backend.prelabel.delivery import TaskRef
from ml_backend.runtime.state import TaskKey
from ml_backend.studio.client import Json
from ml_backend.vision.dense.footage import Footage
from tracks.keys import PROPOSED, keyframes_of, stamps, to_digest
from tracks.names import target_name, target_number
from tracks.track import Span

_MOST_TASKS = 10_000


class Numbering:
    """The highest name given in each task. A request shows one class only, and its draft may be seconds old."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._highest: OrderedDict[tuple[TaskKey, str | None, object], dict[str, int]] = OrderedDict()

    def name(self, order: TaskRef, region_id: str, highest_seen: int, spell: Callable[[int], str] = target_name) -> str:
        """The same again for the same region, as after an undo. Each way to `spell` a number counts apart."""
        with self._lock:
            given = self._highest.setdefault((order.key, order.created, spell), {})
            if len(self._highest) > _MOST_TASKS:
                self._highest.popitem(last=False)
            if given.get(region_id, 0) <= highest_seen:
                given[region_id] = max(highest_seen, *given.values(), 0) + 1
            return spell(given[region_id])


@dataclass(eq=False)
class Press:
    order: TaskRef
    task: Json
    """As the request gave it, with its annotations, predictions and the user's drafts."""
    regions: Mapping[str, Region]
    """All that have the selected one's type and class. Which is selected, the request does not say."""
    library: Library
    identities: Identities
    numbering: Numbering
    recall: Recall
    answer: dict[str, list[Json]] = field(default_factory=dict)
    """Results by region id. They replace the regions with these ids, and add the others."""
    needed: list[tuple[Footage, Span]] = field(default_factory=list)
    """Decoded frames that the next press will need."""
    worked_on: list[tuple[Footage, Span]] = field(default_factory=list)

    @property
    def roles(self) -> Roles:
        return self.order.roles

    @cached_property
    def history(self) -> History:
        return self.recall.history(self.order)

    @cached_property
    def from_editor(self) -> bool:
        """The editor gives every result an origin. Programs that call /predict do not keep it up."""
        return all("origin" in result for region in self.regions.values() for result in region.results)

    @cached_property
    def annotations(self) -> list[dict[str, Region]]:
        return list(stored(self.task, "annotations", self.roles))

    @cached_property
    def predictions(self) -> list[dict[str, Region]]:
        return list(stored(self.task, "predictions", self.roles))

    @cached_property
    def drafts(self) -> list[dict[str, Region]]:
        return list(stored(self.task, "drafts", self.roles))

    def known_regions(self) -> Iterator[Region]:
        """Those of the request, then of drafts, annotations and predictions. An id may come several times."""
        for regions in (self.regions, *self.drafts, *self.annotations, *self.predictions):
            yield from regions.values()

    def edits(self, region: Region) -> set[int] | None:
        """The frames on which a person changed a track. None if they drew it."""
        frames = region.edits(each[region.id] for each in self._saved() if region.id in each)
        return None if frames is None else set(frames.tolist())

    def awaits_tracking(self, region: Region) -> bool:
        """Whether it is new, edited or unfinished. One that was submitted unfinished is a person's work."""
        saved = (each[region.id].stamps for each in self.annotations if region.id in each)
        unfinished = region.memory.unfinished and not any(np.array_equal(region.stamps, each) for each in saved)
        return bool(unfinished) or self.edits(region) != set()

    def untracked(self, region: Region, draft: EditorTrack) -> set[int]:
        """The frames that wait for the Track key in a draft of this track: its edits, or all if it is new."""
        edits = self.edits(region)
        return {key.frame for key in draft.keys} if edits is None else edits

    def draft(self, region: Region) -> EditorTrack:
        predicted = [each[region.id] for each in self.predictions if region.id in each]
        return EditorTrack(region.keys(predicted), region.memory.doubts, frozenset(region.memory.unfinished))

    def new_name(self, region_id: str) -> str:
        return self.numbering.name(self.order, region_id, self._highest_number)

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
            results[0]["meta"] = remembering(results[0].get("meta"), memory, region.id, region.label)
        if region.sequence and region.is_touched:
            results[0]["origin"] = PROPOSED  # So the next press on it shows: see `selection`.
        self.answer[region.id] = results

    def put_track(
        self,
        region: Region,
        draft: EditorTrack,
        memory: Memory | None = None,
        pending: Collection[int] = (),
        who: str | None = None,
    ) -> None:
        """Return a track with new keyframes. The next press leaves it alone, but for its `pending` keyframes."""
        who = who or region.who or (self.roles.who and self.new_name(region.id))
        self.put(region, who if who != region.who else None)
        box, rate = self.answer[region.id][0], self.order.rate
        settled = stamps(table_of(draft.keys))[~np.isin([key.frame for key in draft.keys], list(pending))]
        doubts = draft.doubts
        if region.memory.doubts and not doubts:
            doubts = {draft.keys[0].frame: 0.0}  # An answer cannot delete the old marks, only move them.
        memory = replace(memory or Memory(), digest=to_digest(settled), who=who, doubts=doubts)
        meta = remembering(
            box.get("meta"), replace(memory, unfinished=sorted(draft.unfinished)), region.id, region.label
        )
        notes = [line for line in _lines(meta.get("text")) if not line.startswith(PREFIXES)]
        meta["text"] = notes + [f"{line}\n" for line in sparklines(keyframes_of(draft.keys), rate)]
        box |= {"value": box["value"] | {"sequence": sequence_of(draft.keys, rate)}, "meta": meta, "origin": PROPOSED}
        self.answer[region.id] += check_result(region.id, self.roles, doubts)

    def advice(self, draft: EditorTrack) -> str:
        """Where to look next, for the status line."""
        worst = [f"Check frame {frame + 1} first." for frame in marked_frames(draft.doubts)[:1]]
        return " ".join(worst + sparklines(keyframes_of(draft.keys), self.order.rate))

    def _saved(self) -> Iterator[dict[str, Region]]:
        yield from self.annotations
        yield from self.predictions

    @cached_property
    def _highest_number(self) -> int:
        names = {name for region in self.known_regions() for name in re.split(r"[\s,;]+", region.who or "")}
        return max(highest_id(self.task), *(target_number(name) or 0 for name in names), 0)


def _lines(text: Any) -> list[str]:
    return [text] if isinstance(text, str) else list(map(str, text or ()))
