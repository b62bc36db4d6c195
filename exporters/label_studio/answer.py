"""The parts of an answer to the editor, and the Check marks and sparklines that pre-labels share with it.

A region in an answer replaces the one with its id, so all that the request said of it is sent back.
"""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from label_configs.roles import Roles
from tracks.annotation import CHECK
from tracks.arrays import Floats
from tracks.keys import CHECKSUM, Key, checksums
from tracks.names import check_id
from tracks.track import Keyframes

Json = dict[str, Any]

_PLACE = itemgetter("x", "y", "width", "height")
_MOST_MARKS = 5
_WORTH_A_LOOK = 0.3
"""Less doubt earns a mark only on a track's worst frame."""
PREFIXES = ("Move ", "Area ")
_BARS = "▁▂▃▄▅▆▇█"
_HIDDEN = "·"
_WIDTH = 16
_FULL_BAR = 3.0
"""Box sizes a second, and likewise the logarithm of the area. Faster change scales the line down, so
that a jump stands out from steady motion."""


def table_of(keys: Sequence[Key]) -> Floats:
    """(K, 7) as `tracks.keys.checksums` takes it, with the numbers that `sequence_of` writes."""
    rows = [(key.frame + 1, *(_PLACE(key.sent) if key.sent else key.xywh), key.rotation, key.enabled) for key in keys]
    table = np.array(rows, dtype=float).reshape(-1, 7)
    return np.where([[key.machine and not key.sent] for key in keys], table.round(4), table)


def keyframe_json(row: Sequence[float], rate: float) -> Json:
    frame, x, y, width, height, rotation, enabled = row
    return {
        "frame": int(frame),
        "enabled": enabled > 0,
        "x": x,
        "y": y,
        "width": width,
        "height": height,
        "rotation": rotation,
        "time": round(frame * 1e6 / rate) / 1e6,  # Rounding to digits takes as long as all the rest.
    }


def sequence_of(keys: Sequence[Key], rate: float) -> list[Mapping[str, Any]]:
    table = table_of(keys)
    return [
        key.sent or keyframe_json(row, rate) | ({CHECKSUM: checksum} if key.machine else {})
        for key, row, checksum in zip(keys, table.tolist(), checksums(table).tolist(), strict=True)
    ]


def echoed(results: Sequence[Mapping[str, Any]], roles: Roles) -> list[Json]:
    """A region as it came, with its box first and without its command, which clears that field."""
    kept: list[Json] = []
    for result in sorted(results, key=lambda result: result.get("from_name") not in roles.box_tags):
        if result.get("from_name") in (roles.command, roles.action) or not result["value"]:
            continue
        value = dict(result["value"])
        if labels := [name for name in value.pop("labels", None) or () if name not in roles.action_labels]:
            value["labels"] = labels
        if result.get("from_name") in roles.box_tags or "sequence" not in value:
            kept.append({**result, "value": value})
        else:
            # The box speaks for the region. Only the lead time in `meta` is a control's own.
            del value["sequence"]
            meta = {key: each for key, each in (result.get("meta") or {}).items() if key == "lead_time"}
            kept.append({**result, "value": value, "meta": meta})
    if kept and "sequence" in kept[0]["value"] and not any("labels" in each["value"] for each in kept):
        # A track's class is the first label that it got, which would be the Track key. Empty results, which the editor
        # does not save, keep the places before that for the class tags.
        place = {"id": kept[0].get("id"), "to_name": roles.media, "type": "labels"}
        kept += [place | {"from_name": tag, "value": {}} for tag in dict.fromkeys(one.tag for one in roles.labels)]
    return kept


def text_result(region_id: str, tag: str, target: str, text: str) -> Json:
    return {"id": region_id, "from_name": tag, "to_name": target, "type": "textarea", "value": {"text": [text]}}


def status_result(roles: Roles, line: str) -> list[Json]:
    return [text_result("pacer-status", roles.status, roles.status_target, line)] if roles.status and line else []


def marked_frames(doubts: Mapping[int, float]) -> list[int]:
    """The frames that get a mark, the worst first."""
    ranked = sorted(doubts, key=lambda frame: -doubts[frame])[:_MOST_MARKS]
    return ranked[:1] + [frame for frame in ranked[1:] if doubts[frame] >= _WORTH_A_LOOK]


def check_result(region_id: str, roles: Roles, doubts: Mapping[int, float]) -> list[Json]:
    """One timeline row for a track's marks, on editor frames. Its score is the worst doubt."""
    if not (roles.has_checks and doubts):
        return []
    # The editor hops through ranges in the order given.
    ranges = [{"start": frame + 1, "end": frame + 1} for frame in sorted(marked_frames(doubts))]
    place = {"id": check_id(region_id), "parentID": region_id, "from_name": roles.spans, "to_name": roles.media}
    value = {"ranges": ranges, "timelinelabels": [CHECK]}
    return [place | {"type": "timelinelabels", "value": value, "score": round(max(doubts.values()), 2)}]


def sparklines(keyframes: Keyframes, rate: float) -> list[str]:
    """How a track's place and area change, as two lines of text, since the editor shows nothing richer. Each bar is
    the largest change in its share of the frames from the first keyframe to the last."""
    if len(keyframes) < 2:
        return []
    frames, size = keyframes.frames, np.maximum(keyframes.xywh[:, 2:], 1e-3)
    moves = np.diff(keyframes.xywh[:, :2] + size / 2, axis=0) / np.maximum(size[1:], size[:-1])
    changes = np.hypot(*moves.T), np.abs(np.diff(np.log(size.prod(axis=1))))
    edges = np.linspace(frames[0], frames[-1], _WIDTH + 1)
    inside = (frames[:-1] < edges[1:, None]) & (frames[1:] > edges[:-1, None]) & keyframes.enabled[:-1]
    peaks = (np.where(inside, change * rate / np.diff(frames), -1).max(axis=1) for change in changes)
    return [prefix + _bars(each) for prefix, each in zip(PREFIXES, peaks, strict=True)]


def _bars(peaks: Floats) -> str:
    heights = peaks / max(peaks.max(), 3 * np.median(peaks), _FULL_BAR) * (len(_BARS) - 1)
    return "".join(_HIDDEN if height < 0 else _BARS[round(height)] for height in heights.tolist())
