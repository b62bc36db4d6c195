"""An editor without a browser: it holds regions, sends the editor's own requests and applies answers as that does."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import requests

from label_configs.roles import shipped_config
from tests.command import eventually


def key(frame, xywh, enabled=True, **more):
    return dict(zip(("x", "y", "width", "height"), map(float, xywh), strict=True), frame=frame, enabled=enabled) | more


def box_on(sequence, frame):
    """As the editor draws it, or None."""
    before = [each for each in sequence if each["frame"] <= frame]
    if not before or not (before[-1]["enabled"] or before[-1]["frame"] == frame):
        return None
    frames = [each["frame"] for each in sequence]
    return np.array(
        [np.interp(frame, frames, [each[side] for each in sequence]) for side in ("x", "y", "width", "height")]
    )


class Desk:
    """Frames are the editor's, from 1. Boxes are in percent."""

    def __init__(self, url, name, fps=30, config=None, frames=60, task=1, project=1):
        self.url, self.config, self.frames = url, config or shipped_config("video"), frames
        data = dict.fromkeys(("video", "image"), f"/data/local-files/?d={name}") | {"fps": fps}
        self.task = {"id": task, "data": data, "annotations": [], "predictions": [], "drafts": []}
        self.project, self.results, self.answer, self.status = f"{project}.1", [], [], None

    def request(self, context):
        return {
            "tasks": [self.task],
            "project": self.project,
            "label_config": self.config,
            "params": {"context": context},
        }

    def predict(self, context):
        reply = requests.post(f"{self.url}/predict", json=self.request(context), timeout=120)
        assert reply.ok, reply.text
        assert "errors" not in reply.json(), reply.text
        return reply.json()["results"]

    def open(self):
        """With pre-labels."""
        (prediction,) = self.predict(None)
        self.task["predictions"] = [prediction]
        self.results = json.loads(json.dumps(prediction["result"]))
        return prediction

    def draw(self, region, *keys, label="Person", who=None):
        value = {"framesCount": self.frames, "sequence": list(keys), "labels": [label]}
        self.results.append(self._result(region, "box", "videorectangle", value))
        if who:
            self.results.append(self._result(region, "who", "textarea", {"text": [who]}))

    def move(self, region, frame, xywh):
        """A new keyframe inherits all else from the next one."""
        sequence = self.sequence(region)
        after = next((each for each in sequence if each["frame"] >= frame), {})
        before = next((each for each in reversed(sequence) if each["frame"] <= frame), {"enabled": True})
        others = [each for each in sequence if each["frame"] != frame]
        moved = after | key(frame, xywh, before["enabled"])
        sequence[:] = sorted([*others, moved], key=lambda each: each["frame"])
        return moved

    def add_keyframe(self, region, frame, xywh):
        """Where the box is hidden: Toggle Keypoint, and a drag. It inherits `enabled` from the keyframe before it."""
        sequence = self.sequence(region)
        nearest = next((each for each in reversed(sequence) if each["frame"] < frame), sequence[0])
        sequence.append(added := key(frame, xywh, nearest["enabled"]))
        sequence.sort(key=lambda each: each["frame"])
        return added

    def extend(self, region, drawn):
        """Put a keyframe anywhere, and turn interpolation on before it. A later keyframe keeps its own on too."""
        sequence = self.sequence(region)
        before = [each for each in sequence if each["frame"] < drawn["frame"]]
        after = [each for each in sequence if each["frame"] > drawn["frame"]]
        before[-1:] = [each | {"enabled": True} for each in before[-1:]]
        sequence[:] = [*before, drawn | {"enabled": drawn["enabled"] or bool(after)}, *after]

    def press_once(self, region, command=None):
        label = self.of(region)["value"].get("labels")
        alike = {
            each["id"] for each in self.results if each["from_name"] == "box" and each["value"].get("labels") == label
        }
        context = [each for each in self.results if each["id"] in alike]
        if command is not None:
            context.append(self._result(region, "cmd", "textarea", {"text": [command]}))
        answer = [result for reply in self.predict({"result": context}) for result in reply["result"]]
        self.answer = [each for each in answer if each["from_name"] != "status"]
        self.status = next((each["value"]["text"][0] for each in answer if each["from_name"] == "status"), None)
        self.results = [each for each in self.results if each["id"] not in self.answered()] + self.answer
        return self.status

    def press(self, region, command=None):
        eventually(lambda: not self.press_once(region, command).startswith("Analysing"), 300)
        return self.status

    def answered(self):
        return {each["id"] for each in self.answer}

    def of(self, region, tag="box"):
        return next((each for each in self.results if (each["id"], each["from_name"]) == (region, tag)), None)

    def sequence(self, region):
        return self.of(region)["value"]["sequence"]

    def who(self, region):
        return self.of(region, "who")["value"]["text"][0]

    def marks(self, region):
        return [each["start"] for each in self.of(f"check-{region}", "span")["value"]["ranges"]]

    def box(self, region, frame):
        return box_on(self.sequence(region), frame)

    def shown(self, region):
        return [frame for frame in range(1, self.frames + 1) if self.box(region, frame) is not None]

    def save_draft(self, seconds_ago=60):
        saved = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat()
        self.task["drafts"] = [{"result": json.loads(json.dumps(self.results)), "updated_at": saved}]

    def _result(self, region, tag, kind, value):
        return {"id": region, "from_name": tag, "to_name": "video", "type": kind, "value": value}


class EditorDesk(Desk):
    """Also keeps each region's origin as the editor does, and a command in its field until an answer clears it."""

    def touch(self, region):
        """As a label key or an entry in a field does."""
        if self.of(region).get("origin") == "prediction":
            self.of(region)["origin"] = "prediction-changed"

    def type(self, region, text, tag="cmd"):
        self.touch(region)
        if not self.of(region, tag):
            self.results.append(self._result(region, tag, "textarea", {"text": []}))
        self.of(region, tag)["value"]["text"].append(text)

    def press_once(self, region, command=None):
        self._before = json.dumps(self.results)
        self.touch(region)
        if command:
            self.type(region, command)
        for each in self.results:
            each["origin"] = (self.of(each["id"]) or {}).get("origin", "manual")
        return super().press_once(region)

    def undo(self):
        self.results = json.loads(self._before)
