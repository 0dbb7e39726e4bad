"""Fit a batch whatever the state of its series, and evaluate the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from ..smoothers.base import Fit, Smoother
from ..smoothers.batch import Batch, Flags, Floats, Points
from ..smoothers.least_squares.polynomial import Polynomial
from .folding import Folding
from .observations import count_distinct, without_holes
from .query import lie_on_a_line
from .reweighting import fit_quantile, fit_robustly


class Part(NamedTuple):
    """Some series of a batch, and their fit."""

    chosen: Flags
    fit: Fit
    linear: Fit
    """The fit whose variance and df apply: for a quantile, whose weights are spikes, that of the mean."""
    is_fallback: bool


@dataclass(eq=False)
class Curves:
    """The curves of every series in a batch. A series in no part has no data, and is NaN."""

    smoother: Smoother
    batch: Batch
    parts: tuple[Part, ...]
    folding: Folding | None

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        """Callers do not write to the result."""

        def values(part: Part, own: Points) -> Floats:
            if own.x is part.fit.batch.x and not derivative:
                return part.fit.fitted()
            return part.fit.evaluate(own, derivative)

        return self.at(points, values)

    def at(self, points: Points, function: Callable[[Part, Points], Floats]) -> Floats:
        """Assemble a quantity at the points from each part's share of them."""
        if self.folding is None:
            return self._assemble(points, function)
        phases, order = self.folding.points(points)
        values = np.empty(len(order))
        values[order] = self._assemble(phases, function)
        return values

    def _assemble(self, points: Points, function: Callable[[Part, Points], Floats]) -> Floats:
        if len(self.parts) == 1 and self.parts[0].fit.batch.n_series == points.n_series:
            return function(self.parts[0], points)
        values = np.full(len(points.x), np.nan)
        for part in self.parts:
            rows = points.per_row(part.chosen)
            is_whole = points is self.batch and rows.sum() == len(part.fit.batch.x)
            values[rows] = function(part, part.fit.batch if is_whole else points.of_series(part.chosen))
        return values


def fit_curves(smoother: Smoother, batch: Batch) -> Curves:
    parts = []
    folding, folded = fold(smoother, batch)
    for chosen, method, own in assign(smoother, folded):
        fit = linear = method.fit(own)
        if method.quantile is not None:
            fit = fit_quantile(method, fit, method.quantile)
        elif method.robust_passes:
            fit = linear = fit_robustly(method, fit)
        parts.append(Part(chosen, fit, linear, method is not smoother))
    return Curves(smoother, batch, tuple(parts), folding)


def assign(smoother: Smoother, batch: Batch) -> Iterator[tuple[Flags, Smoother, Batch]]:
    """Give the smoother the series that have enough distinct x, and a polynomial those that have a few."""
    # A polynomial through a few points would look ahead.
    has_fallback = lie_on_a_line(batch.predictors) and not smoother.causal
    needed, min_rows = (smoother.min_distinct_x, smoother.min_rows) if has_fallback else (1, 1)
    distinct = count_distinct(batch, needed)
    enough = distinct == needed
    if min_rows > needed:
        enough &= batch.total(batch.w > 0) >= min_rows
    if np.count_nonzero(enough) == len(enough):
        yield enough, smoother, batch if smoother.takes_holes else without_holes(batch)
        return
    # Only a constant is periodic.
    fallback = Polynomial(degree=max(needed, min_rows, 2) - 2 if smoother.period is None else 0)
    for chosen, method in (enough, smoother), (~enough & (distinct > 0), fallback):
        if chosen.any():
            own = batch.of_series(chosen)
            yield chosen, method, own if method.takes_holes else without_holes(own)


def fold(smoother: Smoother, batch: Batch) -> tuple[Folding | None, Batch]:
    """Return the batch as the smoother is to see it: with a period, as a single turn."""
    if smoother.period is None:
        return None, batch
    folding = Folding.of(batch, float(cast(float, smoother.period)))
    return folding, folding.batch(batch)
