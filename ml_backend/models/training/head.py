"""Fine-tuning YOLO with a frozen backbone and neck (its body): a second head learns beside the first.

So no old class can be forgotten, and as no gradient flows through the body, two cores train it in minutes.
"""

import io
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ml_backend.models import graphs
from ml_backend.models.device import device
from ml_backend.models.network import Graph, Network, load_network
from ml_backend.models.training.tiles import USUAL_SIDE, Targets, Tiler, targets
from ml_backend.models.weights import Weights
from ml_backend.runtime.pools import WORKERS, thread_pool
from tracks.arrays import Floats
from tracks.errors import PacerError


@dataclass(frozen=True)
class HeadTrainingParams:
    batch: int = 16
    """Tiles of the usual side. Time grows in proportion."""
    new_tiles: int = 4
    """For each step. The body costs more than a step of the head, so its features are reused from a replay buffer."""
    refill_steps: int = 25
    buffer_bytes: float = 200e6
    whole_every: int = 25
    """One in so many pictures for the body is a whole one."""
    learning_rate: float = 2e-3
    """AdamW's, after a warm-up. It then decays linearly to zero."""
    hard_negative_weight: float = 8.0
    """Added to the loss weight of confident background, which is rarer in tiles than in footage. More costs recall."""


_PARAMS = HeadTrainingParams()
_PRIOR, _NEVER = -5.0, -30.0
"""Logits: of a new class before training, and of a class that a head does not give."""

_Tile = tuple[list[Floats], list[Targets]]
"""The body's features and the head's targets, for each level."""


