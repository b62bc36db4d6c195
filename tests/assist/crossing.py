"""A drawn clip of what makes tracks go wrong, and pre-labels that did. Frames are the editor's, from 1.

Two walkers cross on frame 75. A quick ball passes behind a wall, and a kite is out of sight for most of the clip.
"""

import numpy as np

from tests.assist.pressing import key
from tests.assist.scenes import texture
from tests.browser.sliding import overlap
from tests.clips import write_video

FRAME_COUNT, SIZE_WH = 150, (480, 288)
ALL = range(1, FRAME_COUNT + 1)
KITE_GONE, BALL_HIDDEN = range(31, 111), 95
_WALL = np.s_[110:200, 372:420]
_COLOURS = {"east": (1, 0, 0), "west": (1, 1, 0), "ball": (0, 1, 0), "kite": (0, 1, 1)}


def pixels(name, frame):
    xywh = {
        "east": (45 + 2.4 * frame, 24 + 8 * np.sin(frame / 9), 30, 60),
        "west": (405 - 2.4 * frame, 30, 30, 60),
        "ball": (20 + 3.8 * frame - 8.0 * max(frame - 110, 0), 138 + 24 * np.sin(frame / 5), 32, 32),
        "kite": (30 + 2.5 * frame, 228 + 14 * np.cos(frame / 7), 36, 30),
    }[name]
    return np.round(xywh).astype(int)


def true_box(name, frame):
    return 100 * pixels(name, frame) / (SIZE_WH * 2)


def write_clip(path):
    street, wall = texture(SIZE_WH, 70, 150, 0), texture(SIZE_WH, (90, 60, 40), (150, 110, 80), 1)
    looks = {
        name: texture(tuple(pixels(name, 1)[2:].tolist()), 5, 50, seed) + np.uint8(200) * np.array(colour, np.uint8)
        for seed, (name, colour) in enumerate(_COLOURS.items(), 2)
    }

    def picture(frame):
        drawn = street.copy()
        for name, look in looks.items():
            if name != "kite" or frame not in KITE_GONE:
                x, y, width, height = pixels(name, frame)
                drawn[y : y + height, x : x + width] = look
        drawn[_WALL] = wall[_WALL]
        return drawn

    return write_video(path, map(picture, ALL))


def prelabel(who, *stretches, label="Person"):
    """The results of a region, named as its id, that follows each (target, first frame, last frame) in turn."""
    keys = [
        key(at, true_box(name, at), rotation=0)
        for name, first, last in stretches
        for at in (*range(first, last, 4), last)
    ]
    keys[-1]["enabled"] = False
    place, box = {"id": who, "to_name": "video"}, {"framesCount": FRAME_COUNT, "sequence": keys, "labels": [label]}
    return [
        place | {"from_name": "box", "type": "videorectangle", "value": box, "score": 0.9},
        place | {"from_name": "who", "type": "textarea", "value": {"text": [who]}},
    ]


def swapped(label="Person"):
    one = prelabel("P1", ("east", 1, 75), ("west", 76, 150), label=label)
    return one + prelabel("P2", ("west", 1, 75), ("east", 76, 150), label=label)


def share_on(name, boxes_at, frames=ALL):
    """Of the frames with exactly one box, which sits on this target. `boxes_at` gives None for a hidden one."""
    shown = ((frame, [box for box in boxes_at(frame) if box is not None]) for frame in frames)
    return np.mean([len(boxes) == 1 and overlap(boxes[0], true_box(name, frame)) > 0.6 for frame, boxes in shown])
