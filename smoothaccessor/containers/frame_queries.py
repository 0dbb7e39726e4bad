"""Read `at=` for a pandas object: find each query point's group and x."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..engine.layout import SharedRows, arrange
from ..smoothers.batch import Ints
from .binding import Binding
from .columns import named_column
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

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else self.groups.count

    def own(self, run: slice | None = None) -> SharedRows:
        """Arrange the rows that were fitted, or a run of them."""
        codes = None if self.groups is None else self.groups.codes[run or slice(None)]
        x = self.binding.encode(self.x if run is None else [values[run] for values in self.x])
        return arrange(x, codes, self.n_groups)

    def of_labels(self, groups: Ints | None, labels: list[pd.Index]) -> SharedRows:
        return arrange(
            self.binding.encode(labels, "at"), None if self.groups is None else groups, self.n_groups
        )

    def of_frame(self, queries: pd.DataFrame) -> SharedRows:
        labels = [self._x_of(queries, number) for number in range(len(self.x))]
        return self.of_labels(None if self.groups is None else self.groups.find(queries), labels)

    def mesh(self, at: Any, own: SharedRows, ends: pd.Index | None) -> Mesh:
        axes = self.binding.axes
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

    def _x_of(self, queries: pd.DataFrame, number: int) -> pd.Index:
        own = self.x[number]
        name = self.binding.predictors[number].name if own.name is None else own.name
        if self.x_is_derived[number]:
            raise ValueError(
                f"at= a frame finds x by column, but x was computed from the column {name!r}. Add it as a "
                "column to both frames, and give x that column's name."
            )
        is_only_numbered = isinstance(queries.index, pd.RangeIndex) and own.dtype.kind not in "iu"
        if self.x_is_index and own.name is None and name not in queries and not is_only_numbered:
            return queries.index
        return as_index(named_column(queries, name, "at must have the x column"))
