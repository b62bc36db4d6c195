"""From a tracklet to a smooth trajectory, helped by the low-score detections that linking left over."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from ml_backend.vision.tracking.scene import Scene
from ml_backend.vision.tracking.tracklets import pairs_within
from tracks.arrays import Bools, Floats, Ints
from tracks.boxes import areas, centres, intersections, iou, sizes


@dataclass(frozen=True)
class SmoothingParams:
    occluded_edge_weight: float = 0.15
    """Of an edge on the picture's border or against a nearer target. More shrinks half-hidden boxes."""
    match_iou: float = 0.5
    """At which a weak box is the target, or two trajectories coincide. More leaves gaps and duplicates."""
    duplicate_share: float = 0.8
    """A trajectory that coincides with a longer one for this share of its samples is dropped."""
    position_seconds: float = 0.2
    """The time scale of smoothing the centre. More cuts corners."""
    size_seconds: tuple[float, float] = (0.8, 0.4)
    """That of width and height. A walker's width swings with each step, and people's boxes do not follow that."""
    cauchy_scales: tuple[float, float] = (0.1, 0.07)
    """An edge that is off inward, or outward, by this share of the height (twice this of the width) counts half."""
    sharp_turn: float = 1.5
    """Acceleration, in box lengths per second squared, beyond which the trajectory may bend freely."""
    iterations: int = 5
    time_stretches: tuple[int, ...] = (1, 15)
    """Tried in turn, until at most `outlier_share` of the centres are missed by `outlier_distance` box lengths."""
    outlier_distance: float = 0.15
    outlier_share: float = 0.1


@dataclass(frozen=True, eq=False)
class Trajectory:
    rows: Ints
    """The target's detections."""
    samples: Ints
    """Every sample from its first detection to its last."""
    xyxy: Floats
    """(S, 4) its box on each, in scene coordinates."""


class TrajectoryFitter:
    def __init__(self, scene: Scene, tracklets: list[Ints], params: SmoothingParams) -> None:
        self._scene, self._tracklets, self._params = scene, tracklets, params
        used = np.concatenate(tracklets)
        self._free = ~np.isin(np.arange(len(scene.times)), used)
        occluded = scene.clipped | _occluded_edges(scene, used)
        self._weights = (scene.scores / (1 + 2 * scene.occlusion))[:, None] * np.where(
            occluded, params.occluded_edge_weight, 1
        )

    def fit(self, rows: Ints) -> Trajectory:
        scene, seen = self._scene, self._scene.samples[rows]
        samples = np.arange(seen[0], seen[-1] + 1)
        xyxy = smooth(scene.camera.times[samples], seen - seen[0], scene.xyxy[rows], self._weights[rows], self._params)
        return Trajectory(rows, samples, xyxy)

    def with_weak_detections(self) -> list[Ints]:
        """Each tracklet's rows, and the unlinked ones that fill its gaps or continue it: ByteTrack's second pass."""
        trajectories = [self.fit(rows) for rows in self._tracklets]
        best_iou = np.zeros(len(self._free))
        samples, xyxy = _concatenated(trajectories)
        for i, j in pairs_within(self._scene.samples * 1.0, samples, 0, 0):
            np.maximum.at(best_iou, i, iou(self._scene.xyxy[i], xyxy[j]))
        return [
            np.sort([*trajectory.rows, *self._weak_detections(trajectory, best_iou)]) for trajectory in trajectories
        ]

    def _weak_detections(self, trajectory: Trajectory, best_iou: Floats) -> list[int]:
        scene = self._scene
        missed = ~np.isin(trajectory.samples, scene.samples[trajectory.rows])
        taken = [
            self._match(*place, best_iou)
            for place in zip(trajectory.samples[missed], trajectory.xyxy[missed], strict=True)
        ]
        found = [row for row in taken if row is not None]
        for direction in (-1, 1):
            sample, recent = trajectory.samples[::direction][-1], trajectory.xyxy[::direction][-4:]
            box, stride = recent[-1], np.tile(centres(recent[-1]) - centres(recent[0]), 2) / max(len(recent) - 1, 1)
            while 0 <= (sample := sample + direction) < len(scene.camera.times):
                row = self._match(sample, box + stride, best_iou)
                if row is None or scene.shots[row] != scene.shots[trajectory.rows[0]]:
                    break
                found.append(row)
                box = (box + stride + scene.xyxy[row]) / 2
        return found

    def _match(self, sample: int, xyxy: Floats, best_iou: Floats) -> int | None:
        """The free detection at this place, unless it fits another trajectory better."""
        rows = np.arange(*np.searchsorted(self._scene.samples, [sample, sample + 1]))
        overlaps = iou(self._scene.xyxy[rows], xyxy)
        overlaps *= self._free[rows] & (overlaps >= np.maximum(best_iou[rows] - 1e-6, self._params.match_iou))
        if not overlaps.any():
            return None
        self._free[rows[overlaps.argmax()]] = False
        return int(rows[overlaps.argmax()])


