"""Bring new data to a model: compare them with its fit, or fit them as smoothly."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from . import dispatch
from .containers.blocks import Block
from .containers.composite import Composite
from .containers.cube import Cube
from .containers.dataset import Cubes
from .containers.frame import Frame
from .containers.groups import is_groupby
from .containers.new_cells import label_cells, read_cells
from .containers.smoothness import joined_smoothness
from .containers.source import Roles, Source
from .containers.tree import Tree, is_tree, nodes_of
from .containers.variables import Gridded, laid_along
from .engine.query import Query
from .smoothers.base import Smoother

_WEIGHTS = "smoothaccessor weights"
_BY_NAME = "Fit it with {role} as the name of a column or coordinate."


def compare(source: Any, data: Any, query: Query, weights: Any = None) -> Any:
    """Answer a query that `needs_y` for new data, which are labelled as the model's were."""
    _check_kind(source, data)
    if isinstance(source, Tree):
        nodes = nodes_of(data)
        results = {
            path: compare(source.members[path], node, query, weights) if path in source.members else node
            for path, node in nodes.items()
        }
        return xr.DataTree.from_dict(results, name=data.name)
    if isinstance(source, Cubes):
        data = data.to_dataset() if isinstance(data, xr.DataArray) else data
        others = data.drop_vars(source.members, errors="ignore")
        holder = replace(source, others=others, order=tuple({**source.members, **data.data_vars}))
        return holder.assemble(lambda cube: compare(cube, data, query, weights), keeps_dims=True)
    source.roles.require(("x", "by"), query.kind, _BY_NAME)
    if isinstance(source, Cube):
        return _compare_cells(source, data, query, weights)
    if is_groupby(data):
        raise TypeError(
            f"{query.kind} finds the groups by the model's own keys. Pass the frame, without groupby."
        )
    if data.ndim == 1:
        targets = (source if isinstance(source, Frame) else source.sample).targets
        data = data.to_frame(targets.column_name)
    if pd.api.types.is_list_like(weights):
        data, weights = data.assign(**{_WEIGHTS: weights}), _WEIGHTS
    query = _weighted(query, source, weights, [*data.columns, data.index.name])
    result = dispatch.predict(source, data, query, None)
    return result.drop(columns=_WEIGHTS, errors="ignore") if weights is _WEIGHTS else result


def refit(source: Any, smoother: Smoother, data: Any, given: Mapping[str, Any]) -> Source:
    """Open new data in the model's roles, or in those given, with the smoothness of each series."""
    _check_kind(source, data)
    roles = _roles_of(source)
    rows = data
    if is_groupby(data):
        rows, given = data.obj, {"by": None, **given}
    roles.require({"x", "by", "weights"} - given.keys(), "refit", "Pass {role}= to refit.")
    if isinstance(data, xr.DataArray) or (not dispatch.is_gridded(source) and rows.ndim == 1):
        roles = replace(roles, y=None)
    return _keeping(dispatch.open_source(data, smoother, replace(roles, **given), pools=False), source)


def _check_kind(source: Any, data: Any) -> None:
    if isinstance(source, Tree):
        wanted, is_right = "DataTree", is_tree(data)
    elif dispatch.is_gridded(source):
        wanted, is_right = "DataArray or Dataset", isinstance(data, Gridded)
    else:
        wanted, is_right = "Series or frame", type(data).__module__.startswith(("pandas", "dask.dataframe"))
    if not is_right:
        raise TypeError(f"The new data must be a {wanted}, as the model's were; got {type(data).__name__}.")


def _weighted(query: Query, source: Any, name: Any, present: Any) -> Query:
    """Name the new rows' weights. Without a family they may be absent, and then count as the mean weight."""
    if query.kind != "score":
        return query
    roles, smoother = source.roles, source.binding.smoother
    if name is None and smoother.family != "gaussian":
        roles.require(["weights"], "score", "Pass {role}= to score.")
    if name is None and (roles.weights in present or smoother.family != "gaussian"):
        name = roles.weights
    return replace(query, weights=name)


def _compare_cells(cube: Cube, data: Gridded, query: Query, weights: Any) -> Gridded:
    held = data
    if isinstance(weights, xr.DataArray):
        held, weights = data.assign_coords({_WEIGHTS: weights}), _WEIGHTS
    query = _weighted(query, cube, weights, [*held.coords, *getattr(held, "data_vars", ())])
    y, arrays = read_cells(cube, held, query)
    blocks = cube.blocks
    if any(map(dispatch.is_lazy, arrays)):
        from .lazy.blocks import LazyBlocks

        blocks = LazyBlocks.of(blocks)
    results = blocks.compare(cube.binding.query(query), *arrays)
    return label_cells(cube, results, y.drop_vars(_WEIGHTS, errors="ignore"), data, query)


def _roles_of(source: Any) -> Roles:
    if isinstance(source, Composite):
        names = dict.fromkeys(cube.labels.name for cube in source.cubes())
        return replace(next(source.cubes()).roles, y=list(names))
    return replace(source.roles, y=source.labels.name) if isinstance(source, Cube) else source.roles


def _keeping(new: Any, old: Any) -> Any:
    """Give each series of a new source the smoothness of the old series with the same labels."""
    if isinstance(new, Tree):
        nodes = {path: _keeping(node, old.members.get(path)) for path, node in new.members.items()}
        return replace(new, members=nodes)
    if isinstance(new, Cubes):
        return new.map(lambda cube: _keeping(cube, old))
    if isinstance(new, Cube):
        if isinstance(old, Cubes):
            only = next(iter(old.members.values())) if len(old.members) == 1 else None
            old = old.members.get(new.labels.name, only)
        if old is None:
            return replace(new, blocks=new.blocks if new.is_lazy else new.blocks.pooled())
        return replace(new, blocks=new.blocks.keeping(_computed(_smoothness(old), new), _positions(new, old)))
    return new.keeping(_computed(old.smoothness(), new, lambda box: box.iloc[0]))


def _smoothness(cube: Cube) -> Any:
    blocks = cube.blocks
    if not isinstance(blocks, Block):
        return blocks.smoothness()
    return joined_smoothness([blocks.smoothness()], [(0,) * len(blocks.series_shape)], blocks.series_shape)


def _computed(smoothness: Any, new: Any, unbox: Callable[[Any], Any] = lambda value: value) -> Any:
    return unbox(smoothness.compute()) if dispatch.is_lazy(smoothness) and not new.is_lazy else smoothness


def _positions(new: Cube, old: Cube) -> Any:
    """Return the number in `old` of each series of `new`, or -1. Groups run along the first smoothed dim."""
    ours, theirs = old.series_indexes, new.series_indexes
    if ours.keys() != theirs.keys():
        raise ValueError(
            f"The new data have a series for each of {list(theirs)}, but the model for each of {list(ours)}."
        )
    positions = xr.Variable((), 0.0)
    for dim, index in ours.items():
        count = old.labels.sizes[dim] if index is None else len(index)
        if index is None or (labels := theirs[dim]) is None:
            if new.labels.sizes[dim] != count:
                raise ValueError(
                    f"The new data do not match the model along {dim!r}. Give both a coordinate there."
                )
            places = np.arange(count)
        else:
            places = np.arange(count) if index.equals(labels) else index.get_indexer(labels)
        positions = positions * count + xr.Variable([dim], np.where(places < 0, math.nan, places))
    groups = [dim for dim in theirs if dim not in new.labels.dims]
    layout = (*new.before, *(*groups, *new.dims)[: len(new.dims)], *new.after)
    return laid_along(positions.fillna(-1).astype(np.int64), layout)
