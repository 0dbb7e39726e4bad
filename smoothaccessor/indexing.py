"""The model of some of a model's series, in every container."""

from dataclasses import replace
from typing import Any

import xarray as xr

from .containers.cube import Cube
from .containers.dataset import Cubes
from .containers.frame import Frame
from .containers.source import Source
from .containers.tree import Tree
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
    if not isinstance(source, Cube | Cubes | Tree):
        from .lazy.held_frames import select_shards

        return select_shards(source, labels)
    known = _known(source)
    options = {name: labels[name] for name in OPTIONS if name in labels and name not in known}
    labels = {name: label for name, label in labels.items() if name not in options}
    check_names(labels, known)
    return _select_gridded(source, labels, options)[0]


def _known(source: Any) -> list[Any]:
    if isinstance(source, Cube):
        return selectable(source)
    members = (source.cubes if isinstance(source, Cubes) else source.nodes).values()
    names = [name for each in members for name in _known(each)]
    return list(dict.fromkeys(names + ["variable"] * isinstance(source, Cubes)))


def _select_gridded(source: Any, labels: Labels, options: Labels) -> tuple[Any, dict[Any, Any]]:
    """Also return the positions that were kept, by which the variables that pass through are cut."""
    if isinstance(source, Cube):
        return _select_cube(
            source, {name: labels[name] for name in selectable(source) if name in labels}, options
        )
    if (
        isinstance(source, Cubes)
        and "variable" in labels
        and not any("variable" in selectable(each) for each in source.cubes.values())
    ):
        names = xr.DataArray(list(source.cubes), {"variable": list(source.cubes)}, "variable")
        check_found(names.get_index("variable"), labels)
        chosen = names.sel(variable=labels["variable"]).to_numpy().ravel().tolist()
        source = replace(source, cubes={name: source.cubes[name] for name in chosen})
    members = source.cubes if isinstance(source, Cubes) else source.nodes
    results = {name: _select_gridded(each, labels, options) for name, each in members.items()}
    selected = {name: each for name, (each, _) in results.items()}
    indexers = {dim: at for _, own in results.values() for dim, at in own.items()}
    if isinstance(source, Cubes):
        return replace(
            source, cubes=selected, others=source.others.isel(indexers, missing_dims="ignore")
        ), indexers
    rows = {dim: at for dim, at in indexers.items() if dim in source.dims}
    others = {
        path: each.sel(
            {name: labels[name] for name in labels if name in each.dims or name in each.xindexes}, **options
        ).isel(rows, missing_dims="ignore")
        for path, each in source.others.items()
    }
    return replace(source, nodes=selected, others=others), indexers


def _select_cube(cube: Cube, labels: Labels, options: Labels) -> tuple[Cube, dict[Any, Any]]:
    cells = select_cells(cube, labels, options)
    if cube.is_lazy:
        from .lazy.held_blocks import take_blocks

        blocks: Any = take_blocks(
            cube.blocks, cells.maker, cells.positions, cells.stays, cells.groups, cells.rows
        )
    else:
        old = tuple((size,) for size in sizes_of(cube.blocks))
        (plan,) = regroupings(old, cells.positions, tuple((len(each),) for each in cells.positions))
        sizes = tuple(size for size, stays in zip(plan.sizes, cells.stays, strict=True) if stays)
        blocks = regrouped(cells.maker, plan, [cube.blocks], cells.groups, cells.rows, sizes)
    return replace(cells.cube, blocks=blocks), cells.indexers