def duplicates(trajectories: list[Trajectory], params: SmoothingParams) -> Bools:
    """Track-level non-maximum suppression: which trajectories mostly overlap one that has more detections."""
    ids = np.repeat(np.arange(len(trajectories)), [len(trajectory.samples) for trajectory in trajectories])
    samples, xyxy = _concatenated(trajectories)
    seen = np.array([len(trajectory.rows) for trajectory in trajectories])[ids]
    covered = np.zeros(len(ids))
    for i, j in pairs_within(samples, samples, 0, 0):
        covered[i[(seen[j] > seen[i]) & (iou(xyxy[i], xyxy[j]) > params.match_iou)]] = 1
    return np.bincount(ids, covered) > params.duplicate_share * np.bincount(ids)


def _concatenated(trajectories: list[Trajectory]) -> tuple[Floats, Floats]:
    return np.concatenate([trajectory.samples for trajectory in trajectories]) * 1.0, np.concatenate(
        [trajectory.xyxy for trajectory in trajectories]
    )


def _occluded_edges(scene: Scene, targets: Ints) -> Bools:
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


def smooth(times: Floats, seen: Ints, xyxy: Floats, weights: Floats, params: SmoothingParams) -> Floats:
    """A robust Whittaker smoother: (T, 4) boxes at all `times`, from (N, 4) boxes at the indices `seen`.

    `weights` (N, 4) are from 0 to 1. An edge of little weight follows from the opposite one and the size around then.
    """
    if len(times) == 1:
        return xyxy.copy()
    length = np.interp(times, times[seen], sizes(xyxy).max(axis=1))
    # A target that is shaken about leaves its smooth path behind. With time stretched, the path is far more supple.
    for stretch in params.time_stretches:
        axes = [_smooth_axis(times * stretch, seen, xyxy, weights, axis, length, params) for axis in (0, 1)]
        path = np.stack(axes, axis=-1).reshape(-1, 4)
        off = np.linalg.norm(centres(path[seen]) - centres(xyxy), axis=1) > params.outlier_distance * length[seen]
        if np.average(off, weights=weights.min(axis=1)) <= params.outlier_share:
            break
    return path


def _smooth_axis(
    times: Floats, seen: Ints, xyxy: Floats, weights: Floats, axis: int, length: Floats, params: SmoothingParams
) -> Floats:
    """(T, 2) low and high edges, by IRLS with a Cauchy loss. The unknowns alternate: centre, half size, centre..."""
    edges, weights = xyxy[:, axis::2].T, weights[:, axis::2].T
    gaps = np.diff(times)
    slope = np.stack([-1 / gaps, 1 / gaps])
    bend = np.stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]]) * 2 / (gaps[:-1] + gaps[1:])
    size_band = np.zeros((5, 2 * len(times)))
    _add_penalty(size_band[:, 0::2], slope, 1e-4)
    _add_penalty(size_band[:, 1::2], slope, (params.size_seconds[axis] / 2) ** 2)
    _add_penalty(size_band[:, 1::2], bend, (params.size_seconds[axis] / 2) ** 4)

    trust, stiffness = weights, np.full(len(times) - 2, 0.05)
    for _ in range(params.iterations):
        band, rhs = size_band.copy(), np.zeros(2 * len(times))
        _add_penalty(band[:, 0::2], bend, params.position_seconds**4 * stiffness)
        for offset, sides in enumerate(([1, 1], [-1, 1])):
            band[0, 2 * seen + offset] += trust.sum(axis=0)
            rhs[2 * seen + offset] = sides @ (trust * edges)
        band[1, 2 * seen] += trust[1] - trust[0]
        centre, half = solveh_banded(band[: len(rhs)], rhs, lower=True).reshape(-1, 2).T
        half = np.maximum(half, 0.5)
        path = np.stack([centre - half, centre + half])

        inward = (edges - path[:, seen]) * [[1], [-1]] / (2 * half[seen]) / (2 - axis)
        trust = weights / (1 + (inward / np.where(inward > 0, *params.cauchy_scales)) ** 2)
        acceleration = (bend * [centre[:-2], centre[1:-1], centre[2:]]).sum(axis=0) / length[1:-1]
        stiffness = 1 / (1 + (acceleration / params.sharp_turn) ** 2)
    return path.T


def _add_penalty(band: Floats, stencil: Floats, weight: Floats | float) -> None:
    """Add the squares of a finite difference to one unknown's columns of the banded normal matrix."""
    taps, count = stencil.shape
    for a in range(taps):
        for b in range(a, taps):
            band[2 * (b - a), a : a + count] += weight * stencil[a] * stencil[b]
