"""Drawn scenes with a known truth, analysed without a detector that has dense boxes."""

from types import SimpleNamespace

import cv2
import numpy as np

from ml_backend.runtime.settings import Settings
from ml_backend.vision.dense.footage import Footage
from ml_backend.vision.following.hints import Hints
from tests.clips import write_video
from tracks.boxes import around, to_xywh
from tracks.track import Keyframes, Span
from tracks.video import probe

SIZE_WH = (320, 200)
SPARSE_DETECTOR = SimpleNamespace(size=800)


def texture(size_wh, low, high, seed):
    coarse = np.random.default_rng(seed).uniform(low, high, (size_wh[1] // 6 + 2, size_wh[0] // 6 + 2, 3))
    return cv2.resize(coarse.astype(np.uint8), size_wh, interpolation=cv2.INTER_CUBIC)


def weaving(count, size_wh=(40, 50)):
    """Whole-pixel boxes that no few straight lines follow."""
    frames = np.arange(count)
    centres = np.column_stack([160 + 100 * np.sin(frames / 15), 100 + 45 * np.cos(frames / 9)]).round()
    return around(centres, np.array(size_wh, dtype=float))


def film(path, xyxy, shown=None):
    """A red, mottled target on these boxes, over a still and mottled background."""
    background = texture(SIZE_WH, (30, 60, 60), (90, 160, 160), 0)
    target = texture(tuple((xyxy[0, 2:] - xyxy[0, :2]).astype(int)), (170, 0, 0), (255, 170, 60), 1)

    def picture(frame):
        if shown is not None and not shown[frame]:
            return background
        place = np.column_stack([np.eye(2), xyxy[frame, :2]])
        return cv2.warpAffine(target, place, SIZE_WH, background.copy(), cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)

    return write_video(path, map(picture, range(len(xyxy))))


def opened(path, **settings):
    return Footage(Settings(path.parent / "home", **settings), path, probe(path))


def analysed(footage, detector=SPARSE_DETECTOR):
    list(footage.analyse(Span(0, footage.video.frame_count - 1), detector))
    return footage


def hints(frames, xyxy, disabled=(), clicks=(), **options):
    frames = np.array(frames)
    keys = Keyframes(frames, to_xywh(np.array(xyxy)), ~np.isin(frames, disabled), np.zeros(len(frames)))
    return Hints(keys, np.isin(frames, clicks), **options)
