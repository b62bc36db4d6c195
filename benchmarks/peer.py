"""What Label Studio's official YOLO backend does with a video: ultralytics' BoT-SORT on every frame."""

import tempfile
from pathlib import Path

import numpy as np
import yaml

import ml_backend.models  # noqa: F401  Turns off ultralytics' telemetry before it is imported.


class Peer:
    def __init__(self, weights, official=True):
        """With `official` off, ultralytics' own default tracker and settings run instead."""
        from ultralytics import YOLO
        from ultralytics.utils import ROOT

        self._model = YOLO(weights)
        self._options = {}
        if official:
            settings = yaml.safe_load((ROOT / "cfg/trackers/botsort.yaml").read_text())
            self._folder = tempfile.TemporaryDirectory()
            tracker = Path(self._folder.name) / "botsort.yaml"
            tracker.write_text(yaml.safe_dump({**settings, "track_high_thresh": 0.5, "new_track_thresh": 0.6}))
            self._options = {"conf": 0.25, "iou": 0.7, "tracker": str(tracker)}

    def track(self, video):
        """The people, as rows of a MOT results file."""
        rows = []
        for frame, result in enumerate(self._model.track(video, stream=True, verbose=False, **self._options), 1):
            if result.boxes.is_track:
                for left, top, right, bottom, number, score, kind in result.boxes.data.tolist():
                    if result.names[int(kind)] == "person":
                        rows.append([frame, number, left + 1, top + 1, right - left, bottom - top, score, -1, -1, -1])
        return np.array(rows).reshape(-1, 10)
