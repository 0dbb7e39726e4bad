"""A fitted MARS model for each series of a batch."""

from dataclasses import dataclass

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Floats, Ints, Points, frozen
from ..threads import parallel_map, spans
from .backward import Pruned, backward_pass, gcv
from .evaluation import combine
from .forward import Rules, forward_pass
from .growth import STOPS
from .levels import Levels
from .state import Terms
from .tables import TABLES

TASK_POINTS = 1 << 16


@dataclass(frozen=True, eq=False)
class MarsFit(Fit):
    """`forward_rss` and `pruned` belong to `(y - y_origin) / y_unit`, with weights `w / w_unit`."""

    batch: Batch
    levels: Levels
    terms: Terms
    n_columns: Ints
    forward_rss: Floats
    stopped: Ints
    pruned: Pruned
    ranked: Ints
    """The terms in the order of `pruned`, so that the first m make the nested model of size m."""
    penalty: float
    y_origin: Floats
    y_unit: Floats
    w_unit: Floats

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._combine(self.coef()[:, :, None], points, derivative, squared=False)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        root = self.pruned.root / np.sqrt(self.w_unit)[:, None, None]
        return self._combine(root, points, derivative, squared=True)

    def df(self) -> Floats:
        return self.pruned.size.astype(np.float64)

    def report(self) -> Table:
        sizes = self.pruned.size
        rss = self.in_units(self.pruned.rss)[np.arange(len(sizes)), sizes - 1]
        score = gcv(rss, sizes, self.batch.sizes, self.penalty)
        return {"gcv": score, "terms": sizes, "stopped": np.array(STOPS, object)[self.stopped]}

    def table(self, name: str) -> Table:
        return TABLES[name](self)

    def coef(self) -> Floats:
        """Return the coefficients of the `ranked` terms, in the unit of y."""
        coef = self.pruned.coef * self.y_unit[:, None]
        coef[:, 0] += self.y_origin
        return coef

    def in_units(self, rss: Floats) -> Floats:
        """Give sums of squares, by series and model, the units of y and the weights."""
        with np.errstate(over="ignore"):
            return rss * self.w_unit[:, None] * self.y_unit[:, None] * self.y_unit[:, None]

    def _combine(self, factors: Floats, points: Points, derivative: int, squared: bool) -> Floats:
        x, unseen = self.levels.encode(points)
        totals, factors = np.zeros(len(x)), np.ascontiguousarray(factors)
        # Pickling may have made these read-only, or not; one kind keeps to one compilation.
        model = Terms._make(map(frozen, self.terms)), frozen(self.ranked), frozen(self.pruned.size), factors

        def fill(rows: slice) -> None:
            offsets = np.minimum(np.maximum(points.offsets - rows.start, 0), rows.stop - rows.start)
            combine(*model, frozen(x[rows]), offsets, int(derivative), squared, totals[rows])

        parallel_map(fill, spans(len(x), TASK_POINTS))
        if unseen is not None:
            totals[unseen] = np.nan
        return totals


def fit_mars(batch: Batch, rules: Rules, prune: bool) -> MarsFit:
    starts = batch.offsets[:-1]
    y_origin, w_unit = np.minimum.reduceat(batch.y, starts), np.maximum.reduceat(batch.w, starts)
    y_unit = np.maximum.reduceat(batch.y, starts) - y_origin
    y = (batch.y - batch.per_row(y_origin)) / batch.per_row(np.where(y_unit > 0, y_unit, 1))
    root_w = np.sqrt(batch.w / batch.per_row(w_unit))
    levels = Levels.seen_in(batch)
    x = frozen(levels.encode(batch)[0].T)

    terms, span, stopped = forward_pass(x, y, root_w, batch.offsets, levels, rules)
    pruned = backward_pass(span, batch.sizes, rules.penalty, prune)
    ranked = terms.of_column[np.arange(batch.n_series)[:, None], pruned.last_column]
    return MarsFit(
        batch,
        levels,
        terms,
        span.n_columns,
        span.rss,
        stopped,
        pruned,
        ranked,
        rules.penalty,
        y_origin,
        y_unit,
        w_unit,
    )
