"""What a variable's CF attributes and pint unit say about its values, and what stays true of a result."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .axes import Axis
from .durations import DAY, GREGORIAN_YEAR
from .time_axes import TimeAxis
from .values import result_dtype

Attributes = Mapping[Hashable, Any]

BOUNDS = ("bounds", "climatology")
"""The attributes that name a coordinate's cell bounds."""
_FILLS = ("_FillValue", "missing_value")
_FLAGS = ("flag_values", "flag_masks", "flag_meanings")
# With these, readers would mask or misread values that the input did not have.
_OF_STORED_VALUES = (*_FILLS, *_FLAGS, "valid_range", "valid_min", "valid_max", "actual_range")
_PINT_TIMES = {1: "second", 60: "minute", 3600: "hour", 7 * DAY: "week", GREGORIAN_YEAR: "gregorian_year"}


def is_flag(array: xr.DataArray) -> bool:
    return any(key in array.attrs for key in _FLAGS)


def quantity_of(array: xr.DataArray) -> Any:
    """Return 1 in the array's pint unit, or None if it is no quantity."""
    data = array.data
    return type(data)(1, data.units) if hasattr(data, "magnitude") else None


def plain(array: xr.DataArray, like: Any = None) -> xr.DataArray:
    """Replace declared fill values by NaN, and a quantity by its magnitude in the unit of `like`."""
    if array.dtype.kind not in "fiu":
        return array
    if quantity_of(array) is not None:
        unit = quantity_of(like) if isinstance(like, xr.DataArray) else like
        array = _holding(array, array.data.magnitude if unit is None else array.data.m_as(unit))
    fills = [fill for key in _FILLS for fill in np.ravel(array.attrs.get(key, ())) if pd.notna(fill)]
    if not fills:
        return array
    # As a float32, 1e20 is another number.
    is_fill = np.isin(array.data, np.array(fills, array.dtype if array.dtype.kind == "f" else float))
    return _holding(array, np.where(is_fill, np.nan, array.data).astype(result_dtype(array), copy=False))


def _holding(array: xr.DataArray, data: Any) -> xr.DataArray:
    held = xr.DataArray(data, array.coords, array.dims, array.name, array.attrs)
    held.encoding = array.encoding
    return held


def of_new_values(attrs: Attributes) -> dict[Hashable, Any]:
    """Keep the attributes that hold for other values of the same quantity."""
    return {key: value for key, value in attrs.items() if key not in _OF_STORED_VALUES}


def of_differences(attrs: Attributes) -> dict[Hashable, Any]:
    """Keep the attributes that hold for a residual or a standard error."""
    kept = of_new_values(attrs)
    return {key: value for key, value in kept.items() if key not in ("standard_name", "add_offset")}


def of_link(attrs: Attributes) -> dict[Hashable, Any]:
    """Keep the attributes that hold for a logarithm or a logit."""
    return {
        key: value for key, value in of_differences(attrs).items() if key not in ("units", "scale_factor")
    }


def of_derivative(attrs: Attributes, order: int, axis: Axis, x: xr.DataArray) -> dict[Hashable, Any]:
    """Return the attributes of a derivative. It has `units` if those of y and of x are both known."""
    kept = of_differences(attrs)
    units = units_per(kept.pop("units", ""), order, axis, x)
    return kept | {"units": units} if units else kept


def units_per(units: str, order: int, axis: Axis, x: xr.DataArray) -> str:
    """Spell the units of y over a power of those of x; or nothing, if either is unknown."""
    if not order:
        return units
    if not (units and (per := _unit_along(axis, x))):
        return ""
    return f"{units} / {per if per.isidentifier() else f'({per})'}" + (f"^{order}" if order > 1 else "")


def _unit_along(axis: Axis, x: xr.DataArray) -> str:
    if isinstance(axis, TimeAxis):
        unit = axis.time_unit
        return unit if isinstance(unit, str) else pd.tseries.frequencies.to_offset(pd.Timedelta(unit)).freqstr
    quantity = quantity_of(x)
    return re.sub(" since .*", "", str(x.attrs.get("units", "") if quantity is None else quantity.units))


def as_quantity(values: Any, one: Any, is_difference: bool, order: int, axis: Axis, x: xr.DataArray) -> Any:
    """Give values, or their derivative of some order, the pint unit of `one`."""
    quantity = type(one)
    # A difference of degrees Celsius has a unit of its own.
    result = quantity(values, (one - one).units if is_difference or order else one.units)
    if not order:
        return result
    if isinstance(axis, TimeAxis):
        name = _PINT_TIMES.get(axis.unit)
        return result / (quantity(1, name) if name else quantity(axis.unit / DAY, "day")) ** order
    if (step := quantity_of(x)) is not None:
        return result / (step - step).units ** order
    name = _unit_along(axis, x)
    return result / quantity(1, name) ** order if name.isidentifier() and name in one._REGISTRY else result
