"""Checks on settings. Each error names the argument, the value and the way out."""

import math
import re
import sys
from collections.abc import Collection, Hashable, Iterable
from datetime import timedelta
from difflib import get_close_matches
from enum import Enum, auto
from numbers import Integral, Real
from typing import Any, Literal, Protocol, get_args

import numpy as np

from .cycles import Cycle

Length = float | str | timedelta | np.timedelta64
"""A distance along x: a number, or on a time axis text such as "3D" or a timedelta."""
Flag = bool | np.bool_
Rule = Literal["reml", "gcv", "cv"]
RULES = get_args(Rule)
_LENGTH_AS_TEXT = re.compile(
    r".*\d.*|[a-z]{1,2}|(mi|nano|sec|hour|day|week|month|quarter|year)[a-z]*", re.IGNORECASE
)
"""Anything with a digit, or a unit alone."""


class _Keyed(Protocol):
    def keys(self) -> Any: ...


class _Dimensioned(Protocol):
    @property
    def dims(self) -> Any: ...


PerSeries = _Keyed | _Dimensioned
"""A value for each series: a dict or a Series keyed as `summary()` is, or a DataArray."""


class InBatch(Enum):
    """Takes the place of a value for each series, once those values travel in `Batch.settings`."""

    VALUES = auto()


def is_per_series(value: Any) -> bool:
    return hasattr(value, "keys") or hasattr(value, "dims") or type(value) is InBatch


def is_number(value: Any) -> bool:
    if type(value) in (float, int, str, type(None)):  # The usual cases, for which the test of `Real` is slow.
        return type(value) in (float, int)
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def as_length(value: Any) -> Any:
    """Turn one of pandas' offsets, such as `Day(3)`, into its text. Leave anything else as it is."""
    return value.freqstr if hasattr(type(value), "rule_code") else value


def as_names(name: str, value: Any) -> tuple[Hashable, ...]:
    """Read a setting that names one predictor or several."""
    if value is None or isinstance(value, Flag):
        raise TypeError(f"{name} must be a predictor's name or a list of names; got {value!r}.")
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def suggestion(value: Any, choices: Iterable[Hashable]) -> str:
    """Offer the nearest of the choices, as a sentence to append."""
    spelled = {str(choice).lower().strip(): choice for choice in choices}
    nearest = get_close_matches(str(value).lower(), spelled, n=1)
    return f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""


def check_choice(name: str, value: Any, choices: Collection[Hashable]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.{suggestion(value, choices)}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, Flag):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> None:
    if type(value) is int and minimum <= value <= maximum:
        return
    allowed = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
    message = f"{name} must be a whole number {allowed}; got {value!r}."
    if not (is_number(value) and isinstance(value, Integral)):
        raise TypeError(message)
    if not minimum <= int(value) <= maximum:
        raise ValueError(message)


def check_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    minimum: float = -math.inf,
    below: float = math.inf,
    rules: Collection[str] = (),
) -> None:
    """Accept a finite number within the limits, or the name of a rule that chooses one."""
    if isinstance(value, str) and value in rules:
        return
    if is_number(value) and above < value < below and value >= minimum and not _overflows(value):
        return
    limits = {"above": above, "of at least": minimum, "below": below}
    allowed = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))
    wanted = " or ".join([f"a finite number {allowed}".strip(), *map(repr, rules)])
    fault = ValueError if is_number(value) or (rules and isinstance(value, str)) else TypeError
    raise fault(f"{name} must be {wanted}; got {value!r}.{suggestion(value, rules)}")


def _overflows(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > sys.float_info.max


def check_length(name: str, value: Any, rules: Collection[str] = ()) -> None:
    """Accept what may be a positive length. Durations are read later, once the axis is known."""
    is_meant_as_rule = rules and isinstance(value, str) and not _LENGTH_AS_TEXT.fullmatch(value)
    if is_meant_as_rule or is_number(value):
        check_number(name, value, above=0, rules=rules)
    elif not isinstance(value, str | timedelta | np.timedelta64 | Cycle):
        raise TypeError(
            f"{name} must be a number or, along time, a Timedelta or text like '3D'; got {value!r}."
        )


def check_smoothness(lam: Any, df: Any, cutoff: Any, min_df: int, pooled: bool) -> None:
    """Check the three ways of saying how strong a penalty is. `pooled` needs a rule that chooses it."""
    if df is None and cutoff is None and isinstance(lam, str) and lam in RULES:
        return
    if not is_per_series(lam):
        check_number("lam", lam, minimum=0, rules=RULES)
    if not (df is None or is_per_series(df)):
        check_number("df", df, minimum=min_df)
    if not (cutoff is None or is_per_series(cutoff)):
        check_length("cutoff", cutoff)
    others, is_rule = {"df": df is not None, "cutoff": cutoff is not None}, isinstance(lam, str)
    check_at_most_one(lam=not (is_rule and lam == "reml"), **others)
    check_at_most_one(pooled=pooled, lam=not is_rule, **others)


def check_at_most_one(**given: bool) -> None:
    """Refuse settings that exclude one another."""
    if sum(given.values()) > 1:
        names = [name for name, is_given in given.items() if is_given]
        raise ValueError(f"{' and '.join(names)} cannot be combined; give only one of them.")
