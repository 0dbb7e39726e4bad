"""The kinds of value that a file can hold: how each is taken apart into simpler ones, and made again.

The names of the kinds and of their parts are the format's, so none may change. Records list their dataclass's
fields; one that is added later needs a default that keeps the meaning of earlier files.
"""

import base64
import datetime as dt
from collections.abc import Callable, Mapping
from dataclasses import fields
from decimal import Decimal
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

from ..containers.axes import FactorAxis, NumberAxis
from ..containers.binding import Binding
from ..containers.bins import Bins
from ..containers.clocks import CalendarClock
from ..containers.columns import Level
from ..containers.source import Roles
from ..containers.time_axes import CalendarAxis, DateAxis, DatetimeAxis, PeriodAxis, TimedeltaAxis
from ..smoothers.additive.additive import Additive
from ..smoothers.base import Smoother
from ..smoothers.cycles import Cycle
from ..smoothers.kernel.great_circle import GreatCircleKernel
from ..smoothers.kernel.kernel import Kernel
from ..smoothers.kernel.loess import Loess, Lowess
from ..smoothers.least_squares.basis import Basis
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.least_squares.pspline import PSpline
from ..smoothers.least_squares.regression_spline import RegressionSpline
from ..smoothers.mars.mars import Mars
from ..smoothers.ridge.ridge import KernelRidge
from ..smoothers.settings import InBatch
from ..smoothers.spline.spline import Spline
from ..smoothers.trend.trend import Seasonal, Trend
from ..smoothers.whittaker.whittaker import Whittaker
from . import labels

_RECORDS: dict[str, Any] = {
    "additive": Additive,
    "basis": Basis,
    "great_circle_kernel": GreatCircleKernel,
    "kernel": Kernel,
    "kernel_ridge": KernelRidge,
    "loess": Loess,
    "lowess": Lowess,
    "mars": Mars,
    "polynomial": Polynomial,
    "pspline": PSpline,
    "regression_spline": RegressionSpline,
    "seasonal": Seasonal,
    "spline": Spline,
    "trend": Trend,
    "whittaker": Whittaker,
    "number_axis": NumberAxis,
    "factor_axis": FactorAxis,
    "datetime_axis": DatetimeAxis,
    "date_axis": DateAxis,
    "period_axis": PeriodAxis,
    "timedelta_axis": TimedeltaAxis,
    "calendar_axis": CalendarAxis,
    "cycle": Cycle,
    "clock": CalendarClock,
    "bins": Bins,
    "index_level": Level,
    "roles": Roles,
}
_RECORD_NAMES = {record: name for name, record in _RECORDS.items()}
_FUNCTION_MODULES = ("numpy", "scipy.special")
_CONSTANTS = {"NA": pd.NA, "NaT": pd.NaT, "one for each series": InBatch.VALUES}


class Kind(NamedTuple):
    holds: Any
    """A class, a tuple of them, or a test."""
    parts: Callable[[Any], dict[str, Any]]
    make: Callable[..., Any]


def taken_apart(value: Any) -> tuple[str, dict[str, Any]]:
    """Return the name of a value's kind, and its parts."""
    if (name := _RECORD_NAMES.get(type(value))) is not None:
        return name, {field.name: getattr(value, field.name) for field in fields(value)}
    for name, kind in _KINDS.items():
        if isinstance(value, kind.holds) if isinstance(kind.holds, type | tuple) else kind.holds(value):
            return name, kind.parts(value)
    if isinstance(value, Smoother):
        raise TypeError(
            f"A saved model holds no code, so it cannot hold the custom smoother {type(value).__name__}. Use "
            "pickle, or save its predictions."
        )
    if callable(value):
        raise TypeError(
            "A saved model holds no code, so it cannot hold the function "
            f"{getattr(value, '__name__', value)!r} of functions= or by=. Only the ufuncs of NumPy and "
            "scipy.special, such as np.sin, can be named. Put the function's values in a column and fit on "
            "that, or use pickle."
        )
    raise TypeError(
        f"A saved model cannot hold {value!r}, of the type {type(value).__name__}, among its labels, "
        "attributes or settings. Convert it to text, a number or a time, and fit again."
    )


def _attributes(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: getattr(value, name) for name in names}


def _as_text(value: Any) -> dict[str, Any]:
    return {"text": str(value)}


def _module_of(function: Any) -> str | None:
    if not isinstance(function, np.ufunc):
        return None
    return next(
        (name for name in _FUNCTION_MODULES if vars(import_module(name)).get(function.__name__) is function),
        None,
    )


def _function(module: str, name: str) -> np.ufunc:
    function = vars(import_module(module))[name] if module in _FUNCTION_MODULES else None
    if not isinstance(function, np.ufunc):
        raise KeyError(f"{module}.{name}")
    return function


def _binding(smoother: Smoother, axes: tuple[Any, ...], names: list[str]) -> Binding:
    return Binding(
        smoother, axes, tuple(axis.predictor(name) for axis, name in zip(axes, names, strict=True))
    )


