"""Read `at=` for a pandas object: find each query point's group and x."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.layout import SharedRows, arrange
from ..smoothers.batch import Floats, Ints
from .binding import Binding
from .columns import named_column, predictor_columns
from .grids import Lattice, Mesh, is_regular, laid_out, listed, spread_over
from .groups import Groups
from .values import as_index


@dataclass(eq=False)
class Locator:
    """The x and the groups of the rows that were fitted, which give queries their meaning."""

    binding: Binding
    x: list[pd.Index]
    groups: Groups | None
    x_is_index: bool
    x_is_derived: list[bool]
    origins: Ints | None = None
    """Where each group's x is counted from, if not all from the axis's origin."""

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else self.groups.count

    def own(self, run: slice | None = None) -> SharedRows:
        """Arrange the rows that were fitted, or a run of them."""
        codes = None if self.groups is None else self.groups.codes[run or slice(None)]
        x = self._encode(self.x if run is None else [values[run] for values in self.x], codes, "x")
        return arrange(x, codes, self.n_groups)

    def with_own_origins(self, own: SharedRows) -> Self:
        """Count a group's x from nearby, if another group has put the axis's origin too far away for it.

        Positions and clocks go by the axis's origin, so a smoother that has any keeps that one.
        """
        smoother, points = self.binding.smoother, own.points
        if len(self.x) > 1 or smoother.takes_x_as_given:
            return self
        first, last = np.zeros((2, self.n_groups))
        several = np.flatnonzero(points.sizes > 1)
        first[several] = points.x[points.offsets[several]]
        last[several] = points.x[points.offsets[several + 1] - 1]
        origins = self.binding.axes[0].own_origins(first, last)
        has_positions = any(getattr(smoother, name) is not None for name in smoother.positions)
        if origins is None or has_positions or getattr(smoother.period, "clock", None):
            return self
        return replace(self, origins=origins)

    def binding_of(self, group: int) -> Binding:
        if self.origins is None:
            return self.binding
        return replace(self.binding, axes=(self.binding.axes[0].counted_from(int(self.origins[group])),))

    def of_labels(self, groups: Ints | None, labels: list[pd.Index]) -> SharedRows:
        codes = None if self.groups is None else groups
        return arrange(self._encode(labels, codes, "at"), codes, self.n_groups)

    def of_frame(self, queries: pd.DataFrame) -> SharedRows:
        labels = [self._x_of(queries, number) for number in range(len(self.x))]
        return self.of_labels(None if self.groups is None else self.groups.find(queries), labels)

    def mesh(self, at: Any, own: SharedRows, ends: pd.Index | None) -> Mesh:
        axes = self.binding.axes
        if isinstance(at, xr.Dataset):
            lattices = [
                listed(axis, values, self.n_groups)
                for axis, values in zip(axes, self._coordinates(at), strict=True)
            ]
            return Mesh(lattices, is_product=True)
        if is_regular(at, axes[0]):
            lattices = [
                laid_out(at, axis, values.take(first), values.take(last), ends)
                for axis, values, (first, last) in zip(axes, self.x, own.extremes(), strict=True)
            ]
            return Mesh([spread_over(lattice, own.points.sizes > 0) for lattice in lattices], is_product=True)
        columns = [at] if np.ndim(at) < 2 else list(np.asarray(at).T)
        if len(columns) != len(axes):
            raise ValueError(
                f"at has the shape {np.shape(at)}, but x is {[axis.name for axis in axes]}. Pass a DataFrame "
                "with these columns."
            )
        lattices = [listed(axis, values, self.n_groups) for axis, values in zip(axes, columns, strict=True)]
        return Mesh(lattices, is_product=False)

    def index_of(self, mesh: Mesh, groups: Ints, labels: list[pd.Index]) -> pd.Index:
        """Label a mesh's points by their keys and x."""
        if self.groups is None:
            return labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)
        keys = self.groups.keys
        keys = keys if isinstance(keys, pd.MultiIndex) else pd.MultiIndex.from_arrays([keys])
        codes, levels = zip(*map(Lattice.factorize, mesh.lattices, labels), strict=True)
        return pd.MultiIndex(
            [*keys.levels, *levels],
            [*(level[groups] for level in keys.codes), *codes],
            names=[*keys.names, *(values.name for values in labels)],
            verify_integrity=False,
        )

    def _encode(self, labels: list[pd.Index], codes: Ints | None, role: str) -> Floats:
        if self.origins is None:
            return self.binding.encode(labels, role)
        return self.binding.axes[0].encode_from(self.origins[codes], labels[0], role)

    def _coordinates(self, at: xr.Dataset) -> list[pd.Index]:
        names = [self._name_of(number) for number in range(len(self.x))]
        if missing := [name for name in names if name not in at.variables]:
            raise KeyError(f"at must have a coordinate for each predictor, but lacks {missing}.")
        dims = [at[name].dims for name in names]
        if len(set(dims)) < len(dims) or any(len(each) != 1 for each in dims):
            raise ValueError(
                f"at= a Dataset means the grid of {names}, so each needs one dimension of its own. For "
                "other points, pass its .to_dataframe()."
            )
        return [at[name].variable.to_index() for name in names]

    def _name_of(self, number: int) -> Any:
        name = self.x[number].name
        return self.binding.predictors[number].name if name is None else name

    def _x_of(self, queries: pd.DataFrame, number: int) -> pd.Index:
        own, name = self.x[number], self._name_of(number)
        if self.x_is_derived[number]:
            raise ValueError(
                f"at= a frame finds x by column, but x was computed from the column {name!r}. Add it as a "
                "column to both frames, and give x that column's name."
            )
        is_only_numbered = isinstance(queries.index, pd.RangeIndex) and own.dtype.kind not in "iu"
        if self.x_is_index and own.name is None and name not in queries and not is_only_numbered:
            return predictor_columns(queries, None, [] if self.groups is None else self.groups.names)[0]
        return as_index(named_column(queries, name, "at must have the x column"))
