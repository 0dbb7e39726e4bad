"""Send each kind of data, and each kind of query, down the eager or the lazy path.

The lazy modules are imported on use, because importing dask takes about a second.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from .containers.blocks import BlockSpec
from .containers.coefficients import cube_coefficients
from .containers.columns import Labelled
from .containers.composite import Composite
from .containers.cube import Cube, open_cube
from .containers.dataset import open_dataset
from .containers.frame import Frame, open_frame
from .containers.groups import GroupBy
from .containers.peaks import cube_peaks, frame_peaks
from .containers.source import Roles, Source
from .containers.tree import is_tree, open_tree
from .containers.values import result_dtype
from .containers.variables import Gridded, smoothed_dims
from .engine.execution import check_room
from .engine.query import Query
from .smoothers.base import Smoother
from .smoothers.mars.mars import Mars


def is_gridded(source: Any) -> bool:
    """Say whether a source is of xarray, and not of a pandas or dask frame."""
    return isinstance(source, Cube | Composite)


def is_lazy(value: Any) -> bool:
    if isinstance(value, xr.DataArray):
        return value.chunks is not None
    if isinstance(value, Mapping):
        return any(map(is_lazy, value.values()))
    return type(value).__module__.startswith("dask.")


def open_source(obj: Any, smoother: Smoother, roles: Roles, pools: bool = True) -> Source:
    """Join data with a smoother, checking both. With `pools`, choose a pooled smoothness too."""
    blocks = _blocks if pools else partial(_blocks, pools=False)
    if isinstance(obj, Gridded):
        dims = smoothed_dims(obj.dims, roles.dim, getattr(obj, "data_vars", ()))
        if isinstance(obj, xr.Dataset):
            return open_dataset(obj, dims, smoother, roles, blocks)
        if roles.y is not None:
            raise TypeError(f"A DataArray is its own y; got y={roles.y!r}. Leave it out.")
        return open_cube(obj, dims, smoother, roles, blocks)
    if is_tree(obj):
        return open_tree(obj, smoother, roles, blocks)
    if roles.dim is not None:
        raise TypeError(
            f"dim={roles.dim!r} is for xarray. On pandas and dask frames, name the predictor with x=."
        )
    if isinstance(obj, (Labelled, GroupBy)):
        frame = open_frame(obj, smoother, roles)
        return frame.pooled() if pools else frame
    from .lazy import grouped, inputs, long

    data, spec = inputs.read(obj, smoother, roles)
    return (long.LongSeries if spec.roles.by is None else grouped.GroupedFrame)(data, spec)


def predict(source: Any, at: Any, query: Query, chunks: int | None) -> Any:
    if isinstance(at, range):
        check_room(len(at), 48)
    if chunks is None and (at is None or not is_lazy(at)):
        return source.predict(at, query)
    if isinstance(source, Composite):
        return source.assemble(lambda cube: predict(cube, at, query, chunks), keeps_dims=at is None)
    if isinstance(source, Cube):
        from .lazy import cubes

        return cubes.predict_lazily(source, at, query, chunks)
    if isinstance(source, Frame):
        from .lazy import queries

        return queries.predict_lazily(source, at, query, chunks)
    return source.predict(at, query, chunks)


def components(source: Any, at: Any, query: Query, chunks: int | None) -> Any:
    binding = source.binding
    if not (names := binding.smoother.components(binding.predictors)):
        raise TypeError(
            f"A {type(binding.smoother).__name__} model has no components. Fit sa.Seasonal() for a trend and "
            "seasons, or sa.Additive() for a term in each predictor."
        )
    needs_y = at is None and names[0] == "trend"
    return predict(source, at, replace(query, kind="components", components=names, needs_y=needs_y), chunks)


def coefficients(source: Source) -> Any:
    """On xarray, give maps; but the series of MARS have too few terms in common for that."""
    if is_gridded(source) and not isinstance(source.binding.smoother, Mars):
        return _per_series(source, cube_coefficients)
    return source.table("coefficients")


def peaks(source: Source, per: Any, level: float) -> Any:
    read = cube_peaks if is_gridded(source) else frame_peaks
    return _per_series(source, partial(read, per=per, level=level))


def materialised(source: Any, step: Callable[[Any], Any]) -> Any:
    """Apply a step, which computes or persists, to whatever is lazy in a source."""
    if not source.is_lazy:
        return source
    if isinstance(source, Composite):
        return source.map(lambda cube: materialised(cube, step))
    return replace(source, blocks=step(source.blocks)) if isinstance(source, Cube) else step(source)


def _per_series(source: Any, read: Callable[[Any], Any]) -> Any:
    return read(source) if isinstance(source, Frame | Cube) else source.per_series(read)


def _blocks(spec: BlockSpec, *arrays: Any, pools: bool = True) -> Any:
    if not any(map(is_lazy, arrays)):
        block = spec.block(*arrays)
        return block.pooled() if pools else block
    from .lazy.blocks import LazyBlocks

    return LazyBlocks(spec, result_dtype(arrays[0]), arrays)
