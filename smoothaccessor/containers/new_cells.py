"""Compare new observations with the fits of a cube."""

from typing import Any

import numpy as np
import xarray as xr

from ..engine.query import Query
from .attributes import plain
from .cube import Cube
from .variables import Gridded, encoded, groups_along, index_along, laid_along, variable


def read_cells(cube: Cube, data: Gridded, query: Query) -> tuple[xr.DataArray, list[Any]]:
    """Line the data up with the cube. Return their y, and the arguments of `Block.compare`."""
    name, roles, others = cube.labels.name, cube.roles, cube.before + cube.after
    if isinstance(data, xr.Dataset) and name not in data.data_vars:
        raise KeyError(f"The new data must have the variable {name!r}, or be a DataArray.")
    holder = data if isinstance(data, xr.Dataset) else data.to_dataset(name="y" if name is None else name)
    name = "y" if name is None else name
    # One step or one pixel, as `sel` leaves it, has its label as a scalar.
    scalars = [dim for dim in cube.labels.dims if dim not in holder[name].dims and dim in holder.coords]
    holder = holder.expand_dims(scalars)
    if set(holder[name].dims) != set(cube.labels.dims):
        raise ValueError(
            f"The new data have the dimensions {list(holder[name].dims)}, but the model's are "
            f"{list(cube.labels.dims)}. Select along the others, or broadcast."
        )
    for dim in others:
        own, theirs = index_along(cube.labels, dim), index_along(holder[name], dim)
        if own is not None and theirs is not None and not own.equals(theirs):
            holder = holder.reindex({dim: own})
        if holder.sizes[dim] != cube.labels.sizes[dim]:
            raise ValueError(
                f"The new data do not match the model along {dim!r}. Give both a coordinate there."
            )
    y, layout = plain(holder[name], cube.quantity), cube.layout

    def found(value: Any, role: str, like: Any = None) -> xr.DataArray:
        return plain(variable(holder, y, value, cube.dims, role), like)

    codes = w = None
    if cube.keys is not None:
        groups = groups_along(holder, y, roles.by, cube.dims)
        numbers = np.append(cube.keys.get_indexer(groups.keys), -1)[groups.codes]
        codes = laid_along(
            xr.Variable(cube.dims, numbers.reshape([y.sizes[dim] for dim in cube.dims])), layout
        )
    if query.weights is not None:
        w = laid_along(found(query.weights, "weights").variable, layout)
    x = [
        laid_along(encoded(axis, found(each, "x", like), "x"), layout)
        for axis, each, like in zip(cube.binding.axes, roles.x or cube.dims, cube.x, strict=True)
    ]
    return y, [codes, laid_along(y.variable, layout), w, *x]


def label_cells(cube: Cube, results: Any, y: xr.DataArray, data: Gridded, query: Query) -> Gridded:
    """Label the results as the new data are."""
    given = data[cube.labels.name] if isinstance(data, xr.Dataset) else data
    result = cube.label(results, cube.layout, y.dims, y.coords, query)
    for dim in cube.before + cube.after:
        if dim in given.coords and dim in y.indexes and not y[dim].variable.equals(given[dim].variable):
            result = result.reindex({dim: np.atleast_1d(given[dim])})
    return result.squeeze([dim for dim in y.dims if dim not in given.dims]).transpose(*given.dims)
