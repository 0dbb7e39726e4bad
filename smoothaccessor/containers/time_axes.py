"""Axes of datetimes, dates, periods, timedeltas and cftime: `time_unit`s counted from an origin."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..engine.execution import check_room
from ..smoothers.batch import Floats, Ints, Predictor
from ..smoothers.cycles import Clock, Cycle
from .axes import MISSING_TICK, RuledAxis, distances
from .clocks import CF_EPOCH, CalendarClock
from .durations import DAY, GREGORIAN_YEAR, as_timedelta, seconds_in, year_of, years_in
from .values import described, is_text, uncoded

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ENDS_IN_OFFSET = r"\d[T ]\d.*(?:Z|[-+]\d\d(?::?\d\d)?)\s*$"


@dataclass(frozen=True, eq=False)
class TimeAxis(RuledAxis):
    dtype: Any
    time_unit: Any = "D"
    unit: float = DAY
    """`time_unit` in seconds."""
    origin: int = 0
    """In whole seconds, so that it is exact at every resolution."""

    @property
    def year(self) -> float:
        return GREGORIAN_YEAR

    def measured(self, time_unit: Any, values: pd.Index | None) -> Self:
        """Set the unit, and put the origin at the earliest of the values."""
        unit = DAY if time_unit == "D" else seconds_in("time_unit", time_unit, self.year)
        origin = 0
        if values is not None and len(values):
            ticks, per_second = self._ticks(values, "x")
            if (minimum := ticks.min()) == MISSING_TICK and len(known := ticks[ticks != MISSING_TICK]):
                minimum = known.min()
            origin = 0 if minimum == MISSING_TICK else int(minimum) // per_second
        return replace(self, time_unit=time_unit, unit=unit, origin=origin)

    def predictor(self, unnamed: str) -> Predictor:
        days = self._clock(0)
        calendar = (
            Cycle(DAY / self.unit, "1D", days),
            Cycle(7 * DAY / self.unit, "7D", days),
            Cycle(self.year / self.unit, "1Y", self._clock(12)),
        )
        return Predictor(unnamed if self.name is None else str(self.name), calendar=calendar)

    def cycle(self, name: str, value: Any) -> Cycle:
        seconds, clock = seconds_in(name, value, self.year), None
        if (years := years_in(value)) is None:
            clock = self._clock(0) if seconds % DAY == 0 else None
        elif abs(12 * years - round(12 * years)) < 1e-9:
            clock = self._clock(round(12 * years))
        return Cycle(seconds / self.unit, str(value), clock)

    def _clock(self, months: int) -> Clock | None:
        """Return the clock for a period of so many months or, with 0, of whole days."""
        return None

    def encode(self, values: pd.Index, role: str = "x") -> Floats:
        ticks, per_second = self._ticks(values, role)
        return distances(ticks, self.origin * per_second, self.unit * per_second)

    def own_origins(self, first: Floats, last: Floats) -> Ints | None:
        # Longer series lose nothing that matters, and may have seasons, which go by the shared origin.
        is_far = (np.abs(first) > 2**16 * (last - first)) & (last - first < DAY / self.unit)
        if not is_far.any():
            return None
        return self.origin + np.where(is_far, np.round(first * self.unit), 0).astype(np.int64)

    def encode_from(self, origins: Ints, values: pd.Index, role: str) -> Floats:
        ticks, per_second = self._ticks(values, role)
        seconds, rest = np.divmod(ticks, per_second)
        x = ((seconds - origins).astype(float) * per_second + rest) / (self.unit * per_second)
        return np.where(ticks == MISSING_TICK, np.nan, x)

    def conform(self, values: pd.Index) -> pd.Index:
        marks = _coarsened(self.marks(values, "at"))
        labels = self.labels(marks)
        return labels if np.array_equal(self.marks(labels, "at"), marks, equal_nan=True) else values

    def length(self, name: str, value: Any) -> float:
        return seconds_in(name, value, self.year) / self.unit

    def lengths(self, name: str, values: NDArray[Any]) -> Floats:
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s") / self.unit
        return super().lengths(name, values)

    def show_lengths(self, lengths: Floats) -> NDArray[Any]:
        seconds = np.where(lengths < 9e12 / self.unit, lengths, np.nan) * self.unit
        unit = "us" if (seconds > 9e9).any() else "ns"  # Nanoseconds reach 292 years.
        return np.round(seconds * _TICKS_PER_SECOND[unit]).astype(f"m8[{unit}]")

    def origin_note(self) -> dict[str, Any]:
        return {"origin": self.decode(np.zeros(1))[0], "time_unit": str(self.time_unit)}

    def step(self, value: Any) -> np.timedelta64:
        return as_timedelta(max(round(seconds_in("step", value, self.year) * 1e9), 1))

    def frequency(self, rule: Any, ends: pd.Index, role: str = "at") -> pd.Index | tuple[Any, np.timedelta64]:
        """Return the labels of `resample` between two ends or, for steps under a day, anchor and step."""
        try:
            offset = pd.tseries.frequencies.to_offset(rule)
            offset.rule_code  # noqa: B018
        except (ValueError, NotImplementedError) as error:
            raise ValueError(
                f"{role}={rule!r} is not a frequency such as '1h', '10D', 'MS', 'ME' or 'YS'."
                + " To ask for a single time, put it in a list." * (role == "at")
            ) from error
        if offset.n <= 0:
            raise ValueError(f"{role}={rule!r} must step forwards in time; give a frequency such as '1D'.")
        if isinstance(offset, pd.offsets.Tick) and not isinstance(offset, pd.offsets.Day):
            return self.marks(self._midnight(ends[:1]), "at"), as_timedelta(offset.nanos)
        return self._resampled(rule, ends) if len(ends) else ends

    def _resampled(self, rule: Any, ends: pd.Index) -> pd.Index:
        plain = self._plain(self.marks(ends, "at"))
        return self.conform(pd.Series(0, plain).resample(rule).size().index)

    def _midnight(self, labels: pd.Index) -> pd.Index:
        return labels

    def _since_origin(self, x: Floats) -> NDArray[Any]:
        return np.round(x * self.unit * 1e6).astype("m8[us]") + np.timedelta64(self.origin, "s")

    def _ticks(self, values: pd.Index, role: str) -> tuple[NDArray[np.int64], int]:
        marks = self.marks(values, role)
        return marks.view(np.int64), _TICKS_PER_SECOND[np.datetime_data(marks.dtype)[0]]

    def _wrong_kind(self, values: pd.Index, role: str, wanted: str, cure: str) -> TypeError:
        example = "".join(f", such as {value!r}" for value in values[:1].tolist())
        return TypeError(
            f"{role} must hold {wanted}, as {described('x', self.name)} does, but holds {values.dtype}"
            f"{example}. {cure}"
        )

    @abstractmethod
    def _plain(self, marks: NDArray[Any]) -> pd.Index:
        """Return marks as the kind of index that can be resampled."""

    def labels(self, marks: NDArray[Any]) -> pd.Index:
        plain = self._plain(marks)
        unit = getattr(getattr(self.dtype, "pyarrow_dtype", self.dtype), "unit", None)
        own_unit = unit or np.datetime_data(self.dtype)[0]
        # Finer marks keep their unit: a grid of milliseconds can be laid over a column of seconds.
        is_finer = _TICKS_PER_SECOND[plain.unit] > _TICKS_PER_SECOND[own_unit]
        return plain if is_finer else plain.astype(self.dtype)


@dataclass(frozen=True, eq=False)
class DatetimeAxis(TimeAxis):
    zone: Any = None

    def marks(self, values: pd.Index, role: str) -> NDArray[Any]:
        times = self._datetimes(uncoded(values), role)
        if (times.tz is None) != (self.zone is None) and times.notna().any():
            has, lacks = ("x", role) if times.tz is None else (role, "x")
            raise TypeError(
                f"{has} has a time zone and {lacks} has none. Give them both one, with tz_localize."
            )
        return times.asi8.view(f"M8[{times.unit}]")

    def decode(self, x: Floats) -> pd.Index:
        return self._plain(np.datetime64(0, "s") + self._since_origin(x))

    def is_anchored(self, rule: Any) -> bool:
        return not isinstance(self.dtype, pd.PeriodDtype) and pd.tseries.frequencies.to_offset(rule).n == 1

    def _clock(self, months: int) -> Clock | None:
        zone = None if self.zone is None else pd.DatetimeTZDtype("s", self.zone)
        if months:
            return CalendarClock(self.origin, self.unit, zone, "proleptic_gregorian", months % 12 > 0)
        is_fixed = zone is None or zone.tz.utcoffset(None) is not None
        return None if is_fixed else CalendarClock(self.origin, self.unit, zone)

    def _datetimes(self, values: pd.Index, role: str) -> pd.DatetimeIndex:
        if isinstance(values, pd.DatetimeIndex):
            return values
        if isinstance(values, pd.PeriodIndex):
            return values.to_timestamp()
        if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
            return pd.DatetimeIndex(values.array.__arrow_array__().to_pandas(date_as_object=False))
        if values.dtype.kind == "O" or not len(values):
            try:
                if not is_text(values):
                    return pd.DatetimeIndex(pd.to_datetime(values, utc=has_zone(values)))
                return self._parsed(values)
            except (ValueError, TypeError):
                pass
        or_a_grid = " For a number of points, use sa.grid(n)." if role == "at" else ""
        raise self._wrong_kind(values, role, "times", f"Convert them with pd.to_datetime.{or_a_grid}")

    def _parsed(self, text: pd.Index) -> pd.DatetimeIndex:
        """Read ISO text. As with .loc, that without an offset is in the zone of x."""
        has_offset = np.asarray(text.str.contains(_ENDS_IN_OFFSET, na=False), bool)
        local = pd.to_datetime(text[~has_offset], format="ISO8601").tz_localize(self.zone)
        if not has_offset.any():
            return local
        if self.zone is None or has_offset.all():
            return pd.to_datetime(text, format="ISO8601", utc=True)
        both = local.tz_convert("UTC").append(pd.to_datetime(text[has_offset], format="ISO8601", utc=True))
        return both.take(has_offset.argsort(kind="stable").argsort())

    def _plain(self, marks: NDArray[Any]) -> pd.Index:
        times = pd.DatetimeIndex(marks, copy=False)
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)

    def _midnight(self, labels: pd.Index) -> pd.Index:
        return self._plain(self.marks(labels, "at")).normalize()


@dataclass(frozen=True, eq=False)
class DateAxis(DatetimeAxis):
    def marks(self, values: pd.Index, role: str) -> NDArray[Any]:
        if isinstance(values, pd.DatetimeIndex):
            return super().marks(values, role)
        codes, distinct = values.factorize()  # Objects are slow to convert, and dates repeat.
        return np.append(super().marks(distinct, role), np.datetime64("NaT", "s"))[codes]

    def labels(self, marks: NDArray[Any]) -> pd.Index:
        return pd.Index(self._plain(marks).date, dtype=self.dtype)

    def frequency(self, rule: Any, ends: pd.Index, role: str = "at") -> pd.Index | tuple[Any, np.timedelta64]:
        found = super().frequency(rule, ends, role)
        if isinstance(found, tuple) and found[1] % np.timedelta64(1, "D"):
            raise ValueError(
                f"{role}={rule!r} falls between the dates of x. Convert x with pd.to_datetime first."
            )
        return found


@dataclass(frozen=True, eq=False)
class PeriodAxis(DatetimeAxis):
    """A period stands at its start."""

    def labels(self, marks: NDArray[Any]) -> pd.Index:
        return self._plain(marks).to_period(self.dtype.freq)

    def frequency(self, rule: Any, ends: pd.Index, role: str = "at") -> pd.Index | tuple[Any, np.timedelta64]:
        try:
            first, last = (pd.Period(end, rule) for end in ends.to_timestamp())
        except ValueError:  # Such as "MS", which names times and not periods.
            return super().frequency(rule, ends, role)
        check_room((last.ordinal - first.ordinal) / first.freq.n, 64)
        return pd.period_range(first, last)


@dataclass(frozen=True, eq=False)
class TimedeltaAxis(TimeAxis):
    def marks(self, values: pd.Index, role: str) -> NDArray[Any]:
        values = uncoded(values)
        if values.dtype.kind not in "mO" and len(values):
            raise self._wrong_kind(values, role, "timedeltas", "Convert them with pd.to_timedelta.")
        if values.dtype.kind == "m":
            return values.to_numpy(
                getattr(values.dtype, "numpy_dtype", None), na_value=np.timedelta64("NaT", "s")
            )
        return pd.to_timedelta(values).to_numpy()

    def decode(self, x: Floats) -> pd.Index:
        return self._plain(self._since_origin(x))

    def _plain(self, marks: NDArray[Any]) -> pd.Index:
        return pd.TimedeltaIndex(marks, copy=False)


@dataclass(frozen=True, eq=False)
class CalendarAxis(TimeAxis):
    """cftime dates. Their marks are timedeltas since 1970 in the same calendar."""

    calendar: str = "standard"

    @property
    def year(self) -> float:
        return year_of(self.calendar)

    def _clock(self, months: int) -> Clock | None:
        is_even = self.calendar == "360_day" or (months % 12 == 0 and self.year % DAY == 0)
        if is_even or not months:
            return None
        return CalendarClock(self.origin, self.unit, None, self.calendar, months % 12 > 0)

    def marks(self, values: pd.Index, role: str) -> NDArray[Any]:
        import cftime

        known = values.notna()
        dates = np.asarray(values, object)[known]
        if is_text(values):
            dates = np.array(
                [xr.date_range(text, periods=1, calendar=self.calendar, use_cftime=True)[0] for text in dates]
            )
        if any(getattr(date, "calendar", None) != self.calendar for date in dates):
            cure = "Make them with xr.date_range or convert_calendar, or write them as text."
            raise self._wrong_kind(values, role, f"cftime dates of the {self.calendar} calendar", cure)
        ticks = np.full(len(values), MISSING_TICK)
        ticks[known] = cftime.date2num(dates, CF_EPOCH, self.calendar) if len(dates) else 0
        return ticks.view("m8[us]")

    def labels(self, marks: NDArray[Any]) -> pd.Index:
        return self._plain(marks)

    def decode(self, x: Floats) -> Floats:
        return 1970 + (x * self.unit + self.origin) / self.year

    def show_positions(self, x: Floats) -> Any:
        dates, is_known = np.full(len(x), np.nan, object), np.isfinite(x)
        if is_known.any():
            dates[is_known] = self._plain(self._since_origin(x[is_known]))
        return dates

    def origin_note(self) -> dict[str, Any]:
        return super().origin_note() | {"origin": self._plain(self._since_origin(np.zeros(1)))[0]}

    def _plain(self, marks: NDArray[Any]) -> pd.Index:
        import cftime

        return xr.CFTimeIndex(cftime.num2date(marks.astype("m8[us]").view(np.int64), CF_EPOCH, self.calendar))

    def _midnight(self, labels: pd.Index) -> pd.Index:
        return xr.CFTimeIndex(labels).floor("D")

    def _resampled(self, rule: Any, ends: pd.Index) -> pd.Index:
        array = xr.DataArray([0.0, 0.0], {"time": xr.CFTimeIndex(ends)}, "time")
        return array.resample(time=rule).max().indexes["time"]


def _coarsened(marks: NDArray[Any]) -> NDArray[Any]:
    """Undo the needlessly fine unit that parsing gives, which would pass for finer than that of x."""
    coarser = (marks.astype(f"{marks.dtype.kind}8[{unit}]") for unit in _TICKS_PER_SECOND)
    return next(each for each in coarser if np.array_equal(each, marks, equal_nan=True))


def has_zone(objects: pd.Index) -> bool:
    return any(getattr(value, "tzinfo", None) is not None for value in objects.dropna()[:1])
