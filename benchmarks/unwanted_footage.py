"""Halves of labelled sequences, and simulated annotators who want only some of the people in them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from tests.clips import write_video
from tracks.boxes import centres, iou, to_xywh, to_xyxy
from tracks.pictures import decode
from tracks.stills import cut
from tracks.video import probe

MOVING = 0.2
"""Body heights a second by which a true box's centre moves across the picture, in steps of a second, on average."""
SPECTATORS = 6
_LONGEST_SIDE = 960


@dataclass
class Sequence:
    folder: Path

    @cached_property
    def video(self):
        return probe(self.folder / "video.mp4")

    @cached_property
    def size(self):
        scale = min(_LONGEST_SIDE / max(self.video.size_wh), 1)
        return tuple(round(side * scale / 2) * 2 for side in self.video.size_wh)

    @cached_property
    def truth(self):
        """Rows of frame from 0, id and xyxy in a picture of `size`, for the people who count."""
        rows = np.loadtxt(self.folder / "gt/gt.txt", delimiter=",")
        rows = rows[(rows[:, 6] > 0) & ((rows[:, 7] == 1) | (rows.shape[1] > 9))]
        rows = rows[rows[:, 0].argsort(kind="stable")]
        xyxy = to_xyxy(rows[:, 2:6] - [1, 1, 0, 0]) * self.size[0] / self.video.size_wh[0]
        return np.column_stack([rows[:, 0] - 1, rows[:, 1], xyxy])

    @cached_property
    def people(self):
        return {who: self.truth[self.truth[:, 1] == who] for who in np.unique(self.truth[:, 1])}

    @cached_property
    def crops(self):
        """Of each person, from the middle of their track."""
        middles = {who: rows[len(rows) // 2] for who, rows in self.people.items()}
        frames = decode(self.folder / "video.mp4", self.video, np.array([int(row[0]) for row in middles.values()]))
        pictures = {frame.index: frame.picture(self.size) for frame in frames}
        return {who: cut(pictures[int(row[0])], row[2:]) for who, row in middles.items()}

    def half(self, number):
        return np.array_split(np.arange(self.video.frame_count), 2)[number]

    def people_in(self, half):
        parts = {who: rows[np.isin(rows[:, 0], self.half(half))] for who, rows in self.people.items()}
        return {who: rows for who, rows in parts.items() if len(rows)}

    def write_half(self, number, path, extras=(), pan=False, vests=()):
        """`extras` are crops of people to stand behind the true ones, and `vests` the people to paint one on. A pan
        swings the view by a fifth of its width."""
        frames = self.half(number)
        pictures = (frame.picture(self.size) for frame in decode(self.folder / "video.mp4", self.video, frames))
        stands = list(self._stands(extras, np.random.default_rng(number)))

        def painted(frame, picture):
            if vests:
                worn = self._people_mask(frame, vests) == 2
                picture[worn] = 0.3 * picture[worn] + [178, 80, 0]
            in_front = self._people_mask(frame) > 0
            people = picture[in_front]
            for index, (crop, left, top) in enumerate(stands):
                height, width = crop.shape[:2]
                x = left + round(0.04 * height * np.sin(frame / self.video.fps * (1 + index / 4)))
                rim = np.minimum(np.hanning(width + 2)[1:-1] * 4, 1)[:, None]
                picture[top : top + height, x : x + width] = rim * crop + (1 - rim) * picture[top:, x:][:height, :width]
            picture[in_front] = people
            move = np.array([[1, 0, self.shift(frame) * pan], [0, 1, 0]], dtype=float)
            return cv2.warpAffine(picture, move, self.size)

        return write_video(path, map(painted, frames, pictures), fps=self.video.fps)

    def write_truth(self, number, chosen, path):
        """Of these people in one half, as MOT rows."""
        rows = self.truth[np.isin(self.truth[:, 1], chosen) & np.isin(self.truth[:, 0], self.half(number))]
        frames, xywh = rows[:, 0] - self.half(number)[0] + 1, to_xywh(rows[:, 2:]) + np.array([1, 1, 0, 0])
        np.savetxt(path, np.column_stack([frames, rows[:, 1], xywh, np.ones((len(rows), 3))]), "%g", ",")

    def shift(self, frame):
        return 0.1 * self.size[0] * np.sin(frame / self.video.fps)

    def on_people(self, track_boxes, first, chosen, pan=False):
        """For rows of frame and xyxy, which lie on one of these people: one to one, at IoU 0.5."""
        truth, hits = self.truth[np.isin(self.truth[:, 1], chosen)], np.zeros(len(track_boxes), dtype=bool)
        for frame in np.unique(track_boxes[:, 0]):
            here = np.flatnonzero(track_boxes[:, 0] == frame)
            true = truth[truth[:, 0] == frame + first, 2:] + np.array([1, 0, 1, 0]) * self.shift(frame + first) * pan
            overlaps = iou(track_boxes[here, None, 1:], true)
            rows, columns = linear_sum_assignment(overlaps * (overlaps >= 0.5), maximize=True)
            hits[here[rows]] = overlaps[rows, columns] >= 0.5
        return hits

    def _people_mask(self, frame, vests=()):
        """1 on a true person, and 2 on the vest of one of these."""
        mask, rows = np.zeros(self.size[::-1], dtype=np.uint8), self.truth[self.truth[:, 0] == frame]
        for _, who, *xyxy in rows[rows[:, 5].argsort()]:
            (x, y), height = centres(np.array(xyxy)), xyxy[3] - xyxy[1]
            cv2.ellipse(mask, ((x, y), (0.4 * height, 1.1 * height), 0), 1, -1)
            cv2.ellipse(mask, ((x, y - 0.17 * height), (0.22 * height, 0.33 * height), 0), 1 + (who in vests), -1)
        return mask

    def _stands(self, extras, random):
        """Spread over the picture's width, each as tall as some true person and at their height in the picture."""
        for place, crop in enumerate(extras):
            _, top, _, bottom = self.truth[random.integers(len(self.truth)), 2:]
            height = int(np.clip(bottom - top, self.size[1] / 6, self.size[1] / 3))
            crop = cv2.resize(crop, (min(height * crop.shape[1] // len(crop), height // 2), height))
            left = int(self.size[0] * (0.1 + 0.8 * (place + random.uniform(0.2, 0.8)) / len(extras)))
            yield crop, left - crop.shape[1] // 2, int(np.clip(top, 0, self.size[1] - height))


def spectators(sequence, others, half):
    """The largest upright people of the other sequences; different ones for each half."""
    crops = [crop for other in others if other is not sequence for crop in other.crops.values()]
    upright = sorted((crop for crop in crops if 0.25 < crop.shape[1] / len(crop) < 0.5), key=len, reverse=True)
    return upright[half : 2 * SPECTATORS : 2]


def moving(sequence, half):
    def speed(rows):
        lag, middles = min(round(sequence.video.fps), len(rows) - 1), centres(rows[:, 2:])
        later, earlier = slice(lag, None), slice(len(rows) - lag)
        bodies = np.linalg.norm(middles[later] - middles[earlier], axis=1) / (rows[later, 5] - rows[later, 3])
        return np.mean(bodies * sequence.video.fps / np.maximum(rows[later, 0] - rows[earlier, 0], 1))

    return [who for who, rows in sequence.people.items() if speed(rows) >= MOVING]


def near(sequence, half):
    return _past_the_line(sequence, half, lambda rows: rows[:, 5].mean())


def left(sequence, half):
    return _past_the_line(sequence, half, lambda rows: -centres(rows[:, 2:])[:, 0].mean())


def dark(sequence, half):
    """The half of the people whose tops are darkest."""
    tops = {who: crop[len(crop) // 5 : len(crop) // 2] for who, crop in sequence.crops.items()}
    lights = {who: np.median(top[:, top.shape[1] // 4 : -top.shape[1] // 4]) for who, top in tops.items()}
    return sorted(lights, key=lights.get)[: len(lights) // 2]


def in_vests(sequence, half):
    """Every other person."""
    return list(sequence.people)[::2]


def _past_the_line(sequence, half, place):
    """The line divides the people of the first half evenly."""
    line = np.median([place(rows) for rows in sequence.people_in(0).values()])
    return [who for who, rows in sequence.people_in(half).items() if place(rows) >= line]
