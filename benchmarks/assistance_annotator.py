"""True tracks, and a simulated annotator who works on them through the editor's own requests."""

import json
import re
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import requests

from tests.assist.pressing import Desk, key
from tracks.boxes import around, centres, iou, sizes, to_xywh, to_xyxy
from tracks.video import Video, probe

GOOD_IOU, GOOD_SHARE = 0.7, 0.95
SHORTEST_SPAN, LONGEST_SOT = 20, 400
CLICK_PIXELS = 8.0


@dataclass(frozen=True)
class Target:
    first: int
    """The editor's frame of the first box."""
    xyxy: np.ndarray


@dataclass(frozen=True)
class Sequence:
    path: Path
    """Of the video, within the data folder."""
    video: Video
    targets: list[Target]

    @property
    def name(self):
        return self.path.parent.name

    def percent(self, xyxy):
        return to_xywh(xyxy) * 100 / (self.video.size_wh * 2)


def sequences(data, kind):
    """`kind` is sot or mot. The truth counts pixels from 1."""
    for path in sorted(data.glob(f"{kind}/*/video.mp4")):
        if kind == "sot":
            rows = np.loadtxt(path.with_name("groundtruth.txt"), delimiter=",")[:LONGEST_SOT]
            targets = [Target(1, to_xyxy(rows - [1, 1, 0, 0]))]
        else:
            rows = np.loadtxt(path.parent / "gt/gt.txt", delimiter=",")
            rows = rows[rows[:, 6] > 0]
            rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
            spans = np.split(rows, np.flatnonzero((np.diff(rows[:, 0]) != 1) | (np.diff(rows[:, 1]) != 0)) + 1)
            targets = [Target(int(span[0, 0]), to_xyxy(span[:, 2:6] - [1, 1, 0, 0])) for span in spans]
        yield Sequence(path.relative_to(data), probe(path), [t for t in targets if len(t.xyxy) >= SHORTEST_SPAN])


class TimedDesk(Desk):
    """`seconds` is the last round trip, without the time that this side spends on JSON."""

    def predict(self, context):
        data, start = json.dumps(self.request(context)).encode(), time.perf_counter()
        reply = requests.post(f"{self.url}/predict", data, headers={"Content-Type": "application/json"}, timeout=120)
        self.seconds = time.perf_counter() - start
        reply.raise_for_status()
        return reply.json()["results"]


class Annotator:
    """Works on one target in a task of its own. Rows count the target's frames from 0."""

    def __init__(self, url, sequence, target):
        self.sequence, self.first, self.truth = sequence, target.first, target.xyxy
        name, video = sequence.path.as_posix(), sequence.video
        self.desk = TimedDesk(url, name, video.fps, frames=video.frame_count, task=zlib.crc32(name.encode()))

    def draw(self, rows, xyxy, closed=True):
        keys = [key(self.first + int(row), self.sequence.percent(box)) for row, box in zip(rows, xyxy, strict=True)]
        keys[-1]["enabled"] = not closed
        self.desk.draw("target", *keys)

    def click(self, rows, points_xy, closed):
        """The editor keeps a dragged box inside the picture."""
        inside = np.clip(points_xy, CLICK_PIXELS / 2, np.subtract(self.sequence.video.size_wh, CLICK_PIXELS / 2))
        self.draw(rows, around(inside, np.full(2, CLICK_PIXELS)), closed)

    def correct(self, row):
        self.desk.move("target", self.first + row, self.sequence.percent(self.truth[row]))

    def press(self):
        status = self.desk.press("target")
        assert "target" in self.desk.answered(), f"{self.sequence.name}: {status}"
        return self.overlaps()

    def overlaps(self):
        """The IoU with the truth on each row, of the box that the editor shows; 0 where it shows none."""
        frames = self.first + np.arange(len(self.truth))
        return iou(shown_boxes(self.desk.sequence("target"), frames, self.sequence.video.size_wh), self.truth)

    def aim(self, random, noise):
        """A point near the true centre on every row. `noise` is the deviation, as a share of the box."""
        return centres(self.truth) + random.normal(0, noise, (len(self.truth), 2)) * sizes(self.truth)

    def boxes_needed(self, choose):
        """`choose(annotator, drawn rows, overlaps)` gives the row to draw next."""
        drawn = [0, len(self.truth) - 1]
        self.draw(drawn, self.truth[drawn])
        while np.mean((overlaps := self.press()) >= GOOD_IOU) < GOOD_SHARE:
            row = int(choose(self, drawn, overlaps))
            # A tiny first box is taken for a click, and must be drawn once more.
            assert drawn.count(row) < 2, f"{self.sequence.name}: frame {self.first + row} was drawn twice already"
            self.correct(row)
            drawn = sorted([*drawn, row])
        return len(drawn)


def shown_boxes(sequence, frames, size_wh):
    """(N, 4) xyxy in pixels, as the editor draws a region's keyframes on these frames. All 0 where it draws none."""
    if not sequence:
        return np.zeros((len(frames), 4))
    at, enabled = (np.array([each[name] for each in sequence]) for name in ("frame", "enabled"))
    xywh = [np.interp(frames, at, [each[side] for each in sequence]) for side in ("x", "y", "width", "height")]
    before = np.searchsorted(at, frames, side="right") - 1
    shown = (before >= 0) & (enabled[before] | (at[before] == frames))
    return to_xyxy(np.column_stack(xywh) * (size_wh * 2) / 100) * shown[:, None]


def worst(annotator, drawn, overlaps):
    return overlaps.argmin()


def halving(annotator, drawn, overlaps):
    gap = np.diff(drawn).argmax()
    return (drawn[gap] + drawn[gap + 1]) // 2


def most_doubted(annotator, drawn, overlaps):
    """The frame that the status line names. Where it names none, the annotator is left to halve."""
    named = re.search(r"frame (\d+)", annotator.desk.status)
    return int(named[1]) - annotator.first if named else halving(annotator, drawn, overlaps)


def linear_boxes_needed(truth):
    drawn = [0, len(truth) - 1]
    while True:
        line = np.column_stack([np.interp(np.arange(len(truth)), drawn, edge) for edge in truth[drawn].T])
        if np.mean((overlaps := iou(line, truth)) >= GOOD_IOU) >= GOOD_SHARE:
            return len(drawn)
        drawn = sorted([*drawn, int(overlaps.argmin())])
