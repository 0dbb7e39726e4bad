"""Find the axis of each predictor, and restate a smoother's lengths and positions in those axes' floats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..engine.layout import side_by_side
from ..engine.measures import blank_column, summary_columns
from ..engine.query import Query
from ..smoothers.base import Kind, Smoother, Table
from ..smoothers.batch import Floats, Predictor
from ..smoothers.kernel.great_circle import GreatCircleKernel, kilometres, on_the_earth
from ..smoothers.kernel.kernel import Kernel
from ..smoothers.kernel.surface.space import check_latitudes
from ..smoothers.settings import InBatch, is_number, suggestion
from .axes import Axis, FactorAxis, number_axis
from .per_series import given_per_series
from .time_axes import CalendarAxis, DateAxis, DatetimeAxis, PeriodAxis, TimeAxis, TimedeltaAxis, has_zone
from .values import as_index, holds_numbers, is_text, may_be_factor, uncoded, unreadable

_NUMBER_OR_DATE = r"\s*([-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?)\s*"
_MAX_DIGIT_LEVELS = 32
"""Text of digits with more values than this, and no leading zero, is more likely a number than a code."""


@dataclass(eq=False)
class Binding:
    smoother: Smoother
    """With floats for its lengths and positions."""
    axes: tuple[Axis, ...]
    predictors: tuple[Predictor, ...]

    def encode(self, columns: Sequence[pd.Index], role: str = "x") -> Floats:
        return side_by_side(
            [axis.encode(column, role) for axis, column in zip(self.axes, columns, strict=True)]
        )

    def query(self, query: Query) -> Query:
        """Check a query, and restate its `max_gap`."""
        query.check_against(self.smoother, self.predictors)
        if query.max_gap is None or (is_number(query.max_gap) and query.max_gap == 0):
            return query
        return replace(query, max_gap=self._max_gap(query.max_gap))

    def _max_gap(self, value: Any) -> float:
        if isinstance(self.smoother, GreatCircleKernel):
            if (distance := kilometres(value)) is None:
                raise ValueError(f"max_gap={value!r} needs a unit, as the bandwidth has: such as '500km'.")
            return distance
        if len({isinstance(axis, TimeAxis) for axis in self.axes}) > 1:
            raise ValueError(
                f"max_gap={value!r} is ambiguous, because only some of the predictors are times. Give "
                "max_gap=0 to keep the mask, or make the times numbers on the scale of the others."
            )
        if _are_numbers(self.axes) and kilometres(value) is not None:
            raise ValueError(
                f"max_gap={value!r} needs a kernel whose bandwidth is a distance too, such as '300km'."
            )
        return self.axes[0].length("max_gap", value)

    def show_summary(self, summary: Table) -> Table:
        """Give lengths in the terms of x, in a column for each predictor."""
        shown = {}
        for name, kind in summary_columns(self.smoother).items():
            if kind is Kind.PER_PREDICTOR:
                if len(self.axes) > 1:
                    for predictor, column in zip(self.predictors, summary[name].T, strict=True):
                        shown[name + predictor.name] = column
            elif kind is not Kind.LENGTH:
                shown[name] = summary[name]
            elif len(self.axes) == 1:
                shown[name] = self.axes[0].show_lengths(summary[name])
            else:
                for axis, predictor, column in zip(self.axes, self.predictors, summary[name].T, strict=True):
                    shown[f"{name}_{predictor.name}"] = axis.show_lengths(column)
        return shown

    def blank_summary(self) -> Table:
        kinds = summary_columns(self.smoother)
        return self.show_summary(
            {name: blank_column(kind, 0, len(self.axes)) for name, kind in kinds.items()}
        )

    def table_kinds(self, name: str) -> dict[str, Kind]:
        if name not in self.smoother.tables:
            offered = " and ".join(f"{table}()" for table in ("summary", *self.smoother.tables))
            raise TypeError(f"A {type(self.smoother).__name__} model has no {name}(). It offers {offered}.")
        return dict(self.smoother.tables[name])

    def show_table(self, name: str, table: Table) -> pd.DataFrame:
        return as_table(table).assign(**(self.origins() if name == "coefficients" else {}))

    def origins(self) -> dict[str, Any]:
        """Return the columns that say what the times in a table of terms are counted from."""
        return {
            key if len(self.axes) == 1 or key == "time_unit" else f"{key}_{predictor.name}": value
            for axis, predictor in zip(self.axes, self.predictors, strict=True)
            for key, value in axis.origin_note().items()
        }


def as_table(columns: Table) -> pd.DataFrame:
    """Text gets its dtype even where there are no rows to infer it from."""
    return pd.DataFrame(
        {
            name: pd.Series(values, dtype=str if values.dtype == object else None)
            for name, values in columns.items()
        }
    )


def bind(smoother: Smoother, columns: Sequence[pd.Index], time_unit: Any) -> Binding:
    if len(columns) != 1 and not (columns and smoother.takes_several_predictors):
        raise ValueError(
            f"{type(smoother).__name__} takes one predictor, but got {[column.name for column in columns]}. "
            "Name one, or use kernel, loess, kernel_ridge or mars, which take several."
        )
    axes = tuple(_axis_of(column, smoother, time_unit) for column in columns)
    predictors = tuple(axis.predictor("x" if len(axes) == 1 else f"x{n}") for n, axis in enumerate(axes, 1))
    smoother = _by_position(smoother, axes)
    if isinstance(smoother, Kernel) and _are_numbers(axes):
        smoother = on_the_earth(smoother)
    smoother.check_request(predictors, 0)
    if len(axes) > 1 and isinstance(smoother, GreatCircleKernel):
        check_latitudes(axes[0].encode(columns[0]))
    return Binding(_restated(smoother, axes), axes, predictors)


def _are_numbers(axes: Sequence[Axis]) -> bool:
    return not any(isinstance(axis, TimeAxis) for axis in axes)


def _by_position(smoother: Smoother, axes: Sequence[Axis]) -> Smoother:
    """Turn each dict of lengths by predictor into a tuple."""
    changes: dict[str, Any] = {}
    names = [axis.name for axis in axes]
    for name in smoother.lengths:
        if (given := getattr(smoother, name)) is None or not isinstance(given, Mapping):
            continue
        if given.keys() == set(names):
            changes[name] = tuple(map(given.get, names)) if len(axes) > 1 else given[names[0]]
        elif len(axes) > 1 and given.keys() & set(names):
            raise KeyError(f"{name} must have a length for each of {names}, but names {list(given)}.")
    return replace(smoother, **changes) if changes else smoother


def _axis_of(values: pd.Index, smoother: Smoother, time_unit: Any) -> Axis:
    if smoother.takes_factors and _is_factor(values):
        return FactorAxis(values.name, uncoded(values.unique().dropna().sort_values()).astype(object))
    values = uncoded(values)
    if holds_numbers(values):
        return number_axis(values, smoother.takes_x_as_given)
    axis = _time_axis(values, smoother.takes_factors)
    return axis.measured(time_unit, None if smoother.takes_x_as_given else values)


def _is_factor(values: pd.Index) -> bool:
    if not is_text(values):
        return may_be_factor(values)
    levels = values.unique().dropna().astype(str)
    if levels.str.fullmatch(r"\d+").all():
        return len(levels) <= _MAX_DIGIT_LEVELS or levels.str.match(r"0\d").any()
    return not levels.str.fullmatch(_NUMBER_OR_DATE).all()


def _time_axis(values: pd.Index, takes_factors: bool) -> TimeAxis:
    name, dtype = values.name, values.dtype
    held = "datetime64" if isinstance(values, pd.DatetimeIndex) else pd.api.types.infer_dtype(values)
    if held == "date":
        return DateAxis(name, dtype)
    if dtype.kind == "M":
        return DatetimeAxis(name, dtype, zone=getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None))
    if held == "datetime":
        zone = values.dropna()[0].tzinfo if has_zone(values) else None
        return DatetimeAxis(name, pd.DatetimeTZDtype("us", zone) if zone else np.dtype("M8[us]"), zone=zone)
    if isinstance(dtype, pd.PeriodDtype):
        return PeriodAxis(name, dtype)
    if dtype.kind == "m" or held == "timedelta":
        return TimedeltaAxis(name, dtype if dtype.kind == "m" else np.dtype("m8[us]"))
    for date in values.dropna()[:1]:
        if hasattr(date, "calendar"):
            return CalendarAxis(name, dtype, calendar=date.calendar)
    raise unreadable(values, "x", "numbers, times or categories" if takes_factors else "numbers or times")


def _restated(smoother: Smoother, axes: Sequence[Axis]) -> Smoother:
    changes: dict[str, Any] = dict.fromkeys(given_per_series(smoother, axes), InBatch.VALUES)
    for name in smoother.cycles:
        if not _is_unset(value := getattr(smoother, name), smoother):
            changes[name] = _cycles(name, value, axes, smoother)
    for name in smoother.lengths:
        if name in changes or _is_unset(value := getattr(smoother, name), smoother):
            continue
        values = value if isinstance(value, tuple) else (value,) * len(axes)
        if len(values) != len(axes):
            raise ValueError(f"{name}={value!r} must have one length for each of the {len(axes)} predictors.")
        lengths = tuple(axis.length(name, each) for axis, each in zip(axes, values, strict=True))
        changes[name] = lengths[0] if len(axes) == 1 else lengths
    for name in smoother.positions:
        if (value := getattr(smoother, name)) is not None:
            changes[name] = tuple(axes[0].encode(as_index(list(value)), name).tolist())
    return replace(smoother, **changes) if changes else smoother


def _is_unset(value: Any, smoother: Smoother) -> bool:
    return value is None or (isinstance(value, str) and value in smoother.rules)


def _cycles(name: str, value: Any, axes: Sequence[Axis], smoother: Smoother) -> Any:
    """Read a period, a tuple of seasons, or a dict of periods, which is then keyed by `Predictor.name`."""
    if isinstance(value, Mapping):
        named = {axis.name: axis for axis in axes}
        for key in value.keys() - named.keys():
            raise KeyError(f"{name} names {key!r}, but x is {list(named)}.{suggestion(key, named)}")
        cycles = {str(key): named[key].cycle(name, each) for key, each in value.items()}
        # The engine folds a single predictor, unless the smoother has periodic terms of its own.
        is_folded = len(axes) == 1 and not (smoother.is_sum_of_terms and smoother.takes_several_predictors)
        return next(iter(cycles.values()), None) if is_folded else cycles
    axis = next((axis for axis in axes if isinstance(axis, TimeAxis)), axes[0])
    if isinstance(value, tuple):
        return tuple(axis.cycle(name, each) for each in value)
    return axis.cycle(name, value)
