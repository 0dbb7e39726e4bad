"""A panel as plain arrays, and a panel whose fits are made from such arrays when they are first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..containers.binding import Binding
from ..engine.diagnostics import Diagnostics
from ..engine.layout import Layers, Rows, SharedRows, Tile
from ..engine.panel import Panel
from ..smoothers.batch import Floats, Ints
from ..smoothers.records import PicklesFields, cached_property
from ..smoothers.threads import parallel_map
from .columns import Columns, in_section, section_of
from .fits import has_measures, needs_rows, outline_batch, restore_fits, store_fits

Description = dict[str, Any]
"""A model, or a block of it, as nested dicts of plain values."""
BLOCK_VALUES = 1 << 22
"""About how many values of y one block of a file holds, if the model was in memory."""


@dataclass(frozen=True, eq=False)
class Contents:
    """What a panel holds. Series are numbered by layer, and within that by group."""

    series: Columns
    y: NDArray[Any]
    """By layer and row."""
    weights: NDArray[Any] | None = None
    """The same, but one layer may stand for all."""
    x: Floats | None = None
    """Likewise, with a last axis for the predictors. None where the container's labels give it."""

    @property
    def has_rows(self) -> bool:
        return "n_rows" not in self.series.named

    @classmethod
    def stacked(cls, parts: Sequence[Self], order: Ints) -> Self:
        """Join the layers of panels that have the same rows, and put them in some order."""
        if len(parts) == 1 and np.array_equal(order, np.arange(len(order))):
            return parts[0]

        def layers(arrays: list[Any]) -> Any:
            first = arrays[0]
            if first is None or all(len(each) == 1 and _are_equal(each, first) for each in arrays):
                return first
            return np.concatenate(
                [
                    np.broadcast_to(each, (len(part.y), *each.shape[1:]))
                    for each, part in zip(arrays, parts, strict=True)
                ]
            )[order]

        series = Columns.joined([part.series for part in parts])
        numbers = np.arange(series.n_series).reshape(len(order), -1)[order].ravel()
        y = np.concatenate([part.y for part in parts])[order]
        weights, x = layers([part.weights for part in parts]), layers([part.x for part in parts])
        return cls(series.take(numbers), y, weights, x)


def contents_of(
    panel: Panel,
    layers: Ints | None = None,
    groups: Ints | None = None,
    rows: Ints | slice = slice(None),
    *,
    with_measures: bool = False,
    with_x: bool = False,
) -> Contents:
    """Read some layers, groups and rows of a panel; by default, all."""
    (n_outer, _, n_inner), n_groups = panel.y.shape, panel.n_groups
    layers = np.arange(n_outer * n_inner) if layers is None else layers
    groups = np.arange(n_groups) if groups is None else groups
    outer, inner = np.divmod(layers, max(n_inner, 1))

    def read(array: Layers) -> NDArray[Any]:
        if isinstance(rows, slice):
            return array[outer, rows, inner]
        return array[outer[:, None], rows, inner[:, None]]

    series = (layers[:, None] * n_groups + groups).ravel()
    given = {
        name: values[outer[:, None], inner[:, None], groups].reshape(len(series), *values.shape[3:])
        for name, values in panel.settings.items()
    }
    named = in_section("given", given) | _stored_fits(panel, series, with_measures)
    if not panel.has_rows:
        named["n_rows"] = np.tile(panel.rows.members[groups], len(layers))
    x = None
    if with_x and isinstance(panel.rows, SharedRows):
        x = np.full((1, panel.rows.size, len(panel.predictors)), np.nan)
        x[0, panel.rows.positions] = panel.rows.points.x.reshape(-1, len(panel.predictors))
        x = x[:, rows]
    elif with_x and not isinstance(panel.rows, SharedRows):
        x = _once(np.stack([read(column) for column in panel.rows.columns], axis=2))
    weights = None if panel.w is None else _once(read(panel.w))
    return Contents(Columns(len(series), named), read(panel.y), weights, x)


def saved_contents(
    panel: Panel, layers: Ints | None, groups: Ints | None, rows: Ints | slice, with_x: bool
) -> Contents:
    """Read what a file holds: the measures, and the rows only if the method needs them."""
    if needs_rows(panel.smoother):
        return contents_of(panel, layers, groups, rows, with_measures=True, with_x=with_x)
    contents = contents_of(panel, layers, groups, slice(0))
    n_rows = np.tile(panel.rows.members[slice(None) if groups is None else groups], len(contents.y))
    return Contents(Columns(len(n_rows), contents.series.named | {"n_rows": n_rows}), contents.y)


