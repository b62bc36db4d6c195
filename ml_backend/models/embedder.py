"""Describing how a target looks."""

from dataclasses import dataclass

import cv2
import numpy as np

from ml_backend.models.network import Network
from tracks.arrays import Floats, Picture
from tracks.stills import cut

OSNET_CROP_WH = (128, 256)
HUB_CROP_WH = (70, 126)
"""Whole patches of DINOv2. Its usual 224 x 224 costs six times as much."""


@dataclass(frozen=True)
class Embedder:
    network: Network
    crop_wh: tuple[int, int]

    def embed(self, picture: Picture, xyxy: Floats) -> Floats:
        """(N, D) unit vectors for one or more boxes in the picture."""
        crops = [cv2.resize(cut(picture, box), self.crop_wh) for box in xyxy]
        (vectors,) = self.network(np.stack(crops))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
