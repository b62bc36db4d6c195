"""The commands that look at the pictures. Frames are the editor's, from 0."""

from dataclasses import replace
from functools import partial

from importers.label_studio.press import Region, regions
from importers.label_studio.results import annotation, image_tracks
from ml_backend.assist import asking
from ml_backend.assist import sam as masks
from ml_backend.assist.cutting import part
from ml_backend.assist.image_press import answer_image, snap_rectangle
from ml_backend.assist.library import Errand, NotReadyError
from ml_backend.assist.press import Press
from ml_backend.assist.track_key import fill, guide_for, planned
from tracks.errors import PacerError
from tracks.keys import Key
from tracks.stills import read_picture
from tracks.video import Video

_ASKING_SECONDS = 5.0


def snap(press: Press, region: Region, frame: int | None = None) -> str:
    """The box on one frame; else the keyframes that the person has just drawn or, without any, all theirs."""
    if not press.roles.is_video:
        return snap_rectangle(press, region)
    draft, guide = press.draft(region), guide_for(press, region)
    untracked = press.untracked(region, draft)
    drawn = [key for key in draft.keys if not key.machine]
    rough = [key for key in drawn if key.frame in untracked] or drawn
    if frame is not None:
        given = [key for key in draft.keys if key.frame == frame]
        rough = given or [key.switched(True) for key in part(draft, frame, frame).keys]
    if not rough or rough[0].frame >= guide.clock.frame_count:
        raise PacerError("there is no box to snap: draw a rough one, or name a frame that has one, as in snap 120")
    snapped = {key.frame: guide.snap(key) for key in rough}
    keys = sorted(({key.frame: key for key in draft.keys} | snapped).values())
    press.put_track(region, replace(draft, keys=keys), region.memory, untracked | set(snapped))
    return "Snapped. Press the Track key to follow it."


def sam(press: Press, region: Region) -> str:
    """It takes a minute or so, so the first call starts it and a later one takes its boxes."""
    if not press.roles.is_video:
        return snap_rectangle(press, region, with_sam=True)
    draft, wanted, guide, clicks = planned(press, region)
    if guide.keep_size:
        raise PacerError("this target keeps its size, so SAM has no outline to follow")
    legs = masks.plan(draft.keys, wanted, {click.frame for click in clicks}, press.order.rate)

    def segment(errand: Errand) -> list[Key]:
        return masks.anchors(legs, guide, partial(setattr, errand, "share"))

    found = {key.frame: key for key in press.library.errands.result(("sam", guide.clock, legs), segment)}
    keys = sorted(({key.frame: key for key in draft.keys} | found).values())
    for place, window in enumerate(wanted):
        inside = [frame for frame in found if window.reach.first <= frame <= window.reach.last]
        wanted[place] = window._replace(first=min([window.first, *inside]), last=max([window.last, *inside]))
    clicks = [click for click in clicks if click.frame not in found]
    return fill(press, region, replace(draft, keys=keys), wanted, guide, clicks, found)


def candidates(press: Press, region: Region) -> str:
    return _ask(press, region, None)


def probe(press: Press) -> str:
    """Answer a click or a box on an image. Where the config has a place for names, also say who that may be."""
    line = answer_image(press)
    drawn = regions([result for results in press.answer.values() for result in results], press.roles)
    if not (press.roles.identity and press.roles.status and drawn):
        return line
    try:
        return candidates(press, list(drawn.values())[-1])
    except NotReadyError:
        return "Analysing. Select the box and type candidates in a moment."
    except PacerError as error:
        return f"No candidates: {error}."


def find(press: Press, region: Region, text: str = "") -> str:
    return _ask(press, region, text)


def _ask(press: Press, region: Region, text: str | None) -> str:
    """The first question loads models, so it may outlast the press."""

    def answer(_: object) -> str:
        question = _question(press, region)
        if text is None:
            return asking.candidates(press.identities, question)
        return asking.find(press.identities, question, text)

    key = ("ask", press.order.key, press.order.created, repr(region.box and region.box["value"]), text)
    return press.library.errands.result(key, answer, _ASKING_SECONDS, keep=False)


def _question(press: Press, region: Region) -> asking.Question:
    if press.roles.is_video:
        footage = press.library.footage(press.order)
        path, video = footage.path, footage.video
        tracks = list(annotation(region.results, path.stem, video, press.order.rate).annotation.tracks)
    else:
        path = press.library.delivery.fetch(press.order)
        height, width, _ = read_picture(path).shape
        video, tracks = Video.steady((width, height), 1, 1), image_tracks(region.results, (width, height))
    if not tracks:
        raise PacerError("this track shows on no frame")
    return asking.Question(press.order.project, press.task, tracks[0], path, video)
