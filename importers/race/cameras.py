"""A table of cameras, and the metadata of a video."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from importers.race.times import duration, kilometres, moment
from importers.sheets import read_sheets, role_of
from tracks.errors import PacerError
from tracks.race import CameraRow, Recording
from tracks.video import Video, open_video

_COLUMNS = {
    "videos": "(video|file|clip)s?( ?name)?",
    "camera": "(camera|cam|location)( (id|name|no|number))?",
    "km": "km|kilomet(er|re)s?|distance( km)?",
    "offset": "(clock |time )?offset( (s|sec|seconds))?",
    "recorded": "recorded|start( time)?|track create date",
}
_role = partial(role_of, _COLUMNS)
_ISO_6709 = re.compile(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)")
_TIME_IN_NAME = re.compile(r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)[_ T-](\d\d)[.-]?(\d\d)[.-]?(\d\d)")
_ZONE_STEP = 900


def read_cameras(path: Path) -> list[CameraRow]:
    readers: dict[str, Callable[[str], object]] = {"km": kilometres, "offset": _offset, "recorded": moment}
    rows, place = [], path.name
    try:
        for sheet in read_sheets(path, _role):
            columns = {role: index for index, name in reversed(list(enumerate(sheet.header))) if (role := _role(name))}
            for row, line in zip(sheet.rows, sheet.lines, strict=True):
                values = {}
                for role, index in columns.items():
                    place = f"{path.name}: line {line}, column {sheet.header[index]!r}"
                    if row[index].strip("-").lower() not in ("", "n/a", "na", "nan"):
                        values[role] = readers.get(role, str)(row[index])
                if values.keys() & {"videos", "camera"}:
                    rows.append(CameraRow(**values))  # type: ignore[arg-type]
    except PacerError as error:
        raise PacerError(f"{place}: {error}") from error
    if not rows:
        raise PacerError(f"{path.name} needs a column `video` or `camera`, and any of `km`, `offset` and `recorded`")
    return rows


def _offset(text: str) -> float:
    unsigned = text.lstrip("+-\N{MINUS SIGN} ")
    if (written := duration(unsigned)) is None:
        raise PacerError(f"{text!r} is not a number of seconds, or a time like -0:01:30")
    return -written.value if text[0] in "-\N{MINUS SIGN}" else written.value


def read_recording(path: Path, name: str, video: Video) -> Recording:
    """`name` is what the file was called, without its suffix."""
    with open_video(path) as (container, stream):
        tags = {key.lower().rpartition(".")[2]: value for key, value in (stream.metadata | container.metadata).items()}
        tags["android"] = container.metadata.get("com.android.version", "")
    found = _ISO_6709.match(tags.get("iso6709") or tags.get("location", ""))
    position = (float(found[1]), float(found[2])) if found and (float(found[1]) or float(found[2])) else None
    return Recording(
        file_name=name + path.suffix,
        megabytes=round(path.stat().st_size / 1e6, 2),
        file_type=path.suffix[1:].upper(),
        duration=video.duration,
        fps=video.fps,
        size_wh=video.size_wh,
        recorded=_start(tags, name, video.duration),
        position=position,
        device=" ".join(filter(None, (tags.get("make") or tags.get("manufacturer"), tags.get("model")))),
    )


def _start(tags: Mapping[str, str], name: str, length: float) -> float | None:
    """Apple's tag holds the start. The common one holds the start or the end, and the file's name tells which."""
    in_name = _TIME_IN_NAME.search(name)
    named = _moment("{}-{}-{} {}:{}:{}".format(*in_name.groups()) if in_name else "")
    if (apple := _moment(tags.get("creationdate", ""))) or not (created := _moment(tags.get("creation_time", ""))):
        return apple or named
    if named:
        # The name is in local time, so they can differ by whole quarters of an hour.
        return min(created, created - length, key=lambda start: abs((start - named + 450) % _ZONE_STEP - 450))
    return created - length * bool(tags["android"])


def _moment(text: str) -> float | None:
    """A camera whose clock was never set writes 1904 or 1970."""
    with suppress(PacerError):
        return seconds if (seconds := moment(text)) > 1e8 else None
    return None