def _quantity(magnitude: Any, units: str) -> Any:
    return import_module("pint").get_application_registry().Quantity(magnitude, units)


_DATE, _TIME = ("year", "month", "day"), ("hour", "minute", "second", "microsecond")
_KINDS = {
    "constant": Kind(
        lambda value: any(value is each for each in _CONSTANTS.values()),
        lambda value: {"name": next(name for name, each in _CONSTANTS.items() if each is value)},
        lambda name: _CONSTANTS[name],
    ),
    "scalar": Kind(np.generic, lambda value: {"values": np.asarray(value)}, lambda values: values[()]),
    "float": Kind(float, lambda value: {"text": repr(float(value))}, lambda text: float(text)),
    "bytes": Kind(
        bytes, lambda value: {"text": base64.b64encode(value).decode()}, lambda text: base64.b64decode(text)
    ),
    "decimal": Kind(Decimal, _as_text, lambda text: Decimal(text)),
    "uuid": Kind(UUID, _as_text, lambda text: UUID(text)),
    "tuple": Kind(tuple, lambda value: {"items": list(value)}, lambda items: tuple(items)),
    "timestamp": Kind(
        pd.Timestamp, lambda value: {"utc": value.to_datetime64(), "zone": value.tz}, labels.timestamp
    ),
    "datetime": Kind(dt.datetime, _attributes(*_DATE, *_TIME, "tzinfo", "fold"), labels.datetime),
    "date": Kind(dt.date, _attributes(*_DATE), dt.date),
    "time": Kind(dt.time, _attributes(*_TIME, "tzinfo"), dt.time),
    "duration": Kind(pd.Timedelta, lambda value: {"value": value.to_timedelta64()}, pd.Timedelta),
    "timedelta": Kind(dt.timedelta, _attributes("days", "seconds", "microseconds"), dt.timedelta),
    "zone": Kind(labels.is_named_zone, labels.zone_parts, labels.zone),
    "frequency": Kind(
        labels.is_named_frequency, lambda value: {"freq": value.freqstr}, pd.tseries.frequencies.to_offset
    ),
    "period": Kind(pd.Period, _attributes("ordinal", "freq"), pd.Period),
    "interval": Kind(pd.Interval, _attributes("left", "right", "closed"), pd.Interval),
    "calendar_date": Kind(
        labels.is_calendar_date,
        _attributes(*_DATE, *_TIME, "calendar", "has_year_zero"),
        labels.calendar_date,
    ),
    "function": Kind(
        _module_of, lambda value: {"module": _module_of(value), "name": value.__name__}, _function
    ),
    "quantity": Kind(
        lambda value: type(value).__module__.startswith("pint") and hasattr(value, "magnitude"),
        lambda value: {"magnitude": value.magnitude, "units": f"{value.units:D}"},
        _quantity,
    ),
    "binding": Kind(
        Binding,
        lambda value: {
            "smoother": value.smoother,
            "axes": value.axes,
            "names": [each.name for each in value.predictors],
        },
        _binding,
    ),
    "categorical_dtype": Kind(pd.CategoricalDtype, _attributes("categories", "ordered"), pd.CategoricalDtype),
    "zoned_dtype": Kind(pd.DatetimeTZDtype, _attributes("unit", "tz"), pd.DatetimeTZDtype),
    "interval_dtype": Kind(pd.IntervalDtype, _attributes("subtype", "closed"), pd.IntervalDtype),
    "dtype": Kind((np.dtype, pd.api.extensions.ExtensionDtype), labels.dtype_parts, labels.dtype),
    "objects": Kind(np.ndarray, labels.object_parts, labels.objects),
    "multi_index": Kind(
        pd.MultiIndex,
        lambda index: {
            "levels": [*index.levels],
            "codes": [*map(np.asarray, index.codes)],
            "names": [*index.names],
        },
        pd.MultiIndex,
    ),
    "range_index": Kind(pd.RangeIndex, _attributes("start", "stop", "step", "name"), pd.RangeIndex),
    "index": Kind(pd.Index, labels.index_parts, labels.index),
    "series": Kind(
        pd.Series,
        lambda value: {"values": labels.as_plain_index(value), "index": value.index, "name": value.name},
        lambda values, index, name: pd.Series(values.array, index, values.dtype, name),
    ),
    "variable": Kind(xr.Variable, labels.variable_parts, labels.variable),
    "dataset": Kind(xr.Dataset, labels.dataset_parts, labels.dataset),
    "data_array": Kind(
        xr.DataArray,
        lambda value: {"values": value.variable, "coords": value.coords.to_dataset(), "name": value.name},
        lambda values, coords, name: xr.DataArray(values, coords.coords, name=name),
    ),
    "dict": Kind(Mapping, lambda value: {"items": [*map(list, value.items())]}, lambda items: dict(items)),
}
MAKERS: dict[str, Callable[..., Any]] = _RECORDS | {name: kind.make for name, kind in _KINDS.items()}