class Head:
    """The second head, which starts as a copy of the first."""

    def __init__(self, weights: Weights, names: Sequence[str]) -> None:
        """`names` are the examples' classes. One that the weights have already is then found by both heads."""
        self._weights, self._graph = weights, graphs.yolo(weights.file(), int8=False)
        self._names, known = names, self._graph.names
        self._device = device().name
        old = self._graph.module.model[-1]
        self._boxes = torch.nn.ModuleList(map(_plain_copy, old.boxes))
        self._classes = torch.nn.ModuleList(map(_plain_copy, old.classes))
        for branch in self._classes:
            branch[-1] = _with_rows(
                branch[-1], [known.index(name) if name in known else None for name in names], _PRIOR
            )
        self._strides = [int(stride) for stride in self._graph.module.stride]

    def fit(self, tiler: Tiler, cache: Path, steps: int, progress: Callable[[float], None]) -> None:
        """A fixed amount of work, whatever the number of examples and however busy the machine."""
        body = load_network(self._body, cache / f"{self._weights.digest}-body")
        random = np.random.default_rng(0)
        torch.set_num_threads(WORKERS)
        # Larger tiles make smaller batches, so that the time stays about the same.
        batch = max(round(_PARAMS.batch * (USUAL_SIDE / tiler.side) ** 2), _PARAMS.batch // _PARAMS.new_tiles)
        fresh = _PARAMS.refill_steps * batch * _PARAMS.new_tiles // _PARAMS.batch
        branches = torch.nn.ModuleList([self._boxes, self._classes]).to(self._device, memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(branches.requires_grad_().parameters(), _PARAMS.learning_rate, (0.9, 0.99))
        buffer: deque[_Tile] = deque()
        for step in range(steps):
            progress(step / steps)
            if step % _PARAMS.refill_steps == 0:
                first = step // _PARAMS.refill_steps * fresh
                workers = thread_pool("training")
                buffer.extend(chain(*workers.map(partial(self._tiles, tiler, body), range(first, first + fresh))))
                while len(buffer) > max(_PARAMS.buffer_bytes / sum(level.nbytes for level in buffer[0][0]), fresh):
                    buffer.popleft()
            optimiser.param_groups[0]["lr"] = _PARAMS.learning_rate * min((step + 1) / 20, 1) * (1 - step / steps)
            loss = self._loss([buffer[row] for row in random.choice(len(buffer), batch, replace=False)])
            if not loss.isfinite():
                raise PacerError(f"training from {self._weights.name} diverged")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(branches.parameters(), 5)
            optimiser.step()
        branches.to("cpu", memory_format=torch.contiguous_format)

    def checkpoint(self, kept: Sequence[int]) -> bytes:
        """A YOLO .pt file with both heads, as twice the levels. The second gives only these of its classes."""
        from ultralytics.nn.modules import Detect

        model = graphs.load_yolo(self._weights.file())
        old, known = self._graph.module.model[-1], self._graph.names
        trained = {self._names[kind]: kind for kind in kept}
        names = [*known, *(name for name in trained if name not in known)]
        old_rows = [*range(len(known)), *[None] * (len(names) - len(known))]
        classes = [*map(_plain_copy, old.classes), *deepcopy(self._classes)]
        for level, branch in enumerate(classes):
            rows = old_rows if level < len(old.classes) else [trained.get(name) for name in names]
            branch[-1] = _with_rows(branch[-1], rows, _NEVER)
        head = Detect(len(names), self._boxes[0][-1].out_channels // 4, ch=[16] * len(classes))
        head.cv2 = torch.nn.ModuleList([*map(_plain_copy, old.boxes), *self._boxes])
        head.cv3 = torch.nn.ModuleList(classes)
        head.f, head.i, head.stride = [*old.f, *old.f], old.i, torch.tensor(self._strides * 2).float()
        model.model[-1], model.names, model.task = head, dict(enumerate(names)), "detect"
        file = io.BytesIO()
        torch.save({"model": model, "train_args": {"imgsz": self._graph.size, "task": "detect"}}, file)
        return file.getvalue()

    def _body(self) -> Graph:
        module = deepcopy(self._graph.module)
        module.model[-1] = _Levels(module.model[-1])
        return replace(self._graph, module=module)

    def _tiles(self, tiler: Tiler, body: Network, number: int) -> list[_Tile]:
        if number % _PARAMS.whole_every:
            picture, marks = tiler.tile(number)
            places = [(np.zeros(2, dtype=int), marks)]
        else:
            picture, places = tiler.whole(number)
        levels = [torch.from_numpy(level[0]).half().permute(1, 2, 0) for level in body(picture[None])]
        tiles = []
        for (left, top), marks in places:
            cuts = [
                level[top // stride : (top + tiler.side) // stride, left // stride : (left + tiler.side) // stride]
                for level, stride in zip(levels, self._strides, strict=True)
            ]
            tiles.append(([cut.contiguous().numpy() for cut in cuts], targets(marks, tiler.side, self._strides)))
        return tiles

    def _loss(self, batch: Sequence[_Tile]) -> Any:
        """Weighted binary cross-entropy of the classes, plus twice the GIoU loss of the boxes."""
        score_loss, box_loss, found, boxed = [], [], 1.0, 1.0
        for level, (boxes, classes) in enumerate(zip(self._boxes, self._classes, strict=True)):
            features = self._stacked([tile[0][level] for tile in batch]).permute(0, 3, 1, 2)
            scores, weights, distances, box_weights = map(
                self._stacked, zip(*(tile[1][level] for tile in batch), strict=True)
            )
            logits = classes(features)
            weights = weights * (
                1 + _PARAMS.hard_negative_weight * logits.detach().sigmoid() * (weights > scores + 0.5)
            )
            score_loss.append(functional.binary_cross_entropy_with_logits(logits, scores, weights, reduction="sum"))
            found += scores.sum()
            # The box branch is the dearer one, and has less to learn.
            rows = box_weights.flatten(1).any(dim=1).nonzero()[: len(batch) // 2, 0]
            if len(rows):
                cells = box_weights[rows] > 0
                predicted, true = (part.permute(0, 2, 3, 1)[cells] for part in (boxes(features[rows]), distances[rows]))
                box_loss.append((_giou_loss(predicted, true) * box_weights[rows][cells]).sum())
                boxed += box_weights[rows].sum()
        return sum(score_loss) / found + 2 * sum(box_loss) / boxed

    def _stacked(self, arrays: Sequence[Floats]) -> Any:
        return torch.from_numpy(np.stack(arrays)).to(self._device).float()


class _Levels(torch.nn.Module):
    """Stands in for the head, and gives its input, the feature pyramid."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.f, self.i = head.f, head.i

    def forward(self, levels: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        return tuple(levels)


def _plain_copy(branch: Any) -> Any:
    """Of a fused branch, which is a chain of convolutions in every generation of YOLO."""
    convolutions = [deepcopy(module) for module in branch.modules() if isinstance(module, torch.nn.Conv2d)]
    activation = next(module.act for module in branch.modules() if hasattr(module, "act"))
    return torch.nn.Sequential(*[layer for each in convolutions for layer in (each, deepcopy(activation))][:-1])


def _with_rows(last: Any, rows: Sequence[int | None], logit: float) -> Any:
    """A last layer that gives these of `last`'s classes, and a fixed logit for each None."""
    layer = torch.nn.Conv2d(last.in_channels, len(rows), 1).requires_grad_(False)
    for place, row in enumerate(rows):
        layer.weight[place], layer.bias[place] = (
            (0, logit) if row is None else (last.weight[row].data, last.bias[row].data)
        )
    return layer


def _giou_loss(outputs: Any, true: Any) -> Any:
    """(N,) one minus the generalised IoU, from (N, 4 x bins) outputs and (N, 4) distances."""
    bins = outputs.shape[1] // 4
    if bins > 1:
        outputs = outputs.view(-1, 4, bins).softmax(dim=2) @ torch.arange(bins).to(outputs)

    def area(sides: Any) -> Any:
        return (sides[:, :2] + sides[:, 2:]).clamp(min=0).prod(dim=1)

    shared, hull = area(torch.minimum(outputs, true)), area(torch.maximum(outputs, true)) + 1e-6
    union = area(outputs) + area(true) - shared + 1e-6
    return 2 - shared / union - union / hull
