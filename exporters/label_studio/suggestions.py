"""Names and candidates, written into the results of a prediction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]

MAYBE = "Maybe "
"""Starts each line about a candidate in a region's Info panel, which shows the lines with nothing between."""
_IDENTITY = "identity"
_PLACE = ("x", "y", "width", "height", "rotation")


class Proposal(NamedTuple):
    identity: str | None
    lines: Sequence[str]


def with_proposals(results: Sequence[Json], proposals: Mapping[str, Proposal]) -> list[Json]:
    """By region id. Other regions, and all else in these, stay as they are."""
    made, pending = [], dict(proposals)
    for result in results:
        if result.get("from_name") == _IDENTITY and result.get("id") in proposals:
            continue
        # A region's box comes first.
        if (proposal := pending.pop(str(result.get("id")), None)) is None:
            made.append(result)
            continue
        made.append(_with_lines(result, lambda line: True, [f"{MAYBE}{line}\n" for line in proposal.lines]))
        if proposal.identity:
            value = {key: result["value"][key] for key in _PLACE if key in result["value"]}
            frame = {key: each for key, each in result.items() if key not in ("meta", "score")}
            text = {"from_name": _IDENTITY, "type": "textarea", "value": value | {"text": [proposal.identity]}}
            made.append(frame | text)
    return made


def without_person(results: Sequence[Json], is_them: Callable[[str], bool]) -> list[Json]:
    """Without the names and the candidates for whose identity or title `is_them` holds."""
    names = (result for result in results if result.get("from_name") == _IDENTITY)
    theirs = [result for result in names if any(map(is_them, result["value"].get("text", ())))]
    kept = (result for result in results if result not in theirs)
    return [_with_lines(one, lambda line: is_them(line.removeprefix(MAYBE).rpartition(": ")[0]), []) for one in kept]


def _with_lines(result: Json, is_stale: Callable[[str], bool], new: Sequence[str]) -> Json:
    meta = result.get("meta") or {}
    old = meta.get("text") or []
    lines = [line for line in old if not (line.startswith(MAYBE) and is_stale(line))] + list(new)
    return result if lines == old else result | {"meta": meta | {"text": lines}}
