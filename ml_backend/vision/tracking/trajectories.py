"""From a target's detections to its path, helped by the weak boxes that linking left over."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import pairs_within
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, centres, intersections, iou, sizes

_UNSEEN_EDGE = 0.15
"""The weight of an edge on the picture's border or against a nearer target."""
_SAME_PLACE = 0.5
"""The IoU at which a weak box is taken as the target."""
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class Path:
    rows: Ints
    """The target's detections."""
    samples: Ints
    """Every sample from its first detection to its last."""
    xyxy: Floats
    """Its box on each, in the scene."""


class PathFinder:
    def __init__(self, scene: Scene, chains: list[Ints]) -> None:
        self._scene = scene
        self._chains = chains
        used = np.concatenate(chains)
        self._free = ~np.isin(np.arange(len(scene.times)), used)
        unseen = scene.clipped | _against_nearer(scene, used)
        self._weights = (scene.scores / (1 + 2 * scene.hidden))[:, None] * np.where(unseen, _UNSEEN_EDGE, 1)

    def path(self, rows: Ints) -> Path:
        scene, seen = self._scene, self._scene.samples[rows]
        samples = np.arange(seen[0], seen[-1] + 1)
        xyxy = smooth(scene.camera.times[samples], seen - seen[0], scene.xyxy[rows], self._weights[rows])
        return Path(rows, samples, xyxy)

    def grown(self) -> list[Ints]:
        """The chains with the weak boxes that lie in their gaps or continue them."""
        paths = [self.path(rows) for rows in self._chains]
        claims = np.zeros(len(self._free))
        samples, xyxy = _end_to_end(paths)
        for i, j in pairs_within(self._scene.samples * 1.0, samples, 0, 0):
            np.maximum.at(claims, i, iou(self._scene.xyxy[i], xyxy[j]))
        return [np.sort([*path.rows, *self._weak_boxes(path, claims)]) for path in paths]

    def _weak_boxes(self, path: Path, claims: Floats) -> list[int]:
        scene = self._scene
        missed = ~np.isin(path.samples, scene.samples[path.rows])
        taken = [self._take(*place, claims) for place in zip(path.samples[missed], path.xyxy[missed], strict=True)]
        found = [row for row in taken if row is not None]
        for direction in (-1, 1):
            sample, recent = path.samples[::direction][-1], path.xyxy[::direction][-4:]
            box, stride = recent[-1], np.tile(centres(recent[-1]) - centres(recent[0]), 2) / max(len(recent) - 1, 1)
            while 0 <= (sample := sample + direction) < len(scene.camera.times):
                row = self._take(sample, box + stride, claims)
                if row is None or scene.shots[row] != scene.shots[path.rows[0]]:
                    break
                found.append(row)
                box = (box + stride + scene.xyxy[row]) / 2
        return found

    def _take(self, sample: int, xyxy: Floats, claims: Floats) -> int | None:
        """The free detection at this place, unless it fits another path better."""
        rows = np.arange(*np.searchsorted(self._scene.samples, [sample, sample + 1]))
        overlaps = iou(self._scene.xyxy[rows], xyxy)
        overlaps *= self._free[rows] & (overlaps >= np.maximum(claims[rows] - 1e-6, _SAME_PLACE))
        if not overlaps.any():
            return None
        self._free[rows[overlaps.argmax()]] = False
        return int(rows[overlaps.argmax()])


def doubles(paths: list[Path]) -> Bools:
    """Which paths are a second box on a target that a better seen path already follows."""
    owner = np.repeat(np.arange(len(paths)), [len(path.samples) for path in paths])
    samples, xyxy = _end_to_end(paths)
    seen = np.array([len(path.rows) for path in paths])[owner]
    covered = np.zeros(len(owner))
    for i, j in pairs_within(samples, samples, 0, 0):
        covered[i[(seen[j] > seen[i]) & (iou(xyxy[i], xyxy[j]) > _SAME_PLACE)]] = 1
    return np.bincount(owner, covered) > _MOSTLY * np.bincount(owner)


def _end_to_end(paths: list[Path]) -> tuple[Floats, Floats]:
    return np.concatenate([path.samples for path in paths]) * 1.0, np.concatenate([path.xyxy for path in paths])


