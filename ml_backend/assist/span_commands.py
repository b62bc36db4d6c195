"""The commands that add spans: behaviours, groups, occlusions. Frames are the editor's, from 0."""

import re
import secrets
from collections.abc import Sequence

from exporters.label_studio.results import span_region
from importers.label_studio.press import Region
from ml_backend.assist.press import Press
from tracks.annotation import CHECK, EXCLUDED, GROUP, MEMBER, OCCLUDED, Behaviour, is_label
from tracks.errors import PacerError
from tracks.names import group_name, group_number, join_names, split_names, target_key
from tracks.track import Span

_FRAMES = re.compile(
    r"(?:^|[\s,])(?:from\s+)?(?:frames?\s*)?(\d{1,9})"
    r"(?:(?:\s*(?:to|until|\.\.|[-,\N{EN DASH}])\s*|\s+)(\d{1,9}|end))?$",
    re.IGNORECASE,
)
_FILLERS = re.compile(r"(?:^|\s)(?:and|with|as|in|into)(?=\s)", re.IGNORECASE)
_MOST_LISTED = 12


def does(press: Press, region: Region, text: str) -> str:
    """For this track or, if names follow the behaviour, for those targets or groups."""
    label, rest = _parse_behaviour(press, text)
    return _add_behaviour(press, region, label, rest)


def occluded(press: Press, region: Region, text: str) -> str:
    return _add_behaviour(press, region, _label(press, OCCLUDED), text)


def exclude(press: Press, region: Region, text: str) -> str:
    rest, span = _parse_frames(region, text, Span(0, _last_frame(region)))
    if rest or not text:
        raise PacerError("give the frames, as in exclude 10 50")
    _add(press, Behaviour(_label(press, EXCLUDED), span))
    return f"Excluded {_describe(span)}."


def group(press: Press, region: Region, text: str) -> str:
    """This track and the named ones join the named group, or a new one. Each gets a span, so that each can leave."""
    label = _label(press, MEMBER)
    rest, span = _parse_frames(region, text, _extent([region]))
    tracks = _tracks(press)
    names = _parse_names(rest, tracks)
    groups = [name for name in names if target_key(name) not in tracks]
    if not names or len(groups) > 1:
        raise PacerError("name the others, one group or both, as in group P2 P3 G1")
    own = _own_name(press, region)
    tracks.setdefault(target_key(own), [region])
    members = list(dict.fromkeys([own, *(name for name in names if name not in groups)]))
    name = groups[0] if groups else _new_group(press, f"{sorted(members)} {span}")
    for who in members:
        _add(press, Behaviour(label, _while_in_view(who, tracks, span), join_names([who, name])))
    return f"{', '.join(members)}: in {name} on {_describe(span)}."


def _add_behaviour(press: Press, region: Region, label: str, text: str) -> str:
    rest, span = _parse_frames(region, text, _extent([region]))
    tracks = _tracks(press)
    names = _parse_names(rest, tracks) or [_own_name(press, region)]
    for who in names:
        _while_in_view(who, tracks if rest else {target_key(who): [region]}, span)
        _add(press, Behaviour(label, span, who))
    return f"{', '.join(names)}: {label} on {_describe(span)}."


def _add(press: Press, behaviour: Behaviour) -> None:
    if behaviour.who and not press.roles.who:
        raise PacerError("spans need the name field `who` in the label config; pacer connect adds it")
    region_id, press.history.has_spans = secrets.token_hex(5), True
    press.answer[region_id] = span_region(region_id, behaviour, press.roles)


def _describe(span: Span) -> str:
    return f"frames {span.first + 1} to {span.last + 1}"


def _label(press: Press, reserved: str) -> str:
    if not (found := [label.value for label in press.roles.span_labels if is_label(label.value, reserved)]):
        raise PacerError(f"the label config has no timeline label {reserved}; add it, or use --config behaviours")
    return found[0]


