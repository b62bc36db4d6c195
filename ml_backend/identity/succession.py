"""Track lineage: carrying answers and forgetting over to a video's new tracks, matched by per-frame IoU.

Region ids cannot do that: each version of the pre-labels, and each annotator, gives them out anew. So a target's key
stands for one trajectory, which never changes. What is tied to that key holds for every later target on that
trajectory, however often the tracks are renewed, split, merged, held back or brought back.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from ml_backend.identity.store import Seen, VideoRecord
from ml_backend.identity.trails import Trail, overlapping

def succeed(
    clip: VideoRecord,
    stored: Mapping[str, Trail],
    found: Sequence[tuple[Seen, Trail]],
    same_regions: bool,
    new_key: Callable[[], str],
) -> dict[str, Trail]:
    """Replace the clip's targets by those `found`. Returns all the trails that it needs now, by key.

    `same_regions` says that region ids mean what they did, as when a person edits a saved annotation.
    """
    known = {one.key: one for one in (*clip.former, *clip.targets)}
    lacking = [one for one in known.values() if one.key not in stored]
    trails = {**stored, **{one.key: trail for one in lacking if (trail := _likely_trail(one, found, same_regions))}}
    links = overlapping([trail for _, trail in found], trails)
    linked = {key for keys in links for key in keys}
    by_region = {region: one for one in clip.targets if same_regions for region in one.regions}
    unchanged = {one.boxes: one for one in known.values()}

    for (target, trail), keys in zip(found, links, strict=True):
        same = unchanged.pop(target.boxes, None)
        # A region that a person moved off its old boxes is still who it was, unless another took its place.
        for old in filter(None, (same, *map(by_region.get, target.regions))):
            keys += [key for key in (old.key, *old.follows) if key in known and key not in (*linked, *keys)]
        target.key, target.asked = (same.key, same.asked) if same else (new_key(), False)
        target.votes = same.votes if same else None
        target.follows = [key for key in keys if key != target.key]
        target.forgotten = any(known[key].forgotten for key in keys)
        trails[target.key] = trail

    targets = [target for target, _ in found]
    _pass_on_names(targets, known, {one.key for one in clip.targets})
    present = {target.key for target in targets}
    left = (one for one in known.values() if one.key not in present and (one.asked or one.forgotten))
    clip.targets, clip.former = targets, [replace(one, texts={}, votes=None) for one in left]
    kept = present | {one.key for one in clip.former}
    for target in targets:
        target.follows = [key for key in target.follows if key in kept]
    return {key: trail for key, trail in trails.items() if key in kept}


def _pass_on_names(targets: Sequence[Seen], known: Mapping[str, Seen], latest: Collection[str]) -> None:
    """Each placeholder goes to one successor, and with it the names that people had typed there."""
    taken = set()
    for target in sorted(targets, key=lambda one: (one.key not in latest, -_seconds(one))):
        keys = sorted((target.key, *target.follows), key=lambda key: key not in latest)
        if old := next((known[key] for key in keys if key in known and known[key].placeholder not in taken), None):
            target.placeholder, target.called = old.placeholder, list(old.called)
            taken |= {old.placeholder} - {""}


def _likely_trail(old: Seen, found: Sequence[tuple[Seen, Trail]], same_regions: bool) -> Trail | None:
    """For a target of a store from before trails were kept: that of the one track with its boxes, its region,
    or its time span and, among several, its best moment."""
    concurrent = [pair for pair in found if _time_iou(old, pair[0]) >= OVERLAP.least_time_iou]
    for fitting in (
        [pair for pair in found if pair[0].boxes == old.boxes],
        [pair for pair in found if same_regions and set(pair[0].regions) & set(old.regions)],
        concurrent,
        [pair for pair in concurrent if pair[0].nearest == old.nearest],
    ):
        if len(fitting) == 1:
            return fitting[0][1]
    return None


def _seconds(target: Seen) -> float:
    return target.spans[-1][1] - target.spans[0][0]


def _time_iou(one: Seen, other: Seen) -> float:
    shared = min(one.spans[-1][1], other.spans[-1][1]) - max(one.spans[0][0], other.spans[0][0])
    return shared / max(_seconds(one) + _seconds(other) - shared, 1e-9)
