"""The seqinfo.ini of a MOTChallenge sequence."""

import re
from dataclasses import dataclass

from tracks.errors import PacerError


@dataclass(frozen=True)
class SeqInfo:
    name: str | None = None
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    frame_count: int | None = None


def read_seqinfo(text: str) -> SeqInfo:
    pairs = (re.match(r"\s*(\w+)\s*[=:](.*)", re.split(r"\s[#;]", line)[0]) for line in text.splitlines())
    stated = {pair[1].lower(): pair[2].strip(' \t"') for pair in pairs if pair}

    def number(key: str) -> float | None:
        if not (written := stated.get(key.lower())):
            return None
        if not re.fullmatch(r"\d{1,9}([.,]\d*)?", written):
            raise PacerError(f"{key}={written[:40]} is not a number")
        return float(written.replace(",", "."))

    width, height, length = (int(number(key) or 0) for key in ("imWidth", "imHeight", "seqLength"))
    size_wh = (width, height) if width and height else None
    # CVAT takes only a whole frameRate, so Pacer writes the exact one beside it.
    return SeqInfo(stated.get("name"), size_wh, number("exactFrameRate") or number("frameRate"), length or None)
