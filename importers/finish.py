"""The finish of one race: its distance and its times, which must agree with the splits before it."""

from dataclasses import dataclass

import numpy as np

from importers.time_columns import TimeColumn
from importers.times import HALF_KM, MARATHON_KM, MILE_KM, distance
from tracks.arrays import Floats
from tracks.errors import PacerError

_USUAL_KM = np.array([5, 10, 15, 10 * MILE_KM, HALF_KM, MARATHON_KM, 50, 50 * MILE_KM, 100, 100 * MILE_KM])
_DISTANCE_TOLERANCE = 0.04
"""The share by which a distance extrapolated from the last split may miss a usual one."""
_TIME_TOLERANCE, _PACE_TOLERANCE = 0.15, 0.5
"""A field's finish may miss that of an even pace by a share of the whole time, plus a share of the last leg's."""


@dataclass(frozen=True)
class LastSplit:
    """Each runner's; NaN for one who has none."""

    km: Floats
    seconds: Floats

    @classmethod
    def of(cls, km: Floats, seconds: Floats) -> "LastSplit":
        """From (splits,) kilometres and (rows, splits) times."""
        reached = np.where(np.isnan(seconds), np.nan, km)
        return cls(*(np.fmax.reduce(each, axis=1, initial=np.nan) for each in (reached, seconds)))

    def is_followed_by_leg(self, finish: Floats) -> bool:
        """Whether these times are of the last leg, and not of the whole race."""
        return bool(np.nanmedian(finish / self.seconds) < 0.9)

    def extrapolate(self, finish: Floats) -> Floats:
        """The kilometres that each runner covers in this time at their pace so far."""
        return self.km * finish / self.seconds


def read_finish(
    column: TimeColumn, race: str, km: float | None, last: LastSplit, starts: Floats | None
) -> tuple[Floats, Floats]:
    """(rows,) kilometres and seconds. `km` is the user's distance; `starts` are given if splits are times of day."""
    if np.isnan(column.values).all():
        return column.values, column.values
    if starts is not None and not np.nanmedian(column.values - starts - last.seconds) >= 0:
        starts = None
    km = km or _km_in_name(race, column, last, starts)
    about = km or float(np.nanmedian(last.km)) * 1.1
    if not np.isnan(about) and (finish := column.seconds(about, starts)) is not None:
        finish = finish + last.seconds if last.is_followed_by_leg(finish) else finish
        if (distances := np.full(len(finish), km) if km else _usual_km(finish, last)) is not None:
            return distances, finish
    option = f"--distance '{race}=KM'" if race else "--distance KM"
    raise PacerError(
        f"column {column.name!r} holds finish times, but their distance is not clear; give {option} or, if the"
        " finish is in another column, --column finish=NAME"
    )


def check_finish(name: str, km: Floats, finish: Floats, last: LastSplit) -> None:
    """A pace or a placing, read in the unit that suits it best, shows as a last leg that nobody runs."""
    even = last.seconds * km / last.km
    allowed = _TIME_TOLERANCE * even + _PACE_TOLERANCE * np.abs(even - last.seconds)
    if abs(np.nanmedian((finish - even) / allowed)) > 1:
        raise PacerError(
            f"column {name!r} gives a finish at {np.nanmedian(km):g} km after about {np.nanmedian(finish) / 60:.0f}"
            f" minutes, and the splits lead to {np.nanmedian(even) / 60:.0f}; check the distance, and name the column"
            " of finish times with --column finish=NAME"
        )


def _km_in_name(race: str, column: TimeColumn, last: LastSplit, starts: Floats | None) -> float | None:
    """Unless the times rule it out: `Marathon Weekend` has shorter races too."""
    if (km := distance(race)) is None or (finish := column.seconds(km, starts)) is None:
        return None
    return None if np.nanmedian(last.extrapolate(finish)) < 0.8 * km and not last.is_followed_by_leg(finish) else km


def _usual_km(finish: Floats, last: LastSplit) -> Floats | None:
    """For each runner, the usual race distance that the splits lead to. None if they lead to none."""
    if abs(np.nanmedian(finish - last.seconds)) < 1:  # The last split is the finish.
        return np.full(len(finish), np.nanmedian(last.km[finish == last.seconds]))
    reached = last.extrapolate(finish)
    usual = _USUAL_KM[np.argmin(np.abs(np.log(np.nan_to_num(reached, nan=1)[:, None] / _USUAL_KM)), axis=1)]
    if not abs(np.nanmedian(reached / usual) - 1) < _DISTANCE_TOLERANCE:
        return None
    # One table can hold several races without saying so. Only a distance that many share is one.
    values, counts = np.unique(usual[np.abs(reached / usual - 1) < _DISTANCE_TOLERANCE], return_counts=True)
    common = values[counts >= 0.05 * counts.sum()]
    return np.where(np.isin(usual, common), usual, common[0] if len(common) == 1 else np.nan)
