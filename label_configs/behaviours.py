"""Putting a team's behaviours into a config."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from label_configs.roles import label_tag, parse_xml, read_roles
from tracks.annotation import SPAN_LABELS, is_label
from tracks.errors import PacerError

SPANS_TAG = "span"


def with_behaviours(config: str, behaviours: Sequence[str]) -> str:
    """With these behaviours in place of the config's own."""
    if reserved := [name for name in behaviours if is_label(name, *SPAN_LABELS)]:
        raise PacerError(f"{reserved[0]} has a meaning of its own on the timeline; give the behaviour another name")
    root, timeline = _with_timeline(config)
    kept = [label for label in timeline if is_label(label.get("value"), *SPAN_LABELS)]
    timeline[:] = [*map(label_tag, dict.fromkeys(behaviours)), *kept]
    return _text(root)


def missing_span_labels(config: str, labels: Iterable[str]) -> list[str]:
    known = {label.value.casefold() for label in read_roles(config).span_labels}
    return [label for label in dict.fromkeys(labels) if label.casefold() not in known]


def with_span_labels(config: str, labels: Sequence[str]) -> str:
    """With these labels added, and the tags that spans need."""
    root, timeline = _with_timeline(config)
    timeline.extend(map(label_tag, labels))
    return _text(root)


def _with_timeline(config: str) -> tuple[Element, Element]:
    root, roles = parse_xml(config), read_roles(config)
    if not roles.is_video:
        raise PacerError("behaviours need a config with a Video tag")
    named = {element.get("name"): element for element in root.iter()}
    lacking = [name for name, has in ((SPANS_TAG, roles.spans), ("who", roles.who)) if not has]
    if taken := [name for name in lacking if name in named]:
        raise PacerError(f"spans need a tag named {taken[0]}, and the config has another of that name; rename it")
    tie = {"toName": roles.media, "smart": "false"}
    timeline = named[roles.spans] if roles.spans else SubElement(root, "TimelineLabels", {"name": SPANS_TAG, **tie})
    if not roles.who:
        looks = {"displayMode": "region-list", "editable": "true", "maxSubmissions": "1", "rows": "1"}
        SubElement(root, "TextArea", {"name": "who", **tie, "perRegion": "true", "placeholder": "who", **looks})
    return root, timeline


def _text(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode")
