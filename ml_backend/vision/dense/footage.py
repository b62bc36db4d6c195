"""A video's dense analysis for assistance, made chunk by chunk and kept in the cache."""

import zlib
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from ml_backend.models.detections import Detector
from ml_backend.models.weights import Weights
from ml_backend.models.yolo import YoloDetector
from ml_backend.runtime.cache import Cache, digest, file_checksum
from ml_backend.runtime.pools import thread_pool
from ml_backend.runtime.settings import Settings
from ml_backend.vision.dense.chunk import Chunk, ChunkMaker, Layout
from ml_backend.vision.dense.clip import Clip
from tracks.errors import PacerError
from tracks.pictures import decode
from tracks.track import Span
from tracks.video import Video

_FORMAT = 3
_CHUNK_FRAMES = 30
BYTES_A_FRAME = 450_000
"""At most."""
CACHE_TOO_SMALL = "the cache cannot hold the analysis of this track's frames: raise PACER_CACHE_GB"


class NotAnalysedError(Exception):
    """Some of these frames are not in the cache. `share` of them, from 0 to 1, are."""

    def __init__(self, span: Span, share: float) -> None:
        super().__init__(span, share)
        self.span, self.share = span, share


class Footage:
    """Holds no state but the cache's files, so it is cheap to make and several threads may use it."""

    def __init__(self, settings: Settings, path: Path, video: Video) -> None:
        self.path, self.video = path, video
        self._cache = Cache(settings)
        self._detector_size = settings.detector_size
        self._layout = Layout.of(video)
        weights = Weights(settings.detector, settings.weights_folder)
        self._name = digest(_FORMAT, file_checksum(path), weights.digest, self._detector_size, self._layout)

    @property
    def reach(self) -> int:
        """The most frames to ask for beyond one end of a track.

        A press reads this far both ways, and has as much again analysed for the next. Were that more than the cache
        holds, each part would evict another before it is used.
        """
        return max(self._cache.limit // BYTES_A_FRAME // 6, _CHUNK_FRAMES)

    def share(self, span: Span) -> float:
        """How much of these frames is analysed, from 0 to 1."""
        return float(np.mean([self._read(number) is not None for number in self._numbers(span)]))

    def analyse(self, span: Span, detector: Detector) -> Generator[Span]:
        """Analyse what is missing of these frames, in order, and yield after each chunk of about half a second's work.

        Close the generator to give way to other work. `detector` is the configured one, never a project's own.
        """
        missing = [number for number in self._numbers(span) if self._read(number) is None]
        runs = np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1) if missing else []
        dense = detector if isinstance(detector, YoloDetector) else None
        maker = ChunkMaker(self.video, self._layout, dense, self._detector_size or detector.size, thread_pool("dense"))
        for run in runs:
            first, last = self._frames(run[0]).first, self._frames(run[-1]).last
            with closing(decode(self.path, self.video, np.arange(max(first - 1, 0), last + 1))) as frames:
                before = next(frames).picture(self._layout.overview_wh) if first else None
                for number in run:
                    done = self._frames(number)
                    chunk, before = maker.make(islice(frames, done.last - done.first + 1), before)
                    with self._cache.writing(self._file(number)) as file:
                        np.save(file, _record(chunk))
                    yield done

    def clip(self, needed: Span, wished: Span | None = None) -> Clip:
        """The needed frames, and as many of the wished ones around them as are analysed."""
        numbers = self._numbers(needed)
        chunks = {number: chunk for number in numbers if (chunk := self._read(number))}
        if len(chunks) < len(numbers):
            largest = max((sum(array.nbytes for array in chunk.values()) for chunk in chunks.values()), default=0)
            if largest * len(numbers) > self._cache.limit:
                raise PacerError(CACHE_TOO_SMALL)
            raise NotAnalysedError(needed, len(chunks) / len(numbers))
        extra = self._numbers(wished or needed)
        for side in (range(numbers[0] - 1, extra[0] - 1, -1), range(numbers[-1] + 1, extra[-1] + 1)):
            for number in side:
                if (chunk := self._read(number)) is None:
                    break
                chunks[number] = chunk
        return Clip(self.video, self._layout, min(chunks) * _CHUNK_FRAMES, [chunks[n] for n in sorted(chunks)])

    def _numbers(self, span: Span) -> range:
        first, last = (min(max(frame, 0), self.video.frame_count - 1) // _CHUNK_FRAMES for frame in span)
        return range(first, last + 1)

    def _frames(self, number: int) -> Span:
        return Span(int(number) * _CHUNK_FRAMES, min((int(number) + 1) * _CHUNK_FRAMES, self.video.frame_count) - 1)

    def _file(self, number: int) -> str:
        return f"{self._name}-{number}.npy"

    def _read(self, number: int) -> Chunk | None:
        """None if the file is missing or damaged."""
        try:
            if not (path := self._cache.find(self._file(number))):
                return None
            file = path.stat()
            chunk, check = _mapped(path, file.st_ino, file.st_size)
            return chunk if check == _check(chunk) else None
        except (OSError, ValueError, EOFError, LookupError):
            return None


def _check(chunk: Chunk) -> int:
    """A checksum of the fractions, which could hold NaN, and of a sample of the rest: all would take 10 ms a chunk."""
    check = 0
    for array in chunk.values():
        flat = array.reshape(-1)
        check = zlib.crc32((flat[:: len(flat) // 31 + 1] if flat.dtype.kind in "iu" else flat).tobytes(), check)
    return check


def _record(chunk: Chunk) -> np.ndarray:
    layout = [(name, array.dtype, array.shape) for name, array in chunk.items()]
    return np.array([(_check(chunk), *chunk.values())], dtype=[("check", "i8"), *layout])


@lru_cache(maxsize=32)
def _mapped(path: Path, inode: int, size: int) -> tuple[Chunk, int]:
    record = np.asarray(np.load(path, mmap_mode="r"))
    return {name: record[name][0] for name in (record.dtype.names or ())[1:]}, int(record["check"][0])
