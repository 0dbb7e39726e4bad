"""All the series of one array, with their smoother, worked through a cache-sized tile at a time.

A one-shot call fits and evaluates each tile and keeps nothing. `with_fits` stores the fits, for a model.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..smoothers.base import Smoother, Table
from ..smoothers.batch import Batch, Floats, Ints, Points, Predictor
from ..smoothers.limits import TooLarge, check_size
from ..smoothers.records import PicklesFields, cached_property
from ..smoothers.selection import Tunable
from ..smoothers.settings import InBatch
from ..smoothers.threads import parallel_map
from .curves import fit_curves
from .diagnostics import Diagnostics
from .execution import check_room, tracked_map
from .layout import Cut, Layers, Rows, Tile, tiles_of
from .measures import blank_column, summary_columns
from .observations import observe
from .outputs import answer
from .outside import lie_outside, note_outside
from .pooling import ROUNDS, Pooling, is_reweighted, working_rows
from .query import Query

_LARGE_BASIS = 10_000
"""Smaller bases take a time in proportion to the data, however many series there are."""
_MIN_POINTS_FOR_THREADS = 1 << 12
NO_ROWS = (
    "{need} needs the rows that were fitted, which a saved model with a fixed basis does not hold. Use "
    "predict(at=...), residuals(data) or score(data), or refit(data) for a model that has them."
)


class Fits(Protocol):
    """The fit of each tile."""

    def __getitem__(self, index: int, /) -> Diagnostics: ...


@dataclass(eq=False)
class Panel(PicklesFields):
    smoother: Smoother
    predictors: tuple[Predictor, ...]
    rows: Rows
    y: Layers
    w: Layers | None
    settings: Mapping[str, Floats] = field(default_factory=dict)
    """Each series' own value of some settings, by `(outer, inner, group)`."""
    keys: Any = None
    """The label of each group, for errors to name."""
    fits: Fits | None = None
    has_rows: bool = True
    """If not, `rows` holds at most each group's ends and the count of its `members`, and `y` only a dtype."""
    tiles: tuple[Tile, ...] = field(init=False)

    def __post_init__(self) -> None:
        n_outer, _, n_inner = self.y.shape
        overhead = self.smoother.overhead
        if overhead > _LARGE_BASIS:
            n_series = n_outer * n_inner * self.n_groups
            check_size(
                f"A basis of {overhead:,} functions for each of {n_series:,} series",
                "Give fewer segments or knots, or a lower df.",
                surplus=n_series * overhead - self.y.size if self.has_rows else 0,
            )
        if not self.has_rows:  # A series may have about as many coefficients as it had rows.
            overhead += int(self.rows.members.sum()) // max(self.n_groups, 1)
        self.tiles = tiles_of(self.rows, n_outer, n_inner, self.smoother.tile_rows, overhead)

    @property
    def n_groups(self) -> int:
        return len(self.rows.members)

    @property
    def n_layers(self) -> int:
        return self.y.shape[0] * self.y.shape[2]

    def __sizeof__(self) -> int:
        """Tell dask roughly how much memory this holds, so that it can spill in time."""
        return self.y.size * (24 if self.fits is None else 80)

    def pooled(self) -> "Panel":
        """Choose one smoothness for all series together, if the smoother asks for that."""
        if not self.smoother.pooled:
            return self
        assert isinstance(self.smoother, Tunable)
        pooling = Pooling(self.smoother)
        for _ in range(ROUNDS):
            pooling = pooling.advance([self.measure(pooling)])
        return self.at_choice(pooling)

    def measure(self, pooling: Pooling) -> list[Floats]:
        kept = self._reweighted if is_reweighted(self.smoother) else None

        def scores(index: int) -> list[Floats]:
            batches = self._working_rows(index) if kept is None else kept[index]
            return [pooling.measure(batch) for batch in batches]

        return [each for several in tracked_map(scores, range(len(self.tiles)), "pool") for each in several]

    def at_choice(self, pooling: Pooling) -> "Panel":
        shape = self.y.shape[0], self.y.shape[2], self.n_groups
        chosen = {name: np.broadcast_to(one, shape + one.shape[1:]) for name, one in pooling.chosen().items()}
        return replace(
            self, smoother=replace(self.smoother, pooled=False), settings={**self.settings, **chosen}
        )

    def with_fits(self) -> "Panel":
        """Fit every tile, on a copy of the data that later changes to the user's arrays cannot reach."""
        if self.fits is not None:
            return self
        own = replace(self, rows=copy.deepcopy(self.rows), y=self.y.copy(), w=_copied(self.w))
        return replace(own, fits=tuple(tracked_map(own._diagnostics, range(len(own.tiles)), "fit")))

    def predict(
        self,
        queries: Rows | None,
        query: Query,
        dtype: DTypeLike,
        y: Layers | None = None,
        w: Layers | None = None,
    ) -> Layers:
        """Evaluate at the queries, or at the panel's own rows. The first axis holds `query.outputs`.

        Queries come with their own `y`, and perhaps weights, if the query `needs_y`.
        """
        check_rows(self.has_rows, query, is_at_own_rows=queries is None)
        rows = self.rows if queries is None else queries
        shape = len(query.outputs), self.y.shape[0], rows.size, self.y.shape[2]
        if queries is not None:
            check_room(np.prod(shape[1:], dtype=float), shape[0] * np.dtype(dtype).itemsize)
        results = np.empty(shape, dtype) if rows.is_complete else np.full(shape, np.nan, dtype)

        def store(fit: Diagnostics, cut: Cut, points: Points) -> None:
            if y is not None:
                points = observe(points, cut.take(y), None if w is None else cut.take(w), self.predictors)
            for number, values in enumerate(answer(fit, points, query)):
                cut.put(results[number], values)

        def at_own_rows(index: int) -> None:
            cut = rows.cut(self.tiles[index])
            fit = self._diagnostics(index, cut)
            store(fit, cut, fit.curves.batch)

        def at_queries(index: int) -> None:
            tile = self.tiles[index]
            if runs := list(rows.runs(tile)):
                fit = self._diagnostics(index)
                parallel_map(lambda run: store(fit, cut := rows.part(tile, run), cut.points), runs)

        if queries is None:
            tracked_map(at_own_rows, range(len(self.tiles)), "smooth")
            return results
        first, stop = self._group_bounds
        tiles = np.flatnonzero(queries.count_points(first, stop)).tolist()
        if self.fits is not None and queries.size * self.n_layers < _MIN_POINTS_FOR_THREADS:
            for index in tiles:
                at_queries(index)
        else:
            tracked_map(at_queries, tiles, "smooth")
        is_blank = tiles and results.size and np.isnan(results.flat[0]) and np.isnan(results[0]).all()
        has_data = is_blank and (not self.has_rows or np.isfinite(self.y).any())
        note_outside(bool(has_data) and all(self._is_outside(index, queries, query) for index in tiles))
        return results

    def smoothness(self) -> list[tuple[Ints, Table]]:
        """Return the numbers of some series at a time, with the settings that they keep on other rows."""
        return [
            (first + np.flatnonzero(part.chosen), part.kept_smoothness())
            for first, fit in self.numbered_fits()
            for part in fit.curves.parts
            if not part.is_fallback
        ]

    def residuals(self, dtype: DTypeLike) -> Layers:
        check_rows(self.has_rows, Query(kind="residuals"), is_at_own_rows=True)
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
        summary["n_dropped"] = np.tile(self.rows.members, self.n_layers) - summary["n"]
        return summary

    def table(self, name: str, columns: dict[str, Any]) -> Table:
        """Join the tiles' tables, which have the given columns, in the order of their series."""
        tables = [
            {"series": np.empty(0, np.int64)}
            | {key: blank_column(kind, 0, 1) for key, kind in columns.items()}
        ]
        for first, fit in self.numbered_fits():
            tables += [table | {"series": first + table["series"]} for table in fit.tables(name)]
        joined = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
        order = joined["series"].argsort(kind="stable")
        return {key: column[order] for key, column in joined.items()}

    def each_series(self) -> Iterator[tuple[Diagnostics, int]]:
        """Yield the fit that holds each series, and its number there."""
        for _, fit in self.numbered_fits():
            for series in range(fit.curves.batch.n_series):
                yield fit, series

    def batch(self, cut: Cut) -> Batch:
        w = None if self.w is None else cut.take(self.w)
        if not self.settings:
            return observe(cut.points, cut.take(self.y), w, self.predictors)
        settings = {
            name: values[cut.tile].reshape(-1, *values.shape[3:]).astype(float)
            for name, values in self.settings.items()
        }
        for name, values in settings.items():
            if getattr(self.smoother, name, None) is InBatch.VALUES:
                w = np.where(cut.points.per_row(np.isnan(values)), 0.0, 1.0 if w is None else w)
        return observe(cut.points, cut.take(self.y), w, self.predictors).holding(settings)

    @cached_property
    def _group_bounds(self) -> Ints:
        bounds = [(tile.groups.start, tile.groups.stop) for tile in self.tiles]
        return np.array(bounds, np.int64).reshape(-1, 2).T

    def _is_outside(self, index: int, queries: Rows, query: Query) -> bool:
        tile = self.tiles[index]
        batch = self.batch(self.rows.cut(tile)) if self.fits is None else self.fits[index].curves.batch
        return lie_outside(self.smoother, batch, queries.cut(tile).points, query)

    @cached_property
    def _reweighted(self) -> list[list[Batch]]:
        """Kept for all the rounds of a pooled search, since they take several fits to find."""
        return tracked_map(self._working_rows, range(len(self.tiles)), "pool")

    def _working_rows(self, index: int) -> list[Batch]:
        return working_rows(self.smoother, self.batch(self.rows.cut(self.tiles[index])))

    def numbered_fits(self) -> Iterator[tuple[int, Diagnostics]]:
        first = 0
        for fit in map(self._diagnostics, range(len(self.tiles))):
            yield first, fit
            first += fit.curves.batch.n_series

    def _diagnostics(self, index: int, cut: Cut | None = None) -> Diagnostics:
        if self.fits is not None:
            return self.fits[index]
        batch = self.batch(cut or self.rows.cut(self.tiles[index]))
        try:
            return Diagnostics(fit_curves(self.smoother, batch))
        except TooLarge:  # Looking for the series to blame would do much of the work that was refused.
            raise
        except ValueError as error:
            if self.keys is None or (series := self._failing_series(batch)) is None:
                raise
            keys = self.keys[self.tiles[index].groups]
            (key,) = keys[[series % len(keys)]].tolist()
            raise ValueError(f"In the group {key!r}: {error}") from None

    def _failing_series(self, batch: Batch) -> int | None:
        """Find a series that fails on its own, by halving."""
        suspects = np.arange(batch.n_series)
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            suspects = first if self._fails(batch, first) else second
        return int(suspects[0]) if self._fails(batch, suspects) else None

    def _fails(self, batch: Batch, series: Ints) -> bool:
        try:
            fit_curves(self.smoother, batch.of_series(np.isin(np.arange(batch.n_series), series)))
        except ValueError:
            return True
        return False


def check_rows(has_rows: bool, query: Query, is_at_own_rows: bool) -> None:
    if has_rows or not (is_at_own_rows or query.max_gap is not None):
        return
    need = "residuals() without data" if query.kind == "residuals" else "Predicting without at="
    raise ValueError(NO_ROWS.format(need=need if is_at_own_rows else "max_gap"))


def _copied(layers: Layers | None) -> Layers | None:
    """Copy an array without filling in the axes along which it is broadcast."""
    if layers is None:
        return None
    distinct = tuple(slice(None) if stride else slice(1) for stride in layers.strides)
    return np.broadcast_to(layers[distinct].copy(), layers.shape)
