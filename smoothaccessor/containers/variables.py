"""Find what an argument such as `dim`, `x=` or `by=` refers to in an xarray object."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..smoothers.settings import suggestion
from .attributes import plain
from .axes import Axis
from .groups import Groups, group
from .values import as_index

Dims = tuple[Hashable, ...]
Gridded = xr.DataArray | xr.Dataset


def smoothed_dims(known: Iterable[Hashable], dim: Any, variables: Iterable[Hashable] = ()) -> Dims:
    """Check `dim` against the dimensions that there are."""
    known = list(dict.fromkeys(known))
    dims = tuple(known) if dim is None else tuple(dim) if isinstance(dim, list | tuple) else (dim,)
    if (dim is None and len(dims) != 1) or not dims or len(set(dims)) < len(dims):
        raise ValueError(f"Say along which of the dimensions {known} to smooth, as the first argument.")
    for name in dims:
        if name not in known:
            hint = suggestion(name, known) or f" There are: {known}."
            if name in variables:
                hint += f" To smooth only that variable, pass y={name!r}."
            raise ValueError(f"dim={name!r} is not a dimension.{hint}")
    return dims


def index_along(array: xr.DataArray, dim: Hashable) -> pd.Index | None:
    """Return a dimension's labels, if it has any, whatever kind of index holds them."""
    labels = array.coords.variables.get(dim)
    return labels.to_index() if labels is not None and labels.dims == (dim,) else None


def without_dims(dataset: xr.Dataset, dims: Dims) -> xr.Dataset:
    """Drop what runs along the dims. An index that spans one of them and another cannot be kept in part."""
    for _, coords in dataset.xindexes.group_by_index():
        if len(coords) > 1 and any(set(each.dims) & set(dims) for each in coords.values()):
            rest = {
                name: each.to_base_variable()
                for name, each in coords.items()
                if not set(each.dims) & set(dims)
            }
            dataset = dataset.drop_vars(list(coords)).assign_coords(rest)
    return dataset.drop_dims(dims, errors="ignore")


def variable(holder: Gridded, array: xr.DataArray, value: Any, dims: Dims, role: str) -> xr.DataArray:
    """Return a variable of `holder` by its name, or given values, lined up with `array`."""
    if isinstance(value, pd.Series) and len(dims) == 1 and not isinstance(value.index, pd.RangeIndex):
        value = value.rename_axis(dims[0]).to_xarray()
    if isinstance(value, xr.DataArray):
        found = lined_up(value, array, value.dims, role)
    elif not pd.api.types.is_list_like(value):
        try:
            found = holder[value]
        except (KeyError, AttributeError):
            names = [*holder.coords, *getattr(holder, "data_vars", ())]
            hint = suggestion(value, names) or f" There are: {names}."
            raise KeyError(
                f"{role} names {value!r}, but there is no such coordinate or variable.{hint}"
            ) from None
    elif np.shape(value) == array.shape:
        found = xr.DataArray(value, dims=array.dims)
    elif np.shape(value) == tuple(array.sizes[dim] for dim in dims):
        found = xr.DataArray(value, dims=dims)
    else:
        raise ValueError(
            f"{role} has the shape {np.shape(value)}, which is neither that of the data nor that of "
            f"{list(dims)}. Pass a DataArray, whose dimensions have names."
        )
    if extra := [dim for dim in found.dims if dim not in array.dims]:
        raise ValueError(
            f"{role} has the dimensions {extra}, which the data lack. Select along them, or broadcast."
        )
    return found


def several(value: Any) -> list[Any]:
    """Return a list of names or arrays as it is, and anything else, such as a list of values, as one item."""
    is_list_of_variables = isinstance(value, list) and all(
        isinstance(each, str | xr.DataArray) for each in value
    )
    return value if is_list_of_variables and len(set(map(id, value))) == len(value) else [value]


def lined_up(other: xr.DataArray, array: xr.DataArray, dims: Sequence[Hashable], role: str) -> xr.DataArray:
    """Put `other` in the order of `array` along the dims that they share."""
    for dim in (dim for dim in dims if dim in array.dims):
        own, theirs = index_along(array, dim), index_along(other, dim)
        if own is not None and theirs is not None and not own.equals(theirs):
            rows = theirs.get_indexer(own) if theirs.is_unique else np.array([-1])
            other = other.isel({dim: rows if (rows >= 0).all() else []})
        if other.sizes[dim] != array.sizes[dim]:
            raise ValueError(
                f"{role} does not match the data along {dim!r}. Align it, with reindex_like for one."
            )
    return other


def labels_of(array: xr.DataArray) -> pd.Index:
    """Return the values, flat. Of a lazy array, none: only their dtype is known."""
    if array.chunks is not None:
        possible = np.array([False, True]) if array.dtype == bool else np.empty(0, array.dtype)
        return as_index(possible).rename(array.name)
    is_pandas = isinstance(array.variable, xr.IndexVariable) or not isinstance(array.dtype, np.dtype)
    if array.ndim == 1 and is_pandas:
        return array.to_index().rename(array.name)
    return as_index(array.to_numpy().ravel()).rename(array.name)


def encoded(axis: Axis, array: xr.DataArray, role: str) -> xr.Variable:
    """Return the values as the axis's floats, lazily if they are lazy."""
    floats = axis.encode(labels_of(array), role)
    if array.chunks is None:
        return xr.Variable(array.dims, floats.reshape(array.shape))
    return xr.Variable(
        array.dims, array.data.map_blocks(_encode, axis, role, meta=np.empty((0,) * array.ndim))
    )


def _encode(values: Any, axis: Axis, role: str) -> Any:
    return axis.encode(as_index(values.ravel()), role).reshape(values.shape)


def laid_along(values: xr.Variable, dims: Dims) -> Any:
    """Return the data with exactly these axes, of length 1 where the variable has none."""
    present = values.transpose(*(dim for dim in dims if dim in values.dims)).data
    return present[tuple(slice(None) if dim in values.dims else None for dim in dims)]


def groups_along(holder: Gridded, array: xr.DataArray, by: Any, dims: Dims) -> Groups:
    keys: list[pd.Series] = []
    for key in several(by):
        found = plain(variable(holder, array, key, dims, "by"))
        if not set(found.dims) <= set(dims):
            raise ValueError(
                f"by={found.name!r} must run along {list(dims)}, but has the dimensions {list(found.dims)}. "
                "The other dimensions hold separate series already."
            )
        if found.chunks is not None:
            raise ValueError(
                f"by={found.name!r} is lazy, so its groups are unknown. Load it first, with .load()."
            )
        if len(dims) > 1:
            found = xr.DataArray(
                found.variable.set_dims({dim: array.sizes[dim] for dim in dims}), name=found.name
            )
        name = "group" if found.name is None else found.name
        while name in array.dims or any(name == other.name for other in keys):
            name = f"{name}_by"
        keys.append(pd.Series(labels_of(found), name=name))
    return group(keys[0], keys)


def ungroup(grouped: Any) -> tuple[Gridded, list[xr.DataArray]]:
    """Return the object behind a groupby of xarray's, and for each of its keys the label of every cell."""
    obj, keys = grouped.groupers[0].obj, []
    for grouper in grouped.groupers:
        dims = grouper.group.dims
        labels = pd.Series(grouper.full_index.to_flat_index()).reindex(np.ravel(grouper.codes)).to_numpy()
        name = "period" if grouper.name in obj.dims else grouper.name
        keys.append(xr.DataArray(labels.reshape([obj.sizes[dim] for dim in dims]), dims=dims, name=name))
    return obj, keys
