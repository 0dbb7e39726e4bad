"""Read `at=` for a cube: as one array of points for each predictor, which broadcast against one another."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.execution import check_room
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
        queries = CubeQueries(tuple(dict.fromkeys(dims)), [x for x, _ in parts], coords)
        if not any(x.chunks for x in queries.x):
            check_room(
                math.prod({dim: size for x in queries.x for dim, size in x.sizes.items()}.values()),
                8 * len(parts),
            )
        return queries

    def from_lattice(self, number: int, lattice: Lattice) -> tuple[xr.Variable, xr.Dataset]:
        check_room(lattice.counts[0], 48)
        (labels,) = Mesh([lattice], is_product=False).stretch(slice(0, lattice.counts[0]))[1]
        return xr.Variable(self.dim_of(number), self.axes[number].encode(labels, "at")), self.coordinate(
            number, labels
        )

    def coordinate(self, number: int, labels: Any) -> xr.Dataset:
        """Name a predictor's new labels after it, with its attributes."""
        dim, x = self.dim_of(number), self.x[number]
        name = dim if x.name is None else x.name
        attrs = {key: value for key, value in x.attrs.items() if key not in ("bounds", "climatology")}
        if isinstance(labels, pd.Index):
            return xr.Dataset(coords={name: (dim, labels, attrs)})
        return xr.Dataset(coords=xr.Coordinates({name: xr.Variable(dim, labels, attrs)}, indexes={}))

    def _per_predictor(self, at: Any) -> list[Any]:
        names = [axis.name for axis in self.axes]
        if isinstance(at, pd.DataFrame):
            at = at.rename_axis(at.index.name or (self.dims[0] if len(self.dims) == 1 else "point"))
            at = at.reset_index(drop=at.index.name in at).rename_axis(at.index.name).to_xarray()
        if isinstance(at, Mapping):
            missing = [name for name in names if name not in at]
            if missing and (len(self.dims) != len(names) or missing == names):
                raise KeyError(f"at must have an entry for each predictor, but lacks {missing}.")
            if unknown := [name for name in at if name not in names and not isinstance(at, xr.Dataset)]:
                raise KeyError(f"at has the entries {unknown}, but the predictors are {names}.")
            return [at.get(name, x) for name, x in zip(names, self.x, strict=True)]
        if len(names) == 1 or (isinstance(at, Grid) and len(names) == len(self.dims)):
            return [at] * len(names)
        raise TypeError(
            f"With the predictors {names}, at must be a dict, a Dataset or a DataFrame that has them."
        )

    def dim_of(self, number: int) -> Hashable:
        own = [dim for dim in self.x[number].dims if dim in self.dims]
        return own[0] if len(own) == 1 else self.dims[min(number, len(self.dims) - 1)]

    def _from_array(self, number: int, points: xr.DataArray) -> tuple[xr.Variable, xr.Dataset]:
        points = lined_up(points, self.labels, [dim for dim in points.dims if dim not in self.dims], "at")
        name = self.axes[number].name
        coords = points.coords.to_dataset()
        if name is not None and not (name in points.dims and name in coords and points.ndim > 1):
            is_index = points.dims == (name,) and points.chunks is None
            labels = (
                self.axes[number].conform(labels_of(points))
                if is_index
                else points.variable.to_base_variable()
            )
            if is_index or points.dims == (name,):
                own = self.coordinate(number, labels if is_index else labels.data)
            else:
                own = xr.Dataset(
                    coords=xr.Coordinates({} if name in points.dims else {name: labels}, indexes={})
                )
            coords = xr.merge(
                [own, coords.drop_vars([name], errors="ignore")], compat="override", join="exact"
            )
        return encoded(self.axes[number], points, "at"), coords

    def _lattice(self, number: int, at: Any) -> Lattice:
        axis, x = self.axes[number], self.x[number]
        if not is_regular(at, axis):
            if np.ndim(at) > 1:
                raise ValueError(
                    f"at has the shape {np.shape(at)}. Pass a DataArray, whose dimensions have names."
                )
            return listed(axis, at, 1)
        if x.chunks is None:
            values = labels_of(x)
            known = np.flatnonzero(np.isfinite(floats := axis.encode(values)))
            if not len(known):
                return listed(axis, values[:0], 1)
            return laid_out(
                at, axis, values[known[[floats[known].argmin()]]], values[known[[floats[known].argmax()]]]
            )
        if isinstance(at, Grid) and at.start is not None and at.stop is not None:
            return laid_out(at, axis, as_index([at.start]), as_index([at.stop]))
        raise ValueError(
            f"x is lazy, so the range of at={at!r} is unknown. Give sa.grid a start and a stop, or load x."
        )
