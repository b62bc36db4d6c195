"""Which track a press is for. A request holds all tracks of the selected one's class, and does not name it.

The editor leaves one trace. The Track key, like any entry in a region's fields, turns the `origin` of the selected
region from `prediction` into `prediction-changed`; moving a box does not. Answers set it back, so a track whose origin
is `prediction` is not the selected one. Among the others, the one that changed last is: that follows from the previous
press and from the saved draft, which is up to five seconds old.
"""

import time
from collections.abc import Hashable
from datetime import datetime

from importers.label_studio.press import Region, regions
from ml_backend.assist.press import Press, versions

_RELAY_SECONDS = 2.0
"""How long a busy Label Studio takes to pass a request on."""


def possible_tracks(press: Press) -> list[Region]:
    """Those that may be selected, the last drawn first."""
    tracks = [each for each in reversed(list(press.regions.values())) if each.sequence and not each.is_locked]
    return [each for each in tracks if not (press.from_editor and each.is_proposal)] or tracks


def selected_track(press: Press) -> Region | None:
    """None if several may be, and none has changed since the previous press."""
    possible, history = possible_tracks(press), press.history
    if len(possible) == 1:
        return possible[0]

    def evidence(track: Region) -> tuple[bool, ...]:
        return _was_pressed(press, track), not _is_stored(press, track), press.edits(track) != set()

    if fresh := [each for each in possible if _is_candidate(press, each) and _fingerprint(each) not in history.seen]:
        return max(fresh, key=evidence)
    again = (each for each in possible if each.id == history.last_track and press.awaits_tracking(each))
    # A program has no undo: when it repeats a request, it wants the answer again.
    return next((each for each in again if not (press.from_editor and each.state in history.replaced)), None)


def commanded_region(press: Press) -> Region | None:
    """The one whose command was typed just now. A command that got no answer stays in its field and comes with every
    later press. It is old if a draft has it, or if the Track key was pressed on another track."""

    draft_is_newer = _is_draft_newer(press)

    def is_old(region: Region) -> bool:
        saved = (each.commands for each in versions(region, press.drafts + press.annotations))
        typed_again = press.history.cleared & {_command(region), (*_command(region), _draft_times(press))}
        return region.commands in saved and not typed_again and not draft_is_newer

    typed = [each for each in press.regions.values() if each.commands and not is_old(each)]
    pressed = (each for each in press.regions.values() if each.sequence and _was_pressed(press, each))
    if len(typed) != 1 or any(press.edits(each) or is_only_touched(press, each) for each in pressed):
        return None
    return typed[0]


def is_only_touched(press: Press, track: Region) -> bool:
    """Whether its origin is all that has changed, as when the Track key is pressed on it. Such a track can be sent back
    to reset that. After an entry in a field the person waits for no answer, which could then undo their next step."""
    known = not press.history.seen.isdisjoint({(track.state, False), (track.state, True)})
    return track.is_touched and (known or _is_stored(press, track))


def remember(press: Press, chosen: Region | None, was_run: bool) -> None:
    """Note the request, which was for `chosen`, and its answer. `was_run` tells whether that one's command was."""
    history, given = press.history, press.regions
    answered = regions(press.results, press.roles)
    candidates = [each for each in possible_tracks(press) if _is_candidate(press, each)]
    returned = [each for each in answered.values() if each.sequence]
    history.seen.update(map(_fingerprint, candidates + returned))
    history.seen -= {(each.state, True) for each in returned if each.is_proposal}
    history.answered.update(each.id for each in returned if each.is_proposal)
    history.last_track = chosen.id if chosen else None
    if chosen and chosen.id in answered and answered[chosen.id].state != chosen.state:
        history.replaced.add(chosen.state)
    for region in given.values():
        if region.commands:
            # Undo brings back a command that was not run, and a later draft then shows it.
            history.cleared.add(
                _command(region) if was_run and region is chosen else (*_command(region), _draft_times(press))
            )


def _is_draft_newer(press: Press) -> bool:
    """Whether the draft was saved while the request was on its way, and so has even a new command. It is then only just
    written, and no fresh edit explains the request as a press of the Track key."""
    times = [
        datetime.fromisoformat(each["updated_at"]) for each in press.task.get("drafts") or () if "updated_at" in each
    ]
    if not any(abs(time.time() - each.timestamp()) < _RELAY_SECONDS for each in times):
        return False
    return not any(
        _fingerprint(each) not in press.history.seen and press.awaits_tracking(each) for each in possible_tracks(press)
    )


def _is_candidate(press: Press, track: Region) -> bool:
    return track.is_touched or press.awaits_tracking(track)


def _was_pressed(press: Press, track: Region) -> bool:
    """Whether its origin has only just turned, and not by an entry in one of its fields."""
    if not track.is_touched or track.commands or _fingerprint(track) in press.history.seen:
        return False
    saved = (each.is_touched for each in versions(track, press.drafts + press.annotations))
    if track.id not in press.history.answered and next(saved, False):
        return False
    # On a track that was answered, an entry calls the backend as the Track key does.
    loaded = versions(track, press.saved)
    return next((each.values == track.values for each in loaded if each.memory.digest == track.memory.digest), True)


def _is_stored(press: Press, track: Region) -> bool:
    return any(each.state == track.state for each in versions(track, press.drafts + press.saved))


def _fingerprint(track: Region) -> tuple[int, bool]:
    return track.state, track.is_touched


def _command(region: Region) -> tuple[Hashable, ...]:
    return region.id, region.commands


def _draft_times(press: Press) -> tuple[str, ...]:
    return tuple(str(each.get("updated_at")) for each in press.task.get("drafts") or ())
