"""Fit a batch whatever the state of its series, and evaluate the result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..smoothers.base import Fit, Remarks, Smoother, Table
from ..smoothers.batch import Batch, Flags, Floats, Points
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.records import PicklesFields, cached_property
from .estimation import estimate
from .families import FAMILIES, Family
from .folding import Folding
from .gaps import FittedGaps, Gaps, no_extremes, restrain_forecasts
from .observations import count_distinct, without_holes
from .query import may_stray


@dataclass(eq=False)
class Part(PicklesFields):
    """Some series of a batch, and their fit."""

    smoother: Smoother
    chosen: Flags
    batch: Batch
    """Their observations, as the method saw them: folded by a period, and without holes if it takes none."""
    fit: Fit
    smoothness: Table
    status: Remarks | None
    is_fallback: bool

    @cached_property
    def linear(self) -> Fit:
        """The fit whose variance and df apply: for a quantile, whose weights are spikes, that of the mean."""
        if self.smoother.quantile is None:
            return self.fit
        return self.method.select(self.batch.holding(self.smoothness)).fit

    @property
    def method(self) -> Smoother:
        return fallback_for(self.smoother) if self.is_fallback else self.smoother

    @cached_property
    def gaps(self) -> Gaps:
        smoother = self.smoother
        family, is_robust = FAMILIES.get(smoother.family), smoother.robust_passes > 0
        return FittedGaps(self.batch, self.fit, family, period_of(smoother), is_robust, smoother.nearest_rows)

    def kept_smoothness(self) -> Table:
        """Return the settings to keep on other rows: if it can, a cutoff, which density does not alter."""
        if "cutoff" not in self.smoother.per_series:
            return self.smoothness
        return {"cutoff": (self.smoothness | self.fit.report())["cutoff"]} if self.smoothness else {}

    def values(self, points: Points, derivative: int, is_bare: bool) -> Floats:
        """Evaluate the fit on the link's scale: as its formula has it, or else under the rule for gaps."""
        smoother, fit, batch = self.smoother, self.fit, self.batch
        is_own = points.x is batch.x
        values = fit.fitted() if is_own and not derivative else fit.evaluate(points, derivative)
        if not may_stray(smoother, is_bare):
            return values
        if is_own and not smoother.robust_passes and np.count_nonzero(batch.w) == len(batch.w):
            return values
        curve = fit.evaluate(points) if derivative else values
        if smoother.causal:
            earlier = no_extremes(batch.n_series)
            return restrain_forecasts(batch, fit.fitted(), earlier, points, curve, values, derivative)
        return self.gaps.restrain(points, curve, values, derivative)


@dataclass(eq=False)
class Curves:
    """The curves of every series in a batch. A series in no part has no data, and is NaN."""

    smoother: Smoother
    batch: Batch
    parts: tuple[Part, ...]
    folding: Folding | None

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(self.smoother.family)

    def evaluate(self, points: Points, derivative: int = 0, is_bare: bool = False) -> Floats:
        """Return values on the link's scale. Callers do not write to the result."""
        return self.at(points, lambda part, own: part.values(own, derivative, is_bare))

    def at(self, points: Points, function: Callable[[Part, Points], Floats]) -> Floats:
        """Assemble a quantity at the points from each part's share of them."""
        if self.folding is None:
            return self._assemble(points, function)
        phases, order = self.folding.points(points)
        values = np.empty(len(order))
        values[order] = self._assemble(phases, function)
        return values

    def _assemble(self, points: Points, function: Callable[[Part, Points], Floats]) -> Floats:
        if len(self.parts) == 1 and len(self.parts[0].chosen) == self.parts[0].batch.n_series:
            return function(self.parts[0], points)
        values = np.full(len(points.x), np.nan)
        for part in self.parts:
            rows = points.per_row(part.chosen)
            is_whole = points is self.batch and rows.sum() == len(part.batch.x)
            values[rows] = function(part, part.batch if is_whole else points.of_series(part.chosen))
        return values


def fit_curves(smoother: Smoother, batch: Batch) -> Curves:
    folding, folded = fold(smoother, batch)
    parts = [
        Part(smoother, chosen, own, *estimate(smoother, method, own), method is not smoother)
        for chosen, method, own in assign(smoother, folded)
    ]
    return Curves(smoother, batch, tuple(parts), folding)


def assign(smoother: Smoother, batch: Batch) -> Iterator[tuple[Flags, Smoother, Batch]]:
    """Give the smoother the series that have enough distinct x, and a polynomial those that have a few."""
    # A polynomial through a few points would look ahead.
    has_fallback = batch.lies_on_a_line and not smoother.causal
    needed, min_rows = (smoother.min_distinct_x, smoother.min_rows) if has_fallback else (1, 1)
    distinct = count_distinct(batch, needed)
    enough = distinct == needed
    if min_rows > needed:
        enough &= batch.total(batch.w > 0) >= min_rows
    if np.count_nonzero(enough) == len(enough):
        yield enough, smoother, batch if smoother.takes_holes else without_holes(batch)
        return
    for chosen, method in (enough, smoother), (~enough & (distinct > 0), fallback_for(smoother)):
        if chosen.any():
            yield chosen, method, rows_for(method, batch, chosen)


def rows_for(method: Smoother, batch: Batch, chosen: Flags) -> Batch:
    own = batch.of_series(chosen)
    return own if method.takes_holes else without_holes(own)


def fallback_for(smoother: Smoother) -> Smoother:
    """Return the polynomial for a series that is too short. Only a constant is periodic."""
    degree = max(smoother.min_distinct_x, smoother.min_rows, 2) - 2
    return Polynomial(degree=degree if smoother.period is None else 0)


def fold(smoother: Smoother, batch: Batch) -> tuple[Folding | None, Batch]:
    """Return the batch as the smoother is to see it: with a period, as a single turn."""
    if period_of(smoother) is None:
        return None, batch
    folding = Folding.of(batch, smoother.period)
    return folding, folding.batch(batch)


def period_of(smoother: Smoother) -> float | None:
    """Return the period that x is folded by. A smoother with periods by name deals with them itself."""
    return None if smoother.period is None or isinstance(smoother.period, Mapping) else float(smoother.period)
