"""A DataArray as blocks of series: its labels are taken off here, and put back on the results."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.outside import lie_outside, note_outside
from ..engine.query import Query
from ..smoothers.base import Smoother, Table
from ..smoothers.batch import Batch, Points, lie_on_a_line
from . import attributes
from .attributes import plain
from .binding import Binding, bind
from .blocks import Block, BlockSpec
from .cube_queries import CubeQueries, QueryReader
from .names import free_name, labelled_table, output_names, title_of
from .per_series import by_coordinate, given_per_series
from .source import FittedSeries, Roles
from .values import as_index, as_numbers
from .variables import (
    Dims,
    Gridded,
    encoded,
    groups_along,
    index_along,
    labels_of,
    laid_along,
    several,
    variable,
    without_dims,
)

_ON_THE_SCALE_OF_Y = {"fit", "lower", "upper", "adjusted"} | {
    name + end for name in ("trend", "intercept") for end in ("", "_lower", "_upper")
}


@dataclass(frozen=True, eq=False)
class Cube:
    binding: Binding
    blocks: Any
    """A `Block`, or lazy blocks with the same methods."""
    labels: xr.DataArray
    """The input's dims, coordinates, name and attributes. Its values are not used."""
    before: Dims
    dims: Dims
    after: Dims
    x: list[xr.DataArray]
    keys: pd.Index | None
    roles: Roles
    """By name, to find them in other data."""
    quantity: Any = None
    """1 in the pint unit of y, if it has one."""
    is_only_y: bool = True

    @property
    def is_lazy(self) -> bool:
        return self.blocks.is_lazy

    @property
    def n_series(self) -> int:
        n_layers = math.prod(self.labels.sizes[dim] for dim in self.before + self.after)
        return n_layers * self.blocks.spec.n_groups

    @property
    def layout(self) -> Dims:
        """The order of the axes of the blocks."""
        return self.before + self.dims + self.after

    def with_fits(self) -> Self:
        labels = self.labels.assign_coords(self.labels.coords.to_dataset().copy(deep=True).coords)
        return replace(
            self, blocks=self.blocks.with_fits(), labels=labels, x=[each.copy() for each in self.x]
        )

    @property
    def query_reader(self) -> QueryReader:
        return QueryReader(self.binding.axes, self.x, self.labels, self.dims)

    def predict(self, at: Any, query: Query) -> Gridded:
        bound = self.binding.query(query)
        if at is None:
            return self.label(
                self.blocks.predict(bound), self.layout, self.labels.dims, self.labels.coords, query
            )
        queries = at if isinstance(at, CubeQueries) else self.query_reader.read(at)
        dims = self.before + queries.dims + self.after
        results = self.blocks.predict(bound, *(laid_along(column, dims) for column in queries.x))
        if self.is_lazy:
            note_outside(self._lie_beyond_x(queries, bound))
        if self.keys is None:
            results = results.squeeze(axis=1 + len(self.before))
        middle = self._group_dim + queries.dims
        order = self.labels.dims if set(middle) == set(self.dims) else self.before + middle + self.after
        coords = xr.merge([self.series_coords(), queries.coords], compat="override", join="exact").coords
        return self.label(results, self.before + middle + self.after, order, coords, query)

    def _lie_beyond_x(self, queries: CubeQueries, query: Query) -> bool:
        """Judge by the labels alone, since lazy data are not read until later."""
        binding, x, at = self.binding, self.x[0], queries.x[0]
        if not lie_on_a_line(binding.predictors) or x.chunks or at.chunks or not (x.size and at.size):
            return False
        (axis,) = binding.axes
        ends, points = axis.encode(axis.ends(labels_of(plain(x)))), np.sort(at.values, axis=None)
        w, points = np.ones(len(ends)), points[np.isfinite(points)]
        batch = Batch(ends, np.array([0, len(ends)]), w, w, w, binding.predictors)
        return bool(len(ends) and len(points)) and lie_outside(
            binding.smoother, batch, Points(points, np.array([0, len(points)])), query
        )

    def residuals(self) -> Gridded:
        values = self.blocks.residuals()
        return self._array(values, self.layout, self.labels.dims, self.labels.coords, "residual", Query())

    def summary(self) -> xr.Dataset:
        return self.per_series(Block.summary, self.binding.blank_summary())

    def per_series(
        self, read: Callable[[Block], Table], blank: Table, added: xr.Dataset | None = None
    ) -> xr.Dataset:
        """Label columns like those of `blank`, read from each block. They run along any `added` dim too.

        A dim or an index of the data keeps its name, which alignment needs. Other coordinates give way.
        """
        coords, added = self.series_coords(), xr.Dataset() if added is None else added
        taken = {*self.series_indexes, *coords.xindexes}
        names = {name: free_name(name, taken) for name in (*blank, *added.coords)}
        added, ours = added.rename({name: names[name] for name in added.coords}), set(names.values())
        coords = coords.rename({name: free_name(name, ours, "data") for name in ours & set(coords.coords)})
        dims, place = (*self.series_indexes, *added.dims), len(self.before + self.after)
        columns = {
            names[name]: (dims, data if self._group_dim else data.squeeze(axis=place))
            for name, data in self.blocks.per_series(read, blank).items()
        }
        return xr.Dataset(columns, coords.coords).assign_coords(added.coords)

    def table(self, name: str) -> pd.DataFrame:
        table = self.blocks.table(name)
        labels = self._labels_at(table.pop("series"))
        columns = self.binding.show_table(name, table)
        return labelled_table(pd.DataFrame(labels, index=columns.index), columns)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for position, fit, series in self.blocks.each_series():
            labels = self._labels_at(np.array([position]))
            title = title_of(labels, [values[0] for values in labels.values()])
            yield FittedSeries(title, self.labels.name, self.binding, fit, series)

    @property
    def _group_dim(self) -> Dims:
        return () if self.keys is None else _group_dim(self.keys, self.labels)

    def series_coords(self) -> xr.Dataset:
        """Return the coordinates that tell the series apart."""
        coords = without_dims(self.labels.coords.to_dataset(), self.dims)
        if isinstance(self.keys, pd.MultiIndex):
            return coords.assign_coords(xr.Coordinates.from_pandas_multiindex(self.keys, *self._group_dim))
        return coords if self.keys is None else coords.assign_coords({self.keys.name: self.keys.to_numpy()})

    @property
    def series_indexes(self) -> dict[Hashable, pd.Index | None]:
        """The labels along each dim that tells the series apart."""
        indexes = {dim: index_along(self.labels, dim) for dim in self.before + self.after}
        return indexes | dict.fromkeys(self._group_dim, self.keys)

    def _labels_at(self, positions: Any) -> dict[Hashable, Any]:
        return {
            dim: positions[:, axis] if index is None else index.take(positions[:, axis])
            for axis, (dim, index) in enumerate(self.series_indexes.items())
        }

    def label(self, results: Any, dims: Dims, order: Any, coords: Any, query: Query) -> Gridded:
        names = output_names(self.labels.name, query, self.is_only_y, {*coords, *dims})
        arrays = {
            name: self._array(results[number], dims, order, coords, output, query)
            for number, (name, output) in enumerate(zip(names, query.outputs, strict=True))
        }
        return xr.Dataset(arrays) if query.is_table else arrays.popitem()[1]

    def _array(
        self, values: Any, dims: Dims, order: Any, coords: Any, output: str, query: Query
    ) -> xr.DataArray:
        """Label values of y, differences between such values, or a derivative."""
        labels, along = self.labels, (query.derivative, self.binding.axes[0], self.x[0])
        is_difference = output not in _ON_THE_SCALE_OF_Y
        has_link = self.binding.smoother.family != "gaussian"
        is_factor = query.kind == "components" and is_difference and output != "trend_se"
        is_link = output in ("z", "p") or (
            has_link and (query.scale == "link" or is_factor or output == "intercept")
        )
        if is_link:
            attrs = attributes.of_link(labels.attrs)
        elif query.derivative:
            attrs = attributes.of_derivative(labels.attrs, *along)
        else:
            attrs = (attributes.of_differences if is_difference else attributes.of_new_values)(labels.attrs)
        if self.quantity is not None and not is_link:
            values = attributes.as_quantity(values, self.quantity, is_difference, *along)
        array = xr.DataArray(xr.Variable(dims, values, attrs).transpose(*order), coords)
        array.name, array.encoding = labels.name, dict(labels.encoding)
        return array


