"""The commands that need no pictures. Frames are the editor's, from 0."""

import secrets

from importers.label_studio.press import Region
from label_configs.layouts.meta import for_tail, with_tail_readings
from ml_backend.assist.cutting import first_shared_frame, part, straightened, with_tail
from ml_backend.assist.press import Press
from ml_backend.assist.retracking import EditorTrack
from ml_backend.assist.span_renaming import FOREVER, Renaming, rename_spans
from tracks.errors import PacerError
from tracks.names import target_key

_MOST_NAMED = 12


def linear(press: Press, region: Region) -> str:
    press.put_track(region, EditorTrack(straightened(press.draft(region).keys)))
    return "The box now moves in straight lines between your keyframes."


def merge(press: Press, region: Region, who: str) -> str:
    """An answer cannot delete a region, but tracks that share a name are one target."""
    others = _named(press, region, who)
    pieces = [region, *(_pieces(press, region, region.who) if region.who else ())]
    name = others[0].who
    if region.who and target_key(region.who) == target_key(who):
        return f"This track is already part of {name}."
    if any(piece.is_locked for piece in pieces):
        raise PacerError(f"a piece of {region.who or 'this track'} is read-only, so it cannot be named {name}")
    for piece in pieces:
        for other in others:
            if (frame := first_shared_frame(piece.keys(), other.keys())) is not None:
                raise PacerError(f"this track and {name} both show on frame {frame + 1}: trim one of them, then merge")
    for piece in pieces:
        press.put(piece, name)
    return f"Merged: this track is now part of {name}." + rename_spans(press, region, Renaming(region.who, name))


def split(press: Press, region: Region, frame: int) -> str:
    draft = press.draft(region)
    head, tail = part(draft, last=frame - 1), part(draft, first=frame)
    if not head.keys or not tail.keys or frame >= _frame_count(region):
        raise PacerError(f"frame {frame + 1} splits nothing: {_extent(region, draft)}")
    # The tail is another target, so it takes all but the name and the identity.
    new_id = secrets.token_hex(5)
    box = {key: each for key, each in (region.box or {}).items() if key != "parentID"} | {"id": new_id}
    box["meta"] = for_tail(box.get("meta"), region.id, new_id)
    own = (*press.roles.box_tags, press.roles.who, press.roles.identity)
    values = [{**each, "id": new_id, "meta": {}} for each in region.results if each.get("from_name") not in own]
    name = press.new_name(new_id)
    press.put_track(region, head, pending=press.untracked(region, head))
    press.put_track(Region(new_id, [box, *values], press.roles), tail, pending=press.untracked(region, tail), who=name)
    spans = rename_spans(press, region, _tail(press, region, name, frame))
    return f"Split: from frame {frame + 1} on it is {name}.{spans}"


def swap(press: Press, region: Region, who: str, frame: int) -> str:
    others = [(other, press.draft(other)) for other in _named(press, region, who)]
    # Of a target in several pieces, the one that has begun last by then.
    other, theirs = max(others, key=lambda each: (each[1].keys[0].frame < frame, each[1].keys[0].frame))
    if other.is_locked:
        raise PacerError(f"{other.who} is read-only")
    ours = press.draft(region)
    swapped = with_tail(ours, theirs, frame), with_tail(theirs, ours, frame)
    has_tail = frame < _frame_count(region) and any(part(each, first=frame).keys for each in (ours, theirs))
    if not has_tail or not all(each.keys for each in swapped):
        raise PacerError(f"these tracks cannot be swapped at frame {frame + 1}: {_extent(region, ours)}")
    for head, tail, draft in ((region, other, swapped[0]), (other, region, swapped[1])):
        pending = [at for at in press.untracked(head, draft) if at < frame]
        pending += [at for at in press.untracked(tail, draft) if at >= frame]
        press.put_track(head, draft, pending=pending)
        box = press.answer[head.id][0]
        box["meta"] = with_tail_readings(box["meta"], (tail.box or {}).get("meta"), tail.id, frame / press.order.rate)
    spans = rename_spans(press, region, _tail(press, region, other.who, frame), _tail(press, other, region.who, frame))
    return f"Swapped with {other.who} from frame {frame + 1} on.{spans}"


def trim(press: Press, region: Region, first: int, last: int) -> str:
    first, last = sorted((first, last))
    first, last, draft = max(first, 0), min(last, _frame_count(region) - 1), press.draft(region)
    if not (kept := part(draft, first, last)).keys:
        raise PacerError(f"nothing would be left: {_extent(region, draft)}")
    press.put_track(region, kept, pending=press.untracked(region, kept))
    return f"Trimmed to frames {kept.keys[0].frame + 1} to {kept.keys[-1].frame + 1}."


def _pieces(press: Press, region: Region, who: str) -> list[Region]:
    others = (other for other in press.regions.values() if other is not region and other.sequence)
    return [other for other in others if other.who and target_key(other.who) == target_key(who)]


def _tail(press: Press, region: Region, name: str | None, frame: int) -> Renaming:
    """From this frame until the target's next piece, which keeps its name."""
    starts = (piece.keys()[0].frame for piece in _pieces(press, region, region.who or ""))
    return Renaming(region.who, name, frame, min((start for start in starts if start >= frame), default=FOREVER))


def _named(press: Press, region: Region, who: str) -> list[Region]:
    if pieces := _pieces(press, region, who):
        return pieces
    if region.who and target_key(region.who) == target_key(who):
        raise PacerError(f"{region.who} is this track: name the other one")
    names = list(dict.fromkeys(other.who for other in press.regions.values() if other is not region and other.who))
    choice = f"there are {', '.join(names[:_MOST_NAMED])}" if names else "give the other track a name first"
    raise PacerError(f"no other track of this class is named {who}: {choice}{', ...' * (len(names) > _MOST_NAMED)}")


def _frame_count(region: Region) -> int:
    return region.frame_count or FOREVER


def _extent(region: Region, draft: EditorTrack) -> str:
    last = "the end" if draft.keys[-1].enabled else draft.keys[-1].frame + 1
    return f"{region.who or 'this track'} runs from frame {draft.keys[0].frame + 1} to {last}"
