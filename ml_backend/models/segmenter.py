"""SAM 2.1, for promptable video object segmentation. It takes seconds a picture on a CPU, so it runs on request."""

import threading
from collections.abc import Generator, Iterable
from functools import cache
from typing import Any

import cv2
import numpy as np

from ml_backend.models.device import device
from tracks.arrays import Floats, Picture
from tracks.errors import PacerError

SEGMENTER = "facebook/sam2.1-hiera-tiny"

_one_at_a_time = threading.Lock()


def follow(pictures: Iterable[Picture], prompt: Floats) -> Generator[Floats | None]:
    """The object's xyxy box in each picture, or None where it is not seen.

    The prompt is an xy point or an xyxy box in the first picture. Close the generator to let others have the model.
    """
    import torch

    with _one_at_a_time:
        model, processor = _load()
        session = processor.init_video_session(inference_device=model.device, dtype=model.dtype)
        for index, picture in enumerate(pictures):
            size = picture.shape[:2]
            if index == 0:
                given = prompt.tolist()
                point = {"input_points": [[[given]]], "input_labels": [[[1]]]}
                hint = point if len(given) == 2 else {"input_boxes": [[given]]}
                processor.add_inputs_to_inference_session(session, 0, 1, original_size=size, **hint)
            pixels = processor(torch.tensor(picture).permute(2, 0, 1), return_tensors="pt").pixel_values
            with torch.inference_mode():
                found = model(inference_session=session, frame=pixels[0].to(model.device, model.dtype))
            mask = processor.post_process_masks([found.pred_masks], [size])[0][0, 0].cpu().numpy()
            yield _box_of(mask)


def _box_of(mask: np.ndarray) -> Floats | None:
    """Around the mask's connected components, without those under a twentieth of the largest."""
    count, _, parts, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if count < 2:
        return None
    parts = parts[1:][parts[1:, 4] >= 0.05 * parts[1:, 4].max()]
    return np.concatenate([parts[:, :2].min(axis=0), (parts[:, :2] + parts[:, 2:4]).max(axis=0)]).astype(float)


@cache
def _load() -> tuple[Any, Any]:
    from transformers import Sam2VideoModel, Sam2VideoProcessor

    from ml_backend.models.hub import pretrained

    try:
        model, processor = pretrained(Sam2VideoModel, SEGMENTER), Sam2VideoProcessor.from_pretrained(SEGMENTER)
    except Exception as error:  # Downloads fail in ways that no library lists.
        cause = str(error).strip().partition("\n")[0][:160]
        raise PacerError(f"{SEGMENTER} cannot be loaded from Hugging Face ({cause})") from error
    return model.to(device().name), processor
