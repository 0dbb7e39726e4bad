"""A Series, a DataFrame or their groupby, as a panel: each y column is a layer."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from ..engine.execution import check_room
from ..engine.layout import Layers, SharedRows
from ..engine.panel import Panel
from ..engine.query import Query
from ..smoothers.base import Smoother
from ..smoothers.batch import Ints
from .binding import Binding, as_table, bind
from .columns import Labelled, column, is_derived, predictor_columns
from .frame_queries import Locator
from .grids import Mesh
from .groups import GroupBy, Groups, as_list, group, ungroup
from .per_series import as_floats, by_key, given_per_series
from .source import FittedSeries, Roles, title_of
from .targets import Targets, read_targets
from .values import as_numbers

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(eq=False)
class Frame:
    rows: Labelled
    targets: Targets
    locator: Locator
    panel: Panel
    is_lazy = False

    @property
    def binding(self) -> Binding:
        return self.locator.binding

    @property
    def groups(self) -> Groups | None:
        return self.locator.groups

    @property
    def n_series(self) -> int:
        return self.locator.n_groups * len(self.targets.names)

    def __sizeof__(self) -> int:
        return self.panel.__sizeof__()

    def with_panel(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def pooled(self) -> Self:
        return self.with_panel(self.panel.pooled()) if self.panel.smoother.pooled else self

    def with_fits(self) -> Self:
        if self.panel.fits is not None:
            return self
        locator = replace(self.locator, x=[values.copy(deep=True) for values in self.locator.x])
        rows = self.rows.copy(deep=not _COPIES_ON_WRITE)
        return replace(self, rows=rows, locator=locator, panel=self.panel.with_fits())

    def predict(self, at: Any, query: Query) -> Labelled:
        if at is None:
            queries, index = None, self.rows.index
        elif isinstance(at, pd.DataFrame | Mapping):
            at = pd.DataFrame(at)
            queries, index = self.locator.of_frame(at), at.index
        else:
            mesh = self.mesh(at)
            groups, labels = self.all_of(mesh, query)
            queries, index = (
                self.locator.of_labels(groups, labels),
                self.locator.index_of(mesh, groups, labels),
            )
        return self.targets.label(self.evaluate(queries, query), index, query)

    def evaluate(self, queries: SharedRows | None, query: Query) -> Layers:
        return self.panel.predict(queries, self.locator.binding.query(query), self.targets.dtype)

    def mesh(self, at: Any, ends: pd.Index | None = None) -> Mesh:
        """Describe the points that `at` means. `ends` are those of the whole input, if this is a part."""
        return self.locator.mesh(at, cast(SharedRows, self.panel.rows), ends)

    def all_of(self, mesh: Mesh, query: Query) -> tuple[Ints, list[pd.Index]]:
        """Make all of a mesh's points, if they and their results fit in memory."""
        check_room(mesh.size, 40 + 8 * len(query.outputs) * len(self.targets.names))
        return mesh.stretch(slice(0, mesh.size))

    def residuals(self) -> Labelled:
        return self.targets.label(self.panel.residuals(self.targets.dtype)[None], self.rows.index, Query())

    def summary(self) -> pd.DataFrame:
        return as_table(self.binding.show_summary(self.panel.summary())).set_axis(self._series_index())

    def table(self, name: str) -> pd.DataFrame:
        table = self.panel.table(name, self.binding.table_kinds(name))
        series = table.pop("series")
        frame = self.binding.show_table(name, table)
        if self.groups is None and self.targets.is_single:
            return frame
        return frame.set_axis(self._series_index().take(series)).reset_index(allow_duplicates=True)

    def fitted_series(self) -> Iterator[FittedSeries]:
        keys = pd.Index([None]) if self.groups is None else self.groups.keys
        labels = product(self.targets.names, keys)
        for (y_name, key), (fit, series) in zip(labels, self.panel.each_series(), strict=True):
            title = "" if self.groups is None else title_of(keys.names, key if keys.nlevels > 1 else [key])
            yield FittedSeries(title, y_name, self.binding, fit, series)

    def _series_index(self) -> pd.Index:
        variables = pd.Index(self.targets.names, name="variable", tupleize_cols=False)
        if self.groups is None:
            return variables
        if self.targets.is_single:
            return self.groups.keys
        keys = self.groups.keys.take(np.tile(np.arange(self.groups.count), len(variables)))
        levels = map(keys.get_level_values, range(keys.nlevels))
        return pd.MultiIndex.from_arrays([variables.repeat(self.groups.count), *levels])


def open_frame(
    obj: Labelled | GroupBy, smoother: Smoother, roles: Roles, binding: Binding | None = None
) -> Frame:
    """Read and sort the data. Nothing is fitted yet."""
    obj, selected, groups = _split(obj, roles)
    by_names = [] if groups is None else groups.names
    x = predictor_columns(obj, roles.x, by_names)
    is_named = roles.x is None or all(isinstance(each, str) for each in as_list(roles.x))
    derived = [not is_named and is_derived(obj, values) for values in x]
    weights = None if roles.weights is None else column(obj, roles.weights, "weights")

    used = by_names
    if roles.y is None and obj.ndim > 1:
        given = ([] if roles.x is None else x) + ([] if weights is None else [weights])
        used = by_names + [values.name for values in given if not is_derived(obj, values)]
    targets, y = read_targets(obj, roles.y, selected, used)
    w = None if weights is None else np.broadcast_to(as_numbers(weights, "weights")[:, None], y.shape)

    binding = binding or bind(smoother, x, roles.time_unit)
    locator = Locator(binding, x, groups, roles.x is None, derived)
    rows = locator.own()
    if len(x) > 1 and 2 * len(rows.points.x) < rows.members.sum():
        _warn_of_lost_rows(x, rows)
    keys = None if groups is None else groups.keys
    settings = {
        name: as_floats(by_key(name, value, targets.names, keys), name, binding.smoother, binding.axes[0])[
            :, None
        ]
        for name, value in given_per_series(smoother, binding.axes).items()
    }
    panel = Panel(binding.smoother, binding.predictors, rows, y, w, settings, keys)
    return Frame(obj, targets, locator, panel)


def _split(obj: Labelled | GroupBy, roles: Roles) -> tuple[Labelled, Labelled, Groups | None]:
    """Return the data, something with the columns that are selected among them, and the groups."""
    if not isinstance(obj, GroupBy):
        return obj, obj, None if roles.by is None else group(obj, roles.by, roles.drops_missing_keys)
    if roles.by is not None:
        raise TypeError("by= cannot be given to a groupby, which has its keys already. Leave it out.")
    data, groups = ungroup(obj)
    return data, obj.head(0) if roles.y is None and data.ndim > 1 else data, groups


def _warn_of_lost_rows(x: list[pd.Index], rows: SharedRows) -> None:
    worst = max(x, key=lambda values: values.isna().sum())
    warnings.warn(
        f"Only {len(rows.points.x)} of {rows.size} rows have every predictor, and the rest are left out. "
        f"{worst.name!r} is missing most often: fill it, or drop it from x.",
        stacklevel=6,
    )
