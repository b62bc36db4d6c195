"""Tracking metrics. HOTA, CLEAR (MOTA) and IDF1 are TrackEval's. OTB's success and precision, VOT's accuracy and
robustness, the work of correcting, and the agreement of identities and behaviours are computed here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.boxes import centres
from tracks.errors import PacerError
from tracks.metrics.matching import SAME_TARGET, Boxes, Comparison, linear_assignment
from tracks.names import target_key
from tracks.race import identity_key, is_placeholder
from tracks.track import Span

TIGHT = 0.8
"""The IoU from which a box needs no adjusting."""
SUCCESS_IOUS = np.linspace(0, 1, 21)
PRECISION_PIXELS = np.arange(51)
_USUAL_PIXELS = 20
_PERCENTAGES = {
    **{name: name for name in ("HOTA", "DetA", "AssA", "MOTA", "MOTP", "IDF1", "IDP", "IDR")},
    "Recall": "CLR_Re",
    "Precision": "CLR_Pr",
}
_COUNTS = {**{name: name for name in ("IDSW", "Frag", "MT", "PT", "ML")}, "FP": "CLR_FP", "FN": "CLR_FN"}


@dataclass(frozen=True, eq=False)
class Tally:
    """One sequence's raw counts, so that sequences add up."""

    trackeval: list[dict[str, Any]]
    """TrackEval's own results, for each family of metrics."""
    counts: Counter[str]
    successes: Ints
    """The true boxes whose partner overlaps them by more than each of `SUCCESS_IOUS`."""
    near: Ints
    """The true boxes whose partner's centre is within each of `PRECISION_PIXELS`."""
    overlap: float
    """The sum of the true boxes' IoUs with their partners."""
    shared: Counter[str]
    """By behaviour, the frames on which both sides give it to one target or group."""
    either: Counter[str]


def tally(comparison: Comparison) -> Tally:
    truth, result = comparison.truth, comparison.result
    partners = _track_assignment(comparison)
    ious, distances = np.zeros(len(truth.frames)), np.full(len(truth.frames), np.inf)
    for frame in comparison.frames:
        rows, columns = np.nonzero(partners[truth.targets[frame.true_rows], None] == result.targets[frame.result_rows])
        true, found = frame.true_rows[rows], frame.result_rows[columns]
        ious[true] = frame.ious[rows, columns]
        distances[true] = np.linalg.norm(centres(truth.xyxy[true]) - centres(result.xyxy[found]), axis=1)

    order = np.lexsort((truth.frames, truth.targets))
    lost, starts = ious[order] == 0, np.diff(truth.targets[order], prepend=-1) != 0
    seen = np.bincount(truth.targets[ious >= SAME_TARGET], minlength=truth.target_count) > 0
    true_names, result_names = _identities(truth), _identities(result)
    named = np.array([name in (None, result_names.get(partners[one])) for one, name in true_names.items()], dtype=bool)
    counts = Counter(
        true_boxes=len(truth.frames),
        result_boxes=len(result.frames),
        targets=truth.target_count,
        identified=int(np.count_nonzero(seen & named)),
        failures=int(np.count_nonzero(lost & (starts | ~np.roll(lost, 1)))),
    )
    counts.update(_workload(comparison, np.where(named, partners, -1)))
    return Tally(
        _trackeval_results(comparison),
        counts,
        len(ious) - np.sort(ious).searchsorted(SUCCESS_IOUS + 1e-9, side="right"),
        np.sort(distances).searchsorted(PRECISION_PIXELS + 1e-9, side="right"),
        float(ious.sum()),
        *_behaviour_frames(comparison, partners),
    )


