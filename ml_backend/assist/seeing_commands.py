"""The commands that ask who a target is: candidates and find."""

from importers.label_studio.press import Region, regions
from importers.label_studio.results import annotation, image_tracks
from ml_backend.assist import asking
from ml_backend.assist.image_press import answer_image
from ml_backend.assist.library import NotReadyError
from ml_backend.assist.press import Press
from tracks.errors import PacerError
from tracks.stills import read_picture
from tracks.video import Video

_ASKING_SECONDS = 5.0


def candidates(press: Press, region: Region) -> str:
    return _ask(press, region, None)


def probe(press: Press) -> str:
    """Answer a click or a box on an image. Where the config has a place for names, also say who that may be."""
    line = answer_image(press)
    drawn = regions(press.results, press.roles)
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
