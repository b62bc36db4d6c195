"""Routes an interactive request to a typed command, the Track key or the image tools, and reports the outcome."""

import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

from exporters.label_studio.answer import status_result
from importers.label_studio.press import regions
from importers.sources import parsing
from ml_backend.assist.commands import identify, run_command
from ml_backend.assist.edit_commands import StaleRequestError
from ml_backend.assist.image_press import answer_image
from ml_backend.assist.press import Histories, OtherFeatures, Press
from ml_backend.assist.resources import Resources
from ml_backend.assist.scene import put_onto
from ml_backend.assist.selection import commanded_region, is_only_touched, remember, selected_track
from ml_backend.assist.track_key import track_selected
from ml_backend.runtime.executor import NotReadyError
from ml_backend.studio.client import Json
from ml_backend.studio.task_ref import TaskRef
from ml_backend.vision.dense.footage import Footage, NotAnalysedError
from tracks.errors import PacerError, explain
from tracks.track import Span

log = logging.getLogger(__name__)

_MOST_NOTES = 3
_Analyse = Callable[[Footage, Span], None]


class Assistant:
    """Thread-safe. All that it needs to track comes with the request."""

    def __init__(self, resources: Resources, features: OtherFeatures, hurry: _Analyse, prepare: _Analyse) -> None:
        """`hurry` has frames analysed ahead of all other work, and `prepare` their surroundings when there is time."""
        self._resources, self._features, self._hurry, self._prepare = resources, features, hurry, prepare
        self._histories = Histories()

    def answer(self, ref: TaskRef, task: Json, results: list[Json], news: str = "") -> list[Json]:
        """The results to apply. The editor hides HTTP errors, so a fault becomes the status line. `news` ends it."""
        began = time.monotonic()
        try:
            with parsing("the request"):
                given = regions(results, ref.roles)
                press = Press(ref, task, given, self._resources, self._features, self._histories)
                lines = self._respond(press)
        except PacerError as error:
            _log(ref, began, _sentence(error), 0)
            return status_result(ref.roles, _sentence(error))
        _log(ref, began, lines[0], len(press.answer))
        for footage, span in press.worked_on:
            self._prepare(footage, span)
        return press.results + status_result(ref.roles, " ".join([*lines, news]).strip())

    def _respond(self, press: Press) -> list[str]:
        """Fills the answer, and returns the parts of the status line."""
        typed = [region for region in press.regions.values() if region.commands]
        for region in typed:
            press.put(region)
        chosen = commanded_region(press) if typed else None
        left_over = [each for each in typed if each is not chosen]
        if chosen:
            command = chosen.commands[-1]
            line = self._try(press, partial(run_command, press, chosen, command), f"Type {command[:30]}")
        elif not press.roles.is_video:
            line = self._try(press, partial(_answer_image, press), "Press")
        else:
            chosen = selected_track(press)
            if chosen and (chosen.has_key_as_class or is_only_touched(press, chosen)):
                press.put(chosen)
            chosen = chosen and (put_onto(press, chosen) or chosen)
            line = self._try(press, partial(track_selected, press, chosen), "Press")
        remember(press, chosen, was_run=len(left_over) < len(typed))
        notes = (f"Not run: {each.commands[-1][:30]} on {press.title(each)}. Type it again." for each in left_over)
        return [line, *islice(notes, _MOST_NOTES)]

    def _try(self, press: Press, work: Callable[[], str], retry: str) -> str:
        """If the work fails, nothing of it stays in the answer."""
        before = dict(press.answer)
        try:
            return self._requesting_frames(press, work)
        except NotReadyError as early:
            line = f"Analysing, {min(early.share, 0.99):.0%}. {retry} again in a moment."
        except StaleRequestError:
            raise
        except Exception as error:
            if not isinstance(error, PacerError | OSError):
                log.exception("a press on task %d met a fault in Pacer", press.ref.task)
            line = _sentence(error)
        press.answer = before
        return line

    def _requesting_frames(self, press: Press, work: Callable[[], str]) -> str:
        """Run the work, and have the frames that it lacked or will need next analysed first."""
        try:
            return work()
        except NotAnalysedError as early:
            press.needed.append((self._resources.footage(press.ref), early.span))
            raise NotReadyError(early.share) from None
        finally:
            while press.needed:
                self._hurry(*press.needed.pop())


def _answer_image(press: Press) -> str:
    """Where the config has a place for names, also say who the newest box may be."""
    line = answer_image(press)
    drawn = regions(press.results, press.roles)
    if not (press.roles.identity and press.roles.status and drawn):
        return line
    try:
        return identify(press, list(drawn.values())[-1])
    except NotReadyError:
        return "Analysing. Select the box and type candidates in a moment."
    except PacerError as error:
        return f"No candidates: {error}."


def _log(ref: TaskRef, began: float, line: str, regions_changed: int) -> None:
    """The status line of a press that worked is left out, as it may name people."""
    outcome = repr(line) if line.startswith(("Nothing was changed", "Analysing")) else f"{regions_changed} regions"
    log.info("project %d, task %d, press: %s, in %.2f s", ref.project, ref.task, outcome, time.monotonic() - began)


def _sentence(error: Exception) -> str:
    return f"Nothing was changed: {explain(error).rstrip('.')}."
