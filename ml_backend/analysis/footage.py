"""A video's dense analysis for assistance, made chunk by chunk and kept in the cache."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from ml_backend.analysis.chunk import Chunk, ChunkMaker, small_size
from ml_backend.analysis.clip import Clip
from ml_backend.models.detections import Detector
from ml_backend.models.network import WORKERS
from ml_backend.models.weights import Weights
from ml_backend.models.yolo import YoloDetector
from ml_backend.settings import Settings
from ml_backend.store.cache import Cache, digest
from tracks.pictures import decode
from tracks.track import Span
from tracks.video import Video

_FORMAT = 1
_CHUNK_FRAMES = 30
_DETECTIONS_PER_SECOND = 10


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
        self._detector_size = settings.detector_size or 640
        self._stride = min(max(round(video.fps / _DETECTIONS_PER_SECOND), 1), 6)
        weights = Weights(settings.detector, settings.home / "models")
        file = path.stat()
        self._name = digest(_FORMAT, str(path), file.st_size, file.st_ino, weights.digest, self._detector_size)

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
        with ThreadPoolExecutor(WORKERS) as pool:
            maker = ChunkMaker(self.video, dense, self._detector_size or detector.size, pool)
            for run in runs:
                first, last = self._frames(run[0]).first, self._frames(run[-1]).last
                with closing(decode(self.path, self.video, np.arange(max(first - 1, 0), last + 1))) as frames:
                    before = next(frames).picture(small_size(self.video)) if first else None
                    for number in run:
                        done = self._frames(number)
                        record = maker.make(islice(frames, done.last - done.first + 1), before, self._stride)
                        before = record["pictures"][0, -1]
                        with self._cache.writing(self._file(number)) as file:
                            np.save(file, record)
                        yield done

    def clip(self, needed: Span, wished: Span | None = None) -> Clip:
        """The needed frames, and as many of the wished ones around them as are analysed."""
        numbers = self._numbers(needed)
        chunks = {number: chunk for number in numbers if (chunk := self._read(number))}
        if len(chunks) < len(numbers):
            raise NotAnalysedError(needed, len(chunks) / len(numbers))
        extra = self._numbers(wished or needed)
        for side in (range(numbers[0] - 1, extra[0] - 1, -1), range(numbers[-1] + 1, extra[-1] + 1)):
            for number in side:
                if (chunk := self._read(number)) is None:
                    break
                chunks[number] = chunk
        return Clip(
            self.video, min(chunks) * _CHUNK_FRAMES, [chunks[number] for number in sorted(chunks)], self._stride
        )

    def _numbers(self, span: Span) -> range:
        first, last = (min(max(frame, 0), self.video.frame_count - 1) // _CHUNK_FRAMES for frame in span)
        return range(first, last + 1)

    def _frames(self, number: int) -> Span:
        return Span(int(number) * _CHUNK_FRAMES, min((int(number) + 1) * _CHUNK_FRAMES, self.video.frame_count) - 1)

    def _file(self, number: int) -> str:
        return f"{self._name}-{number}.npy"

    def _read(self, number: int) -> Chunk | None:
        try:
            path = self._cache.find(self._file(number))
            return _mapped(path, path.stat().st_ino, path.stat().st_size) if path else None
        except (OSError, ValueError, EOFError):
            return None


@lru_cache(maxsize=32)
def _mapped(path: Path, inode: int, size: int) -> Chunk:
    record = np.asarray(np.load(path, mmap_mode="r"))
    return {name: record[name][0] for name in record.dtype.names or ()}
