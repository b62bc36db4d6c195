"""Identities as Label Studio shows them: names and candidates in a prediction, and cards with pictures of people.

Pictures are data URLs in a task's own data. So only Label Studio serves them, and only to its users.
"""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from exporters.report import charts
from label_configs.roles import field_of

Json = dict[str, Any]

MAYBE = "Maybe "
"""Starts each line about a candidate in a region's Info panel, which shows the lines with nothing between."""
_IDENTITY = "identity"
_PLACE = ("x", "y", "width", "height", "rotation")
_LEFT, _RIGHT, _AXIS = 40, 860, 70


class Proposal(NamedTuple):
    identity: str | None
    lines: Sequence[str]


def with_proposals(results: Sequence[Json], proposals: Mapping[str, Proposal], tag: str = _IDENTITY) -> list[Json]:
    """By region id. `tag` is the TextArea for names. Other regions, and all else in these, stay as they are."""
    made, pending = [], dict(proposals)
    for result in results:
        if result.get("from_name") == tag and result.get("id") in proposals:
            continue
        # A region's box comes first.
        if (proposal := pending.pop(str(result.get("id")), None)) is None:
            made.append(result)
            continue
        made.append(_with_lines(result, lambda line: True, [f"{MAYBE}{line}\n" for line in proposal.lines]))
        if proposal.identity:
            value = {key: result["value"][key] for key in _PLACE if key in result["value"]}
            frame = {key: each for key, each in result.items() if key not in ("meta", "score")}
            text = {"from_name": tag, "type": "textarea", "value": value | {"text": [proposal.identity]}}
            made.append(frame | text)
    return made


def without_person(results: Sequence[Json], is_them: Callable[[str], bool]) -> list[Json]:
    """Without the names and the candidates for whose identity or title `is_them` holds, on any of the videos."""
    names = (one for one in results if field_of(str(one.get("from_name")), one.get("to_name")) == _IDENTITY)
    theirs = [result for result in names if any(map(is_them, result["value"].get("text", ())))]
    kept = (result for result in results if result not in theirs)
    return [_with_lines(one, lambda line: is_them(line.removeprefix(MAYBE).rpartition(": ")[0]), []) for one in kept]


def _with_lines(result: Json, is_stale: Callable[[str], bool], new: Sequence[str]) -> Json:
    meta = result.get("meta") or {}
    old = meta.get("text") or []
    lines = [line for line in old if not (line.startswith(MAYBE) and is_stale(line))] + list(new)
    return result if lines == old else result | {"meta": meta | {"text": lines}}


def strip(jpegs: Sequence[bytes], height: int) -> str:
    """A data address for these pictures side by side. Without any, it shows a grey tile."""
    images = [Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]
    widths = [min(max(round(image.width * height / image.height), 1), 2 * height) for image in images]
    sheet, left = Image.new("RGB", (sum(widths) or height // 2, height), "lightgrey"), 0
    for image, width in zip(images, widths, strict=True):
        sheet.paste(image.resize((width, height)), (left, 0))
        left += width
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=75, optimize=True)
    return _address("image/jpeg", file.getvalue())


def card(jpegs: Sequence[bytes], title: str, detail: str) -> str:
    """HTML for one choice. The editor takes a data address out of an `img`, but leaves it in a style."""
    return with_pictures(f"<b>{_text(title)}</b><br>{_text(detail)}", jpegs)


def with_pictures(html: str, jpegs: Sequence[bytes]) -> str:
    """A card with these pictures in place of its own."""
    picture = f' style="background-image:url({strip(jpegs, 120)})"' if jpegs else ""
    return f'<div class="picture"{picture}></div>' + html.rpartition("</div>")[2]


def timeline(marks: Sequence[tuple[float, str, str, bool]]) -> str:
    """A data address for a drawing. Each mark has its place on the line, a text above, a text below, and whether the
    person was seen there."""
    first, last = min((mark[0] for mark in marks), default=0), max((mark[0] for mark in marks), default=0)
    parts, free = [f'<path d="M{_LEFT} {_AXIS}H{_RIGHT}" stroke="#888"/>'], [0.0, 0.0, 0.0]
    for place, above, below, seen in sorted(marks):
        x = round(_LEFT + (_RIGHT - _LEFT) * (place - first) / (last - first or 1))
        parts.append(f'<circle cx="{x}" cy="{_AXIS}" r="{7 if seen else 4}" fill="{"#080" if seen else "#888"}"/>')
        # Texts that would collide move outward, or give way.
        if (row := next((row for row, edge in enumerate(free) if x >= edge), None)) is not None:
            free[row] = x + 62
            for y, text in ((_AXIS - 14 - 17 * row, above), (_AXIS + 24 + 17 * row, below)):
                parts.append(f'<text x="{x}" y="{y}">{charts.text(text)}</text>')
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle" style="background:#fff"'
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="140" {style}>{"".join(parts)}</svg>'
    return _address("image/svg+xml", drawing.encode())


def clock_text(seconds: float) -> str:
    """With leading zeros, so that the Data Manager sorts and searches it as text."""
    whole = round(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def _text(text: str) -> str:
    """The editor would take `$word` for a key of the task."""
    return charts.text(text).replace("$", "&#36;")


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
