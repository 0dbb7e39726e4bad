"""Read a length of time such as "3D" or "10Y"."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from ..smoothers.settings import is_number

DAY = 86400.0
GREGORIAN_YEAR = 365.2425 * DAY

_YEARS_IN = {"M": 1 / 12, "month": 1 / 12, "Q": 1 / 4, "quarter": 1 / 4, "Y": 1.0, "year": 1.0}
_CALENDAR_LENGTH = re.compile(r"\s*(\d*\.?\d*)\s*(?:([MQY])[SE]?|(month|quarter|year)s?)\s*")


def seconds_in(name: str, value: Any, year: float) -> float:
    """Return a positive duration in seconds. Months and years are the calendar's mean ones."""
    if is_number(value) or (isinstance(value, str) and not any(map(str.isalpha, value)) and ":" not in value):
        raise TypeError(
            f"{name}={value!r} is ambiguous, because x is a time. Give it a unit, as in '{value}D' or "
            f"'{value}h', or pass a Timedelta."
        )
    if isinstance(value, str) and (match := _CALENDAR_LENGTH.fullmatch(value)):
        seconds = float(match[1] or 1) * _YEARS_IN[match[2] or match[3]] * year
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
