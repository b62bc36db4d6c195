"""A correction as a fact about the whole scene: no two tracks are one target's, and no two targets share boxes.

A box that is put on another pre-label says that this is the same target. So the two tracks exchange their boxes from
where they met, which undoes a swap, or takes over the piece that continues the target. An answer cannot delete a
region, so a piece that is taken whole keeps a stretch of the track, and gets its name.

Only pre-labels that nobody has touched change. Frames are the editor's, from 0, and boxes in percent.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from importers.label_studio.press import Region
from ml_backend.assist.editor_track import EditorTrack
from ml_backend.assist.press import Press, versions
from tracks.arrays import Floats, Ints
from tracks.boxes import iou, to_xyxy
from tracks.keys import Key, keyframes_of
from tracks.names import split_names, target_key
from tracks.track import Keyframes, Span


@dataclass(frozen=True)
class SceneParams:
    claim_iou: float = 0.6
    """From which a person's box is on a pre-label. A lower one also takes those that only hide the target."""
    astray_iou: float = 0.3
    """Below it the track's old box was not on the target. A higher one takes neighbours' tracks in a crowd."""
    meeting_iou: float = 0.2
    """From which two tracks may have changed targets. A higher one leaves more swaps to the solver."""
    meeting_seconds: float = 1.0
    """For this long after its end, another track may have taken over a track's target where it was last seen."""
    same_iou: float = 0.5
    same_share: float = 0.8
    """A piece is joined if the track now lies on this share of it, at `same_iou`. Less joins passers-by."""
    margin_seconds: float = 0.5
    """Around a person's keyframe, that stay with their region when a joined piece gets its stretch."""


PARAMS = SceneParams()


