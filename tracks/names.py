"""Names of targets (P7) and groups (G2), in any of the ways that people type them."""

import re
from collections.abc import Container, Sequence

_NUMBERED = re.compile(r"p?\s*(\d{1,15})", re.IGNORECASE)
_GROUP = re.compile(r"g(?:roup)?\s*(\d{1,15})", re.IGNORECASE)


def check_id(region_id: str) -> str:
    """The id of the region that holds a track's Check marks."""
    return f"check-{region_id}"


def target_name(number: int) -> str:
    return f"P{number}"


def target_number(who: str) -> int | None:
    """7 for P7, p07 and 7."""
    numbered = _NUMBERED.fullmatch(who.strip())
    return int(numbered[1]) if numbered else None


def target_key(who: str) -> int | str:
    """Equal for all spellings of one target's name."""
    number = target_number(who)
    return " ".join(who.casefold().split()) if number is None else number


def group_name(number: int) -> str:
    return f"G{number}"


def group_number(who: str) -> int | None:
    """2 for G2 and group 02."""
    numbered = _GROUP.fullmatch(who.strip())
    return int(numbered[1]) if numbered else None


def split_names(text: str, known: Container[int | str]) -> list[str]:
    """The names in `P1 P2, G1`. `known` has the keys of the targets, whose names may hold spaces."""

    def is_name(part: str) -> bool:
        return target_key(part) in known or target_number(part) is not None or group_number(part) is not None

    names = []
    for part in filter(None, map(str.strip, [text] if is_name(text) else re.split("[,;+&]", text))):
        words = part.split()
        names += words if not is_name(part) and any(map(is_name, words)) else [part]
    return names


def join_names(names: Sequence[str]) -> str:
    return (", " if any(" " in name for name in names) else " ").join(names)
