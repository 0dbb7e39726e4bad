"""Send each kind of data, and each kind of query, down the eager or the lazy path.

The lazy modules are imported on use, because importing dask takes about a second.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from .containers.binding import Binding
from .containers.blocks import BlockSpec
from .containers.columns import Labelled
from .containers.cube import Cube, open_cube
from .containers.dataset import Cubes, open_dataset
from .containers.frame import Frame, open_frame
from .containers.groups import GroupBy
from .containers.source import Roles, Source
from .containers.tree import Tree, is_tree, open_tree
from .containers.variables import Gridded, smoothed_dims
from .engine.execution import check_room
from .engine.query import Query
from .smoothers.base import Smoother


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
    from .lazy.frames import open_lazy_frame

    return open_lazy_frame(obj, smoother, roles)


def predict(source: Any, at: Any, query: Query, chunks: int | None) -> Any:
    if isinstance(at, range):
        check_room(len(at), 48)
    if chunks is None and (at is None or not is_lazy(at)):
        return source.predict(at, query)
    if isinstance(source, Cubes | Tree):
        return source.assemble(lambda cube: predict(cube, at, query, chunks), keeps_dims=at is None)
    if isinstance(source, Cube):
        from .lazy import cubes

        return cubes.predict_lazily(source, at, query, chunks)
    if isinstance(source, Frame):
        from .lazy import queries

        return queries.predict_lazily(source, at, query, chunks)
    return source.predict(at, query, chunks)


def per_series(source: Any, of_frame: Callable[[Frame], Any], of_cube: Callable[[Cube], Any]) -> Any:
    """Read a result that is labelled by the series."""
    if isinstance(source, Cubes | Tree):
        return source.per_series(of_cube)
    if isinstance(source, Cube):
        return of_cube(source)
    return of_frame(source) if isinstance(source, Frame) else source.per_series(of_frame)


def binding_of(source: Any) -> Binding:
    """Return the binding of a source. Those of a Dataset's variables have the same predictors."""
    while isinstance(source, Cubes | Tree):
        source = next(iter((source.cubes if isinstance(source, Cubes) else source.nodes).values()))
    return (source if isinstance(source, Frame | Cube) else source.sample).binding


def components(source: Any, at: Any, query: Query, chunks: int | None) -> Any:
    binding = binding_of(source)
    if not (names := binding.smoother.components(binding.predictors)):
        raise TypeError(
            f"A {type(binding.smoother).__name__} model has no components. Fit sa.Seasonal() for a trend and "
            "seasons, or sa.Additive() for a term in each predictor."
        )
    needs_y = at is None and names[0] == "trend"
    return predict(source, at, replace(query, kind="components", components=names, needs_y=needs_y), chunks)


def settle(source: Any, step: Callable[[Any], Any]) -> Source:
    """Compute or persist whatever is lazy in a source."""
    if not source.is_lazy:
        return source
    if isinstance(source, Cubes | Tree):
        return source.each(lambda cube: settle(cube, step))  # type: ignore[arg-type, return-value]
    return replace(source, blocks=step(source.blocks)) if isinstance(source, Cube) else step(source)


def _blocks(spec: BlockSpec, *arrays: Any, pools: bool = True) -> Any:
    if not any(map(is_lazy, arrays)):
        block = spec.block(*arrays)
        return block.pooled() if pools else block
    from .lazy.chunked import lazy_blocks

    return lazy_blocks(spec, *arrays)
