"""A pre-labeller without models, whose pace a test controls."""

import threading
from types import SimpleNamespace

from label_configs.classes import match_classes
from ml_backend.models.registry import ModelRegistry
from tracks.video import probe

VERSION = "pacer-fake-1"


class FakeModels:
    check_labels = ModelRegistry.check_labels

    def load(self):
        pass

    def detector(self):
        """No YOLO, so assistance has only the flow."""
        return SimpleNamespace(size=320)

    def match(self, roles, live=None):
        return match_classes(roles.labels, ["person", "car"])


class FakePrelabeller:
    """A video with `slow` in its name goes on until `release` is set. `meanwhile` is called in it, and ends it."""

    def __init__(self, meanwhile=None):
        self.meanwhile = meanwhile
        self.models = FakeModels()
        self.release = threading.Event()
        self.started = []
        self.finished = []
        self.steps = 0

    def version(self, roles, live=None):
        return f"pacer-{live.models[0].name}" if live and live.models else VERSION

    def predict(self, path, roles, rate, progress=None, live=None):
        self.started.append(path.name)
        frames = round(probe(path, whole=True).duration * rate) if roles.is_video else 1
        while "slow" in path.name and not self.release.wait(0.01):
            progress(0.5)
            self.steps += 1
            if self.meanwhile:
                self.meanwhile()
                self.meanwhile = None
                self.release.set()
        progress(1.0)
        self.finished.append(path.name)
        box = {"frame": 1, "enabled": True, "x": 10, "y": 10, "width": 20, "height": 20, "rotation": 0}
        value = {"labels": ["Person"], "framesCount": frames, "sequence": [box]}
        region = {"id": "p1", "from_name": roles.box, "to_name": roles.media, "type": roles.box_type, "value": value}
        return {"result": [region], "score": 0.5, "model_version": self.version(roles, live)}


def frames_of(prediction):
    return prediction["result"][0]["value"]["framesCount"]
