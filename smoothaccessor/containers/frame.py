"""A Series, a DataFrame or their groupby, as a panel: each y column is a layer."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from ..engine.execution import check_room
from ..engine.layout import Cut, Layers, Rows, SharedRows, Tile
from ..engine.panel import Panel
from ..engine.query import Query
from ..smoothers.base import Smoother
from ..smoothers.batch import Batch, Ints
from .binding import Binding, as_table, bind
from .columns import Labelled, among, column, is_derived, is_name, named_column, predictor_columns
from .frame_queries import Locator
from .grids import Mesh, is_rows
from .groups import GroupBy, Groups, as_list, group, ungroup
from .names import indexed_table, labelled_table, title_of
from .per_series import as_floats, by_key, given_per_series, series_index
from .smoothness import Keyed, smoothness_of, with_smoothness
from .source import FittedSeries, Roles
from .targets import Targets, read_targets
from .values import as_numbers

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(eq=False)
class Frame:
    rows: Labelled
    targets: Targets
    locator: Locator
    panel: Panel
    used: list[Hashable]
    """The names by which y, x, the keys and the weights were found among the rows."""
    roles: Roles
    """By name, to find them in other rows."""
    is_lazy = False

    @property
    def binding(self) -> Binding:
        return self.locator.binding

    @property
    def groups(self) -> Groups | None:
        return self.locator.groups

    @property
    def keys(self) -> pd.Index | None:
        return None if self.groups is None else self.groups.keys

    @property
    def n_series(self) -> int:
        return self.locator.n_groups * len(self.targets.names)

    def __sizeof__(self) -> int:
        return self.panel.__sizeof__()

    def with_panel(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def pooled(self) -> Self:
        return self.with_panel(self.panel.pooled()) if self.panel.smoother.pooled else self

    def smoothness(self) -> Keyed:
        return self.series_index(), smoothness_of(self.panel)

    def keeping(self, smoothness: Keyed) -> Self:
        """Give each series the smoothness of the one with the same labels, if there is one."""
        index, table = smoothness
        is_only_series = len(index) <= 1 and self.groups is None  # Then its y may have another name.
        positions = np.zeros(1, int) if is_only_series else index.get_indexer(self.series_index())
        shape = len(self.targets.names), 1, self.locator.n_groups
        return self.with_panel(with_smoothness(self.panel, table, positions.reshape(shape)))

    def with_fits(self, keeps_columns: bool = False) -> Self:
        """Fit, and let go of the user's arrays. Columns that the fit did not use are dropped, unless kept."""
        if self.panel.fits is not None:
            return self
        locator = replace(self.locator, x=[values.copy(deep=True) for values in self.locator.x])
        rows = self.rows
        if keeps_columns or rows.ndim == 1:
            rows = rows.copy(deep=not _COPIES_ON_WRITE)
        else:  # A view would keep alive the other columns of its block.
            rows = rows.loc[:, among(rows.columns, {*self.used, *self.targets.names})].copy()
        return replace(self, rows=rows, locator=locator, panel=self.panel.with_fits())

    def predict(self, at: Any, query: Query) -> Labelled:
        if at is None:
            return self.targets.label(self.at_own_rows(query), self.rows.index, query)
        if is_rows(at):
            at = pd.DataFrame(at)
            return self.targets.label(self.at_rows(at, query), at.index, query)
        mesh = self.mesh(at)
        groups, labels = self.all_of(mesh, query)
        results = self.evaluate(self.locator.of_labels(groups, labels), query)
        return self.targets.label(results, self.locator.index_of(mesh, groups, labels), query)

    def at_own_rows(self, query: Query, run: slice | None = None) -> Layers:
        y = self.panel.y[:, run or slice(None)] if query.needs_y else None
        return self.evaluate(run and self.locator.own(run), query, y)

    def at_rows(self, rows: pd.DataFrame, query: Query) -> Layers:
        queries = self.locator.of_frame(rows)
        if not query.needs_y:
            return self.evaluate(queries, query)
        y, w = self.targets.read(rows), None
        if query.weights is not None:
            weights = named_column(rows, query.weights, "The new rows must have the weights column")
            w = np.broadcast_to(as_numbers(weights, "weights")[:, None], y.shape)
        return self.evaluate(queries, query, y, w)

    def evaluate(
        self, queries: SharedRows | None, query: Query, y: Layers | None = None, w: Layers | None = None
    ) -> Layers:
        return self.panel.predict(queries, self.locator.binding.query(query), self.targets.dtype, y, w)

    def cuts(self, rows: Rows) -> list[Cut]:
        """Cut some rows of a frame without groups, once for each y."""
        layers = range(len(self.targets.names))
        return [rows.cut(Tile(slice(layer, layer + 1), slice(0, 1), slice(0, 1))) for layer in layers]

    def batches(self) -> list[Batch]:
        """Return the observations of each y of a frame without groups."""
        return [self.panel.batch(cut) for cut in self.cuts(self.panel.rows)]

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
        return indexed_table(self.series_index(), as_table(self.binding.show_summary(self.panel.summary())))

    def table(self, name: str) -> pd.DataFrame:
        table = self.panel.table(name, self.binding.table_kinds(name))
        series = table.pop("series")
        frame = self.binding.show_table(name, table)
        if self.locator.origins is not None and name == "coefficients":
            _, firsts, codes = np.unique(self.locator.origins, return_index=True, return_inverse=True)
            origins = pd.Index([self.locator.binding_of(each).origins().get("origin", 0) for each in firsts])
            frame["origin"] = origins.take(codes[series % len(codes)])
        if self.groups is None and self.targets.is_single:
            return frame
        labels = pd.DataFrame(index=self.series_index().take(series)).reset_index(allow_duplicates=True)
        return labelled_table(labels, frame)

    def fitted_series(self) -> Iterator[FittedSeries]:
        keys = pd.Index([None]) if self.groups is None else self.groups.keys
        labels = product(self.targets.names, enumerate(keys))
        for (y_name, (number, key)), (fit, series) in zip(labels, self.panel.each_series(), strict=True):
            title = "" if self.groups is None else title_of(keys.names, key if keys.nlevels > 1 else [key])
            yield FittedSeries(title, y_name, self.locator.binding_of(number), fit, series)

    def series_index(self) -> pd.Index:
        keys = self.keys
        return keys if keys is not None and self.targets.is_single else series_index(self.targets.index, keys)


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

    used = [each.name for each, is_new in zip(x, derived, strict=True) if roles.x is not None and not is_new]
    used += by_names
    are_weights_named = weights is not None and (is_name(roles.weights) or not is_derived(obj, weights))
    if weights is not None and obj.ndim > 1 and are_weights_named:
        used.append(weights.name)
    targets, y = read_targets(obj, roles.y, selected, used)
    w = None if weights is None else np.broadcast_to(as_numbers(weights, "weights")[:, None], y.shape)

    binding = binding or bind(smoother, x, roles.time_unit)
    locator = Locator(binding, x, groups, roles.x is None, derived)
    rows = locator.own()
    if groups is not None and (locator := locator.with_own_origins(rows)).origins is not None:
        rows = locator.own()
    if len(x) > 1 and 2 * len(rows.points.x) < rows.members.sum():
        _warn_of_lost_rows(x, rows)
    keys = None if groups is None else groups.keys
    settings = {}
    for name, value in given_per_series(smoother, binding.axes).items():
        values = by_key(name, value, targets.index, keys)
        settings[name] = as_floats(values, name, binding.smoother, binding.axes[0])[:, None]
    panel = Panel(binding.smoother, binding.predictors, rows, y, w, settings, keys)
    weights_name = weights.name if weights is not None and are_weights_named else None
    named = _by_name(roles, targets, locator, weights_name)
    return Frame(obj, targets, locator, panel, [*used, roles.y] if is_name(roles.y) else used, named)


def _by_name(roles: Roles, targets: Targets, locator: Locator, weights: Hashable) -> Roles:
    groups, unnamed = locator.groups, []
    x = None if roles.x is None else [values.name for values in locator.x]
    if x is not None and (None in x or any(locator.x_is_derived)):
        unnamed.append("x")
    if groups is not None and any(rule is None for rule in groups.rules):
        unnamed.append("by")
    if roles.weights is not None and weights is None:
        unnamed.append("weights")
    return Roles(
        y=targets.names[0] if targets.is_single else list(targets.names),
        x=x,
        by=None if groups is None else groups.rules,
        weights=weights,
        time_unit=roles.time_unit,
        drops_missing_keys=groups is None or groups.drops_missing,
        unnamed=tuple(unnamed),
    )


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
