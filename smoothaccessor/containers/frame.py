"""A Series, a DataFrame or their groupby, as a panel: each y column is a layer."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from ..engine.execution import check_room
from ..engine.panel import Panel
from ..engine.query import Query
from ..engine.rows import Layers, SharedRows, arrange
from ..smoothers.base import Smoother
from ..smoothers.batch import Ints
from .binding import Binding, as_table, bind
from .columns import Labelled, column, is_derived, named_column, predictor_columns
from .grids import Lattice, Mesh, is_regular, laid_out, listed, spread_over
from .groups import GroupBy, Groups, as_list, group, ungroup
from .source import Exhibit, Roles, title_of
from .targets import Targets, read_targets
from .values import as_index, as_numbers

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class Frame:
    binding: Binding
    panel: Panel
    targets: Targets
    rows: Labelled
    x: list[pd.Index]
    groups: Groups | None
    x_is_index: bool
    x_is_derived: list[bool]
    is_lazy = False

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else self.groups.count

    @property
    def n_series(self) -> int:
        return self.n_groups * len(self.targets.names)

    def __sizeof__(self) -> int:
        return self.panel.__sizeof__()

    def with_panel(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def pooled(self) -> Self:
        return self.with_panel(self.panel.pooled()) if self.panel.smoother.pooled else self

    def kept(self) -> Self:
        if self.panel.fits is not None:
            return self
        x = [values.copy(deep=True) for values in self.x]
        return replace(self, panel=self.panel.kept(), rows=self.rows.copy(deep=not _COPIES_ON_WRITE), x=x)

    def predict(self, at: Any, query: Query) -> Labelled:
        if at is None:
            return self.targets.label(self._evaluate(None, query), self.rows.index, query)
        if isinstance(at, pd.DataFrame | Mapping):
            at = pd.DataFrame(at)
            return self.targets.label(self.at_rows(at, query), at.index, query)
        groups, labels = self._whole(mesh := self.mesh(at), query)
        return self.targets.label(
            self._at_labels(groups, labels, query), self._index_of(mesh, groups, labels), query
        )

    def residuals(self) -> Labelled:
        return self.targets.label(self.panel.residuals(self.targets.dtype)[None], self.rows.index, Query())

    def summary(self) -> pd.DataFrame:
        summary = self.binding.show_summary(self.panel.summary())
        return as_table(summary).set_axis(self._series_index())

    def table(self, name: str) -> pd.DataFrame:
        table = self.panel.table(name, self.binding.table_kinds(name))
        series = table.pop("series")
        frame = self.binding.show_table(name, table)
        if self.groups is None and self.targets.is_single:
            return frame
        return frame.set_axis(self._series_index().take(series)).reset_index(allow_duplicates=True)

    def exhibits(self) -> Iterator[Exhibit]:
        keys = pd.Index([None]) if self.groups is None else self.groups.keys
        labels = product(self.targets.names, keys)
        for (y_name, key), (fit, series) in zip(labels, self.panel.each_series(), strict=True):
            title = "" if self.groups is None else title_of(keys.names, key if keys.nlevels > 1 else [key])
            yield Exhibit(title, y_name, self.binding, fit, series)

    def mesh(self, at: Any, ends: pd.Index | None = None) -> Mesh:
        """Describe the points that `at` means. `ends` are those of the whole input, if this is a part."""
        axes = self.binding.axes
        if is_regular(at, axes[0]):
            rows = self.panel.rows
            assert isinstance(rows, SharedRows)
            has_rows = rows.points.sizes > 0
            lattices = [
                spread_over(laid_out(at, axis, values.take(first), values.take(last), ends), has_rows)
                for axis, values, (first, last) in zip(axes, self.x, rows.extremes(), strict=True)
            ]
            return Mesh(lattices, is_product=True)
        columns = [at] if np.ndim(at) < 2 else list(np.asarray(at).T)
        if len(columns) != len(axes):
            raise ValueError(
                f"at has the shape {np.shape(at)}, but x is {[axis.name for axis in axes]}. Pass a DataFrame "
                "with these columns."
            )
        return Mesh(
            [listed(*pair, self.n_groups) for pair in zip(axes, columns, strict=True)], is_product=False
        )

    def with_fit(self, queries: pd.DataFrame | None, query: Query) -> pd.DataFrame:
        """Add the outputs as columns to a frame of queries, or to the rows that were fitted."""
        if queries is None:
            return self.add_outputs(self._as_frame(self.rows), self._evaluate(None, query), query.outputs)
        return self.add_outputs(queries, self.at_rows(queries, query), query.outputs)

    def with_residuals(self) -> pd.DataFrame:
        return self.add_outputs(self.rows, self.panel.residuals(self.targets.dtype)[None], ("residual",))

    def whole_mesh_with_fit(self, mesh: Mesh, query: Query) -> pd.DataFrame:
        return self.stretch_with_fit(*self._whole(mesh, query), query)

    def stretch_with_fit(self, groups: Ints, labels: list[pd.Index], query: Query) -> pd.DataFrame:
        """Make a frame of keys, x and outputs for some points of a mesh."""
        return self.add_outputs(
            self.stretch_frame(groups, labels), self._at_labels(groups, labels, query), query.outputs
        )

    def stretch_frame(self, groups: Ints, labels: list[pd.Index]) -> pd.DataFrame:
        x = {
            predictor.name if values.name is None else values.name: values
            for predictor, values in zip(self.binding.predictors, labels, strict=True)
        }
        keys = {}
        for level, name in enumerate([] if self.groups is None else self.groups.keys.names):
            name = f"level_{level}" if name is None else name
            while (
                name in x or name in keys
            ):  # Such as the year and the month of `time`, which inherit its name.
                name = f"{name}_by"
            keys[name] = self.groups.keys.get_level_values(level).take(groups)  # type: ignore[union-attr]
        return pd.DataFrame(
            {name: pd.Series(values, copy=False) for name, values in (keys | x).items()}, copy=False
        )

    def add_outputs(self, rows: pd.DataFrame, results: Layers, outputs: tuple[str, ...]) -> pd.DataFrame:
        added = self.targets.columns(results, outputs)
        for name in added.keys() & set(rows.columns):
            raise ValueError(
                f"The result's column {name!r} would overwrite one of the data. Rename or drop that."
            )
        return rows.assign(**added)

    def run_with_fit(self, run: slice, query: Query) -> pd.DataFrame:
        """Add the outputs to a run of the rows that were fitted."""
        codes = None if self.groups is None else self.groups.codes[run]
        results = self._at_labels(codes, [values[run] for values in self.x], query)
        return self.add_outputs(self._as_frame(self.rows.iloc[run]), results, query.outputs)

    def at_rows(self, queries: pd.DataFrame, query: Query) -> Layers:
        return self._evaluate(self._rows_of(queries), query)

    def _as_frame(self, rows: Labelled) -> pd.DataFrame:
        return (
            rows
            if isinstance(rows, pd.DataFrame)
            else rows.to_frame("value" if rows.name is None else rows.name)
        )

    def _whole(self, mesh: Mesh, query: Query) -> tuple[Ints, list[pd.Index]]:
        check_room(mesh.size, 40 + 8 * len(query.outputs) * len(self.targets.names))
        return mesh.stretch(slice(0, mesh.size))

    def _evaluate(self, rows: SharedRows | None, query: Query) -> Layers:
        return self.panel.predict(rows, self.binding.query(query), self.targets.dtype)

    def _at_labels(self, groups: Ints | None, labels: list[pd.Index], query: Query) -> Layers:
        x = self.binding.encode(labels, "at")
        return self._evaluate(arrange(x, None if self.groups is None else groups, self.n_groups), query)

    def _x_of(self, queries: pd.DataFrame, number: int) -> pd.Index:
        own, name = self.x[number], self.binding.predictors[number].name
        if self.x_is_index and own.name is None and name not in queries:
            if own.dtype.kind in "iu" or not isinstance(queries.index, pd.RangeIndex):
                return queries.index
        elif self.x_is_derived[number]:
            raise ValueError(
                f"at= a frame finds x by column, but x was computed from the column {own.name!r}. Add it as "
                "a column to both frames, and give x that column's name."
            )
        return as_index(
            named_column(queries, name if own.name is None else own.name, "at must have the x column")
        )

    def _rows_of(self, queries: pd.DataFrame) -> SharedRows:
        labels = [self._x_of(queries, number) for number in range(len(self.x))]
        codes = None if self.groups is None else self.groups.find(queries)
        return arrange(self.binding.encode(labels, "at"), codes, self.n_groups)

    def _index_of(self, mesh: Mesh, groups: Ints, labels: list[pd.Index]) -> pd.Index:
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

    def _series_index(self) -> pd.Index:
        variables = pd.Index(self.targets.names, name="variable", tupleize_cols=False)
        if self.groups is None:
            return variables
        if self.targets.is_single:
            return self.groups.keys
        keys = self.groups.keys.take(np.tile(np.arange(self.n_groups), len(variables)))
        return pd.MultiIndex.from_arrays(
            [variables.repeat(self.n_groups), *map(keys.get_level_values, range(keys.nlevels))]
        )


def open_frame(
    obj: Labelled | GroupBy, smoother: Smoother, roles: Roles, binding: Binding | None = None
) -> Frame:
    """Read and sort the data. Nothing is fitted yet."""
    groups, selected = None, obj
    if isinstance(obj, GroupBy):
        if roles.by is not None:
            raise TypeError("by= cannot be given to a groupby, which has its keys already. Leave it out.")
        selected = obj.head(0) if roles.y is None and obj.obj.ndim > 1 else obj.obj
        obj, groups = ungroup(obj)
    elif roles.by is not None:
        groups = group(obj, roles.by, roles.drops_missing_keys)

    by_names = [] if groups is None else groups.names
    x = predictor_columns(obj, roles.x, by_names)
    weights = None if roles.weights is None else column(obj, roles.weights, "weights")
    given = [] if roles.y is not None or obj.ndim == 1 else [weights, *([] if roles.x is None else x)]
    used = by_names + [values.name for values in given if values is not None and not is_derived(obj, values)]
    targets, y = read_targets(obj, roles.y, selected, used)
    w = None if weights is None else np.broadcast_to(as_numbers(weights, "weights")[:, None], y.shape)

    binding = binding or bind(smoother, x, roles.time_unit)
    rows = (
        arrange(binding.encode(x))
        if groups is None
        else arrange(binding.encode(x), groups.codes, groups.count)
    )
    if len(x) > 1 and 2 * len(rows.points.x) < rows.members.sum():
        _warn_of_lost_rows(x, rows)
    panel = Panel(binding.smoother, binding.predictors, rows, y, w)
    is_named = all(each is None or isinstance(each, str) for each in as_list(roles.x))
    derived = [not is_named and is_derived(obj, values) for values in x]
    return Frame(binding, panel, targets, obj, x, groups, roles.x is None, derived)


def _warn_of_lost_rows(x: list[pd.Index], rows: SharedRows) -> None:
    worst = max(x, key=lambda values: values.isna().sum())
    warnings.warn(
        f"Only {len(rows.points.x)} of {rows.size} rows have every predictor, and the rest are left out. "
        f"{worst.name!r} is missing most often: fill it, or drop it from x.",
        stacklevel=6,
    )
