"""Holding an output against its golden file, in all but what chance or a processor's last bits decide."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.assist.pressing import box_on

EXACT = 0.002
TRACKED = 1.0
"""Percent of the picture, or 2 to 3 pixels: as far as another choice of keyframes moves a box."""
_SCORE = 0.05
_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)")
_RANDOM_ID = re.compile(r'(?<=")(?:check-)?([0-9a-f]{10})(?=")')


@dataclass(frozen=True)
class Golden:
    path: Path
    renew: bool

    def __call__(self, output, tolerance=EXACT):
        text = json.dumps(output, ensure_ascii=False)
        for number, name in enumerate(dict.fromkeys(_RANDOM_ID.findall(text)), 1):
            text = text.replace(name, f"new{number}")
        found = json.loads(text)
        if self.renew and not (self.path.exists() and not self._differences(found, tolerance)):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(_laid_out(found) + "\n", encoding="utf-8")
        assert not (wrong := self._differences(found, tolerance)), "\n".join([str(self.path), *wrong[:20]])

    def _differences(self, found, tolerance):
        return list(differences(json.loads(self.path.read_text(encoding="utf-8")), found, tolerance))


def differences(expected, found, tolerance, place=""):
    """A line for each. Fractions get the tolerance, in text too; whole numbers are frames and ids, and get none."""
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        for name in expected:
            allowed = min(tolerance, _SCORE) if name == "score" else tolerance
            yield from differences(expected[name], found[name], allowed, f"{place}/{name}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, tolerance, f"{place}/{index}")
    elif expected != found and not _is_close(json.dumps(expected), json.dumps(found), tolerance):
        yield f"{place}: expected {expected!r:.300}, found {found!r:.300}"


def _is_close(expected, found, tolerance):
    ours, theirs = _NUMBER.split(expected), _NUMBER.split(found)
    return ours[::2] == theirs[::2] and all(
        a == b or ("." in a + b and abs(float(a) - float(b)) <= tolerance)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def _laid_out(value, indent=""):
    """JSON in which whatever fits a line takes one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + " "
    if len(flat) <= 150 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        parts = [_laid_out(each, inner) for each in value]
    else:
        parts = [f"{json.dumps(name)}: {_laid_out(each, inner)}" for name, each in value.items()]
    return flat[0] + ",".join(f"\n{inner}{part}" for part in parts) + f"\n{indent}{flat[-1]}"


def as_seen(results):
    """A tracker's results as the editor draws them: a box for each frame in place of keyframes.

    Check marks, sparklines and checksums follow the smallest change of a box, so only their presence counts.
    """
    seen = []
    for result in results:
        value = dict(result["value"])
        if sequence := value.pop("sequence", None):
            boxes = ((frame, box_on(sequence, frame)) for frame in range(1, value["framesCount"] + 1))
            shown = {frame: box.round(2).tolist() for frame, box in boxes if box is not None}
            value["sequence"] = shown if result["type"] == "videorectangle" else "as the box"
        if result["id"].startswith("check-") and "ranges" in value:
            value["ranges"] = "marks"
        if result["from_name"] == "status":
            value["text"] = [re.sub(r"(Check frame|Move|Area) \S+", r"\1 _", line) for line in value["text"]]
        seen.append(result | {"value": value} | ({"meta": sorted(result["meta"])} if "meta" in result else {}))
    return seen
