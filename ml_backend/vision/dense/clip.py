"""Reading a run of densely analysed frames."""

from functools import cached_property

import numpy as np

from ml_backend.models.detections import Cells
from ml_backend.vision.dense.chunk import BOX_UNIT, FLOW_CELL, FLOW_UNIT, FOUND, LOGIT_UNIT, Chunk, small_size
from tracks.arrays import Floats, Ints, Picture
from tracks.track import Span
from tracks.video import Video


class Clip:
    """Frames count from the video's start. Everything is in pixels of the small pictures, and points are complex."""

    def __init__(self, video: Video, first: int, chunks: list[Chunk], stride: int) -> None:
        self._chunks = chunks
        self._pictures = [picture for chunk in chunks for picture in chunk["pictures"]]
        self._flows = [flows for chunk in chunks for flows in chunk["flows"]]
        self._cells = [cells for chunk in chunks for cells in chunk.get("cells", ())]
        self.fps, self._times = video.fps, video.times
        self.span = Span(first, first + len(self._pictures) - 1)
        self.size_wh = np.array(small_size(video.size_wh))
        self.scale: Floats = np.tile(self.size_wh / video.size_wh, 2)
        """(4,) turns a box in the displayed picture into one in the small picture."""
        self.samples: Ints = (np.arange(len(self._cells)) - first // -stride) * stride
        """The frames that the detector saw. Empty if it has no dense output."""

    def picture(self, frame: int) -> Picture:
        return self._pictures[frame - self.span.first]

    def seconds(self, frames: range) -> Floats:
        """(N,) how long after the first of these frames each comes, or before it if they run backward."""
        steps = np.abs(np.diff(self._times[frames]))
        # Cameras that stamp pictures as they arrive give some nearly the same time.
        return np.append(0, np.cumsum(np.maximum(steps, 0.1 / self.fps)))

    def line(self, frames: range, start: Floats, end: Floats) -> Floats:
        """(N, D) from `start` on the first of these frames to `end` on the last, at a steady speed."""
        seconds = self.seconds(frames)
        return np.asarray(start + (end - start) * (seconds / (seconds[-1] or 1))[:, None])

    def shift(self, frame: int, step: int, centre: complex, width: float, height: float) -> complex:
        """How the middle of a box moves from this frame to the next (`step` 1) or to the one before (-1)."""
        field = self._flows[frame + 1 - self.span.first][0] if step > 0 else self._flows[frame - self.span.first][1]
        vectors = field[_middle(centre.imag, height, len(field)), _middle(centre.real, width, field.shape[1])]
        vectors = vectors.flatten().reshape(-1, 2)
        vectors.sort(axis=0)
        return complex(*vectors[len(vectors) // 2].tolist()) / FLOW_UNIT

    def carry(self, frame: int, to: int, xyxy: Floats) -> Floats:
        """(4,) what the flow adds to a box on the way from one frame to another close by."""
        left, top, right, bottom = xyxy.tolist()
        centre, moved, step = complex(left + right, top + bottom) / 2, 0j, 1 if to > frame else -1
        for at in range(frame, to, step):
            moved += self.shift(at, step, centre + moved, right - left, bottom - top)
        return np.array([moved.real, moved.imag] * 2)

    def drift(self, frames: range, path_xy: Floats) -> Floats:
        """(N, 2) how far the camera has moved the background under a path on these frames, since the first."""
        points = path_xy[:: frames.step][:-1]
        steps = self._cameras[min(frames[0], frames[-1]) + 1 - self.span.first :][: len(points)]
        moves = np.einsum("nij,nj->ni", steps[..., :2], points) + steps[..., 2] - points
        return np.vstack([[0, 0], np.cumsum(moves[:: frames.step], axis=0) * frames.step])

    def cells(self, sample: int) -> Cells:
        """The dense boxes of `samples[sample]`."""
        rows = self._cells[sample]
        return Cells(rows[:4].T / np.float32(BOX_UNIT), rows[4] / np.float32(LOGIT_UNIT))

    @cached_property
    def found(self) -> np.ndarray:
        """(S, K) `FOUND` records: each sample's detections, the most confident first, padded with scores of 0."""
        rows = [chunk["found"] for chunk in self._chunks if "found" in chunk]
        most = max((int((part["score"] > 0).sum(axis=1).max()) for part in rows), default=0) or 1
        return np.concatenate([part[:, :most] for part in rows]) if rows else np.zeros((0, 1), FOUND)

    @cached_property
    def _cameras(self) -> Floats:
        return np.concatenate([chunk["cameras"] for chunk in self._chunks])


def _middle(centre: float, side: float, count: int) -> slice:
    """Up to about six flow cells across the middle of a box; at least one, even outside the picture."""
    first = min(max(int((centre - 0.3 * side) / FLOW_CELL), 0), count - 1)
    last = max(int((centre + 0.3 * side) / FLOW_CELL), first)
    return slice(first, last + 1, (last - first) // 6 + 1)