def _against_nearer(scene: Scene, targets: Ints) -> Bools:
    """(N, 4) which edges of each detection run inside the box of a target that stands nearer, lower in the picture."""
    covered = np.zeros((len(scene.times), 4), dtype=bool)
    for i, j in pairs_within(scene.times, scene.times[targets], 0, 0):
        nearer = scene.xyxy[targets[j], 3] > scene.xyxy[i, 3]
        i, box, front = i[nearer], scene.xyxy[i[nearer]], scene.xyxy[targets[j[nearer]]]
        for edge in range(4):
            strip = box.copy()
            strip[:, edge % 2 :: 2] = box[:, [edge]] + sizes(box)[:, [edge % 2]] * [-0.1, 0.1]
            covered[i[intersections(strip, front) > areas(strip) / 2], edge] = True
    return covered


_PLACE_SECONDS = 0.2
_SIZE_SECONDS = (0.8, 0.4)
"""Of width and height. A walker's width swings with each step, and people who draw boxes do not follow that."""
_INWARD, _OUTWARD = 0.1, 0.07
"""An edge that is off by this share of the height, or twice this of the width, counts half."""
_SHARP_TURN = 1.5
"""Acceleration, in box lengths per second squared, beyond which the path may bend freely."""
_ROUNDS = 5
_STRETCHES = (1, 15)
_ASTRAY, _MOST_ASTRAY = 0.15, 0.1
"""A path is too stiff if it misses over this share of the boxes' centres by so much of their length."""


def smooth(times: Floats, seen: Ints, xyxy: Floats, weights: Floats) -> Floats:
    """(T, 4) boxes at all the `times`, from boxes at the indices `seen` with a weight from 0 to 1 for each edge.

    An edge of little weight follows from the opposite edge and the size before and after.
    """
    if len(times) == 1:
        return xyxy.copy()
    length = np.interp(times, times[seen], sizes(xyxy).max(axis=1))
    # A target that is shaken about leaves its steady path behind. With time stretched, the path is far more supple.
    for stretch in _STRETCHES:
        axes = [_smooth_axis(times * stretch, seen, xyxy[:, a::2].T, weights[:, a::2].T, a, length) for a in (0, 1)]
        path = np.stack(axes, axis=-1).reshape(-1, 4)
        off = np.linalg.norm(centres(path[seen]) - centres(xyxy), axis=1) > _ASTRAY * length[seen]
        if np.average(off, weights=weights.min(axis=1)) <= _MOST_ASTRAY:
            break
    return path


def _smooth_axis(times: Floats, seen: Ints, edges: Floats, weights: Floats, axis: int, length: Floats) -> Floats:
    """(T, 2) low and high edges, by reweighted least squares. The unknowns alternate: centre, half size, centre..."""
    gaps = np.diff(times)
    slope = np.stack([-1 / gaps, 1 / gaps])
    bend = np.stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]]) * 2 / (gaps[:-1] + gaps[1:])
    steady = np.zeros((5, 2 * len(times)))
    _penalise(steady[:, 0::2], slope, 1e-4)
    _penalise(steady[:, 1::2], slope, (_SIZE_SECONDS[axis] / 2) ** 2)
    _penalise(steady[:, 1::2], bend, (_SIZE_SECONDS[axis] / 2) ** 4)

    trust, stiffness = weights, np.full(len(times) - 2, 0.05)
    for _ in range(_ROUNDS):
        band, pull = steady.copy(), np.zeros(2 * len(times))
        _penalise(band[:, 0::2], bend, _PLACE_SECONDS**4 * stiffness)
        for offset, sides in enumerate(([1, 1], [-1, 1])):
            band[0, 2 * seen + offset] += trust.sum(axis=0)
            pull[2 * seen + offset] = sides @ (trust * edges)
        band[1, 2 * seen] += trust[1] - trust[0]
        centre, half = solveh_banded(band[: len(pull)], pull, lower=True).reshape(-1, 2).T
        half = np.maximum(half, 0.5)
        path = np.stack([centre - half, centre + half])

        inward = (edges - path[:, seen]) * [[1], [-1]] / (2 * half[seen]) / (2 - axis)
        trust = weights / (1 + (inward / np.where(inward > 0, _INWARD, _OUTWARD)) ** 2)
        acceleration = (bend * [centre[:-2], centre[1:-1], centre[2:]]).sum(axis=0) / length[1:-1]
        stiffness = 1 / (1 + (acceleration / _SHARP_TURN) ** 2)
    return path.T


def _penalise(band: Floats, stencil: Floats, weight: Floats | float) -> None:
    """Add the squares of a finite difference to one unknown's columns of the banded normal matrix."""
    taps, count = stencil.shape
    for a in range(taps):
        for b in range(a, taps):
            band[2 * (b - a), a : a + count] += weight * stencil[a] * stencil[b]
