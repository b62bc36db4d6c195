"""Actions to finish a video: what a simulated annotator must do, through the editor's requests, until it is right.

    python -m benchmarks.finish SEQUENCE... [--ways linear drawn prelabels] [--footage mirrored|reversed] [--iou 0.7]

A sequence is a folder with video.mp4 and gt/gt.txt. Its classes are those in gt/labels.txt, or else Person. Pacer runs
with the settings in the environment. The last line printed is JSON.

For each true target the annotator takes the proposed track that fits best, or draws a first and a last box. It trims a
track that runs past its target, and draws the true box on the worst frame until 95% of the frames are right. It types
`others` once for each class that it had to draw, and in the end deletes what is left over. Each of these is one action.
The `linear` way never presses Track, and `drawn` starts without pre-labels.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.assistance import backend
from benchmarks.assistance_annotator import GOOD_IOU, GOOD_SHARE, TimedDesk, shown_boxes
from benchmarks.footage import derive
from label_configs.roles import shipped_config
from tests.assist.pressing import key
from tests.command import eventually
from tracks.boxes import iou, sizes, to_xywh, to_xyxy
from tracks.video import probe

WAYS = ("linear", "drawn", "prelabels")
SAME_TARGET_IOU = 0.5
FEWEST_FRAMES, FEWEST_PIXELS = 10, 2
"""Of a span that is worth labelling, and of a side of its boxes inside the picture."""
ROUNDS = 4
"""A press may change tracks that were right already, so the annotator looks at all again."""


@dataclass(frozen=True, eq=False)
class TrueSpan:
    label: str
    frames: np.ndarray
    """The editor's, from 1, without a gap."""
    xyxy: np.ndarray
    """Cut to the picture."""
    tolerated: np.ndarray
    """The frames on which its track may show: its own, and those where the truth says to ignore its target."""
    wanted: bool

    @property
    def slack(self):
        """Frames that nobody would notice."""
        return max(0.05 * len(self.frames), 3)


def read_truth(folder, size_wh):
    """The class names, and each target's unbroken spans by their first frames."""
    listed = folder / "gt/labels.txt"
    labels = listed.read_text().split() if listed.exists() else ["Person"]
    table = np.loadtxt(folder / "gt/gt.txt", delimiter=",", ndmin=2)
    table = table[np.lexsort((table[:, 0], table[:, 1]))]
    xyxy = to_xyxy(table[:, 2:6] - [1, 1, 0, 0]).clip(0, size_wh * 2)
    inside = sizes(xyxy).min(axis=1) >= FEWEST_PIXELS
    table, xyxy = table[inside], xyxy[inside]
    frames, ids, counted = table[:, 0].astype(int), table[:, 1], table[:, 6] != 0
    breaks = (np.diff(frames) > 1) | (np.diff(ids) != 0) | np.diff(counted)
    spans = []
    for rows in np.split(np.arange(len(table)), np.flatnonzero(breaks) + 1):
        label = labels[int(table[rows[0], 7]) - 1 if listed.exists() else 0]
        tolerated = np.union1d(frames[rows], frames[(ids == ids[rows[0]]) & ~counted])
        spans.append(
            TrueSpan(label, frames[rows], xyxy[rows], tolerated, counted[rows[0]] and len(rows) >= FEWEST_FRAMES)
        )
    return labels, sorted(spans, key=lambda span: span.frames[0])


