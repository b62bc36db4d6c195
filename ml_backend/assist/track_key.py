"""The Track key: track around what the person changed in the selected track."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from importers.label_studio.press import Region
from ml_backend.assist import windows
from ml_backend.assist.cutting import with_rest
from ml_backend.assist.guide import TrackSolver
from ml_backend.assist.library import NotReadyError, clock_of
from ml_backend.assist.press import Press
from ml_backend.assist.retracking import EditorTrack, clicks_among, refilled
from ml_backend.assist.selection import possible_tracks
from ml_backend.assist.small_targets import is_marked_small, is_saved_small
from ml_backend.assist.windows import Window
from ml_backend.vision.dense.footage import NotAnalysedError
from tracks.errors import PacerError
from tracks.keys import Key, keyframes_of
from tracks.track import Keyframes, Span

_MOST_FRAMES = 3600
"""Between the keyframes that one press fills."""
_BYTES_A_FRAME = 1_500_000
"""The analysis takes less, so a press's frames fit into the cache with room to spare."""
_GROWING_SECONDS = 2.0
_AHEAD = 450
"""Frames that are analysed next, beyond a track that has not ended."""
_LONG_TRACK = 900
"""Frames. A shorter track is given whole or not yet, and a longer one as far as it is known."""
_MOST_CLICKS_KEPT = 200


def track_selected(press: Press, region: Region | None) -> str:
    """`region` is the selected track, if that is known."""
    if not (possible := possible_tracks(press)):
        return "Select a box, then press the Track key."
    if region and press.awaits_tracking(region):
        line = track(press, region)
    else:
        line = f"Nothing has changed{f' in {press.title(region)}' if region else ' since the last press'}."
        line += " Move the box where it is wrong and press again, or type help in its command field."
    if left := next((each for each in possible if each is not region and press.edits(each) != set()), None):
        line += f" Not tracked: {press.title(left)}. If you meant that, type track in its command field."
    return line


def track(press: Press, region: Region) -> str:
    return fill(press, region, *planned(press, region))


def planned(press: Press, region: Region) -> tuple[EditorTrack, list[Window], TrackSolver, list[Key]]:
    """The windows around its edits, and its clicks. Without edits an unfinished track grows on, and any other is
    tracked all over."""
    draft, edits, guide = press.draft(region), press.edits(region), guide_for(press, region)
    if edits is None:
        wanted = windows.whole(draft.keys, guide.clock.frame_count)
    elif edits:
        wanted = windows.around(draft.keys, edits, guide, _proposal(press, region, draft, edits))
    else:
        wanted = _ends(draft, guide) or windows.whole(draft.keys, guide.clock.frame_count)
    clicks = clicks_among(draft.keys, press.untracked(region, draft), guide.clock.video.size_wh)
    if clicks and not guide.keep_size and is_saved_small(press, region.label, guide.clock.video.size_wh):
        guide = replace(guide, keep_size=True)
    return draft, wanted, guide, [] if guide.keep_size else clicks


def next_box(press: Press, region: Region) -> str:
    """Start again from the track's clicks, with the next likely box."""
    draft, guide = press.draft(region), guide_for(press, region)
    clicks = clicks_among(draft.keys, press.untracked(region, draft), guide.clock.video.size_wh)
    clicks += [Key(int(frame), tuple(xywh), bool(on), machine=False) for frame, *xywh, on in region.memory.clicks]
    drawn = {key.frame: key for key in draft.keys if not key.machine}
    clicks = [click for click in clicks if drawn.get(click.frame, click) is click]
    if guide.keep_size or not clicks:
        raise PacerError("next offers another box for a click, and this track was not made from one")
    keys = sorted(({click.frame: click for click in clicks} | drawn).values())
    wanted = windows.whole(keys, guide.clock.frame_count)
    return fill(press, region, EditorTrack(keys), wanted, replace(guide, choice=region.memory.choice + 1), clicks)