def pickled_contents(panel: Panel, with_x: bool) -> Contents:
    """Read what a pickle holds. Fits that are large beside y are left out, and made again from the rows."""
    contents = contents_of(panel, with_x=with_x)
    if contents.series.nbytes <= 4 * panel.y.size or isinstance(panel.fits, RestoredFits):
        return contents
    given = in_section("given", section_of("given", contents.series.named))
    return replace(contents, series=Columns(contents.series.n_series, given))


def panel_of(
    contents: Contents, binding: Binding, rows: Rows, shape: tuple[int, int], keys: Any = None
) -> Panel:
    """Make a fitted panel, whose layers are `(outer, inner)` of this shape."""
    series, smoother, n_groups = contents.series, binding.smoother, len(rows.members)
    y, w = contents.y, contents.weights
    if not contents.has_rows:
        assert isinstance(rows, SharedRows)
        y = np.broadcast_to(np.zeros((), y.dtype), (len(y), rows.size))
        rows = replace(rows, members=series.named["n_rows"][:n_groups] if len(y) else rows.members)
    settings = {
        name: values.reshape(*shape, n_groups, *values.shape[1:])
        for name, values in section_of("given", series.named).items()
    }
    panel = Panel(
        replace(smoother, pooled=False) if smoother.pooled else smoother,
        binding.predictors,
        rows,
        as_layers(y, shape),
        None if w is None else as_layers(w, shape),
        settings,
        keys,
        has_rows=contents.has_rows,
    )
    if "method" not in series.named:
        return panel.with_fits()
    stored = {name: each for name, each in series.named.items() if not name.startswith(("given.", "n_rows"))}
    return replace(panel, fits=RestoredFits(panel, Columns(series.n_series, stored)))


def as_layers(values: NDArray[Any], shape: tuple[int, int]) -> Layers:
    """View values by layer and row as `(outer, row, inner)`."""
    n_rows = values.shape[1]
    return np.broadcast_to(values, (shape[0] * shape[1], n_rows)).reshape(*shape, n_rows).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class RestoredFits(PicklesFields):
    """The fit of each tile of a panel, made on first use."""

    panel: Panel
    columns: Columns

    def __getitem__(self, index: int) -> Diagnostics:
        if index not in self._made:
            panel, tile = self.panel, self.panel.tiles[index]
            cut, count = panel.rows.cut(tile), tile.n_layers * (tile.groups.stop - tile.groups.start)
            columns = self.columns.take(_first_series(panel, tile) + np.arange(count))
            batch = panel.batch(cut) if panel.has_rows else outline_batch(columns, panel.predictors)
            self._made[index] = restore_fits(panel.smoother, columns, batch, cut)
        return self._made[index]

    @cached_property
    def _made(self) -> dict[int, Diagnostics]:
        return {}


def _stored_fits(panel: Panel, series: Ints, with_measures: bool) -> dict[str, Any]:
    """Return the stored columns of some series, from only the tiles that hold them."""
    fits, with_measures = panel.fits, with_measures or not needs_rows(panel.smoother)
    if fits is None or not len(series):
        return {}
    if isinstance(fits, RestoredFits) and (has_measures(fits.columns) or not with_measures):
        return fits.columns.take(series).named
    firsts = np.array([_first_series(panel, tile) for tile in panel.tiles])
    tiles = firsts.searchsorted(series, "right") - 1
    by_tile = tiles.argsort(kind="stable")
    used, starts = np.unique(tiles[by_tile], return_index=True)

    def store(task: tuple[int, Ints]) -> Columns:
        index, own = task
        cut = panel.rows.cut(panel.tiles[index])
        return store_fits(fits[index], cut, with_measures).take(own - firsts[index])

    tasks = list(zip(used.tolist(), np.split(series[by_tile], starts[1:]), strict=True))
    return Columns.joined(parallel_map(store, tasks)).take(by_tile.argsort()).named


def _first_series(panel: Panel, tile: Tile) -> int:
    return (tile.outer.start * panel.y.shape[2] + tile.inner.start) * panel.n_groups + tile.groups.start


def _once(layers: NDArray[Any]) -> NDArray[Any]:
    """Keep only the first layer if all are the same."""
    return layers[:1].copy() if _are_equal(layers, np.broadcast_to(layers[:1], layers.shape)) else layers


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return np.array_equal(first, second, equal_nan=True)
