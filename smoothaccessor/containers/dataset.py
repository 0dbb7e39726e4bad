"""A Dataset as one cube for each variable that can be smoothed. The others pass through."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
import xarray as xr

from ..engine.query import Query
from ..smoothers.base import Smoother
from ..smoothers.settings import suggestion
from .attributes import is_flag
from .cube import Cube, open_cube
from .groups import as_list
from .source import FittedSeries, Roles, output_name
from .variables import Dims, without_dims


@dataclass(frozen=True, eq=False)
class Cubes:
    cubes: dict[Hashable, Cube]
    others: xr.Dataset
    order: tuple[Hashable, ...]
    dims: Dims

    @property
    def is_lazy(self) -> bool:
        return any(cube.is_lazy for cube in self.cubes.values())

    @property
    def n_series(self) -> int:
        return sum(cube.n_series for cube in self.cubes.values())

    def each(self, change: Callable[[Cube], Cube]) -> Self:
        return replace(self, cubes={name: change(cube) for name, cube in self.cubes.items()})

    def with_fits(self) -> Self:
        """Fit, and let go of the variables that were not fitted."""
        return replace(self.each(Cube.with_fits), others=self.others.drop_vars(self.others.data_vars))

    def predict(self, at: Any, query: Query) -> xr.Dataset:
        return self.assemble(lambda cube: cube.predict(at, query), keeps_dims=at is None)

    def residuals(self) -> xr.Dataset:
        return self.assemble(Cube.residuals, keeps_dims=True)

    def assemble(self, result_of: Callable[[Cube], Any], keeps_dims: bool) -> xr.Dataset:
        """Put each cube's result in the place of its variable."""
        others = self.others if keeps_dims else without_dims(self.others, self.dims)
        variables: dict[Hashable, xr.DataArray] = {}
        for name in self.order:
            if name in self.cubes:
                result = result_of(self.cubes[name])
                added = dict(result.data_vars) if isinstance(result, xr.Dataset) else {name: result}
                # A term, or a score's p, gives way to a variable of that name.
                added = {
                    output_name(name, str(key))
                    if key in others and not str(key).startswith(f"{name}_")
                    else key: array
                    for key, array in added.items()
                }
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

    def summary(self) -> xr.Dataset:
        return self.per_series(Cube.summary)

    def per_series(self, read: Callable[[Cube], xr.Dataset]) -> xr.Dataset:
        summaries = [read(cube) for cube in self.cubes.values()]
        variables = xr.DataArray(list(self.cubes), dims="variable", name="variable")
        return xr.concat(
            summaries, variables, data_vars="all", coords="minimal", compat="override", join="outer"
        )

    def table(self, name: str) -> pd.DataFrame:
        tables = {variable: cube.table(name) for variable, cube in self.cubes.items()}
        return pd.concat(tables, names=["variable"]).reset_index(level=0).reset_index(drop=True)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for cube in self.cubes.values():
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
        for key in ("bounds", "climatology")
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
