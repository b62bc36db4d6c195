"""The regions in an interactive request. A request repeats every track, so nothing is converted until asked for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from importers.label_studio.keyframes import FRAME, unflipped, usable_rows
from importers.sources import parsing
from label_configs.layouts.meta import PressState, recorded_state
from label_configs.roles import Roles
from tracks.arrays import Floats, Ints
from tracks.errors import PacerError
from tracks.keys import CHECKSUM, PROPOSED, TOUCHED, Key, checksums, frames_that_differ, from_digest, stamps
from tracks.limits import MAX_FRAMES, MAX_PRESS_KEYFRAMES, MAX_PRESS_REGIONS
from tracks.track import Keyframes

Json = Mapping[str, Any]

_OF_THE_BOX = ("sequence", "framesCount", "duration", "labels")
"""What the editor repeats in the value of each per-region control."""


@dataclass(frozen=True, eq=False)
class Region:
    id: str
    results: list[Json]
    """Its box, span or point, and the values of its per-region controls."""
    roles: Roles

    @cached_property
    def box(self) -> Json | None:
        return next((one for one in self.results if one.get("from_name") in self.roles.box_tags), None)

    @cached_property
    def label(self) -> str | None:
        """On a box with no class, the editor sends the Track key as its class."""
        values = (one["value"].get(key) or () for one in self.results for key in ("labels", "rectanglelabels"))
        return next((name for names in values for name in names if name not in self.roles.action_labels), None)

    @property
    def who(self) -> str | None:
        return self.text(self.roles.who) if self.roles.who else self.memory.who

    @property
    def is_locked(self) -> bool:
        return bool(self.box and self.box.get("readonly"))

    @property
    def is_proposal(self) -> bool:
        """Whether it came from a backend, and has had no key pressed or field filled on it since."""
        return bool(self.box and self.box.get("origin") == PROPOSED)

    @property
    def is_touched(self) -> bool:
        """Whether it came from a backend, and has had one."""
        return bool(self.box and self.box.get("origin") == TOUCHED)

    @property
    def has_key_as_class(self) -> bool:
        return bool(self.box and self.box["value"].get("labels")) and self.label is None

    @cached_property
    def commands(self) -> tuple[str, ...]:
        """The entries in its command field. All but the last got no answer."""
        return self._texts(self.roles.command)

    @cached_property
    def values(self) -> str:
        """Its class and what its per-region controls hold, but for commands, in a form to compare."""
        controls = (one for one in self.results if one is not self.box and one.get("from_name") != self.roles.command)
        held = ((one.get("from_name"), *item) for one in controls for item in one["value"].items())
        return repr((self.label, sorted(repr(each) for each in held if each[1] not in _OF_THE_BOX)))

    @cached_property
    def state(self) -> int:
        """A hash of its id, keyframes and values."""
        return hash((self.id, self.stamps.tobytes(), self.values))

    @cached_property
    def memory(self) -> PressState:
        return recorded_state(self.box and self.box.get("meta"))

    @property
    def sequence(self) -> Sequence[Json]:
        return (self.box and self.box["value"].get("sequence")) or ()

    @property
    def frame_count(self) -> int:
        """The video's, in the editor. 0 if the region does not say."""
        return min(int((self.box and self.box["value"].get("framesCount")) or 0), MAX_FRAMES)

    @cached_property
    def stamps(self) -> Ints:
        return stamps(self._rows[0])

    @cached_property
    def keyframes(self) -> Keyframes:
        """In percent, on frames from 0. Far cheaper than `keys`. The region must have a keyframe."""
        table = self._rows[0]
        xywh = unflipped(table[:, 1:5], table[:, 5])
        return Keyframes(table[:, FRAME].round().astype(int) - 1, xywh, table[:, 6] > 0, table[:, 5])

    def text(self, tag: str | None) -> str | None:
        """The last entry in a per-region text area."""
        return next(reversed(self._texts(tag)), None)

    def edits(self, saved: Iterable["Region"]) -> Ints | None:
        """The frames on which it differs from its digest or from the nearest of its saved forms. None if it is new."""
        known = [] if self.memory.digest is None else [from_digest(self.memory.digest)]
        if known and np.array_equal(known[0], self.stamps):
            return np.empty(0, dtype=np.int64)
        known += [other.stamps for other in saved]
        return min((frames_that_differ(self.stamps, other) for other in known), key=len, default=None)

    def keys(self, predicted: Sequence["Region"] = ()) -> list[Key]:
        """In order. Keyframes that stand as in a prediction are a machine's too, whichever backend made that."""
        table, rows = self._rows
        proposed = np.isin(self.stamps, np.concatenate([self.stamps[:0], *(other.stamps for other in predicted)]))
        xywh = unflipped(table[:, 1:5], table[:, 5]).tolist()
        sent = [self.sequence[row] for row in rows]
        columns = table.tolist(), xywh, sent, checksums(table).tolist(), proposed.tolist()
        return [
            Key(round(row[0]) - 1, tuple(box), row[6] > 0, row[5], given or one.get(CHECKSUM) == checksum, one)
            for row, box, one, checksum, given in zip(*columns, strict=True)
        ]

    def _texts(self, tag: str | None) -> tuple[str, ...]:
        given = [one["value"].get("text") or () for one in self.results if tag and one.get("from_name") == tag]
        texts = (str(text).strip() for entry in given for text in ([entry] if isinstance(entry, str) else entry))
        return tuple(filter(None, texts))

    @cached_property
    def _rows(self) -> tuple[Floats, Ints]:
        with parsing(f"region {self.id}"):
            table, rows = usable_rows(self.sequence)
            if np.abs(table[:, FRAME]).max(initial=0) > MAX_FRAMES:
                raise PacerError(f"a keyframe is past the limit of {MAX_FRAMES:,} frames")
            return table, rows


def regions(results: Sequence[Json] | None, roles: Roles) -> dict[str, Region]:
    """Those of this view by id, in the order of their making."""
    found: dict[str, Region] = {}
    for result in roles.own(results or ()):
        if isinstance(result.get("value"), dict):
            if (name := str(result.get("id"))) not in found:
                found[name] = Region(name, [], roles)
            found[name].results.append(result)
    if len(found) > MAX_PRESS_REGIONS or sum(len(one.sequence) for one in found.values()) > MAX_PRESS_KEYFRAMES:
        raise PacerError(f"it is past the limit of {MAX_PRESS_REGIONS:,} regions or {MAX_PRESS_KEYFRAMES:,} keyframes")
    return found


def stored(task: Json, kind: str, roles: Roles) -> Iterator[dict[str, Region]]:
    """The regions of each of a task's `annotations`, `predictions` or `drafts`, the newest first."""
    for entry in sorted(task.get(kind) or (), key=lambda entry: -(entry.get("id") or 0)):
        yield regions(entry.get("result"), roles)
