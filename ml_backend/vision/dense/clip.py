"""Reading a run of densely analysed frames."""

from enum import IntEnum
from functools import cached_property, lru_cache

import cv2
import numpy as np

from ml_backend.models.detections import Cells
from ml_backend.vision.dense.chunk import BOX_UNIT, DETECTION, LOGIT_UNIT, STILL, TILE, Chunk, Layout
from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.boxes import around, centres, sizes
from tracks.track import Span
from tracks.video import Video

FASTEST = 60
"""Frames a second. A higher rate is chosen for motion that is faster than everyday motion, so it counts as slowed."""
BACKGROUND_FRAMES = 15

Window = tuple[float, float, float, float]
"""A box as xyxy, in plain floats, which are quicker than an array of four."""


class Background(IntEnum):
    """A still camera's background, as each pixel's rank among `BACKGROUND_FRAMES` frames.

    A dark animal that rests for most of the time is in the median, but not in the light rank.
    """

    DARK = 2
    MEDIAN = 7
    LIGHT = 12


class Clip:
    """Frames count from the video's start, and boxes are in pixels of the displayed picture."""

    def __init__(self, video: Video, layout: Layout, first: int, chunks: list[Chunk]) -> None:
        self._layout, self._chunks = layout, chunks
        self._rows = [(chunk, row) for chunk in chunks for row in range(len(chunk["ends"]))]
        self._cells = [cells for chunk in chunks for cells in chunk.get("cells", ())]
        self._backgrounds: dict[int, list[Picture]] = {}
        self.fps = min(video.fps, FASTEST)
        self.span = Span(first, first + len(self._rows) - 1)
        self.size_wh = np.array(video.size_wh)
        self.scale: Floats = np.tile(np.divide(layout.overview_wh, video.size_wh), 2)
        """(4,) turns a box into one in the overview."""
        self._detail_scale = np.divide(layout.detail_wh, video.size_wh).tolist()
        self.sample_stride = layout.detection_stride
        self.samples: Ints = (np.arange(len(self._cells)) - first // -self.sample_stride) * self.sample_stride
        """The frames that the detector saw. Empty if it has no dense output."""
        # Cameras that stamp pictures as they arrive give some nearly the same time.
        steps = np.diff(video.times[first : self.span.last + 1]) * video.fps / self.fps
        self._seconds = np.append(0, np.cumsum(np.maximum(steps, 0.1 / self.fps)))
        cameras = np.concatenate([chunk["cameras"] for chunk in chunks])
        self.is_still = bool((cameras == STILL).all(axis=(1, 2)).mean() > 0.95)
        self._zooms, self._shifts = cameras[..., 0] @ [1, 1j], cameras[..., 2] / self.scale[:2] @ [1, 1j]

    def seconds(self, frames: Ints) -> Floats:
        """Since the clip's start. Frames need not be evenly spaced in time."""
        return self._seconds[frames - self.span.first]

    def interpolated(self, frames: Ints, known: Ints, values: Floats) -> Floats:
        """(N, D) on these frames, at a steady speed between the (K, D) values on the `known` ones."""
        order = np.argsort(known, kind="stable")
        at, times = self.seconds(frames), self.seconds(known[order])
        return np.column_stack([np.interp(at, times, column) for column in values[order].T])

    def on_border(self, xyxy: Floats) -> Bools:
        """(..., 4) which edges lie on the picture's border, so that the target may go on beyond them."""
        size = np.tile(self.size_wh, 2)
        return np.abs(xyxy - size * [0, 0, 1, 1]) < 0.004 * size

    def overview(self, frame: int) -> Picture:
        return self._picture(frame, 0)

    def stride_for(self, pixel: float) -> int:
        """Frames between the pictures that best serve a patch whose pixels are this large."""
        return self._layout.detail_stride if self._is_detailed(pixel) else 1

    def patch(self, frame: int | Background, window: Window, size_wh: tuple[int, int]) -> Picture:
        """A window of a frame or of the background, resampled. Beyond the picture, its border is repeated.

        A window that needs the tiles is read from the nearest frame that has them.
        """
        left, top, right, bottom = window
        across, down = (right - left) / size_wh[0], (bottom - top) / size_wh[1]
        if self._is_detailed((across * down) ** 0.5):
            (x, y), (width, height), columns = self._detail_scale, self._layout.detail_wh, self._layout.tiles_xy[0]
            xs, ys = _tiles(left * x, right * x, width), _tiles(top * y, bottom * y, height)
            frame = frame if isinstance(frame, Background) else self._tiled_near(frame)
            tiles = [[self._picture(frame, 1 + row * columns + at)[ys[row], xs[at]] for at in xs] for row in ys]
            picture = np.concatenate([np.concatenate(strip, axis=1) for strip in tiles])
            left, top = (edge - min(cut) * TILE - cut[min(cut)].start for edge, cut in ((left * x, xs), (top * y, ys)))
        else:
            x, y = self.scale[:2].tolist()
            picture, left, top = self._picture(frame, 0), left * x, top * y
        matrix = np.array([[across * x, 0, left + (across * x - 1) / 2], [0, down * y, top + (down * y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, matrix, size_wh, None, flags, cv2.BORDER_REPLICATE), dtype=np.uint8)

    def carry(self, frame: int, to: int, point: complex) -> complex:
        """Where the camera's motion takes a point of the background, from one frame to another."""
        for row in range(frame + 1 - self.span.first, to + 1 - self.span.first):
            point = point * self._zooms[row] + self._shifts[row]
        for row in range(frame - self.span.first, to - self.span.first, -1):
            point = (point - self._shifts[row]) / self._zooms[row]
        return complex(point)

    def drift(self, first: int, path_xy: Floats) -> Floats:
        """(N, 2) how far the camera has moved the background under a path, on the N frames from `first` on."""
        rows, points = first + 1 - self.span.first + np.arange(len(path_xy) - 1), path_xy[:-1] @ [1, 1j]
        moved = np.append(0, np.cumsum(points * (self._zooms[rows] - 1) + self._shifts[rows]))
        return np.column_stack([moved.real, moved.imag])

    def drift_at(self, frames: Ints, xyxy: Floats) -> Floats:
        """(K, 2) the same on some frames, in either order, under a target that goes straight between these boxes."""
        run = np.arange(frames.min(), frames.max() + 1)
        return self.drift(run[0], centres(self.interpolated(run, frames, xyxy)))[frames - run[0]]

    def flow(self, frame: int, to: int, xyxy: Floats) -> Floats:
        """(4,) what the median dense flow (DIS) inside a box adds to it, from one frame to another close by."""
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(0)
        box, step = xyxy * self.scale, 1 if to > frame else -1
        for at in range(frame, to, step):
            side = max(2 * sizes(box).max(), 96)
            window = tuple((around(centres(box), np.full(2, side)) / self.scale).tolist())
            before, after = (
                cv2.cvtColor(self.patch(each, window, (96, 96)), cv2.COLOR_RGB2GRAY) for each in (at, at + step)
            )
            across, down = (slice(47 - half, 49 + half) for half in (0.3 * 96 * sizes(box) / side).astype(int))
            field = search.calc(before, after, np.empty(0, np.float32))[down, across]
            box = box + np.tile(np.median(field.reshape(-1, 2), axis=0) * side / 96, 2)
        return box / self.scale - xyxy

    def cells(self, sample: int) -> Cells:
        """The dense boxes of `samples[sample]`, in pixels of the overview."""
        rows = self._cells[sample]
        return Cells(rows[:4].T / np.float32(BOX_UNIT), rows[4] / np.float32(LOGIT_UNIT))

    @cached_property
    def detections(self) -> np.ndarray:
        """(S, K) `DETECTION` records of each sample, the most confident first, padded with scores of 0."""
        rows = [chunk["detections"] for chunk in self._chunks if "detections" in chunk]
        most = max((int((part["score"] > 0).sum(axis=1).max()) for part in rows), default=0) or 1
        records = np.concatenate([part[:, :most] for part in rows]) if rows else np.zeros((0, 1), DETECTION)
        records["xyxy"] /= self.scale
        return records

    def _is_detailed(self, pixel: float) -> bool:
        return bool(self._layout.detail_stride) and pixel * self.scale[0] < 0.8

    def _tiled_near(self, frame: int) -> int:
        stride = self._layout.detail_stride
        return min(max(round(frame / stride), -(self.span.first // -stride)), self.span.last // stride) * stride

    def _picture(self, frame: int | Background, part: int) -> Picture:
        """Part 0 is the overview, and the tiles follow."""
        if not isinstance(frame, Background):
            return _decoded(self._jpeg(frame, part))
        if part not in self._backgrounds:
            frames = np.linspace(*self.span, BACKGROUND_FRAMES).astype(int).tolist()
            jpegs = (self._jpeg(self._tiled_near(each) if part else each, part) for each in frames)
            self._backgrounds[part] = _ranked(tuple(jpegs))
        return self._backgrounds[part][list(Background).index(frame)]

    def _jpeg(self, frame: int, part: int) -> bytes:
        chunk, row = self._rows[frame - self.span.first]
        ends, place = chunk["ends"].reshape(-1), row * chunk["ends"].shape[1] + part
        return chunk["jpegs"][ends[place - 1] if place else 0 : ends[place]].tobytes()


def _tiles(low: float, high: float, side: int) -> dict[int, slice]:
    """Along one axis, the tiles under a window, each with the part of it that is needed."""
    first, last = (min(max(int(edge), 0), side - 1) for edge in (low - 1, high + 1))
    return {at: slice(max(first - at * TILE, 0), last + 1 - at * TILE) for at in range(first // TILE, last // TILE + 1)}


@lru_cache(maxsize=400)
def _decoded(jpeg: bytes) -> Picture:
    """The presses on one track read the same pictures again and again. These take at most 170 MB."""
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR), dtype=np.uint8)


@lru_cache(maxsize=16)
def _ranked(jpegs: tuple[bytes, ...]) -> list[Picture]:
    """The `Background` ranks of these pictures. A sorting network is much quicker than `sort` across them."""
    pictures = list(map(_decoded, jpegs))
    for turn in range(len(pictures)):
        for low in range(turn % 2, len(pictures) - 1, 2):
            pair = pictures[low : low + 2]
            pictures[low : low + 2] = np.minimum(*pair), np.maximum(*pair)
    return [pictures[rank] for rank in Background]