@dataclass(eq=False)
class Scene:
    """The other tracks of a request, as one region's correction bears on them."""

    press: Press
    region: Region
    frame_count: int
    taken: dict[Region, tuple[EditorTrack, Span]] = field(default_factory=dict)
    """For each pre-label that gave up its boxes on some frames, what it has now, and those frames."""

    @property
    def vouched(self) -> list[Keyframes]:
        """Other targets' tracks that a person has made or worked on."""
        others = (each for each in self._others if each not in self._untouched and each not in self._pieces)
        return [each.keyframes for each in others if self.press.edits(each) == set()]

    @cached_property
    def proposed(self) -> EditorTrack:
        """The pre-label that the track came from, with those that it claims. Without keyframes if a person drew it."""
        if predicted := versions(self.region, self.press.predictions):
            return EditorTrack(predicted[0].keys())
        keys = [] if (self.region.box or {}).get("score") is None else self.region.keys()
        return EditorTrack([key for key in keys if key.machine])

    def room(self, track: EditorTrack) -> Span:
        """The frames that the track may grow into: up to the other pieces of its target."""
        first, last = track.keys[0].frame, track.keys[-1].frame
        frames = [int(frame) for piece in self._pieces for frame in piece.keyframes.frames]
        low = max((frame + 1 for frame in frames if frame < first), default=0)
        return Span(low, min((frame for frame in frames if frame > last), default=self.frame_count) - 1)

    def claim(self, track: EditorTrack, edits: Collection[int]) -> tuple[EditorTrack, set[int]]:
        """The track with the boxes of each pre-label that a new keyframe was put on, and the seams to be tracked."""
        seams = set[int]()
        for key in [key for key in track.drawn if key.frame in edits]:
            old = replace(track, keys=[each for each in track.keys if each is not key])
            if not old.keys or not (other := self._under(key, old)):
                continue
            theirs = self.press.track(other)
            if not (span := self._shared_stretch(key, old, keyframes_of(theirs.keys))):
                continue
            if old.keys[-1].frame < key.frame:
                old = old.part(last=old.keys[-1].frame)
            # Boxes that Track filled in are no other target's, and the keyframe may be on one that hides this.
            is_filled = old.part(key.frame, key.frame).keys and not self.proposed.part(key.frame, key.frame).keys
            left = theirs.without(span) if is_filled else theirs.with_part(old, span)
            if is_filled and left.keys:
                continue
            self.taken[other], self.proposed = (left, span), self.proposed.with_part(theirs, span)
            track = old.with_part(theirs, span).bridged(span).with_keys(track.drawn)
            if not key.enabled:
                track = track.without(Span(key.frame + 1, span.last)).with_keys([key])
            seams |= {min(track.keys, key=lambda each: abs(each.frame - end)).frame for end in span}
        return track, seams - {track.keys[0].frame, track.keys[-1].frame}

    def settle(self, track: EditorTrack, before: Keyframes | None) -> tuple[EditorTrack, list[str]]:
        """Put the pre-labels that change into the answer. Returns the track without the frames that other pieces of its
        target show, and what to say. `before` is the track without its edits, and None if it is new."""
        for piece in self._pieces:
            for span in piece.keyframes.spans(self.frame_count):
                if not any(span.first <= key.frame <= span.last for key in track.drawn):
                    track = rest if (rest := track.without(span)).keys else track
        notes, whole = [], dict(self._covered(track, before)) if before else {}
        for other, (left, span) in self.taken.items():
            if left.keys:
                self.press.put_track(other, left)
                self.press.history.rearranged.add(replace(other, results=list(self.press.answer[other.id])).state)
                first, last = span.first + 1, f"to {span.last + 1}" if span.last < self.frame_count - 1 else "on"
                notes.append(f"{self.press.title(other)} changed with it, from frame {first} {last}.")
            else:
                whole[other] = Span(other.keys()[0].frame, other.keys()[-1].frame)
        for other, span in whole.items():
            if stretch := self._free_stretch(track, span):
                notes.append(f"Joined {self.press.title(other)} to it.")
                name = self.region.who or self.press.new_name(self.region.id)
                self.press.put_track(self._as_piece(other), track.part(*stretch), who=name)
                track = track.without(stretch)
        return track, notes

    @cached_property
    def _others(self) -> list[Region]:
        return [each for each in self.press.regions.values() if each is not self.region and len(each.stamps)]

    @cached_property
    def _pieces(self) -> list[Region]:
        """The other regions of this target."""
        own = self.region.who and target_key(self.region.who)
        return [each for each in self._others if own and each.who and target_key(each.who) == own]

    @cached_property
    def _untouched(self) -> list[Region]:
        """Pre-labels as Pacer left them, that are not submitted, and whose name no other region uses."""
        press, users = self.press, dict[int | str, set[str]]()
        for each in press.known_regions():
            for name in [each.who or ""] if each.sequence else split_names(each.who or "", set()):
                users.setdefault(target_key(name), set()).add(each.id)

        def is_untouched(other: Region) -> bool:
            if other.is_locked or other.commands or versions(other, press.annotations):
                return False
            known = {each.state for each in versions(other, press.predictions)} | press.history.rearranged
            return other.state in known and not (other.who and users[target_key(other.who)] - {other.id})

        return list(filter(is_untouched, self._others))

    def _under(self, key: Key, old: EditorTrack) -> Region | None:
        """The untouched pre-label that a keyframe was put on, away from its own track."""
        drawn, at = keyframes_of([key]), np.array([key.frame])
        if _overlaps(drawn, keyframes_of(old.keys), at)[0] >= PARAMS.astray_iou:
            return None
        fits = {each: _overlaps(drawn, each.keyframes, at)[0] for each in self._untouched if each not in self.taken}
        return max((each for each in fits if fits[each] >= PARAMS.claim_iou), key=fits.__getitem__, default=None)

    def _shared_stretch(self, key: Key, old: EditorTrack, theirs: Keyframes) -> Span | None:
        """The frames around a keyframe on which the pre-label under it has this track's target. None if unclear.

        A track is the target that it began with, so a meeting before the keyframe is taken for the swap, if there is
        one. The stretch never passes another keyframe of the person's.
        """
        ours, linger = keyframes_of(old.keys), PARAMS.meeting_seconds * self.press.ref.rate
        low = max((each.frame + 1 for each in old.drawn if each.frame < key.frame), default=0)
        high = min((each.frame for each in old.drawn if each.frame > key.frame), default=self.frame_count) - 1
        ends, has_met, side_by_side = [], False, False
        for step, limit in ((-1, low), (1, high)):
            frames = np.arange(key.frame, limit + step, step)
            is_free = limit in (0, self.frame_count - 1)
            there = (ours.frames[0] - linger <= frames) & (frames <= ours.frames[-1] + linger) & theirs.visible(frames)
            closeness = iou(to_xyxy(ours.boxes(frames)), to_xyxy(theirs.boxes(frames))) * there
            side_by_side |= (there & ours.visible(frames) & (frames <= ours.frames[-1])).any()
            met = (closeness >= PARAMS.meeting_iou) & (frames != key.frame)
            if met.any() and not (has_met and is_free):
                start = int(met.argmax())
                stop = start + int(np.append(met[start:], False).argmin())
                ends.append(int(frames[start + closeness[start:stop].argmax()]))
                has_met = True
            elif is_free:
                ends.append(limit)
            elif theirs.visible(np.array(limit + step)):
                return None
            else:
                ends.append(int(frames[theirs.visible(frames)][-1]))
        if not has_met and side_by_side:
            return None
        return Span(*ends) if has_met else Span(max(low, int(theirs.frames[0])), min(high, int(theirs.frames[-1])))

    def _covered(self, track: EditorTrack, before: Keyframes) -> Iterator[tuple[Region, Span]]:
        """The untouched pre-labels that lie on the track, and did not before this press."""
        new = keyframes_of(track.keys)
        for other in self._untouched:
            theirs = other.keyframes
            if other in self.taken or np.mean(_overlaps(new, theirs, theirs.frames) > 0) < 0.5:
                continue
            frames = theirs.visible_frames(self.frame_count)
            now, then = (np.sum(_overlaps(each, theirs, frames) >= PARAMS.same_iou) for each in (new, before))
            if then < PARAMS.same_share * len(frames) <= now:
                yield other, Span(int(frames[0]), int(frames[-1]))

    def _free_stretch(self, track: EditorTrack, within: Span) -> Span | None:
        """The longest part of these frames that the track shows, away from the person's keyframes."""
        drawn, stretches = [key.frame for key in track.drawn], []
        for run in track.part(*within).runs if track.part(*within).keys else ():
            stops = {run[0].frame, run[-1].frame, *(key.frame for key in run if key.frame in drawn)}
            for first, last in pairwise(sorted(stops)):
                margin = max(min(round(PARAMS.margin_seconds * self.press.ref.rate), (last - first) // 4), 1)
                stretches.append(Span(first + margin * (first in drawn), last - margin * (last in drawn)))
        usable = (each for each in stretches if each.first <= each.last and track.without(each).keys)
        return max(usable, key=lambda each: each.last - each.first, default=None)

    def _as_piece(self, other: Region) -> Region:
        """With this track's identity in place of the one proposed for it."""
        tag = self.press.roles.identity
        own = [{**each, "id": other.id} for each in self.region.results if tag and each.get("from_name") == tag]
        rest = [each for each in other.results if not own or each.get("from_name") != tag]
        return replace(other, results=rest + own)


def put_onto(press: Press, selected: Region) -> Region | None:
    """The track whose box was just put on this unchanged pre-label. A click on two such boxes selects either."""
    if not versions(selected, press.predictions) or press.awaits_tracking(selected):
        return None
    for other in press.regions.values():
        if len(other.stamps) and (edits := press.edits(other)) and other.state not in press.history.replaced:
            frames = np.intersect1d(list(edits), other.keyframes.frames)
            if (_overlaps(other.keyframes, selected.keyframes, frames) >= PARAMS.claim_iou).any():
                return other
    return None


def _overlaps(one: Keyframes, other: Keyframes, frames: Ints) -> Floats:
    """(N,) the IoU on these frames, 0 where either is hidden."""
    if not (shown := one.visible(frames) & other.visible(frames)).any():
        return np.zeros(len(frames))
    return iou(to_xyxy(one.boxes(frames)), to_xyxy(other.boxes(frames))) * shown
