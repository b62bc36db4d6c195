"""A network of one layer, which is converted in a moment."""

import numpy as np

from ml_backend.models.network import Graph, OpenVinoNetwork

PICTURES = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), dtype=np.uint8)


class SmallModel:
    def __init__(self, folder):
        self.folder, self.builds = folder, 0

    def run(self):
        """Load it as a new process would, and give all that it says."""
        network = OpenVinoNetwork(self._build, self.folder)
        return network.names, network(PICTURES)[0].tobytes()

    def _build(self):
        import torch

        torch.manual_seed(0)
        self.builds += 1
        return Graph(torch.nn.Conv2d(3, 256, 5), (32, 32), ("person",))
