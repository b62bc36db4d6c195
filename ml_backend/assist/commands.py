"""The commands that an annotator types into a region's `cmd` field."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

from importers.label_studio.press import Region
from importers.label_studio.results import annotation, image_tracks
from ml_backend.assist import edit_commands as edits
from ml_backend.assist import span_commands as spans
from ml_backend.assist import track_key
from ml_backend.assist.image_press import snap_rectangle
from ml_backend.assist.late_prelabels import held, prelabels
from ml_backend.assist.press import Press
from ml_backend.assist.sam import sam
from tracks.errors import PacerError
from tracks.stills import read_picture
from tracks.video import Video

_PARTS = {"FRAME": r"(?:frame\s*)?(\d{1,9})", "WHO": r"(.+?)", "TEXT": r"(.*)"}
_BETWEEN = r"(?:\s+(?:at|to|from|with)\s+|\s*[,;-]\s*|\s*\.\.\s*|\s+)"
_IDENTIFY_SECONDS = 5.0
"""How long an answer waits for names. The first question loads models."""


@dataclass(frozen=True)
class Command:
    usage: str
    """Its word, then FRAME, WHO or TEXT for each argument. Optional ones are in brackets."""
    example: str
    purpose: str
    run: Callable[..., str]
    """Takes the press, the region and the arguments, with frames as the editor's from 0. Puts what it changes into
    `press.answer`, and returns the status line or raises `PacerError`."""
    on_images: bool = False
    needs_track: bool = True

    @property
    def word(self) -> str:
        return self.usage.split()[0]

    def arguments(self, text: str) -> list[str | int] | None:
        """None if the text after the word does not fit."""
        kinds = self.usage.split()[1:]
        parts = (f"(?:{_BETWEEN}{_PARTS[kind.strip('[]')]}){'?' * kind.startswith('[')}" for kind in kinds)
        if not (found := re.fullmatch("".join(parts), f" {text}".rstrip(), re.IGNORECASE)):
            return None
        given = [(kind, each) for kind, each in zip(kinds, found.groups(), strict=True) if each is not None]
        return [int(each) - 1 if "FRAME" in kind else each for kind, each in given]


def _snap(press: Press, region: Region, frame: int | None = None) -> str:
    return track_key.snap(press, region, frame) if press.roles.is_video else snap_rectangle(press, region)


def _sam(press: Press, region: Region) -> str:
    return sam(press, region) if press.roles.is_video else snap_rectangle(press, region, with_sam=True)


def identify(press: Press, region: Region, text: str | None = None) -> str:
    """Who this may be or, with `text`, who has that in their name or number."""

    def answer(_: object) -> str:
        if press.roles.is_video:
            footage = press.resources.footage(press.ref)
            path, video = footage.path, footage.video
            tracks = list(annotation(region.results, path.stem, video, press.ref.rate).annotation.tracks)
        else:
            path = press.resources.tasks.fetch(press.ref)
            height, width, _ = read_picture(path).shape
            video, tracks = Video.steady((width, height), 1, 1), image_tracks(region.results, (width, height))
        if not tracks:
            raise PacerError("this track shows on no frame")
        return press.features.identify(press.ref.project, press.task, tracks[0], path, video, text)

    key = ("identify", repr(region.box and region.box["value"]), text)
    return press.background(key, answer, _IDENTIFY_SECONDS, keep=False)


def _find(press: Press, region: Region, text: str = "") -> str:
    return identify(press, region, text)


def _help(press: Press, region: Region, word: str = "") -> str:
    known = _known(press)
    if command := known.get(word.casefold()):
        return f"{command.example}: {command.purpose}."
    return f"Commands: {', '.join(command.example for command in known.values())}. For one of them: help sam."


COMMANDS = (
    Command("track", "track", "tracks around your edits, or all over if there are none", track_key.retrack),
    Command("linear", "linear", "straight lines between your keyframes", edits.linear),
    Command("snap [FRAME]", "snap", "moves a rough box onto its object's edges", _snap, on_images=True),
    Command("next", "next", "the next likely box for a click", track_key.next_box),
    Command("sam", "sam", "does it again with SAM 2.1, which is slow", _sam, on_images=True),
    Command("merge WHO", "merge P2", "names this track P2, which makes the two one target", edits.merge),
    Command("split FRAME", "split 120", "a new target from frame 120 on", edits.split),
    Command("swap WHO FRAME", "swap P2 120", "exchanges this track and P2 from frame 120 on", edits.swap),
    Command("trim FRAME FRAME", "trim 10 200", "keeps frames 10 to 200", edits.trim),
    Command(
        "does TEXT", "does Walking 10 50", "a behaviour of this track, or of those named: does Talking G1", spans.does
    ),
    Command(
        "group TEXT", "group P2 P3 10 50", "puts this track and those in a new group, or in a named one", spans.group
    ),
    Command("occluded TEXT", "occluded 10 50", "marks this track as hidden on frames 10 to 50", spans.occluded),
    Command("exclude TEXT", "exclude 10 50", "keeps frames 10 to 50 out of training and scoring", spans.exclude),
    Command("prelabels [TEXT]", "prelabels", "adds this class's late pre-labels; with all, deleted ones", prelabels),
    Command("held [FRAME]", "held", "adds the tracks that the filter held back; held 120, those on that frame", held),
    Command("candidates", "candidates", "who this may be", identify, on_images=True),
    Command("find [TEXT]", "find TEXT", "who has this in their name or number", _find, on_images=True),
    Command("help [TEXT]", "help", "lists the commands", _help, on_images=True, needs_track=False),
)


def run_command(press: Press, region: Region, typed: str) -> str:
    word, rest = re.findall(r"^\W*([^\W\d]*)[\s:]*(.*?)[\s.!]*$", " ".join(typed.split())[:200])[0]
    known = _known(press)
    if (command := known.get(word.casefold() if word or rest else "help")) is None:
        likely = get_close_matches(word.casefold(), known, 1)
        advice = f"Did you mean {known[likely[0]].example}? Type help for all." if likely else _help(press, region)
        return f"There is no command '{(word or rest)[:30]}'. {advice}"
    if (arguments := command.arguments(rest)) is None:
        return f"Type it like this: {command.example} ({command.purpose})."
    if command.needs_track and not (region.sequence if press.roles.is_video else region.box):
        raise PacerError(f"{command.word} works on a box: select one, and type it there")
    return command.run(press, region, *arguments)


def _known(press: Press) -> dict[str, Command]:
    return {command.word: command for command in COMMANDS if press.roles.is_video or command.on_images}
