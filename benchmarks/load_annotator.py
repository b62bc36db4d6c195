"""An annotator who works at a person's pace on a task in a real Label Studio, and checks every answer."""

import copy
import re
import time
from dataclasses import dataclass
from itertools import count

import numpy as np

from benchmarks.assistance_annotator import GOOD_IOU, SHORTEST_SPAN, Annotator, Target
from tests.assist.pressing import Desk, box_on
from tracks.boxes import iou, to_xyxy

THINKING, RETRYING = (2.0, 6.0), (1.0, 2.0)
"""Seconds between an answer and the next press: after a track, and after `Analysing`."""
LONGEST_TRACK, MOST_CORRECTIONS, CLICK_SHARE = 300, 4, 0.25
REGION = "target"
"""The same for all annotators, so that nothing but the task tells their requests apart."""


@dataclass(frozen=True)
class Press:
    time: float
    seconds: float
    early: bool


class TimeIsUp(Exception):
    pass


class Worker:
    def __init__(self, url, studio, project, task, sequence, seed):
        self.url, self.studio, self.project, self.task, self.sequence = url, studio, project, task, sequence
        self.random = np.random.default_rng(seed)
        self.presses, self.errors, self.strays, self.overlaps = [], [], [], []
        self.first_track = None
        """Seconds from the first press until one gave a track."""
        self.examples = []
        """Tracks between two drawn boxes, as sent and as answered."""

    def work(self, stopped):
        """Open the task as the Data Manager does, then draw or click a target, press, correct, press, and so on."""
        if stopped.wait(self.random.uniform(0, 10)):
            return
        task = self.studio.api("GET", f"/api/tasks/{self.task}")
        while not stopped.is_set():
            try:
                self._one_target(task, stopped)
            except TimeIsUp:
                return
            except Exception as error:
                self.errors.append(f"{self.sequence.name}: {error!r}")
                stopped.wait(1)

    def _one_target(self, task, stopped):
        whole = self.sequence.targets[self.random.integers(len(self.sequence.targets))]
        length = self.random.integers(SHORTEST_SPAN, min(len(whole.xyxy), LONGEST_TRACK) + 1)
        skipped = int(self.random.integers(len(whole.xyxy) - length + 1))
        annotator = Annotator(self.url, self.sequence, Target(whole.first + skipped, whole.xyxy[skipped:][:length]))
        desk = annotator.desk
        desk.task, desk.project = task, f"{self.project}.1"
        desk.results = [each for prediction in task["predictions"] for each in prediction["result"]]
        if clicked := self.random.random() < CLICK_SHARE:
            annotator.click([0], annotator.aim(self.random, 0.05)[[0]], closed=False)
        else:
            annotator.draw([0, length - 1], annotator.truth[[0, -1]])
        for corrections in count():
            sent = copy.deepcopy(desk.sequence(REGION))
            self._press(desk, stopped)
            self._check(desk, sent, clicked and not corrections)
            overlaps = annotator.overlaps()
            if not (clicked or corrections):
                self.examples.append((sent, copy.deepcopy(desk.sequence(REGION))))
            if stopped.wait(self.random.uniform(*THINKING)) or corrections == MOST_CORRECTIONS:
                break
            if overlaps.min() >= GOOD_IOU:
                break
            annotator.correct(int(overlaps.argmin()))
        self.overlaps.append(overlaps.mean())

    def _press(self, desk, stopped):
        while True:
            now, early = time.monotonic(), desk.press_once(REGION).startswith("Analysing")
            self.presses.append(Press(now, desk.seconds, early))
            if not early:
                break
            if stopped.wait(self.random.uniform(*RETRYING)):
                raise TimeIsUp
        assert REGION in desk.answered(), desk.status
        self.first_track = self.first_track or time.monotonic() - self.presses[0].time

    def _check(self, desk, sent, clicked):
        """The answer holds this track, with this video's length and every box that this person drew, and no other but
        the pre-labels that the status line names."""
        proposed = (each for prediction in desk.task["predictions"] for each in prediction["result"])
        names = {each["id"]: each["value"]["text"][0] for each in proposed if each["from_name"] == "who"}
        allowed = {REGION, *(region for region, name in names.items() if re.search(rf"\b{name}\b", desk.status))}
        drawn = [] if clicked else [each for each in sent if "pacer" not in each]
        if (
            not desk.answered() <= allowed | {f"check-{region}" for region in allowed}
            or desk.sequence(REGION)[-1]["frame"] > self.sequence.video.frame_count
            or any(not np.allclose(desk.box(REGION, each["frame"]), box_on([each], each["frame"])) for each in drawn)
        ):
            self.strays.append(f"{self.sequence.name}: {desk.status}")


def agreement(url, sequence, sent, answered):
    """The mean IoU of an answer with what the backend at `url` makes of the same boxes in this video."""
    desk = Desk(url, sequence.path.as_posix(), sequence.video.fps, frames=sequence.video.frame_count)
    desk.draw(REGION, *sent)
    desk.press(REGION)
    frames = range(sent[0]["frame"], sent[-1]["frame"] + 1)
    pairs = [(box_on(answered, frame), desk.box(REGION, frame)) for frame in frames]
    return np.mean([a is b if a is None or b is None else iou(to_xyxy(a), to_xyxy(b)) for a, b in pairs])
