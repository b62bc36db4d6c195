"""The commands that cut and join tracks: linear, merge, split, swap and trim. Frames are the editor's, from 0.

Spans refer to targets by name, so they follow when a command gives some of a track's frames another name. A request
holds no spans, so they are read from a track that the editor saved after the command was typed.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from exporters.label_studio.answer import echoed
from importers.label_studio.press import Region
from label_configs.layouts.meta import for_tail, with_tail_readings
from ml_backend.assist.editor_track import EditorTrack, first_shared_frame
from ml_backend.assist.press import Press, Regions
from ml_backend.studio.client import Json
from tracks.annotation import CHECK, is_label
from tracks.errors import PacerError
from tracks.names import join_names, split_names, target_key

_MOST_NAMED = 12
_FOREVER = 10**9
"""A frame past the end of any video."""


class StaleRequestError(PacerError):
    """A track was edited while the command waited for a draft, and any answer would undo that."""


class _Renaming(NamedTuple):
    """A target has another name from frame `first` to just before `stop`."""

    old: str | None
    new: str | None
    first: int = 0
    stop: int = _FOREVER


def linear(press: Press, region: Region) -> str:
    press.put_track(region, press.track(region).straightened())
    return "The box now moves in straight lines between your keyframes."


def merge(press: Press, region: Region, who: str) -> str:
    """An answer cannot delete a region, but tracks that share a name are one target."""
    others = _named(press, region, who)
    tracklets = [region, *(_tracklets(press, region, region.who) if region.who else ())]
    name = others[0].who
    if region.who and target_key(region.who) == target_key(who):
        return f"This track is already part of {name}."
    if any(tracklet.is_locked for tracklet in tracklets):
        raise PacerError(f"a piece of {region.who or 'this track'} is read-only, so it cannot be named {name}")
    for tracklet in tracklets:
        for other in others:
            if (frame := first_shared_frame(tracklet.keys(), other.keys())) is not None:
                raise PacerError(f"this track and {name} both show on frame {frame + 1}: trim one of them, then merge")
    for tracklet in tracklets:
        press.put(tracklet, name)
    return f"Merged: this track is now part of {name}." + _rename_spans(press, region, _Renaming(region.who, name))


def split(press: Press, region: Region, frame: int) -> str:
    track = press.track(region)
    head, tail = track.part(last=frame - 1), track.part(first=frame)
    if not head.keys or not tail.keys or frame >= _frame_count(region):
        raise PacerError(f"frame {frame + 1} splits nothing: {_describe(region, track)}")
    # The tail is another target, so it takes all but the name and the identity.
    new_id = secrets.token_hex(5)
    box = {key: each for key, each in (region.box or {}).items() if key != "parentID"} | {"id": new_id}
    box["meta"] = for_tail(box.get("meta"), region.id, new_id)
    own = (*press.roles.box_tags, press.roles.who, press.roles.identity)
    values = [{**each, "id": new_id, "meta": {}} for each in region.results if each.get("from_name") not in own]
    name = press.new_name(new_id)
    press.put_track(region, head, pending=press.untracked(region, head))
    press.put_track(Region(new_id, [box, *values], press.roles), tail, pending=press.untracked(region, tail), who=name)
    spans = _rename_spans(press, region, _tail(press, region, name, frame))
    return f"Split: from frame {frame + 1} on it is {name}.{spans}"


def swap(press: Press, region: Region, who: str, frame: int) -> str:
    others = [(other, press.track(other)) for other in _named(press, region, who)]
    # Of a target in several tracklets, the one that has begun last by then.
    other, theirs = max(others, key=lambda each: (each[1].keys[0].frame < frame, each[1].keys[0].frame))
    if other.is_locked:
        raise PacerError(f"{other.who} is read-only")
    ours = press.track(region)
    swapped = ours.with_tail(theirs, frame), theirs.with_tail(ours, frame)
    has_tail = frame < _frame_count(region) and any(each.part(first=frame).keys for each in (ours, theirs))
    if not has_tail or not all(each.keys for each in swapped):
        raise PacerError(f"these tracks cannot be swapped at frame {frame + 1}: {_describe(region, ours)}")
    for head, tail, track in ((region, other, swapped[0]), (other, region, swapped[1])):
        pending = [at for at in press.untracked(head, track) if at < frame]
        pending += [at for at in press.untracked(tail, track) if at >= frame]
        press.put_track(head, track, pending=pending)
        box = press.answer[head.id][0]
        box["meta"] = with_tail_readings(box["meta"], (tail.box or {}).get("meta"), tail.id, frame / press.ref.rate)
    spans = _rename_spans(press, region, _tail(press, region, other.who, frame), _tail(press, other, region.who, frame))
    return f"Swapped with {other.who} from frame {frame + 1} on.{spans}"


def trim(press: Press, region: Region, first: int, last: int) -> str:
    first, last = sorted((first, last))
    first, last, track = max(first, 0), min(last, _frame_count(region) - 1), press.track(region)
    if not (kept := track.part(first, last)).keys:
        raise PacerError(f"nothing would be left: {_describe(region, track)}")
    press.put_track(region, kept, pending=press.untracked(region, kept))
    return f"Trimmed to frames {kept.keys[0].frame + 1} to {kept.keys[-1].frame + 1}."


def _tracklets(press: Press, region: Region, who: str) -> list[Region]:
    """The other regions with this name."""
    others = (other for other in press.regions.values() if other is not region and other.sequence)
    return [other for other in others if other.who and target_key(other.who) == target_key(who)]


def _tail(press: Press, region: Region, name: str | None, frame: int) -> _Renaming:
    """From this frame until the target's next tracklet, which keeps its name."""
    starts = (tracklet.keys()[0].frame for tracklet in _tracklets(press, region, region.who or ""))
    return _Renaming(region.who, name, frame, min((start for start in starts if start >= frame), default=_FOREVER))


