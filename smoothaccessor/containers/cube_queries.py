"""Read `at=` for a cube: as one array of points for each predictor, which broadcast against one another."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.execution import check_room
from .attributes import BOUNDS, of_new_values, plain
from .axes import Axis
from .grids import Grid, Lattice, Mesh, is_regular, laid_out, listed
from .values import as_index
from .variables import Dims, encoded, labels_of, lined_up


class CubeQueries(NamedTuple):
    dims: Dims
    """What replaces the smoothed dims."""
    x: list[xr.Variable]
    coords: xr.Dataset


@dataclass(frozen=True, eq=False)
class QueryReader:
    axes: Sequence[Axis]
    x: Sequence[xr.DataArray]
    labels: xr.DataArray
    dims: Dims

    def read(self, at: Any) -> CubeQueries:
        parts = []
        for number, points in enumerate(self._per_predictor(at)):
            if isinstance(points, xr.DataArray):
                parts.append(self._from_array(number, points))
            elif hasattr(points, "npartitions") and not hasattr(points, "chunks"):
                raise TypeError("On xarray, at cannot be a dask frame. Use its to_dask_array(lengths=True).")
            elif hasattr(points, "dask"):
                parts.append(self._from_array(number, xr.DataArray(points, dims=[self.dim_of(number)])))
            else:
                parts.append(self.from_lattice(number, self._lattice(number, points)))
        dims = [dim for x, _ in parts for dim in x.dims if dim in self.dims or dim not in self.labels.dims]
        coords = xr.merge([coords for _, coords in parts], compat="override", join="exact")
        # A grid that was cut from other data still names the step that it was cut at.
        stale = [name for name in self.labels.coords if name in coords and not coords[name].ndim]
        coords = coords.drop_vars([name for name in stale if name not in [axis.name for axis in self.axes]])
        queries = CubeQueries(tuple(dict.fromkeys(dims)), [x for x, _ in parts], coords)
        if not any(x.chunks for x in queries.x):
            sizes = {dim: size for x in queries.x for dim, size in x.sizes.items()}
            check_room(math.prod(sizes.values()), 8 * len(parts))
        return queries

    def from_lattice(self, number: int, lattice: Lattice) -> tuple[xr.Variable, xr.Dataset]:
        check_room(lattice.counts[0], 48)
        (labels,) = Mesh([lattice], is_product=False).stretch(slice(0, lattice.counts[0]))[1]
        x = xr.Variable(self.dim_of(number), self.axes[number].encode(labels, "at"))
        return x, self.coordinate(number, labels)

    def coordinate(self, number: int, labels: Any, dim: Hashable = None) -> xr.Dataset:
        """Name a predictor's new labels after it, with its attributes."""
        dim, x = self.dim_of(number) if dim is None else dim, self.x[number]
        name = dim if x.name is None else x.name
        attrs = {key: value for key, value in of_new_values(x.attrs).items() if key not in BOUNDS}
        if isinstance(labels, pd.Index):
            return xr.Dataset(coords={name: (dim, labels, attrs)})
        return xr.Dataset(coords=xr.Coordinates({name: xr.Variable(dim, labels, attrs)}, indexes={}))

    def _per_predictor(self, at: Any) -> list[Any]:
        names = [axis.name for axis in self.axes]
        if isinstance(at, pd.DataFrame):
            at = at.rename_axis(at.index.name or (self.dims[0] if len(self.dims) == 1 else "point"))
            at = at.reset_index(drop=at.index.name in at).rename_axis(at.index.name).to_xarray()
        if isinstance(at, xr.DataArray) and len(names) > 1:
            at = at.coords
        if isinstance(at, Mapping):
            missing = [name for name in names if name not in at]
            # A predictor that is a dimension's coordinate can keep its own labels.
            if missing == names or not all(self._is_alone(names.index(name)) for name in missing):
                raise KeyError(f"at must have an entry for each predictor, but lacks {missing}.")
            is_labelled = isinstance(at, xr.Dataset | xr.Coordinates)
            if unknown := [name for name in at if name not in names and not is_labelled]:
                raise KeyError(f"at has the entries {unknown}, but the predictors are {names}.")
            return [x if name in missing else at[name] for name, x in zip(names, self.x, strict=True)]
        if len(names) == 1 or isinstance(at, Grid):
            return [at] * len(names)
        raise TypeError(
            f"With the predictors {names}, at must be sa.grid(n), or a dict, a Dataset or a DataFrame that "
            "has them."
        )

    def dim_of(self, number: int) -> Hashable:
        """Name the dimension along which a predictor's new labels run."""
        if len(self.x) == 1 or self._is_alone(number):
            return next(dim for dim in self.dims if dim in self.x[number].dims)
        return f"x{number + 1}" if self.x[number].name is None else self.x[number].name

    def _is_alone(self, number: int) -> bool:
        """Say whether a predictor runs along one of the smoothed dims, and no other predictor along that."""
        own = set(self.x[number].dims) & set(self.dims)
        return len(own) == 1 and sum(bool(own & set(x.dims)) for x in self.x) == 1

    def _from_array(self, number: int, points: xr.DataArray) -> tuple[xr.Variable, xr.Dataset]:
        axis, shared = self.axes[number], [dim for dim in points.dims if dim not in self.dims]
        points = lined_up(plain(points, self.x[number]), self.labels, shared, "at")
        name, coords = points.name if axis.name is None else axis.name, points.coords.to_dataset()
        is_own_line = points.ndim == 1 and not set(shared) & set(self.labels.dims)
        is_indexable = is_own_line and points.chunks is None
        if points.dims == (name,):
            own = self.coordinate(
                number, axis.conform(labels_of(points)) if is_indexable else points.data, name
            )
        elif name is None or name in points.dims or (axis.name is None and name == self.labels.name):
            own = xr.Dataset()
        else:
            own = xr.Dataset(coords=xr.Coordinates({name: points.variable.to_base_variable()}, indexes={}))
        coords = xr.merge(
            [own, coords.drop_vars(list(own.coords), errors="ignore")], compat="override", join="exact"
        )
        if is_indexable and points.name is not None and points.dims[0] not in coords.coords:
            if points.dims == (points.name,):
                coords = coords.assign_coords({points.name: points.variable})
            elif len(self.x) == 1 and name in own.coords:
                coords = coords.set_xindex([name])
        return encoded(axis, points, "at"), coords

    def _lattice(self, number: int, at: Any) -> Lattice:
        axis, x = self.axes[number], plain(self.x[number])
        if not is_regular(at, axis):
            if np.ndim(at) > 1:
                raise ValueError(
                    f"at has the shape {np.shape(at)}. Pass a DataArray, whose dimensions have names."
                )
            return listed(axis, at, 1)
        if x.chunks is None:
            ends = axis.ends(labels_of(x))
            return laid_out(at, axis, ends[:1], ends[1:]) if len(ends) else listed(axis, ends, 1)
        if isinstance(at, Grid) and at.start is not None and at.stop is not None:
            return laid_out(at, axis, as_index([at.start]), as_index([at.stop]))
        raise ValueError(
            f"x is lazy, so the range of at={at!r} is unknown. Give sa.grid a start and a stop, or load x."
        )
