"""Clocks on which local days, or calendar months and years, are all equally long.

Each is a piecewise linear map of time, whose table of segments is made for the years that it is asked about.

The local clock adds the zone's offset. The calendar lays each year on a mean year, in which every day keeps
its length except 29 February: that gets what is left, about a quarter of a day, and other years skip it. So a
date has the same phase in every year. For periods that are not whole years, each month of the mean year is
then stretched to a twelfth of it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..smoothers.batch import Floats, Ints, frozen
from ..smoothers.compiled import compiled
from .durations import DAY, year_of

CF_EPOCH = "microseconds since 1970-01-01"
_BLOCK = 1 << 28
"""Tables cover whole blocks of this many seconds, about 8 years, so that one serves many calls."""
_ZONE_BLOCKS = -32, 943
"""From 1697, before any zone changed its offset, to 9991, near the last year that a zone can convert."""
_TOLERANCE = 1e-4
"""Seconds. A time that rounding puts just before the start of a segment still belongs to it."""


class Segments(NamedTuple):
    """From each start on, the clock is ahead by `shift + slope * (t - start)`. t is in seconds since 1970."""

    starts: Floats
    shifts: Floats
    slopes: Floats


@dataclass(frozen=True)
class CalendarClock:
    """A `Clock` for x that counts `unit` seconds from `origin`."""

    origin: int
    unit: float
    zone: pd.DatetimeTZDtype | None
    """Held as a dtype, since not every kind of zone can be hashed."""
    calendar: str | None = None
    """The calendar's CF name. None follows only the local clock."""
    equal_months: bool = False

    def __call__(self, x: Floats) -> Floats:
        if not x.size:
            return x
        ends = np.array([np.fmin.reduce(x, axis=None), np.fmax.reduce(x, axis=None)])
        seconds = np.nan_to_num(ends) * self.unit + self.origin
        first, last = int((seconds[0] - DAY) // _BLOCK), int((seconds[1] + DAY) // _BLOCK) + 1
        if self.zone is not None:
            low, high = _ZONE_BLOCKS
            x = self._along(_offsets(self.zone, min(max(first, low), high), min(max(last, low), high)), x)
        if self.calendar is not None:
            x = self._along(_months(self.calendar, self.equal_months, first, last), x)
        return x

    def _along(self, segments: Segments, x: Floats) -> Floats:
        starts, shifts = (segments.starts - self.origin) / self.unit, segments.shifts / self.unit
        result = np.empty(x.size)
        _shift(frozen(x.ravel()), starts, shifts, segments.slopes, _TOLERANCE / self.unit, result)
        return result.reshape(x.shape)


@lru_cache(64)
def _offsets(zone: pd.DatetimeTZDtype, first: int, last: int) -> Segments:
    """Find the days on which a zone's offset changes, and then the second."""

    def offset(seconds: Ints) -> Ints:
        times = pd.DatetimeIndex(seconds.view("M8[s]"), tz="UTC")
        return times.tz_convert(zone.tz).tz_localize(None).asi8 - seconds

    days = np.arange(first * _BLOCK, last * _BLOCK + int(DAY), int(DAY), dtype=np.int64)
    daily = offset(days)
    changes = np.flatnonzero(np.diff(daily))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        has_changed = offset(middle) != daily[changes]
        before, after = np.where(has_changed, before, middle), np.where(has_changed, middle, after)
    starts = np.append(days[0], after)
    return Segments(starts.astype(float), offset(starts).astype(float), np.zeros(len(starts)))


@lru_cache(64)
def _months(calendar: str, equal_months: bool, first: int, last: int) -> Segments:
    """Give each month two segments: its usual days, and its leap day, which is mostly empty."""
    year = year_of(calendar)
    usual = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) * DAY
    mean = usual + (np.arange(12) == 1) * (year - usual.sum())
    on_clock = np.full(12, year / 12) if equal_months else mean

    months = np.arange(12 * int(first * _BLOCK // year - 1), 12 * int(last * _BLOCK // year + 2))
    starts = _month_starts(calendar, months)
    lengths, starts = np.diff(starts), starts[:-1]
    years, month = np.divmod(months[:-1], 12)
    shifts = years * year - starts + (on_clock.cumsum() - on_clock)[month]
    # October 1582 lacks ten days in the standard calendar.
    days, slopes = np.minimum(usual[month], lengths), (on_clock / mean - 1)[month]
    leap_slopes = (on_clock[month] - days * (1 + slopes)) / DAY - 1
    pairs = (starts, starts + days), (shifts, shifts + days * slopes), (slopes, leap_slopes)
    return Segments(*(np.column_stack(pair).ravel() for pair in pairs))


def _month_starts(calendar: str, months: Ints) -> Floats:
    """Return the seconds at which months start. Both are counted from January 1970."""
    if calendar == "proleptic_gregorian":
        return months.astype("M8[M]").astype("M8[s]").astype(float)
    import cftime

    dates = [
        cftime.datetime(1970 + month // 12, month % 12 + 1, 1, calendar=calendar, has_year_zero=True)
        for month in months.tolist()
    ]
    return cftime.date2num(dates, CF_EPOCH, calendar) / 1e6


@compiled
def _shift(
    x: Floats, starts: Floats, shifts: Floats, slopes: Floats, tolerance: float, result: Floats
) -> None:
    segment, count = 0, len(starts)
    for row in range(len(x)):
        time = x[row] + tolerance
        if time < starts[segment] or (segment + 1 < count and time >= starts[segment + 1]):
            segment, beyond = 0, count
            while beyond - segment > 1:
                middle = (segment + beyond) // 2
                segment, beyond = (middle, beyond) if starts[middle] <= time else (segment, middle)
        result[row] = x[row] + (shifts[segment] + slopes[segment] * (x[row] - starts[segment]))
