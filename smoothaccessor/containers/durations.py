"""Read a length of time such as "3D" or "10Y"."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from ..smoothers.settings import is_number

DAY = 86400.0
GREGORIAN_YEAR = 365.2425 * DAY

_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
_YEARS_IN = {"M": 1 / 12, "month": 1 / 12, "Q": 1 / 4, "quarter": 1 / 4, "Y": 1.0, "year": 1.0}
_CALENDAR_LENGTH = re.compile(r"\s*(\d*\.?\d*)\s*(?:([MQY])[SE]?|(month|quarter|year)s?)\s*")


def year_of(calendar: str) -> float:
    """Return the seconds in the mean year of a CF calendar."""
    return _DAYS_IN_YEAR[calendar] * DAY if calendar in _DAYS_IN_YEAR else GREGORIAN_YEAR


def years_in(value: Any) -> float | None:
    """Return a length in years, if it is written in months, quarters or years."""
    match = _CALENDAR_LENGTH.fullmatch(value) if isinstance(value, str) else None
    return float(match[1] or 1) * _YEARS_IN[match[2] or match[3]] if match else None


def seconds_in(name: str, value: Any, year: float) -> float:
    """Return a positive duration in seconds. Months and years are the calendar's mean ones."""
    if is_number(value) or (isinstance(value, str) and not any(map(str.isalpha, value)) and ":" not in value):
        raise TypeError(
            f"{name}={value!r} is ambiguous, because x is a time. Give it a unit, as in '{value}D' or "
            f"'{value}h', or pass a Timedelta."
        )
    if (years := years_in(value)) is not None:
        seconds = years * year
    elif isinstance(value, str | timedelta | np.timedelta64):
        try:
            duration = pd.Timedelta(f"1{value}" if isinstance(value, str) and value.isalpha() else value)
            seconds = duration / pd.Timedelta(1, "s")
        except ValueError:
            seconds = np.nan
    else:
        seconds = np.nan
    if not (seconds > 0 or (seconds == 0 and name == "max_gap")):
        raise ValueError(
            f"{name} must be a positive length of time, such as '90min', '3D', '6M' or '10Y'; got {value!r}."
        )
    return seconds


def as_timedelta(nanoseconds: int) -> np.timedelta64:
    """Hold a duration in the coarsest unit that is exact, so that adding it keeps a time's own unit."""
    for unit, size in ("s", 10**9), ("ms", 10**6), ("us", 10**3):
        if nanoseconds % size == 0:
            return np.timedelta64(nanoseconds // size, unit)  # type: ignore[call-overload]
    return np.timedelta64(nanoseconds, "ns")
