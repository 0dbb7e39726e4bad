"""An in-memory cube, or one chunk of a lazy one, as a panel. Only shapes matter here, not labels.

Every array has its axes in the order: those before the smoothed dims, the middle, those after. The middle is
the smoothed dims, or the dims of the queries. An axis of length 1 is broadcast.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..engine.diagnostics import Diagnostics
from ..engine.layout import Layers, Rows, VaryingRows, arrange
from ..engine.panel import Panel
from ..engine.query import Query
from ..smoothers.base import Table
from ..smoothers.batch import Ints
from .binding import Binding
from .per_series import as_floats
from .smoothness import smoothness_of, with_smoothness
from .values import result_dtype

Shape = tuple[int, ...]
Chunks = tuple[Shape, ...]
"""The sizes of the blocks along each axis."""


@dataclass(frozen=True, eq=False)
class BlockSpec:
    """What all the blocks of a cube share."""

    binding: Binding
    n_before: int
    n_after: int
    codes: Ints | None
    n_groups: int
    settings: tuple[str, ...] = ()
    """Those that have a value for each series. Their arrays follow x, with the groups along the middle."""

    def split(self, per_axis: Any) -> tuple[Any, Any, Any]:
        """Cut a tuple with an entry for each axis into before, middle and after."""
        end = len(per_axis) - self.n_after
        return per_axis[: self.n_before], per_axis[self.n_before : end], per_axis[end:]

    def block(self, y: NDArray[Any], w: NDArray[Any] | None, *arrays: NDArray[Any]) -> "Block":
        x, given = arrays[: len(self.binding.axes)], arrays[len(self.binding.axes) :]
        settings = {
            name: self._per_series(name, values, y.shape)
            for name, values in zip(self.settings, given, strict=True)
        }
        rows = self.rows(x, y.shape, self.codes)
        weights = None if w is None else self.layers(w, y.shape)
        panel = Panel(
            self.binding.smoother, self.binding.predictors, rows, self.layers(y, y.shape), weights, settings
        )
        return Block(self, panel, y.shape)

    def layers(self, array: NDArray[Any], shape: Shape) -> Layers:
        return np.broadcast_to(array, shape).reshape([math.prod(part) for part in self.split(shape)])

    def _per_series(self, name: str, values: NDArray[Any], shape: Shape) -> Layers:
        before, middle, after = self.split(shape)
        floats = as_floats(values, name, self.binding.smoother, self.binding.axes[0])
        return self.layers(floats, (*before, self.n_groups, *[1] * (len(middle) - 1), *after)).swapaxes(1, 2)

    def rows(self, x: Sequence[NDArray[Any]], shape: Shape, codes: Ints | None) -> Rows:
        before, middle, after = self.split(np.broadcast_shapes(*(column.shape for column in x)))
        middle = self.split(shape)[1]
        if math.prod(before + after) == 1:
            columns = [np.broadcast_to(column, before + middle + after) for column in x]
            flat = columns[0].ravel() if len(x) == 1 else np.stack(columns, axis=-1).reshape(-1, len(x))
            return arrange(flat, codes, self.n_groups)
        codes = np.zeros(math.prod(middle), np.int64) if codes is None else codes
        return VaryingRows(tuple(self.layers(column, shape) for column in x), codes, self.n_groups)


@dataclass(frozen=True, eq=False)
class Block:
    spec: BlockSpec
    panel: Panel
    shape: Shape
    is_lazy = False

    def __sizeof__(self) -> int:
        return self.panel.__sizeof__()

    def with_panel(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def pooled(self) -> Self:
        return self.with_panel(self.panel.pooled())

    def smoothness(self) -> Table:
        """Return what each series would keep on other rows, in the `series_shape`."""
        return self.per_series(lambda block: smoothness_of(block.panel))

    def keeping(self, smoothness: Table, positions: Ints) -> Self:
        """Give each series the smoothness at its position in a table. Groups run along the middle."""
        before, middle, after = self.spec.split(positions.shape)
        by_series = positions.reshape(math.prod(before), math.prod(middle), math.prod(after)).swapaxes(1, 2)
        return self.with_panel(with_smoothness(self.panel, smoothness, by_series))

    def with_fits(self) -> Self:
        return self.with_panel(self.panel.with_fits())

    def predict(self, query: Query, *x: NDArray[Any]) -> NDArray[Any]:
        """Evaluate at the block's own cells, or every group at `x`. Axis 0 holds the query's outputs.

        With `x`, the middle starts with an axis of groups.
        """
        spec, dtype = self.spec, result_dtype(self.panel.y)
        if not x:
            y = self.panel.y if query.needs_y else None
            return self.panel.predict(None, query, dtype, y).reshape(len(query.outputs), *self.shape)
        before, _, after = spec.split(self.shape)
        points = spec.split(np.broadcast_shapes(*(column.shape for column in x)))[1]
        shape = (*before, spec.n_groups, *points, *after)
        codes = None if spec.codes is None else np.arange(spec.n_groups).repeat(math.prod(points))
        rows = spec.rows([np.expand_dims(column, spec.n_before) for column in x], shape, codes)
        return self.panel.predict(rows, query, dtype).reshape(len(query.outputs), *shape)

    def compare(
        self, query: Query, codes: Ints | None, y: NDArray[Any], w: NDArray[Any] | None, *x: NDArray[Any]
    ) -> NDArray[Any]:
        """Answer for new observations of the same layers. `codes` number their groups."""
        spec, middle = self.spec, self.spec.split(y.shape)[1]
        if codes is not None:
            codes = np.broadcast_to(codes.reshape(spec.split(codes.shape)[1]), middle).ravel()
        weights = None if w is None else spec.layers(w, y.shape)
        rows, dtype = spec.rows(x, y.shape, codes), result_dtype(self.panel.y)
        results = self.panel.predict(rows, query, dtype, spec.layers(y, y.shape), weights)
        return results.reshape(len(query.outputs), *y.shape)

    def residuals(self) -> NDArray[Any]:
        return self.panel.residuals(result_dtype(self.panel.y)).reshape(self.shape)

    @property
    def series_shape(self) -> Shape:
        before, _, after = self.spec.split(self.shape)
        return *before, *after, self.spec.n_groups

    def summary(self) -> Table:
        return self.spec.binding.show_summary(self.panel.summary())

    def per_series(self, read: Callable[["Block"], Table], blank: Table | None = None) -> Table:
        """Read a table with a row for each series, in the `series_shape`. Only lazy blocks need `blank`."""
        return {
            name: column.reshape(self.series_shape + column.shape[1:]) for name, column in read(self).items()
        }

    def table(self, name: str) -> Table:
        """Return a table whose `series` holds positions in the `series_shape`."""
        table = self.panel.table(name, self.spec.binding.table_kinds(name))
        return table | {"series": np.column_stack(np.unravel_index(table["series"], self.series_shape))}

    def each_series(self) -> Iterator[tuple[Shape, Diagnostics, int]]:
        positions = np.ndindex(self.series_shape)
        for position, (fit, series) in zip(positions, self.panel.each_series(), strict=True):
            yield position, fit, series