def _parse_behaviour(press: Press, text: str) -> tuple[str, str]:
    """The label that the text starts with or whose start is its first word, and the text after that."""
    labels = [label for label in press.roles.span_labels if not is_label(label.value, CHECK, MEMBER, EXCLUDED)]
    for label in sorted(labels, key=lambda label: -len(label.text)):
        if whole := re.match(rf"{re.escape(' '.join(label.text.split()))}(?![^\s,])", text, re.IGNORECASE):
            return label.value, text[whole.end() :]
    word, _, rest = text.partition(" ")
    fitting = [label for label in labels if word and label.text.casefold().startswith(word.casefold())]
    if len(fitting) == 1:
        return fitting[0].value, rest
    listed = [label.text for label in fitting or labels]
    choice = f"choose from {', '.join(listed[:_MOST_LISTED])}" if listed else "the label config has no timeline labels"
    raise PacerError(f"'{word[:30]}' names {'several behaviours' if fitting else 'no behaviour'}: {choice}")


def _parse_frames(region: Region, text: str, usual: Span) -> tuple[str, Span]:
    """The text before its frames, and those. One frame starts a span that ends as the usual one does."""
    if not (found := _FRAMES.search(text)):
        return text.strip(), usual
    first, ends_as_usual = int(found[1]) - 1, not (found[2] or "").isdecimal()
    first, last = (first, max(first, usual.last)) if ends_as_usual else sorted((first, int(found[2]) - 1))
    if first > (end := _last_frame(region)) or last < 0:
        raise PacerError(f"the video has frames 1 to {end + 1}")
    return text[: found.start()].strip(), Span(max(first, 0), min(last, end))


def _last_frame(region: Region) -> int:
    return region.frame_count - 1 if region.frame_count else region.keys()[-1].frame


def _extent(tracklets: Sequence[Region]) -> Span:
    all_keys = [(region, region.keys()) for region in tracklets]
    last = max(_last_frame(region) if keys[-1].enabled else keys[-1].frame for region, keys in all_keys)
    return Span(max(min(keys[0].frame for _, keys in all_keys), 0), last)


def _while_in_view(who: str, tracks: dict[int | str, list[Region]], span: Span) -> Span:
    """The part of the span between a target's first and last frame. All of it for a group."""
    first, last = _extent(tracks[target_key(who)]) if target_key(who) in tracks else span
    if first > span.last or last < span.first:
        raise PacerError(f"{who} is in view on {_describe(Span(first, last))}, not on {_describe(span)}")
    return Span(max(first, span.first), min(last, span.last))


def _tracks(press: Press) -> dict[int | str, list[Region]]:
    """By name, each as it was last seen."""
    newest: dict[str, Region] = {}
    for region in press.known_regions():
        newest.setdefault(region.id, region)
    found: dict[int | str, list[Region]] = {}
    for region in newest.values():
        if region.sequence and region.who and not is_label(region.label, GROUP):
            found.setdefault(target_key(region.who), []).append(region)
    return found


def _parse_names(text: str, tracks: dict[int | str, list[Region]]) -> list[str]:
    names = []
    for name in split_names(text if target_key(text) in tracks else _FILLERS.sub(",", text), tracks):
        if tracklets := tracks.get(target_key(name)):
            names.append(tracklets[0].who or name)
        elif (number := group_number(name)) is not None:
            names.append(group_name(number))
        else:
            known = [str(tracklets[0].who) for tracklets in tracks.values()]
            raise PacerError(
                f"no track is named {name[:30]}: there are {', '.join(known[:_MOST_LISTED]) or 'none with a name'}"
            )
    return list(dict.fromkeys(names))


def _own_name(press: Press, region: Region) -> str:
    if not region.who:
        press.put(region, name := press.new_name(region.id))
        return name
    return region.who


def _new_group(press: Press, key: str) -> str:
    names = (name for region in press.known_regions() for name in split_names(region.who or "", ()))
    return press.histories.name(press.ref, key, max((group_number(name) or 0 for name in names), default=0), group_name)