def _named(press: Press, region: Region, who: str) -> list[Region]:
    if tracklets := _tracklets(press, region, who):
        return tracklets
    if region.who and target_key(region.who) == target_key(who):
        raise PacerError(f"{region.who} is this track: name the other one")
    names = list(dict.fromkeys(other.who for other in press.regions.values() if other is not region and other.who))
    choice = f"there are {', '.join(names[:_MOST_NAMED])}" if names else "give the other track a name first"
    raise PacerError(f"no other track of this class is named {who}: {choice}{', ...' * (len(names) > _MOST_NAMED)}")


def _frame_count(region: Region) -> int:
    return region.frame_count or _FOREVER


def _describe(region: Region, track: EditorTrack) -> str:
    last = "the end" if track.keys[-1].enabled else track.keys[-1].frame + 1
    return f"{region.who or 'this track'} runs from frame {track.keys[0].frame + 1} to {last}"


def _rename_spans(press: Press, region: Region, *given: _Renaming) -> str:
    """For a command on `region`. Puts the changed spans into the answer, and returns the end of the status line."""
    renamings = [each for each in given if each.old and each.new]
    if not (renamings and press.roles.who and any(not is_label(one.value, CHECK) for one in press.roles.span_labels)):
        return ""
    current = _editor_regions(press, region)
    changes = [(span, pieces) for span in (current or {}).values() if (pieces := _renamed_ranges(span, renamings))]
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


def _editor_regions(press: Press, region: Region) -> Regions | None:
    """The editor's regions, or None if they cannot be told. A task with no sign of any span is not kept waiting, nor
    is a program, whose saved state counts if it has the tracks of the request."""

    def has_tracks(saved: Regions) -> bool:
        return all(name in saved and saved[name].state == track.state for name, track in press.regions.items())

    if not press.from_editor:
        fitting = list(filter(has_tracks, press.drafts or [*press.annotations, *press.predictions]))
        return fitting[0] if len(fitting) == 1 else None
    if not (press.history.has_spans or any(map(_is_span, press.known_regions()))):
        return {}
    draft = press.next_draft(region)
    if draft is not None and not has_tracks(draft):
        raise StaleRequestError("a track was edited meanwhile. Type it again")
    return draft


def _is_span(region: Region) -> bool:
    return any(not is_label(name, CHECK) for one in region.results for name in one["value"].get("timelinelabels") or ())


def _renamed_ranges(span: Region, renamings: Sequence[_Renaming]) -> dict[str, list[Json]]:
    """A span's ranges by the `who` that they are to have. Empty if nothing changes."""
    names = split_names(span.who or "", {target_key(str(each.old)) for each in renamings})
    own = [each for each in renamings if target_key(str(each.old)) in map(target_key, names)]
    pieces: dict[str, list[Json]] = defaultdict(list)
    for first, stop in _cut_ranges(span, own):
        new = {target_key(str(each.old)): str(each.new) for each in own if each.first <= first < each.stop}
        renamed = list(dict.fromkeys(new.get(target_key(name), name) for name in names))
        ranges = pieces[join_names(names if set(renamed) == set(names) else renamed)]
        start = ranges.pop()["start"] if ranges and ranges[-1]["end"] == first else first + 1
        ranges.append({"start": start, "end": stop})
    return {} if set(pieces) <= {join_names(names)} else pieces


def _cut_ranges(span: Region, renamings: Sequence[_Renaming]) -> Iterator[tuple[int, int]]:
    """A span's frames as half-open ranges, cut wherever a renaming starts or stops."""
    value: Json = next((one["value"] for one in span.results if "timelinelabels" in one["value"]), {})
    for one in value.get("ranges") or ():
        start, stop = sorted((int(one["start"]), int(one["end"])))
        cuts = {at for each in renamings for at in (each.first, each.stop) if start <= at < stop}
        yield from pairwise(sorted({start - 1, stop, *cuts}))


def _changed(result: Json, span: Region, region_id: str, who: str, ranges: list[Json]) -> Json:
    value = result["value"] | {"ranges": ranges} | ({"text": [who]} if result["from_name"] == span.roles.who else {})
    # Nested under its old track, it would belong to both.
    return {key: each for key, each in result.items() if key != "parentID"} | {"id": region_id, "value": value}