def fill(
    press: Press,
    region: Region,
    draft: EditorTrack,
    wanted: Sequence[Window],
    guide: TrackSolver,
    clicks: Sequence[Key] = (),
    anchors: Collection[int] = (),
) -> str:
    """Track these windows, put the result into the answer, and return the status line."""
    most = min(_MOST_FRAMES, press.library.settings.cache_bytes // _BYTES_A_FRAME)
    most = round(most * guide.clock.rate / guide.clock.video.fps)
    now, later, too_long = windows.within_limit(wanted, [key.frame for key in draft.keys if not key.machine], most)
    for window in now:
        filled = refilled(draft, window, guide, {click.frame for click in clicks}, anchors)
        draft = with_rest(filled, draft, window) if _is_proposed(press, region) else filled
    draft = _grown(press, draft, guide)

    memory = region.memory
    if clicks:
        kept = clicks if len(clicks) <= _MOST_CLICKS_KEPT else ()
        memory = replace(memory, clicks=[[key.frame, *key.xywh, key.enabled] for key in kept], choice=guide.choice)
    press.put_track(region, draft, memory, later)
    press.worked_on += [(guide.footage, guide.clock.span_to_decoded(Span(*window[:2]))) for window in now[-1:]]
    more = " so far: press again to go on" if draft.unfinished or later else ""
    notes = [f"Tracked {press.title(region)}{more}.", press.advice(draft)]
    notes += [f"From {gap.first + 1} to {gap.last + 1} is too far: add a keyframe between." for gap in too_long[:1]]
    return " ".join(notes).strip()


def guide_for(press: Press, region: Region) -> TrackSolver:
    footage = press.library.footage_soon(press.order)
    return TrackSolver(footage, clock_of(footage, press.order.rate), is_marked_small(press, region))


def _grown(press: Press, draft: EditorTrack, guide: TrackSolver) -> EditorTrack:
    """Followed on until the target is gone, time is up or, for a long track, the analysed frames end."""
    deadline, waiting = time.monotonic() + _GROWING_SECONDS, False
    while time.monotonic() < deadline and (ends := _ends(draft, guide)) and not waiting:
        try:
            draft = refilled(draft, ends[-1], guide)
        except NotAnalysedError:
            waiting = True
    ends = _ends(draft, guide)
    reach = round(guide.footage.reach * guide.clock.rate / guide.clock.video.fps)
    ahead = min(_AHEAD, reach)
    beyond = (Span(max(end.reach.first, end.first - ahead), min(end.reach.last, end.last + ahead)) for end in ends)
    needed = list(map(guide.clock.span_to_decoded, beyond))
    press.needed += [(guide.footage, span) for span in needed]
    if waiting and draft.keys[-1].frame - draft.keys[0].frame < min(_LONG_TRACK, reach // 2):
        raise NotReadyError(guide.footage.share(needed[-1]))
    return replace(draft, unfinished=frozenset(-1 if end.on_to is None else 1 for end in ends))


def _ends(draft: EditorTrack, guide: TrackSolver) -> list[Window]:
    """The unfinished ends, unless a person has since taken them over."""
    first, last, end = draft.keys[0], draft.keys[-1], guide.clock.frame_count - 1
    ends = {
        -1: (first, Window(first.frame, first.frame, back_to=0)),
        1: (last, Window(last.frame, last.frame, on_to=end)),
    }
    return [window for step, (key, window) in ends.items() if step in draft.unfinished and key.machine]


def _is_proposed(press: Press, region: Region) -> bool:
    scored = region.box is not None and region.box.get("score") is not None
    return scored or any(region.id in each for each in press.predictions)


def _proposal(press: Press, region: Region, draft: EditorTrack, edits: Collection[int]) -> Keyframes | None:
    """A pre-label without these edits. Where a keyframe was moved, the prediction tells from where."""
    if not _is_proposed(press, region):
        return None
    predicted = next((each[region.id].keys() for each in press.predictions if region.id in each), [])
    keys = [key for key in draft.keys if key.frame not in edits] + [key for key in predicted if key.frame in edits]
    return keyframes_of(sorted(keys)) if keys else None