def figures(tallies: Sequence[Tally]) -> dict[str, Any]:
    """Of these sequences together. Shares are from 0 to 100, and None where there is nothing to take a share of."""

    def share(part: float, whole: float) -> float | None:
        return round(100 * float(part) / whole, 4) if whole else None

    counts, shared, either = (
        sum((getattr(one, name) for one in tallies), Counter[str]()) for name in ("counts", "shared", "either")
    )
    true, found, targets = counts["true_boxes"], counts["result_boxes"], counts["targets"]
    successes, near = (np.sum([getattr(one, name) for one in tallies], axis=0) for name in ("successes", "near"))
    work = {name: counts[name] for name in ("removed", "added", "adjusted", "labelled")}
    return _trackeval_figures(tallies) | {
        "targets": targets,
        "true_boxes": true,
        "result_boxes": found,
        "accuracy": share(sum(one.overlap for one in tallies), true),
        "robustness": round(counts["failures"] / targets, 4) if targets else None,
        "success_auc": share(successes.mean(), true),
        "precision_20px": share(near[_USUAL_PIXELS], true),
        "precision_iou80": share(counts["tight"], found),
        "recall_iou80": share(counts["tight"], true),
        "f1_iou80": share(2 * counts["tight"], true + found),
        "workload": work | {"total": sum(work.values())},
        "effort_saved": share(true - sum(work.values()), true),
        "unidentified": share(targets - counts["identified"], targets),
        "behaviour_overlap": share(shared.total(), either.total()),
        "behaviours": {label: share(shared[label], frames) for label, frames in sorted(either.items())},
        "success_plot": [share(count, true) or 0.0 for count in successes],
        "precision_plot": [share(count, true) or 0.0 for count in near],
    }


def _track_assignment(comparison: Comparison) -> Ints:
    """For each true target the result's target that overlaps it most over time, one to one; -1 for none."""
    truth, result = comparison.truth, comparison.result
    overlaps = np.zeros((truth.target_count, result.target_count))
    for frame in comparison.frames:
        # Being in view together breaks ties, so that a lone tracker that never overlaps still has a distance.
        overlaps[np.ix_(truth.targets[frame.true_rows], result.targets[frame.result_rows])] += frame.ious + 1e-9
    partners = np.full(truth.target_count, -1)
    rows, columns = linear_assignment(overlaps)
    partners[rows] = columns
    return partners


def _identities(boxes: Boxes) -> dict[int, str | None]:
    """By target, in order. A placeholder identifies nobody."""
    found: dict[int, str | None] = dict.fromkeys(range(boxes.target_count))
    for target, track in boxes.pieces():
        if track.identity and not is_placeholder(track.identity):
            found[target] = identity_key(track.identity)
    return found


def _workload(comparison: Comparison, rightly_named: Ints) -> Counter[str]:
    """What a person would do, box by box, to turn the result into the truth."""
    truth, result = comparison.truth, comparison.result
    true_labels, result_labels = (
        np.array([(track.label or "").casefold() for track in side.annotation.tracks], dtype=str)
        for side in (truth, result)
    )
    counts = Counter[str]()
    for frame in comparison.frames:
        tight = frame.ious >= TIGHT - 1e-9
        rows, columns = linear_assignment(frame.ious + tight * len(tight))
        true, found = frame.true_rows[rows], frame.result_rows[columns]
        wanted = true_labels[truth.places[true]]
        other_label = (wanted != "") & (wanted != result_labels[result.places[found]])
        counts.update(
            removed=len(frame.result_rows) - len(rows),
            added=len(frame.true_rows) - len(rows),
            tight=int(tight[rows, columns].sum()),
            adjusted=int((~tight[rows, columns]).sum()),
            labelled=int((other_label | (rightly_named[truth.targets[true]] != result.targets[found])).sum()),
        )
    return counts


