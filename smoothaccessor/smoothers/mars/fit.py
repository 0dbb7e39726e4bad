"""A fitted MARS model for each series of a batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Floats, Ints, Points, frozen
from ..threads import parallel_map, spans
from ..units import measure, standardised
from .backward import Pruned, gcv
from .evaluation import combine
from .growth import STOPS
from .levels import Levels
from .state import Terms

TASK_POINTS = 1 << 16


@dataclass(frozen=True, eq=False)
class HingeSum(Fit):
    """The coefficients belong to `(y - y_origin) / y_unit`, with weights `w / w_unit`."""

    batch: Batch
    n_rows: Ints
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
    rss_unit: Floats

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
        score = gcv(rss, sizes, self.n_rows, self.penalty)
        return {"gcv": score, "terms": sizes, "stopped": np.array(STOPS, object)[self.stopped]}

    def refit(self, batch: Batch) -> Self:
        """Keep the terms, and find their coefficients for another y and other weights."""
        count, size = self.pruned.coef.shape
        places = np.broadcast_to(np.eye(size), (count, size, size))
        design = [self._combine(places[:, :, [place]], batch, 0, squared=False) for place in range(size)]
        y_origin, y_unit, w_unit, y, root_w = standard_units(batch)
        w, gram = root_w**2, np.empty((count, size, size))
        for first, second in zip(*np.triu_indices(size), strict=True):
            gram[:, first, second] = gram[:, second, first] = batch.total(w * design[first] * design[second])
        values, vectors = np.linalg.eigh(gram)
        is_determined = values > 1e-14 * values[:, -1:]
        root = vectors * np.where(is_determined, np.maximum(values, 1e-300) ** -0.5, 0)[:, None]
        moments = np.column_stack([batch.total(w * column * y) for column in design])
        coef = np.einsum("sij,skj,sk->si", root, root, moments)
        pruned = self.pruned._replace(coef=coef, root=root)
        return replace(self, batch=batch, pruned=pruned, y_origin=y_origin, y_unit=y_unit, w_unit=w_unit)

    def coef(self) -> Floats:
        """Return the coefficients of the `ranked` terms, in the unit of y."""
        coef = self.pruned.coef * self.y_unit[:, None]
        coef[:, 0] += self.y_origin
        return coef

    def in_units(self, rss: Floats) -> Floats:
        """Give sums of squares, by series and model, the units of y and the weights."""
        with np.errstate(over="ignore", invalid="ignore"):
            return rss * self.rss_unit[:, None]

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


def standard_units(batch: Batch) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the origin and unit of y and the unit of w, then y and the root of w in those units."""
    units = measure(batch, batch.w)
    standard = standardised(batch, units)
    return units.centre, units.y, units.w, standard.y.copy(), np.sqrt(standard.w)
