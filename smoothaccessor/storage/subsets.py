"""Find the series that `Model.sel` names."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..containers.blocks import BlockSpec
from ..containers.cube import Cube
from ..containers.frame import Frame
from ..containers.per_series import beside
from ..smoothers.batch import Flags, Ints
from ..smoothers.settings import suggestion
from .cubes import BlockMaker
from .frames import take_series

Labels = Mapping[Any, Any]
OPTIONS = ("method", "tolerance")
"""Those of xarray's `sel`."""


def select_from_frame(frame: Frame, labels: Labels) -> Frame:
    """Keep the groups and the y that have these labels, if there are any. See `check_found`."""
    keys, variables = frame.keys, beside(frame.targets.index, frame.keys)
    of_keys = [] if keys is None else list(keys.names)
    check_names(labels, [*of_keys, *variables.names])
    of_y = {name: label for name, label in labels.items() if name not in of_keys}
    layers = np.flatnonzero(_matches(variables, of_y)) if of_y else None
    if layers is not None:
        check_found(variables.take(layers), of_y)
    groups = np.zeros(1, np.int64) if keys is None else np.flatnonzero(_matches(keys, labels))
    return take_series(frame, groups, layers)


def check_names(labels: Labels, known: list[Hashable]) -> None:
    for name in labels:
        if name not in known:
            raise KeyError(
                f"sel names {name!r}, but the series differ only by {known}.{suggestion(name, known)} To ask "
                "for some values of x, give predict an at=."
            )


def check_found(index: pd.Index, labels: Labels) -> None:
    """Refuse the labels that none of the selected series has."""
    for name, label in labels.items():
        if name in index.names and not isinstance(label, slice):
            values = index.get_level_values(index.names.index(name)).unique()
            wanted = _listed(label)
            if absent := [wanted[number] for number in np.flatnonzero(_places(values, wanted) < 0)]:
                others = {key: each for key, each in labels.items() if key != name and key in index.names}
                raise KeyError(
                    f"The model has no series with {name}={absent[0] if len(absent) == 1 else absent[:5]!r}"
                    + (f" and {others}." if others else ".")
                )


def _matches(index: pd.Index, labels: Labels) -> Flags:
    matches = np.ones(len(index), bool)
    for name, label in labels.items():
        if name not in index.names:
            continue
        level = index.names.index(name)
        values, codes = (
            (index.levels[level], index.codes[level]) if index.nlevels > 1 else (index, slice(None))
        )
        is_wanted = np.zeros(len(values) + 1, bool)
        if isinstance(label, slice):
            order = values.argsort()[: len(values.dropna())]
            is_wanted[order[values[order].slice_indexer(label.start, label.stop, label.step)]] = True
        else:
            places = _places(values, wanted := _listed(label))
            is_wanted[places[places >= 0]] = True
            is_wanted[-1] = any(each is None or each != each for each in wanted if each is not pd.NA)
        matches &= is_wanted[codes] if index.nlevels > 1 else is_wanted[:-1]
    return matches


def _listed(label: Any) -> list[Any]:
    if isinstance(label, xr.DataArray):
        return list(label.to_numpy().ravel())
    return list(label) if pd.api.types.is_list_like(label) and not isinstance(label, tuple) else [label]


def _places(values: pd.Index, wanted: list[Any]) -> Ints:
    """As with `.loc`, text finds a time, and a number its interval."""
    if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        wanted = [_as_time(each, values.dtype) for each in wanted]
    return values.get_indexer(pd.Index(wanted, tupleize_cols=False))


def _as_time(label: Any, dtype: Any) -> Any:
    try:
        return pd.Index([label], dtype=dtype)[0] if isinstance(label, str) else label
    except ValueError:
        return label


class Cells(NamedTuple):
    """Some series of a cube."""

    cube: Cube
    """Their labels, with no blocks yet."""
    maker: BlockMaker
    positions: list[Ints]
    """Along each dim that is not smoothed."""
    stays: list[bool]
    """Whether each such dim stays, or was given a scalar."""
    groups: Ints | None
    rows: Ints | slice
    indexers: dict[Hashable, Any]
    """The same, as `isel` takes it."""


def selectable(cube: Cube) -> list[Hashable]:
    return list(dict.fromkeys([*cube.series_indexes, *cube.series_coords().xindexes]))


def select_cells(cube: Cube, labels: Labels, options: Labels) -> Cells:
    found = _positions(cube, labels, options)
    others, spec, keys = cube.before + cube.after, cube.blocks.spec, cube.keys
    indexers = {dim: found[dim][()] for dim in others}
    groups, codes, scalars, roles = None, spec.codes, {}, cube.roles
    rows: Ints | slice = slice(None)
    if keys is not None and not np.array_equal(chosen := [*found.values()][-1], np.arange(len(keys))):
        groups = chosen.reshape(-1)
        if len(np.unique(groups)) < len(groups):
            raise ValueError(f"sel names a group twice in {dict(labels)}. Name each once.")
        numbers = np.full(len(keys) + 1, -1)
        numbers[groups] = np.arange(len(groups))
        codes, keys = numbers[codes], keys.take(groups)
        if len(cube.dims) == 1 and len(codes):  # Along several dims, the other groups' cells stay, as NaN.
            rows = indexers[cube.dims[0]] = np.flatnonzero(codes >= 0)
            codes = codes[rows]
        if not chosen.ndim:
            scalars = {name: keys.get_level_values(name).to_numpy()[0] for name in keys.names}
            unnamed = tuple(role for role in roles.unnamed if role != "by")
            keys, roles = None, replace(roles, by=None, unnamed=unnamed)
    kept = cube.labels.isel(indexers).assign_coords(scalars)
    before, after = (tuple(dim for dim in side if dim in kept.dims) for side in (cube.before, cube.after))
    # Where x is down to its ends, those stand for all rows.
    x = [
        values.isel(
            {dim: at for dim, at in indexers.items() if values.sizes.get(dim) == cube.labels.sizes[dim]}
        )
        for values in cube.x
    ]
    new_spec = BlockSpec(
        cube.binding, len(before), len(after), codes, spec.n_groups if groups is None else len(groups)
    )
    return Cells(
        replace(cube, blocks=None, labels=kept, before=before, after=after, x=x, keys=keys, roles=roles),
        BlockMaker(new_spec, tuple(kept.sizes[dim] for dim in cube.dims)),
        [found[dim].reshape(-1) for dim in others],
        [found[dim].ndim > 0 for dim in others],
        groups,
        rows,
        indexers,
    )


def _positions(cube: Cube, labels: Labels, options: Labels) -> dict[Hashable, Ints]:
    """Let xarray find the positions along each dim of the series, of which the groups' is the last."""
    sizes = {
        dim: cube.labels.sizes[dim] if index is None else len(index)
        for dim, index in cube.series_indexes.items()
    }
    numbers = cube.series_coords().assign(
        {("position", dim): ([dim], np.arange(size)) for dim, size in sizes.items()}
    )
    try:
        chosen = numbers.sel(labels, **options)
    except (KeyError, IndexError) as error:
        raise KeyError(f"The model has no series at {dict(labels)}: {error}") from None
    found = [chosen.variables["position", dim] for dim in sizes]
    along = [dim for each in found for dim in each.dims]
    if len(set(along)) < len(along) or any(each.ndim > 1 for each in found):
        raise ValueError(
            "sel takes a scalar, a list or a slice for each dimension, and not points. Give lists."
        )
    return {dim: each.to_numpy() for dim, each in zip(sizes, found, strict=True)}
