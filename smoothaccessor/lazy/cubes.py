"""Evaluate a cube at lazy queries, or at queries that are to be made chunk by chunk."""

from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..containers.cube import Cube
from ..containers.cube_queries import QueryReader
from ..containers.grids import Lattice
from ..containers.variables import Gridded
from ..engine.query import Query
from .blocks import LazyBlocks
from .graphs import runs_of, shared

_LONGEST_INDEX = 1 << 22
"""A longer grid's coordinate is lazy too, and so is not an index."""


def predict_lazily(cube: Cube, at: Any, query: Query, chunks: int | None) -> Gridded:
    cube.binding.query(query)
    lazy = replace(cube, blocks=LazyBlocks.of(cube.blocks))
    if chunks is None:
        return lazy.predict(at, query)
    if at is None:
        return lazy.predict(None, query).chunk({cube.dims[0]: chunks})
    queries = _ChunkedReader(**vars(cube.query_reader), chunks=chunks).read(at)
    sizes = {dim: size for column in queries.x for dim, size in column.sizes.items() if dim in queries.dims}
    shape = (
        da.core.normalize_chunks("auto", tuple(sizes.values()), chunks, np.uint8)
        if len(sizes) > 1
        else (chunks,)
    )
    wanted = dict(zip(sizes, shape, strict=False))
    columns = [
        column.chunk({dim: wanted[dim] for dim in column.dims if dim in wanted}) for column in queries.x
    ]
    return lazy.predict(queries._replace(x=columns), query)


@dataclass(frozen=True, eq=False)
class _ChunkedReader(QueryReader):
    chunks: int

    def from_lattice(self, number: int, lattice: Lattice) -> tuple[xr.Variable, xr.Dataset]:
        size = int(lattice.counts[0])
        if size <= _LONGEST_INDEX:
            return super().from_lattice(number, lattice)
        runs_of(size, self.chunks)  # Refuses too many.
        steps, lazy_lattice = da.arange(size, chunks=self.chunks), shared(lattice)
        x, labels = (
            da.blockwise(
                make,
                "i",
                steps,
                "i",
                lazy_lattice,
                None,
                meta=make(np.arange(0), lattice),
                token="smooth-grid",
            )
            for make in (_positions, _labels)
        )
        return xr.Variable(self.dim_of(number), x), self.coordinate(number, labels)


def _positions(steps: Any, lattice: Lattice) -> Any:
    return lattice.axis.encode(lattice.labels(np.zeros(1, np.int64), steps), "at")


def _labels(steps: Any, lattice: Lattice) -> Any:
    """A dask array has no time zone, so zoned times are given in UTC."""
    return np.asarray(lattice.labels(np.zeros(1, np.int64), steps).values)
