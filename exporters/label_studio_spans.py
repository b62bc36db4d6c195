"""Behaviours and groups -> the editor's timeline regions."""

from dataclasses import replace
from typing import Any

from label_configs.roles import Roles
from tracks.annotation import MEMBER, Annotation, Behaviour
from tracks.clock import Clock
from tracks.meta import span_meta
from tracks.names import join_names


def all_spans(annotation: Annotation) -> list[Behaviour]:
    """The behaviours, then a Member span for each stay in a group."""
    stays = ((group.who, stay) for group in annotation.groups for stay in group.members)
    members = (Behaviour(MEMBER, stay.span, join_names([stay.who, group])) for group, stay in stays)
    return [*annotation.behaviours, *members]


def span_regions(annotation: Annotation, roles: Roles, clock: Clock) -> list[list[dict[str, Any]]]:
    """One is empty if the editor shows none of its frames."""
    shown = ((one, clock.span_to_editor(one.span)) for one in all_spans(annotation))
    return [
        span_region(f"span{number}", replace(one, span=span), roles) if span else []
        for number, (one, span) in enumerate(shown, 1)
    ]


def span_region(region_id: str, behaviour: Behaviour, roles: Roles) -> list[dict[str, Any]]:
    """The behaviour's frames are the editor's."""
    span = behaviour.span
    place = {"ranges": [{"start": int(span.first) + 1, "end": int(span.last) + 1}]}
    # A project may spell a label in its own letter case, and the editor drops one that it does not know.
    spelt = [label.value for label in roles.span_labels if label.value.casefold() == behaviour.label.casefold()]
    label = spelt[0] if spelt and behaviour.label not in spelt else behaviour.label

    def result(tag: str | None, kind: str, value: dict[str, Any]) -> dict[str, Any]:
        return {"id": region_id, "from_name": tag, "to_name": roles.media, "type": kind, "value": place | value}

    region = [result(roles.spans, "timelinelabels", {"timelinelabels": [label]})]
    if behaviour.number is not None:
        region[0]["meta"] = span_meta(label, behaviour.number)
    if roles.who and behaviour.who:
        region.append(result(roles.who, "textarea", {"text": [behaviour.who]}))
    return region
