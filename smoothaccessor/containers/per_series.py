"""Line up a setting that has a value for each series, such as a column of `summary()`, with the series."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..smoothers.base import Smoother
from ..smoothers.batch import Floats
from ..smoothers.settings import is_per_series
from .axes import Axis
from .names import free_name
from .values import as_index, as_numbers


def given_per_series(smoother: Smoother, axes: Sequence[Axis]) -> dict[str, Any]:
    """Return the settings that have a value for each series. A dict by predictor is not among them."""
    return {
        name: value
        for name in smoother.per_series
        if (value := getattr(smoother, name)) is not None
        and is_per_series(value)
        and not (isinstance(value, Mapping) and value.keys() <= {axis.name for axis in axes})
    }


def as_floats(values: NDArray[Any], name: str, smoother: Smoother, axis: Axis) -> Floats:
    """Read the values of a setting in the axis's unit, and have the smoother check the extremes."""
    if name in smoother.lengths:
        floats = axis.lengths(name, values)
    else:
        floats = as_numbers(as_index(values.ravel()), name).astype(np.float64).reshape(values.shape)
    if len(known := floats[~np.isnan(floats)]):
        smoother.check_setting(name, float(known.min()))
        smoother.check_setting(name, float(known.max()))
    return floats


def beside(variables: pd.Index, keys: pd.Index | None) -> pd.Index:
    """Name the levels of a frame's y so that they differ from those of its keys."""
    taken = [] if keys is None else [name for name in keys.names if name is not None]
    return variables.set_names([free_name(name, taken) for name in variables.names])


def series_index(variables: pd.Index, keys: pd.Index | None) -> pd.Index:
    """Label each group of each column of a frame."""
    if keys is None:
        return variables
    parts = (
        beside(variables, keys).repeat(len(keys)),
        keys.take(np.tile(np.arange(len(keys)), len(variables))),
    )
    return pd.MultiIndex.from_arrays(
        [part.get_level_values(n) for part in parts for n in range(part.nlevels)]
    )


def by_key(name: str, value: Any, variables: pd.Index, keys: pd.Index | None) -> NDArray[Any]:
    """Return the value of each column and group of a frame."""
    given = _as_series(name, value)
    if keys is not None and given.index.nlevels <= keys.nlevels:
        return np.tile(_look_up(name, given, keys), (len(variables), 1))
    return _look_up(name, given, series_index(variables, keys)).reshape(len(variables), -1)


def by_coordinate(
    name: str, value: Any, array: xr.DataArray, dims: Sequence[Hashable], groups: Mapping[Hashable, pd.Index]
) -> xr.Variable:
    """Return the values along some of these other dims of a cube, and along the dim of its groups."""
    if not isinstance(value, xr.DataArray):
        given, names = _as_series(name, value), [*dims, *groups]
        is_named = None not in given.index.names or given.index.nlevels != len(names)
        value = (given if is_named else given.rename_axis(names)).to_xarray()
    if (variable := free_name("variable", {*dims, *groups, *array.coords})) in value.dims:
        value = value.sel({variable: array.name})
    if extra := [dim for dim in value.dims if dim not in dims and dim not in groups]:
        raise ValueError(
            f"{name} has the dimensions {extra}, but the series differ only along {[*dims, *groups]}. Give "
            "one value for each series."
        )
    for dim in value.dims:
        wanted = groups[dim] if dim in groups else array.get_index(dim)
        if dim in value.coords and (dim in groups or dim in array.coords):
            if not (own := value.get_index(dim)).equals(wanted):
                value = value.isel({dim: _look_up(name, pd.Series(np.arange(len(own)), own), wanted)})
        elif value.sizes[dim] != len(wanted):
            raise ValueError(f"{name} has {value.sizes[dim]} values along {dim!r}; give {len(wanted)}.")
    return value.variable


def _as_series(name: str, value: Any) -> pd.Series:
    if isinstance(value, xr.DataArray):
        return value.to_series()
    if not isinstance(value, pd.Series | Mapping):
        raise TypeError(
            f"{name} must be one value, or a pandas Series or dict with one for each series; got a "
            f"{type(value).__name__}. Pick one column, and compute it if it is lazy."
        )
    return pd.Series(value)


def _look_up(name: str, given: pd.Series, wanted: pd.Index) -> NDArray[Any]:
    if not given.index.is_unique:
        raise ValueError(f"{name} has several values for {given.index[given.index.duplicated()][0]!r}.")
    if len(set(wanted.names)) == wanted.nlevels > 1 and set(given.index.names) == set(wanted.names):
        given = given.reorder_levels(wanted.names)
    rows = given.index.get_indexer(wanted)
    if (rows < 0).any():
        absent = wanted[rows < 0][:5].tolist()
        raise KeyError(f"{name} has no value for {absent}. Give one for each series; NaN leaves one out.")
    return given.to_numpy()[rows]