def worst_row(overlaps):
    """The last or else the first if its box is missing. Otherwise the middle of the longest run of the lowest IoU."""
    if not (overlaps[-1] and overlaps[0]):
        return 0 if overlaps[-1] else len(overlaps) - 1
    edges = np.flatnonzero(np.diff(overlaps == overlaps.min(), prepend=False, append=False)).reshape(-1, 2)
    return int(edges[np.diff(edges).argmax()].sum() // 2)


class Sitting:
    """One annotator on one video. Regions that share a name are pieces of one target."""

    def __init__(self, url, root, folder, way, task, good_iou=GOOD_IOU):
        self.way, self.good_iou, self.video = way, good_iou, probe(folder / "video.mp4")
        labels, self.truth = read_truth(folder, self.video.size_wh)
        tags = "".join(f'<Label value="{label}"/>' for label in labels)
        config = re.sub(r'(?s)(?<=<Labels name="label")([^>]*>).*?(?=</Labels>)', rf"\1{tags}", shipped_config("video"))
        path, frames = folder.relative_to(root) / "video.mp4", self.video.frame_count
        self.desk = TimedDesk(url, path.as_posix(), self.video.fps, config, frames, task, project=task)
        self.every_frame = np.arange(1, frames + 1)
        self.actions, self.setbacks, self.press_seconds = Counter(), 0, []
        self.boxes, self.names = {}, {}
        """By region, in the order of their making."""
        self.chosen, self.exemplified = {}, set()

    def finish(self):
        if self.way == "prelabels":
            self.open()
        for _ in range(ROUNDS):
            before = self.actions.total()
            for span in self.truth:
                if span.wanted:
                    self.work_on(span)
            if self.actions.total() == before:
                break
        self.actions["deleted"] = sum(not self.is_ignored(region) for region in self.unchosen())
        return self

    def open(self):
        """A long video keeps the request waiting. Quick and empty replies mean that it gets no pre-labels."""
        quick = 0
        while not (reply := self.desk.predict(None)) and (quick := quick + (self.desk.seconds < 2)) < 5:
            time.sleep(0.5)
        self.desk.task["predictions"] = reply[:1]
        self.desk.results = json.loads(json.dumps(reply[0]["result"])) if reply else []
        self.look()

    def work_on(self, span):
        if span not in self.chosen:
            self.chosen[span] = self.adopt(span) or self.start(span)
        region = self.chosen[span]
        for _ in span.frames:
            if not (self.cut_back(region, span) or self.correct(region, span)):
                break
        if self.way == "prelabels" and region.startswith("drawn") and span.label not in self.exemplified:
            self.exemplified.add(span.label)
            self.act("others", region, "others")

    def adopt(self, span):
        """The proposed track that fits best, if any is on the target for long enough."""
        hits = {region: (self.overlaps(region, span) >= SAME_TARGET_IOU).sum() for region in self.unchosen()}
        if not hits or hits[best := max(hits, key=hits.get)] < max(0.1 * len(span.frames), 5):
            return None
        for piece in self.pieces(best):
            value = self.boxes[piece]["value"]
            self.actions["relabelled"] += value.get("labels") != [span.label]
            value["labels"] = [span.label]
        return best

    def start(self, span):
        region = f"drawn{len(self.boxes)}"
        self.desk.draw(region, self.true_key(span, 0), self.true_key(span, len(span.frames) - 1), label=span.label)
        self.look()
        self.actions["boxes"] += 1
        self.act("boxes", region)
        return region

    def cut_back(self, region, span):
        """Trim or disown a piece that runs past the target. Whether there was one."""
        elsewhere = np.setdiff1d(self.every_frame, span.tolerated)
        for piece in self.pieces(region):
            if self.shown(piece, elsewhere).any(axis=1).sum() <= span.slack:
                continue
            if self.shown(piece, span.frames).any():
                self.act("trimmed", piece, f"trim {span.frames[0]} {span.frames[-1]}")
            else:
                self.actions["renamed"] += 1
                self.desk.of(piece, "who")["value"]["text"] = [f"X{self.actions.total()}"]
                self.look()
            return True
        return False

    def correct(self, region, span):
        """Put the true box on the worst frame, on the piece that is nearest in time. Whether that was needed."""
        before = self.overlaps(region, span)
        if np.mean(before >= self.good_iou) >= GOOD_SHARE:
            return False
        drawn = self.true_key(span, worst_row(before))

        def frames_away(piece):
            if self.shown(piece, np.array([drawn["frame"]])).any():
                return 0
            return min((abs(each["frame"] - drawn["frame"]) for each in self.desk.sequence(piece)), default=np.inf)

        self.desk.extend(piece := min(self.pieces(region), key=frames_away), drawn)
        self.act("boxes", piece)
        lost = (before >= SAME_TARGET_IOU).sum() - (self.overlaps(region, span) >= SAME_TARGET_IOU).sum()
        self.setbacks += int(lost > span.slack)
        return True

    def act(self, kind, region, command=None):
        self.actions[kind] += 1
        if self.way != "linear":
            eventually(lambda: "Analysing" not in self.desk.press_once(region, command), 1200)
            self.press_seconds.append(self.desk.seconds)
            self.look()

    def look(self):
        for result in self.desk.results:
            if result["type"] == "videorectangle":
                self.boxes[result["id"]] = result
            elif result["from_name"] == "who":
                self.names[result["id"]] = result["value"]["text"][0]

    def true_key(self, span, row):
        percent = to_xywh(span.xyxy[row]) * (100 / np.array(self.video.size_wh * 2))
        return key(int(span.frames[row]), percent, bool(row < len(span.frames) - 1), rotation=0)

    def pieces(self, region):
        return [other for other in self.boxes if self.names.get(other, other) == self.names.get(region, region)]

    def unchosen(self):
        taken = {piece for region in self.chosen.values() for piece in self.pieces(region)}
        return [region for region in self.boxes if region not in taken]

    def shown(self, piece, frames):
        return shown_boxes(self.boxes[piece]["value"]["sequence"], frames, self.video.size_wh)

    def overlaps(self, region, span):
        """The IoU on each of the span's frames: 0 where the target has no box, or several."""
        xyxy = np.array([self.shown(piece, span.frames) for piece in self.pieces(region)])
        return iou(xyxy.sum(axis=0), span.xyxy) * (xyxy.any(axis=2).sum(axis=0) == 1)

    def is_ignored(self, region):
        """Whether half of it lies on what the truth says to ignore."""
        ignored = (span for span in self.truth if not span.wanted)
        hits = sum((iou(self.shown(region, span.frames), span.xyxy) >= SAME_TARGET_IOU).sum() for span in ignored)
        return 0 < self.shown(region, self.every_frame).any(axis=1).sum() <= 2 * hits


def measure(folders, ways, good_iou):
    root, sittings = Path(os.path.commonpath([folder.parent for folder in folders])), []
    counts = {folder.name: {} for folder in folders}
    with backend(root) as url:
        for folder in folders:
            for way in ways:
                sittings.append(done := Sitting(url, root, folder, way, len(sittings) + 1, good_iou).finish())
                counts[folder.name][way] = done.actions.total()
                kinds = ", ".join(f"{count} {kind}" for kind, count in (+done.actions).items())
                print(f"{folder.name}, {way}: {done.actions.total()} ({kinds}), {done.setbacks} setbacks", flush=True)
    seconds = [each for sitting in sittings for each in sitting.press_seconds]
    return {
        "total": {way: sum(count[way] for count in counts.values()) for way in ways},
        "sequences": counts,
        "presses": len(seconds),
        "setbacks": sum(sitting.setbacks for sitting in sittings if sitting.way != "linear"),
        "press_p95_ms": round(1000 * np.percentile(seconds or [0], 95)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--footage", choices=("mirrored", "reversed"), help="derive it first, at the same size")
    parser.add_argument("--iou", type=float, default=GOOD_IOU, help="from which a box is right")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        folders = [folder.resolve() for folder in options.sequences]
        if options.footage:
            folders = [derive(folder, options.footage, Path(work), longest_side=np.inf) for folder in folders]
        print(json.dumps(measure(folders, options.ways, options.iou)))


if __name__ == "__main__":
    main()
