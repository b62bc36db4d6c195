"""Spans refer to targets by name, so they follow when a command gives some of a track's frames another name.

A request holds no spans, and an answer replaces those that it returns. So they are read from a draft that the editor
saved after the command was typed.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from exporters.label_studio.answer import echoed
from importers.label_studio.press import Region
from ml_backend.assist.drafts import next_draft
from ml_backend.assist.press import Press
from ml_backend.studio.client import Json
from tracks.annotation import CHECK, is_label
from tracks.names import join_names, split_names, target_key

FOREVER = 10**9


class OvertakenError(Exception):
    """A track was edited while the command waited for a draft, and any answer would undo that."""


class Renaming(NamedTuple):
    old: str | None
    new: str | None
    first: int = 0
    stop: int = FOREVER
    """The editor's frames from 0; `stop` is not included."""


def rename_spans(press: Press, region: Region, *given: Renaming) -> str:
    """For a command on `region`. Puts the changed spans into the answer, and returns the end of the status line."""
    renamings = [each for each in given if each.old and each.new]
    if not (renamings and press.roles.who and any(not is_label(one.value, CHECK) for one in press.roles.span_labels)):
        return ""
    current = _current(press, region)
    changes = [(span, pieces) for span in (current or {}).values() if (pieces := _pieces(span, renamings))]
    if current is None or any(one.get("readonly") for span, _ in changes for one in span.results):
        advice = " and ".join(f"{each.old}'s to {each.new}" for each in renamings)
        start = f" from frame {renamings[0].first + 1} on" if renamings[0].first else ""
        return f" Spans were not changed: if there are any{start}, rename {advice} yourself."
    for span, pieces in changes:
        for place, (who, ranges) in enumerate(pieces.items()):
            region_id = secrets.token_hex(5) if place else span.id
            press.answer[region_id] = [
                _changed(one, span, region_id, who, ranges) for one in echoed(span.results, span.roles)
            ]
    return f" Spans that followed: {len(changes)}." if changes else ""


def _current(press: Press, region: Region) -> Mapping[str, Region] | None:
    """The editor's regions, or None if they cannot be told. A task with no sign of any span is not kept waiting, nor
    is a program, whose saved state counts if it has the tracks of the request."""

    def has_tracks(saved: Mapping[str, Region]) -> bool:
        return all(name in saved and saved[name].state == track.state for name, track in press.regions.items())

    if not press.from_editor:
        fitting = list(filter(has_tracks, press.drafts or [*press.annotations, *press.predictions]))
        return fitting[0] if len(fitting) == 1 else None
    if not (press.history.has_spans or any(map(_is_span, press.known_regions()))):
        return {}
    draft = next_draft(press, region)
    if draft is not None and not has_tracks(draft):
        raise OvertakenError
    return draft


def _is_span(region: Region) -> bool:
    return any(not is_label(name, CHECK) for one in region.results for name in one["value"].get("timelinelabels") or ())


def _pieces(span: Region, renamings: Sequence[Renaming]) -> dict[str, list[Json]]:
    """A span's ranges by the `who` that they are to have. Empty if nothing changes."""
    names = split_names(span.who or "", {target_key(str(each.old)) for each in renamings})
    own = [each for each in renamings if target_key(str(each.old)) in map(target_key, names)]
    pieces: dict[str, list[Json]] = defaultdict(list)
    for first, stop in _runs(span, own):
        new = {target_key(str(each.old)): str(each.new) for each in own if each.first <= first < each.stop}
        renamed = list(dict.fromkeys(new.get(target_key(name), name) for name in names))
        ranges = pieces[join_names(names if set(renamed) == set(names) else renamed)]
        start = ranges.pop()["start"] if ranges and ranges[-1]["end"] == first else first + 1
        ranges.append({"start": start, "end": stop})
    return {} if set(pieces) <= {join_names(names)} else pieces


def _runs(span: Region, renamings: Sequence[Renaming]) -> Iterator[tuple[int, int]]:
    value: Json = next((one["value"] for one in span.results if "timelinelabels" in one["value"]), {})
    for one in value.get("ranges") or ():
        start, stop = sorted((int(one["start"]), int(one["end"])))
        cuts = {at for each in renamings for at in (each.first, each.stop) if start <= at < stop}
        yield from pairwise(sorted({start - 1, stop, *cuts}))


def _changed(result: Json, span: Region, region_id: str, who: str, ranges: list[Json]) -> Json:
    value = result["value"] | {"ranges": ranges} | ({"text": [who]} if result["from_name"] == span.roles.who else {})
    # Nested under its old track, it would belong to both.
    return {key: each for key, each in result.items() if key != "parentID"} | {"id": region_id, "value": value}
