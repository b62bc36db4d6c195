"""Reading a run of densely analysed frames."""

from functools import cached_property

import numpy as np

from ml_backend.analysis.chunk import FLOW_CELL, FLOW_UNIT, Chunk, read_cells, read_found, small_size
from ml_backend.models.cells import Cells
from ml_backend.models.detections import Detections
from tracks.arrays import Floats, Ints, Picture
from tracks.track import Span
from tracks.video import Video


class Clip:
    """Frames count from the video's start, and boxes are in pixels of the displayed picture."""

    def __init__(self, video: Video, first: int, chunks: list[Chunk], stride: int) -> None:
        self.video = video
        self._chunks = chunks
        self._pictures = [picture for chunk in chunks for picture in chunk["pictures"]]
        self._flows = [flows for chunk in chunks for flows in chunk["flows"]]
        self._cells = [cells for chunk in chunks for cells in chunk.get("cells", ())]
        self.span = Span(first, first + len(self._pictures) - 1)
        self.scale: Floats = np.array(small_size(video)) / video.size_wh
        """(2,) pixels of a small picture to one of the displayed picture."""
        self.samples: Ints = (np.arange(len(self._cells)) - first // -stride) * stride
        """The frames that the detector saw. None if it has no dense output."""

    def picture(self, frame: int) -> Picture:
        """The small picture."""
        return self._pictures[frame - self.span.first]

    def flow(self, frame: int, step: int, xyxy: Floats) -> Floats:
        """(N, 2) how the points in a box move from this frame to the next (`step` 1) or the one before (-1)."""
        field = self._flows[frame + 1 - self.span.first][0] if step > 0 else self._flows[frame - self.span.first][1]
        left, top, right, bottom = (xyxy * np.tile(self.scale, 2) / FLOW_CELL).astype(int).tolist()
        left, top = min(max(left, 0), field.shape[1] - 1), min(max(top, 0), field.shape[0] - 1)
        return field[top : max(bottom, top) + 1, left : max(right, left) + 1].reshape(-1, 2) / (FLOW_UNIT * self.scale)

    def cells(self, sample: int) -> Cells:
        """The dense boxes of `samples[sample]`."""
        return read_cells(self._cells[sample], self.video.size_wh)

    @cached_property
    def found(self) -> Detections:
        """(S, K) each sample's detections of any class, the most confident first, padded with scores of 0."""
        rows = [chunk["found"] for chunk in self._chunks if "found" in chunk]
        return read_found(np.concatenate(rows) if rows else np.zeros((0, 1, 6), dtype=np.int16), self.video.size_wh)

    @cached_property
    def cameras(self) -> Floats:
        """(N, 2, 3) how the background of the small picture moved since the frame before."""
        return np.concatenate([chunk["cameras"] for chunk in self._chunks])
