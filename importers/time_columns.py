"""A column of race times, and its unit, which follows from how fast people can run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from importers.sheets import Sheet
from importers.times import duration
from tracks.arrays import Bools, Floats
from tracks.errors import PacerError

MIN_PACE, MAX_PACE = 130, 3000
"""Seconds a kilometre, of a field's median. The range is narrow enough to tell seconds, minutes, hours and days."""
_UNITS = {1: (1, 60, 3600, 86400), 2: (1, 60)}
"""The seconds that the last part of a time may stand for, by its number of parts."""
_STOPPED = re.compile(r"\W*(dnf|dns|dq|dsq|disq|ret|abd|aband|withdr)", re.IGNORECASE)


@dataclass(frozen=True)
class TimeColumn:
    name: str
    values: Floats
    """(rows,) in units of the last part written; NaN where missing."""
    parts: Floats
    """(rows,) 3 for h:mm:ss, 2 for m:ss or h:mm, and 1 for a bare number."""
    delay: float | Floats = 0.0
    """The seconds in them between the gun and each runner's start."""

    @classmethod
    def read(cls, sheet: Sheet, index: int, times: Sequence[str]) -> "TimeColumn":
        """`times` is what the user gave with --times."""
        name, cells = sheet.header[index], sheet.column(index)
        written = {cell: duration(cell) for cell in set(cells)}
        for cell, line in zip(cells, sheet.lines, strict=True):
            if written[cell] is None and re.search(r"\d", cell) and not _STOPPED.match(cell):
                raise PacerError(f"line {line}: {cell[:40]!r} in column {name!r} is not a time like 1:02:03 or 62.05")
        values, parts = np.array([written[cell] or (0, 0) for cell in cells], dtype=float).reshape(-1, 2).T
        values[values == 0] = np.nan
        bare = parts == 1
        if "min.sec" in times:
            seconds = values // 1 * 60 + np.round(values % 1 * 100)
            return cls(name, np.where(bare, seconds, values), np.where(bare, 3, parts))
        hundredths = np.round(values[bare & (values > 0)] % 1 * 100, 6)
        if "minutes" not in times and len(set(hundredths)) > 15 and np.isin(hundredths, range(60)).all():
            raise PacerError(
                f"in column {name!r}, {max(cells)} could be decimal minutes or minutes and seconds;"
                " give --times minutes or --times min.sec"
            )
        return cls(name, values, parts)

    def of_rows(self, rows: Bools, delay: Floats) -> "TimeColumn":
        return replace(self, values=self.values[rows], parts=self.parts[rows], delay=delay[rows])

    def since(self, starts: Floats) -> Floats:
        """Seconds, if the column holds times of day."""
        return (self.values * np.where(self.parts == 2, 60, 1) - starts) % 86400

    def seconds(self, km: float, starts: Floats | None = None) -> Floats | None:
        """In the unit that gives a human pace over this distance; None if none does. With `starts`, of times of day."""
        if starts is not None:
            return self.since(starts)
        seconds, exact = self.values.copy(), self.parts == 3
        # A spreadsheet takes 25:30 for hours and minutes, and saves it as 25:30:00.
        seconds[exact & (seconds % 60 == 0) & (seconds / km > 60 * MIN_PACE)] /= 60
        for parts, units in _UNITS.items():
            rows = (self.parts == parts) & ~np.isnan(seconds)
            # Beside h:mm:ss, two parts are minutes and seconds however fast that is.
            if rows.any() and not (parts == 2 and exact.any()):
                pace = np.median(seconds[rows]) / km
                if not (unit := next((unit for unit in units if MIN_PACE <= pace * unit <= MAX_PACE), None)):
                    return None
                seconds[rows] *= unit
        return None if np.nanmedian(seconds) / km > MAX_PACE else seconds - self.delay