def _behaviour_frames(comparison: Comparison, partners: Ints) -> tuple[Counter[str], Counter[str]]:
    """Targets are compared with their partners, and groups with the one that shares most members, whatever their
    names. Only where a side has no boxes for a name does the name itself decide."""
    truth, result = comparison.truth, comparison.result
    partner_of = {partner: target for target, partner in enumerate(partners.tolist())}
    true_keys: dict[object, object] = {target_key(t.who): ("true", target) for target, t in truth.pieces() if t.who}
    result_keys: dict[object, object] = {
        target_key(track.who): ("true", partner_of[target]) if target in partner_of else ("result", target)
        for target, track in result.pieces()
        if track.who
    }
    result_keys |= _group_keys(truth.annotation, result.annotation, true_keys, result_keys)

    spans: dict[tuple[str, object], tuple[list[Span], list[Span]]] = defaultdict(lambda: ([], []))
    spelt: dict[str, str] = {}
    for side, (boxes, keys) in enumerate(((truth, true_keys), (result, result_keys))):
        for one in boxes.annotation.actions:
            key = target_key(one.who or "")
            spans[spelt.setdefault(one.label.casefold(), one.label), keys.get(key, key)][side].append(one.span)
    scored_before = np.append(0, np.cumsum(~comparison.excluded))
    shared, either = Counter[str](), Counter[str]()
    for (label, _), (true, found) in spans.items():
        both = _covered(true + found, scored_before)
        shared[label] += _covered(true, scored_before) + _covered(found, scored_before) - both
        either[label] += both
    return shared, either


def _group_keys(
    truth: Annotation, result: Annotation, true_keys: Mapping[object, object], result_keys: Mapping[object, object]
) -> dict[object, object]:
    if not (truth.groups and result.groups):
        return {}
    true, found = (
        [{keys.get(target_key(stay.who)) for stay in group.members} - {None} for group in side.groups]
        for side, keys in ((truth, true_keys), (result, result_keys))
    )
    alike: Floats = np.array([[len(one & other) / max(len(one | other), 1) for other in found] for one in true])
    for row, group in enumerate(truth.groups):
        alike[row] *= [1.001 if other.who == group.who else 1 for other in result.groups]
    paired = {column: target_key(truth.groups[row].who) for row, column in zip(*linear_assignment(alike), strict=True)}
    return {target_key(group.who): paired.get(place, ("group", place)) for place, group in enumerate(result.groups)}


def _covered(spans: Sequence[Span], scored_before: Ints) -> int:
    """How many scored frames lie in any of the spans."""
    total = reached = 0
    for first, last in sorted(spans):
        start, reached = max(first, reached), max(last + 1, reached)
        total += int(scored_before[reached] - scored_before[start])
    return total


def _families() -> list[Any]:
    try:
        from trackeval.metrics import CLEAR, HOTA, Identity
    except ImportError as error:
        # As a dependency it would bring opencv-python, which overwrites the headless cv2.
        raise PacerError(
            "HOTA, MOTA and IDF1 need TrackEval; install it with: pip install --no-deps trackeval==1.3.0"
        ) from error
    return [HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})]


def _trackeval_results(comparison: Comparison) -> list[dict[str, Any]]:
    truth, result, frames = comparison.truth, comparison.result, comparison.frames
    data = {
        "num_timesteps": len(frames),
        "num_gt_dets": len(truth.frames),
        "num_tracker_dets": len(result.frames),
        "num_gt_ids": truth.target_count,
        "num_tracker_ids": result.target_count,
        "gt_ids": [truth.targets[frame.true_rows] for frame in frames],
        "tracker_ids": [result.targets[frame.result_rows] for frame in frames],
        "similarity_scores": [frame.ious for frame in frames],
    }
    return [family.eval_sequence(data) for family in _families()]


def _trackeval_figures(sequences: Sequence[Tally]) -> dict[str, float]:
    found: dict[str, Any] = {}
    for family, scores in zip(_families(), zip(*(one.trackeval for one in sequences), strict=True), strict=True):
        found |= family.combine_sequences(dict(enumerate(scores)))
    # HOTA's family has a value for each of 19 thresholds.
    shares = {name: round(100 * float(np.mean(found[key])), 4) for name, key in _PERCENTAGES.items()}
    return shares | {name: int(found[key]) for name, key in _COUNTS.items()}
