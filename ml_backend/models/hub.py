"""Models from Hugging Face, through transformers."""

from typing import Any

import numpy as np
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging

from ml_backend.models.detections import Detections, Query, weighted_nms
from ml_backend.models.device import MixedPrecision, device
from tracks.arrays import Picture

logging.set_verbosity_error()
logging.disable_progress_bar()


def pretrained(kind: Any, name: str) -> Any:
    """The model with all its weights: transformers would fill missing ones with random numbers."""
    model, report = kind.from_pretrained(name, output_loading_info=True)
    if missing := [key for key in report["missing_keys"] if "num_batches_tracked" not in key]:
        raise ValueError(f"it has no weights for {min(missing)}")
    return model.eval()


class HubDetector:
    """Any object-detection model of transformers. It runs in torch, many times slower than YOLO on a CPU."""

    size = 640

    def __init__(self, name: str) -> None:
        self._device, self._precision = device().name, MixedPrecision(device().name, device().half)
        self.batch = 1 if self._device == "cpu" else 8
        self._model = pretrained(AutoModelForObjectDetection, name).to(self._device).float()
        self._processor = AutoImageProcessor.from_pretrained(name)
        labels = self._model.config.id2label
        self.names = tuple(labels.get(index, "") for index in range(max(labels) + 1))

    def detect(self, pictures: list[Picture], query: Query) -> list[Detections]:
        # Models that take any shape would enlarge the picture to about 1,333 pixels, at four times the cost.
        resizable = self._processor.size.get("longest_edge")
        size = {"size": {"shortest_edge": query.size, "longest_edge": query.size}} if resizable else {}
        inputs = self._processor(images=pictures, return_tensors="pt", input_data_format="channels_last", **size)
        outputs = self._precision.run(
            lambda: self._model(**inputs.to(self._device)), lambda output: (output.logits, output.pred_boxes)
        )
        shapes = [picture.shape[:2] for picture in pictures]
        found = []
        for result in self._processor.post_process_object_detection(outputs, query.confidence, shapes):
            xyxy, scores = (result[key].float().cpu().numpy() for key in ("boxes", "scores"))
            classes = result["labels"].cpu().numpy()
            found.append(
                weighted_nms(Detections(xyxy, scores, classes)[np.isin(classes, query.classes)], query.overlap)
            )
        return found
