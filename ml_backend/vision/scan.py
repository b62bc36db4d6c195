"""The detection pass over a video. This thread decodes and measures the camera while workers run the networks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ml_backend.models.detections import Detections, Detector, Query
from ml_backend.models.network import Embedder
from ml_backend.runtime.pools import WORKERS, thread_pool
from ml_backend.vision.analysis import Analysis
from ml_backend.vision.camera import STILL, CameraMotion
from tracks.arrays import Bools, Floats, Ints, Picture
from tracks.boxes import areas, intersections, iou
from tracks.pictures import decode
from tracks.video import Video

Progress = Callable[[float], None]
"""Called often with the share done, from 0 to 1. It may block to pause the job, or raise to abandon it."""


@dataclass(frozen=True)
class Scanner:
    detector: Detector
    embedder: Embedder
    query: Query
    fps: float
    """Samples a second, roughly."""

    def scan(self, path: Path, video: Video, progress: Progress) -> Analysis:
        # Twice the detector's size keeps detail for the crops; more would only cost time.
        size_wh = video.shrunk_wh(2 * self.query.size)
        to_displayed = np.tile(np.array(video.size_wh) / size_wh, 2)
        pictures = ((frame.index, frame.picture(size_wh)) for frame in decode(path, video, self._frames(video)))

        frames: list[int] = []
        steps: list[Floats | None] = []
        found: list[Detections] = []
        chosen, embeddings = [], []
        sampler, camera = CropSampler(), CameraMotion(video.size_wh)
        pool = thread_pool("scan")
        for frame, picture, detections in self._detected(pictures, pool):
            progress((frame + 1) / video.frame_count)
            chosen.append(sampler.choose(detections, video.times[frame] - video.times[frames[-1] if frames else 0]))
            if chosen[-1].any():
                embeddings.append(pool.submit(self._embed, picture, detections.xyxy[chosen[-1]]))
            frames.append(frame)
            found.append(replace(detections, xyxy=detections.xyxy * to_displayed))
            steps.append(camera.step(picture, found[-1].xyxy[detections.scores > 0.25]))
        return Analysis(
            video=video,
            frames=np.array(frames),
            camera_steps=np.array([STILL if step is None else step for step in steps]),
            cuts=np.array([step is None for step in steps]),
            detections=Detections.joined(found),
            samples=np.repeat(np.arange(len(found)), [len(detections) for detections in found]),
            embedded=np.flatnonzero(np.concatenate(chosen)),
            embeddings=np.concatenate([job.result() for job in embeddings] or [np.empty((0, 1))]),
        )

    def _frames(self, video: Video) -> Ints:
        """At a whole stride, since uneven steps would look like uneven motion."""
        stride = max(int(video.fps / self.fps + 0.25), 1)
        return np.union1d(video.sample(video.fps / stride), [video.frame_count - 1])

    def _embed(self, picture: Picture, xyxy: Floats) -> Floats:
        return self.embedder.embed(picture, xyxy).astype(np.float16)

    def _detected(
        self, pictures: Iterable[tuple[int, Picture]], pool: Executor
    ) -> Iterator[tuple[int, Picture, Detections]]:
        """In order, reading just far enough ahead to keep the workers busy."""
        pictures = iter(pictures)
        ahead = WORKERS + 2 if self.detector.batch == 1 else 2
        pending: deque[tuple[list[tuple[int, Picture]], Future[list[Detections]]]] = deque()
        while True:
            while len(pending) < ahead and (batch := list(islice(pictures, self.detector.batch))):
                pending.append((batch, pool.submit(self.detector.detect, [item[1] for item in batch], self.query)))
            if not pending:
                return
            batch, job = pending.popleft()
            for (frame, picture), detections in zip(batch, job.result(), strict=True):
                yield frame, picture, detections


@dataclass(frozen=True)
class CropParams:
    min_score: float = 0.3
    max_occlusion: float = 0.8
    refresh_seconds: float = 0.5
    """Between two crops of one target. More leaves short tracklets without an embedding."""
    per_second: int = 30
    """The budget. A crop costs about a fifteenth of a detector call."""


def occlusion_ratios(found: Detections) -> Floats:
    """For each detection, the largest share of it that lies under a more confident one."""
    shared = intersections(found.xyxy[:, None], found.xyxy[None]) * (found.scores[:, None] < found.scores[None])
    return shared.max(axis=1, initial=0) / np.maximum(areas(found.xyxy), 1e-9)


class CropSampler:
    """Picks the detections to embed, under a token bucket: those in clear view that have waited longest."""

    def __init__(self, params: CropParams = CropParams()) -> None:
        self._params = params
        self._xyxy: Floats = np.empty((0, 4))
        self._waited: Floats = np.empty(0)
        self._tokens = params.per_second / 2

    def choose(self, found: Detections, seconds_since_last: float) -> Bools:
        params = self._params
        waited = np.full(len(found), 2.0 * params.refresh_seconds)
        if len(self._xyxy):
            overlaps = iou(found.xyxy[:, None], self._xyxy[None])
            followed = overlaps.max(axis=1) > 0.3
            waited[followed] = self._waited[overlaps.argmax(axis=1)[followed]] + seconds_since_last
        clear = (found.scores >= params.min_score) & (occlusion_ratios(found) <= params.max_occlusion)
        due = clear & (waited >= params.refresh_seconds * 0.9)
        self._tokens = min(self._tokens + params.per_second * seconds_since_last, params.per_second)
        rows = np.argsort(-(due * waited * found.scores), kind="stable")[: min(due.sum(), int(self._tokens))]
        self._tokens -= len(rows)
        waited[rows] = 0
        self._xyxy, self._waited = found.xyxy, waited
        return np.isin(np.arange(len(found)), rows)
