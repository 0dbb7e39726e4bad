"""A Dataset as one cube for each variable that can be smoothed. The others pass through."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import xarray as xr

from ..smoothers.base import Smoother
from ..smoothers.settings import suggestion
from .attributes import BOUNDS, is_flag
from .composite import Composite
from .cube import Cube, open_cube
from .groups import as_list
from .names import free_name, output_name
from .source import FittedSeries, Roles
from .variables import Dims, without_dims


@dataclass(frozen=True, eq=False)
class Cubes(Composite):
    members: dict[Hashable, Cube]
    others: xr.Dataset
    member_label = "variable"

    @property
    def variable_dim(self) -> Hashable:
        """The dim along which results for each series list the variables."""
        labels = {name for cube in self.cubes() for name in (*cube.series_indexes, *cube.labels.coords)}
        return free_name(self.member_label, labels)

    def with_fits(self) -> Self:
        """Fit, and let go of the variables that were not fitted."""
        return replace(self.map(Cube.with_fits), others=self.others.drop_vars(self.others.data_vars))

    def assemble(self, result_of: Callable[[Cube], Any], keeps_dims: bool) -> xr.Dataset:
        others = self.others if keeps_dims else without_dims(self.others, self.dims)
        variables: dict[Hashable, xr.DataArray] = {}
        for name in self.order:
            if name in self.members:
                result = result_of(self.members[name])
                added = dict(result.data_vars) if isinstance(result, xr.Dataset) else {name: result}
                # A term, or a score's p, gives way to a variable of that name.
                clashes = [key for key in added if key in others and not str(key).startswith(f"{name}_")]
                names = {key: output_name(name, str(key)) for key in clashes}
                added = {names.get(key, key): array for key, array in added.items()}
                for taken in added.keys() & others.data_vars.keys():
                    raise ValueError(
                        f"The result's {taken!r} would overwrite a variable. Rename or drop that."
                    )
                variables |= added
            elif name in others:
                variables[name] = others[name]
        merged = xr.merge(
            [*(array.to_dataset(name=name) for name, array in variables.items()), others.coords],
            compat="override",
            join="override",
        )
        merged.attrs = dict(self.others.attrs)
        return merged

    def per_series(self, read: Callable[[Cube], xr.Dataset]) -> xr.Dataset:
        variables = xr.DataArray(list(self.members), dims=[self.variable_dim], name=self.variable_dim)
        results = [read(cube) for cube in self.cubes()]
        # What a result adds to the data's coordinates, such as each term's units, may differ between them.
        first, labels = results[0], next(self.cubes()).labels
        own = [name for name in first.coords.keys() - {*first.xindexes, *labels.coords} if first[name].ndim]
        options: dict[str, Any] = {"compat": "override", "join": "outer", "combine_attrs": "drop_conflicts"}
        return xr.concat(results, variables, data_vars="all", coords=own or "minimal", **options)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for cube in self.cubes():
            yield from cube.fitted_series()


def open_dataset(
    dataset: xr.Dataset, dims: Dims, smoother: Smoother, roles: Roles, make_blocks: Callable[..., Any]
) -> Cubes:
    names = smoothable(dataset, dims, roles) if roles.y is None else as_list(roles.y)
    for name in names:
        if name not in dataset.data_vars:
            raise KeyError(
                f"y names {name!r}, but there is no such variable.{suggestion(name, dataset.data_vars)}"
            )
    if not names or not all(set(dims) <= set(dataset[name].dims) for name in names):
        raise ValueError(f"y must be numeric variables that run along {list(dims)}; found {names}.")
    cubes = {name: open_cube(dataset[name], dims, smoother, roles, make_blocks, dataset) for name in names}
    if len(cubes) > 1:
        cubes = {name: replace(cube, is_only_y=False) for name, cube in cubes.items()}
    return Cubes(cubes, dataset.drop_vars(names), tuple(dataset.data_vars), dims)


def smoothable(dataset: xr.Dataset, dims: Dims, roles: Roles) -> list[Hashable]:
    """Name the numeric variables along the dims that are not flags or cell bounds, and play no other part."""
    given = [each for role in (roles.x, roles.by, roles.weights) for each in as_list(role)]
    used = {each for each in given if isinstance(each, str)} | {
        each.name
        for each in given
        # The name alone is not enough: `ds.a > 0` is called "a" too.
        if isinstance(each, xr.DataArray) and dataset.variables.get(each.name) is each.variable
    }
    bounds = {
        described[key]
        for variable in dataset.variables.values()
        for described in (variable.attrs, variable.encoding)
        for key in BOUNDS
        if isinstance(described.get(key), str)
    }
    return [
        name
        for name, array in dataset.data_vars.items()
        if set(dims) <= set(array.dims)
        and array.dtype.kind in "fiu"
        and name not in used | bounds
        and not is_flag(array)
    ]
