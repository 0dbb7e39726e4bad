"""All the series of one array, with their smoother, worked through a cache-sized tile at a time.

A one-shot call fits and evaluates each tile and keeps nothing. `with_fits` stores the fits, for a model.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..smoothers.base import Poolable, Smoother, Table
from ..smoothers.batch import Batch, Floats, Predictor
from ..smoothers.threads import parallel_map
from .curves import fit_curves
from .diagnostics import Diagnostics, blank_column, summary_columns
from .execution import check_room, tracked_map
from .layout import Cut, Layers, Rows, Tile, tiles_of
from .observations import observe
from .pooling import ROUNDS, Pooling
from .query import Query


@dataclass(eq=False)
class Panel:
    smoother: Smoother
    predictors: tuple[Predictor, ...]
    rows: Rows
    y: Layers
    w: Layers | None
    settings: Mapping[str, Floats] = field(default_factory=dict)
    """Each series' own value of some settings, by `(outer, inner, group)`."""
    keys: Any = None
    """The label of each group, for errors to name."""
    fits: tuple[Diagnostics, ...] | None = None
    tiles: tuple[Tile, ...] = field(init=False)

    def __post_init__(self) -> None:
        n_outer, _, n_inner = self.y.shape
        self.tiles = tiles_of(self.rows, n_outer, n_inner, self.smoother.tile_rows, self.smoother.overhead)

    def __sizeof__(self) -> int:
        """Tell dask roughly how much memory this holds, so that it can spill in time."""
        return self.y.size * (24 if self.fits is None else 80)

    def pooled(self) -> "Panel":
        """Settle a smoothness that is to be chosen for all series together."""
        if not self.smoother.pooled:
            return self
        assert isinstance(self.smoother, Poolable)
        pooling = Pooling(self.smoother)
        for _ in range(ROUNDS):
            pooling = pooling.advance([self.measure(pooling)])
        return self.at_choice(pooling)

    def measure(self, pooling: Pooling) -> list[Floats]:
        measured = tracked_map(
            lambda tile: pooling.measure(self.batch(self.rows.cut(tile))), self.tiles, "pool"
        )
        return [each for several in measured for each in several]

    def at_choice(self, pooling: Pooling) -> "Panel":
        return replace(self, smoother=pooling.chosen())

    def with_fits(self) -> "Panel":
        """Fit every tile, on a copy of the data that later changes to the user's arrays cannot reach."""
        if self.fits is not None:
            return self
        own = replace(self, rows=copy.deepcopy(self.rows), y=self.y.copy(), w=copy.copy(self.w))
        return replace(own, w=None, fits=tuple(tracked_map(own._diagnostics, range(len(own.tiles)), "fit")))

    def predict(self, queries: Rows | None, query: Query, dtype: DTypeLike) -> Layers:
        """Evaluate at the queries, or at the panel's own rows. The first axis holds `query.outputs`."""
        rows = self.rows if queries is None else queries
        shape = len(query.outputs), self.y.shape[0], rows.size, self.y.shape[2]
        if queries is not None:
            check_room(np.prod(shape[1:], dtype=float), shape[0] * np.dtype(dtype).itemsize)
        results = np.empty(shape, dtype) if rows.is_complete else np.full(shape, np.nan, dtype)

        def store(cut: Cut, outputs: list[Floats]) -> None:
            for number, values in enumerate(outputs):
                cut.put(results[number], values)

        def at_own_rows(index: int) -> None:
            cut = rows.cut(self.tiles[index])
            fit = self._diagnostics(index, cut)
            store(cut, fit.predict(fit.curves.batch, query))

        def at_queries(index: int) -> None:
            tile = self.tiles[index]
            if runs := list(rows.runs(tile)):
                fit = self._diagnostics(index)
                parallel_map(
                    lambda run: store(cut := rows.part(tile, run), fit.predict(cut.points, query)), runs
                )

        tracked_map(at_own_rows if queries is None else at_queries, range(len(self.tiles)), "smooth")
        return results

    def residuals(self, dtype: DTypeLike) -> Layers:
        residuals = self.y - self.predict(None, Query(), np.float64)[0]
        return np.where(np.isfinite(residuals), residuals, np.nan).astype(dtype, copy=False)

    def summary(self) -> Table:
        measures = tracked_map(
            lambda index: self._diagnostics(index).measures, range(len(self.tiles)), "summary"
        )
        summary = {
            name: np.concatenate([blank_column(kind, 0, len(self.predictors)), *(m[name] for m in measures)])
            for name, kind in summary_columns(self.smoother).items()
        }
        summary["n_dropped"] = np.tile(self.rows.members, self.y.shape[0] * self.y.shape[2]) - summary["n"]
        return summary

    def table(self, name: str, columns: dict[str, Any]) -> Table:
        """Join the tiles' tables, which have the given columns, in the order of their series."""
        tables = [
            {"series": np.empty(0, np.int64)}
            | {key: blank_column(kind, 0, 1) for key, kind in columns.items()}
        ]
        for first, fit in self._numbered_fits():
            tables += [table | {"series": first + table["series"]} for table in fit.tables(name)]
        joined = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
        order = joined["series"].argsort(kind="stable")
        return {key: column[order] for key, column in joined.items()}

    def each_series(self) -> Iterator[tuple[Diagnostics, int]]:
        """Yield the fit that holds each series, and its number there."""
        for _, fit in self._numbered_fits():
            for series in range(fit.curves.batch.n_series):
                yield fit, series

    def batch(self, cut: Cut) -> Batch:
        return observe(
            cut.points, cut.take(self.y), None if self.w is None else cut.take(self.w), self.predictors
        )

    def _numbered_fits(self) -> Iterator[tuple[int, Diagnostics]]:
        first = 0
        for fit in map(self._diagnostics, range(len(self.tiles))):
            yield first, fit
            first += fit.curves.batch.n_series

    def _diagnostics(self, index: int, cut: Cut | None = None) -> Diagnostics:
        if self.fits is not None:
            return self.fits[index]
        return Diagnostics(fit_curves(self.smoother, self.batch(cut or self.rows.cut(self.tiles[index]))))