def _group_dim(keys: pd.Index, array: xr.DataArray) -> Dims:
    return (keys.name if keys.nlevels == 1 else free_name("group", {*keys.names, *array.dims}),)


def open_cube(
    array: xr.DataArray,
    dims: Dims,
    smoother: Smoother,
    roles: Roles,
    make_blocks: Callable[..., Any],
    holder: Gridded | None = None,
) -> Cube:
    """Read the data. Names are looked up in `holder`, and `make_blocks` takes the spec, y, w and each x."""
    holder = array if holder is None else holder
    quantity, array = attributes.quantity_of(array), plain(array)
    if array.dtype.kind not in "fiub":
        if array.chunks is not None:
            raise TypeError(
                f"y must hold numbers, but has the dtype {array.dtype}. Convert it with .astype(float)."
            )
        array = array.copy(data=as_numbers(labels_of(array), "y").reshape(array.shape))
    x = [variable(holder, array, each, dims, "x") for each in (dims if roles.x is None else several(roles.x))]
    for values in x:
        if not set(values.dims) & set(dims):
            raise ValueError(
                f"x={values.name!r} does not vary along {list(dims)}. Name a coordinate that does."
            )
    plain_x = [plain(values) for values in x]
    binding = bind(smoother, [labels_of(values) for values in plain_x], roles.time_unit)
    groups = None if roles.by is None else groups_along(holder, array, roles.by, dims)

    first = min(map(array.get_axis_num, dims))
    before, after = array.dims[:first], tuple(dim for dim in array.dims[first:] if dim not in dims)
    layout = before + dims + after
    w = None
    if roles.weights is not None:
        weights = plain(variable(holder, array, roles.weights, dims, "weights"))
        as_numbers(as_index(np.empty(0, weights.dtype.str.replace("O", "U"))), "weights")
        w = laid_along(weights.variable, layout)
    codes, n_groups = (None, 1) if groups is None else (groups.codes, groups.count)
    keys = {} if groups is None else dict.fromkeys(_group_dim(groups.keys, array), groups.keys)
    settings = {
        name: by_coordinate(name, value, array, before + after, keys)
        for name, value in given_per_series(smoother, binding.axes).items()
    }
    blocks = make_blocks(
        BlockSpec(binding, len(before), len(after), codes, n_groups, tuple(settings)),
        laid_along(array.variable, layout),
        w,
        *(
            laid_along(encoded(axis, values, "x"), layout)
            for axis, values in zip(binding.axes, plain_x, strict=True)
        ),
        *(laid_along(values, before + (*keys, *dims)[: len(dims)] + after) for values in settings.values()),
    )
    labels = array.copy(deep=False, data=None if array.chunks else np.broadcast_to(False, array.shape))
    labels.encoding = {key: value for key, value in array.encoding.items() if key == "grid_mapping"}
    keys_index = None if groups is None else groups.keys
    return Cube(
        binding, blocks, labels, before, dims, after, x, keys_index, _by_name(roles, dims, holder), quantity
    )


def _by_name(roles: Roles, dims: Dims, holder: Gridded) -> Roles:
    def name_of(value: Any) -> Hashable:
        if isinstance(value, xr.DataArray):
            own = holder.coords if isinstance(holder, xr.DataArray) else holder
            found = own.variables.get(value.name)
            if found is None or found.chunks or value.chunks:
                return value.name if found is not None and found.data is value.data else None
            return value.name if found.equals(value.variable) else None
        return None if pd.api.types.is_list_like(value) else value

    given = {role: getattr(roles, role) for role in ("x", "by", "weights")}
    names = {role: [*map(name_of, several(value))] for role, value in given.items() if value is not None}
    return Roles(
        dim=list(dims),
        x=names.get("x"),
        by=names.get("by"),
        weights=names.get("weights", [None])[0],
        time_unit=roles.time_unit,
        unnamed=tuple(role for role, each in names.items() if None in each),
    )
