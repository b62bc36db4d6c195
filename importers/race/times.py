"""Lengths of time, times of day and distances, as tables and people spell them."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from tracks.errors import PacerError

MILE_KM = 1.609344
HALF_KM = 21.0975
MARATHON_KM = 42.195

_NUMBER = r"\d{1,9}(?:[.,]\d+)?"
_BARE = re.compile(rf"{_NUMBER}(?:e[-+]?\d\d?)?", re.IGNORECASE)
_DATES = (
    *("%Y-%m-%d", "%Y:%m:%d", "%Y/%m/%d", "%Y.%m.%d", "%y-%m-%d"),
    *(f"{day}{year}" for day in ("%d.%m.", "%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-") for year in ("%Y", "%y")),
    *(f"{day} {year}" for day in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")),
)
_MOMENT = re.compile(
    r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(?P<date>.{6,20}?),?(?: AT | |T)"
    r"(?P<hour>\d\d?)(?P<rest>:\d\d[\d:.,]*) ?(?:(?P<half>[AP])\.?M\.?)?"
    r" ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_PLAIN = re.compile(r"(\d{1,4}):([0-5]\d):([0-5]\d)")
_PARTS = re.compile(rf"(?:(\d{{1,4}})[:.](?=\d+[:.]\d))??(\d{{1,5}}):({_NUMBER})|(\d{{1,4}})\.(\d\d)\.(\d\d(?:,\d+)?)")
_UNITS = re.compile(
    rf"(?:pt)?(?:({_NUMBER}) ?h[a-z]* ?)?(?:({_NUMBER}) ?(?:m[a-z]*|') ?)?(?:({_NUMBER}) ?(?:s[a-z]*|\"|'')?)?"
)
_DRESSING = re.compile(r"(?:(\d) ?d(?:ays?)?,? |(\d{4}-\d\d-\d\d)[t ])?(.*?)(?: ?([ap])\.?m\.?)?(?: ?\(\d+\.?\))?")
_DISTANCE = re.compile(
    rf"(?<![\d.,])({_NUMBER})[ _-]?(km|k|kilomet[a-z]+|mi|miles?|m)(?![a-z])"
    rf"|(?<![a-z\d])(km|k(?=\d)|miles?)[ _.]?({_NUMBER})"
)
_RANGE = re.compile(r"\d ?(?:km?|mi|miles?)? ?(?:-|\N{EN DASH}|to) ?(?=[\d.,]+ ?(?:km?|mi|miles?)\b)")


class ParsedTime(NamedTuple):
    value: float
    """In units of its last part."""
    parts: int
    """3 if the unit is surely the second. 2 for m:ss or h:mm, and 1 for a bare number."""


def number(text: str) -> float:
    return float(text.replace(",", "."))


def duration(text: str) -> ParsedTime | None:
    """Parse `1:02:03`, `62.05`, `1h 2m` and the like. None if it is no time."""
    if plain := _PLAIN.fullmatch(text):  # Nearly every cell, so it is worth a short cut.
        return ParsedTime(int(plain[1]) * 3600 + int(plain[2]) * 60 + int(plain[3]), 3)
    text = text.lower().strip("+*= ").removeprefix("'").replace("\N{PRIME}", "'").replace("\N{DOUBLE PRIME}", '"')
    if len(text) > 40 or not (dressed := _DRESSING.fullmatch(text)):
        return None
    days, date, core, half_day = dressed.groups()
    if _BARE.fullmatch(text):
        return ParsedTime(number(text), 1)
    if found := _PARTS.fullmatch(core.removesuffix("h").strip()):
        parts = [number(part) for part in found.groups() if part]
        if any(part >= 60 for part in parts[1:]):
            return None
        if half_day:
            parts = [parts[0] % 12 + 12 * (half_day == "p"), *parts[1:], 0][:3]
        # A spreadsheet shows a time of 24 hours or more as a day in January 1900.
        whole_days = int(days or 0) + (int(date[-2:]) if date and date.startswith("1900-01") else 0)
        value = sum(part * 60**power for power, part in enumerate(reversed(parts)))
        return ParsedTime(value + 86400 * whole_days, len(parts))
    if (found := _UNITS.fullmatch(core)) and any(found.groups()):
        hours, minutes, rest = (number(part or "0") for part in found.groups())
        bare_minutes = found[1] and not found[2] and core[-1].isdigit()
        return ParsedTime(hours * 3600 + minutes * 60 + rest * (60 if bare_minutes else 1), 3)
    return None


def time_of_day(text: str) -> float | None:
    """Seconds since midnight."""
    written = duration(text)
    return None if written is None or written.parts == 1 else written.value * (60 if written.parts == 2 else 1)


def moment(text: str) -> float:
    """Seconds of the epoch. Without a time zone it is this machine's."""
    readings = set()
    # Czech has spaces after the points of a date, and Finnish points in the time.
    usual = re.sub(r"^(\d\d?)\. (\d\d?)\. ", r"\1.\2.", " ".join(text.upper().split()))
    usual = re.sub(r" \d\d?(\.\d\d){1,2}$", lambda time: time[0].replace(".", ":"), usual)
    if found := _MOMENT.fullmatch(usual):
        date, hour, zone = found["date"], int(found["hour"]), "Z" if found["utc"] else ""
        if re.search("[A-Z]", date):
            date = " ".join(re.findall(r"\d+|[A-Z]{3,}", re.sub(r"\bSEPT\b", "SEP", date)))
        if found["half"] and hour <= 12:
            hour = hour % 12 + 12 * (found["half"] == "P")
        if found["sign"]:
            zone = f"{found['sign']}{found['hours']:0>2}:{found['minutes'] or '00'}"
        for form in _DATES:
            with suppress(ValueError, OverflowError):
                day = datetime.strptime(date, form).date()
                readings.add(datetime.fromisoformat(f"{day} {hour:02}{found['rest']}{zone}").timestamp())
    if len(readings) != 1:
        fault = "could have the day or the month first; write it" if readings else "is not a date and time"
        raise PacerError(f"{text!r} {fault} like 2019-10-13 10:00:00+02:00")
    return readings.pop()


def distance(text: str) -> float | None:
    """The kilometres in a name such as `5K`, `km 21,1`, `10 mi` or `Half`. Of a stretch like `5K-10K`, its end."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()
    # Names made for programs spell the classic distances with an underscore.
    spaced = re.sub(
        r"(?<!\d)(21(?=_(?:1|09))|42(?=_(?:2|19))|13(?=_1)|26(?=_2))_(?!\d\dk)", r"\1.", _RANGE.split(spaced)[-1]
    )
    if found := _DISTANCE.search(spaced):
        value, unit = number(found[1] or found[4]), found[2] or found[3]
        km = value if unit[0] == "k" else value / 1000 if unit == "m" and value > 200 else value * MILE_KM
        # The rounded names of the two classic distances.
        return next((exact for exact in (HALF_KM, MARATHON_KM) if 0 < abs(km - exact) < 0.04), km)
    if re.search(r"(?<![a-z])(half|halb|halve|semi|hm(?![a-z]))", spaced):
        return HALF_KM
    return MARATHON_KM if "marathon" in spaced else None


def kilometres(text: str) -> float:
    """A bare number is kilometres."""
    km = number(text) if _BARE.fullmatch(text.strip()) else None if "-" in text[:1] else distance(text)
    if km is None:
        raise PacerError(f"{text!r} is not a distance like 27, 21.1km or 10mi")
    return km
