"""Recognising a camera's view, so that what was proved on one view is not applied to another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tracks.arrays import Bools, Floats, Picture
from tracks.pictures import decode
from tracks.video import Video

_BACKGROUND_WH = (48, 27)
_BACKGROUND = _BACKGROUND_WH[0] * _BACKGROUND_WH[1]
_COLOUR_BINS = (6, 5, 5)
ANY_VIEW: Floats = np.zeros(_BACKGROUND + np.prod(_COLOUR_BINS), dtype=np.float32)
"""A view is a background pattern followed by a colour histogram. Each has unit length, or is zero where unknown."""


@dataclass(frozen=True)
class ViewParams:
    pictures: int = 10
    """Spread over the video. Each costs a seek."""
    same_background: float = 0.6
    """Correlation. Two stretches of one camera's footage are over 0.8, and different views under 0.3."""
    same_colours: float = 0.85
    """Bhattacharyya coefficient. Footage of one place in one light is over 0.9, and of different places under 0.6."""


_PARAMS = ViewParams()


def view_of(path: Path, video: Video) -> Floats:
    """(V,) A video has a background pattern only if its two halves agree on it, as those of a fixed camera do."""
    frames = np.unique(np.linspace(0, video.frame_count - 1, _PARAMS.pictures).astype(int))
    large_wh = (_BACKGROUND_WH[0] * 4, _BACKGROUND_WH[1] * 4)
    pictures = np.array([frame.picture(large_wh) for frame in decode(path, video, frames)])
    half = (len(pictures) + 1) // 2
    fixed = _background(pictures[:half]) @ _background(pictures[-half:]) >= _PARAMS.same_background
    return np.concatenate([_background(pictures) * fixed, _colours(pictures)], dtype=np.float32)


def _background(pictures: Picture) -> Floats:
    """The temporal median, high-passed. It has unit length, unless it is nearly featureless."""
    grey = np.log(np.median(pictures.mean(axis=3), axis=0) + 16)
    background = cv2.resize(grey, _BACKGROUND_WH, interpolation=cv2.INTER_AREA)
    pattern = np.tanh(10 * (background - cv2.GaussianBlur(background, (0, 0), 2))).ravel()
    return pattern / max(float(np.linalg.norm(pattern)), 1.0)


def _colours(pictures: Picture) -> Floats:
    """The square root of a histogram of log brightness and two log chromaticities, which tell dark scenes apart too."""
    red, green, blue = np.log(pictures.reshape(-1, 3) + 16.0).T
    limits = np.array([np.log([16, 271]), [-0.25, 0.25], [-0.25, 0.25]])
    colours = np.clip(np.column_stack([green, red - green, blue - green]), *limits.T)
    counts = np.histogramdd(colours, _COLOUR_BINS, limits.tolist())[0].ravel()
    return np.sqrt(counts / counts.sum())


def same_background(views: Floats, view: Floats) -> Bools:
    """(N,) which of (N, V) views are of this fixed camera, in any light."""
    return views[:, :_BACKGROUND] @ view[:_BACKGROUND] >= _PARAMS.same_background


def similar_footage(views: Floats, view: Floats) -> Bools:
    """(N,) which differ from this view neither in background nor in colours, as far as both know them."""
    ours, theirs = (np.split(each, [_BACKGROUND], axis=-1) for each in (views, view))
    parts = zip(ours, theirs, (_PARAMS.same_background, _PARAMS.same_colours), strict=True)
    return np.all([(many @ one >= least) | ~(many.any(axis=1) & one.any()) for many, one, least in parts], axis=0)


def same_view(views: Floats, view: Floats) -> Bools:
    return same_background(views, view) | similar_footage(views, view)


def same_camera(views: Floats, view: Floats) -> Bools:
    """Like `same_view`, but a fixed camera and a moving one differ, whatever their colours."""
    alike = views[:, :_BACKGROUND].any(axis=1) == view[:_BACKGROUND].any()
    return same_view(views, view) & (alike | ~view.any())


def pack_views(views: Iterable[Floats]) -> bytes:
    return np.array(list(views), dtype="<f2").tobytes()


def unpack_views(packed: bytes) -> Floats:
    return np.frombuffer(packed, dtype="<f2").reshape(-1, len(ANY_VIEW)).astype(np.float32)


def distinct_views(views: Floats) -> Iterator[Floats]:
    """One for each group of like views."""
    while len(views):
        yield views[0]
        views = views[1:][~same_view(views[1:], views[0])]
