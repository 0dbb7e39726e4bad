"""The model of some of a model's series, in every container."""

from dataclasses import replace
from typing import Any

import xarray as xr

from .containers.cube import Cube
from .containers.dataset import Cubes
from .containers.frame import Frame
from .containers.source import Source
from .dispatch import is_gridded
from .storage.cubes import regrouped, regroupings, sizes_of
from .storage.subsets import (
    OPTIONS,
    Labels,
    check_found,
    check_names,
    select_cells,
    select_from_frame,
    selectable,
)


def select(source: Any, labels: Labels) -> Source:
    if isinstance(source, Frame):
        selected = select_from_frame(source, labels)
        if selected.groups is not None:
            check_found(selected.groups.keys, labels)
        return selected
    if not is_gridded(source):
        from .lazy.fitted_shards import select_shards

        return select_shards(source, labels)
    known = _known(source)
    options = {name: labels[name] for name in OPTIONS if name in labels and name not in known}
    labels = {name: label for name, label in labels.items() if name not in options}
    check_names(labels, known)
    return _select_gridded(source, labels, options)[0]


def _known(source: Any) -> list[Any]:
    if isinstance(source, Cube):
        return selectable(source)
    names = [name for member in source.members.values() for name in _known(member)]
    return list(dict.fromkeys(names + ([source.variable_dim] if isinstance(source, Cubes) else [])))


def _select_gridded(source: Any, labels: Labels, options: Labels) -> tuple[Any, dict[Any, Any]]:
    """Also return the positions that were kept, by which the variables that pass through are cut."""
    if isinstance(source, Cube):
        own = {name: labels[name] for name in selectable(source) if name in labels}
        return _select_cube(source, own, options)
    members = source.members
    if isinstance(source, Cubes) and (dim := source.variable_dim) in labels:
        names = xr.DataArray(list(members), {dim: list(members)}, [dim])
        check_found(names.get_index(dim), labels)
        members = {name: members[name] for name in names.sel({dim: labels[dim]}).to_numpy().ravel().tolist()}
    results = {name: _select_gridded(member, labels, options) for name, member in members.items()}
    indexers = {dim: at for _, own in results.values() for dim, at in own.items()}
    if isinstance(source, Cubes):
        others: Any = source.others.isel(indexers, missing_dims="ignore")
    else:
        rows = {dim: at for dim, at in indexers.items() if dim in source.dims}
        others = {path: _select_node(node, labels, options, rows) for path, node in source.others.items()}
    selected = {name: member for name, (member, _) in results.items()}
    return replace(source, members=selected, others=others), indexers


def _select_node(node: xr.Dataset, labels: Labels, options: Labels, rows: Labels) -> xr.Dataset:
    """A node that passes through need not share its siblings' positions, so it is cut by label."""
    own = {name: label for name, label in labels.items() if name in node.dims or name in node.xindexes}
    return node.sel(own, **options).isel(rows, missing_dims="ignore")


def _select_cube(cube: Cube, labels: Labels, options: Labels) -> tuple[Cube, dict[Any, Any]]:
    cells = select_cells(cube, labels, options)
    if cube.is_lazy:
        from .lazy.fitted_blocks import take_blocks

        blocks: Any = take_blocks(
            cube.blocks, cells.maker, cells.positions, cells.stays, cells.groups, cells.rows
        )
    else:
        old = tuple((size,) for size in sizes_of(cube.blocks))
        (plan,) = regroupings(old, cells.positions, tuple((len(each),) for each in cells.positions))
        sizes = tuple(size for size, stays in zip(plan.sizes, cells.stays, strict=True) if stays)
        blocks = regrouped(cells.maker, plan, [cube.blocks], cells.groups, cells.rows, sizes)
    return replace(cells.cube, blocks=blocks), cells.indexers
