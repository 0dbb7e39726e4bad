"""Robust fits of any smoother, by bisquare reweighting (Beaton and Tukey 1974; Cleveland 1979).

With residuals r and their scale s, a pass gives a row the weight (1 - z²)² for z = r / (6 s) inside (-1, 1),
and 0 outside. The first residuals are those of a running median, which no outlier can pull towards itself.
The scale is the local one of `scale.py`, so that a peak, where the noise or the curve's own error is larger,
is not taken for a run of outliers. Loess and lowess keep Cleveland's form: a plain first fit, and one scale.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..smoothers.base import Selection, Smoother
from ..smoothers.batch import Batch, Flags, Floats, Ints, frozen
from ..smoothers.compiled import compiled, compiled_sum
from ..smoothers.order_statistics import medians_of_ties, quantile_of, running_median
from ..smoothers.ties import starts_of_ties
from .families import FAMILIES
from .scale import REJECTION, WINDOW, local_median

BROAD_WINDOW, FINE_WINDOW = 31, 5
MIN_FEATURE = 8
"""A run of so many rows to one side of the broad running median is followed by the fine one."""
BEND_ROWS = 3
MAX_LOCAL_SCALE = 4.0
"""In median pseudo-residuals.

A stretch that is smooth in itself but far from the curve is a run of outliers.
"""
ROUNDING = 1e-14
COUNT_SCALE = 0.6745
"""The median absolute residual of a count, once its variance is stabilised."""
Fitter = Callable[[Batch, Selection | None], Selection]
"""Fits a batch, given its fit under the earlier weights if there is one."""


def fit_robustly(smoother: Smoother, batch: Batch, fit: Fitter, passes: int) -> Selection:
    """Fit a batch, and then so many times again."""
    if smoother.has_cleveland_passes:
        return _in_clevelands_passes(smoother, batch, fit, passes)
    residuals = Residuals(smoother, batch)
    selection = fit(batch.reweighted(residuals.first_weights()), None)
    for _ in range(passes):
        selection = fit(batch.reweighted(residuals.weights(selection)), selection)
    if smoother.is_sum_of_terms and (is_lost := residuals.are_lost(selection)).any():
        # No rule for gaps holds such a curve where its rows were left out, so they must hold it themselves.
        selection = fit(batch.reweighted(np.where(is_lost, batch.given_w, residuals.latest)), selection)
    return selection


class Residuals:
    """The observations of a batch, on a scale on which their noise is free of their weight and mean."""

    def __init__(self, smoother: Smoother, batch: Batch) -> None:
        self.batch, self.family, self.latest = batch, FAMILIES.get(smoother.family), batch.w
        rows = batch.where(batch.given_w > 0)
        self.observed: Any = slice(None) if rows is batch else batch.given_w > 0
        if rows.lies_on_a_line and not (is_new := starts_of_ties(rows)).all():
            # Windows cut through ties, whose order in the data must not matter.
            order = np.lexsort((rows.w, rows.y, is_new.cumsum()))
            rows, self.observed = rows.take(order, rows.offsets), np.flatnonzero(batch.given_w > 0)[order]
        self.rows = rows
        self.root_w, self.y = np.sqrt(rows.given_w), rows.y
        self.floor: Any = 0.0
        if self.family is not None:
            self.family.check(batch)
            self.y = self.family.stabilised(rows.y)
            self.floor = rows.per_row(COUNT_SCALE * self.family.is_counted(rows))
        self.largest, self.ceiling = np.abs(self.y).max() * self.root_w.max(), None
        if rows.lies_on_a_line:
            pseudo_residuals = _pseudo_residuals(rows.x, frozen(self.y), rows.offsets)
            self.ceiling = MAX_LOCAL_SCALE * running_median(rows, pseudo_residuals * self.root_w, WINDOW)

    def first_weights(self) -> Floats:
        rows = self.rows
        if not rows.lies_on_a_line:
            return self.batch.w
        broad, fine = (running_median(rows, self.y, window) for window in (BROAD_WINDOW, FINE_WINDOW))
        departures = (medians_of_ties(rows, self.y) - broad) * self.root_w
        pilot = np.where(
            _in_long_runs(departures, rows.offsets, quantile_of(rows, np.abs(departures), 0.5)), fine, broad
        )
        # Where y keeps rising, its running median is y itself, and says nothing of the noise. Its steps do.
        steps = np.abs(np.diff(pilot, prepend=pilot[0]))
        steps[rows.offsets[:-1]] = 0
        floor = np.maximum(
            running_median(rows, steps, FINE_WINDOW), _bends(rows.x, frozen(pilot), rows.offsets)
        )
        return self._bisquare(self.y - pilot, np.maximum(floor * self.root_w, self.floor))

    def weights(self, selection: Selection) -> Floats:
        rows, floor = self.rows, self.floor
        without_seasons, whole = selection.fit.without_and_with_seasons()
        fitted = self._stabilised(whole)
        if rows.lies_on_a_line:
            # A season's sharp turns are known from its other turns, so they are no sign of error.
            curve = fitted if without_seasons is whole else self._stabilised(without_seasons)
            floor = np.maximum(_bends(rows.x, frozen(curve), rows.offsets) * self.root_w, floor)
        return self._bisquare(self.y - fitted, floor)

    def are_lost(self, selection: Selection) -> Flags:
        """Flag the rows that were left out, and whose fit is undetermined or far out of range."""
        rows, is_lost = self.rows, np.zeros(len(self.batch.x), bool)
        if (is_out := self.latest[self.observed] < 0.5 * rows.given_w).any():
            low, high = (
                rows.per_row(end.reduceat(self.y, rows.offsets[:-1])) for end in (np.minimum, np.maximum)
            )
            is_lost[self.observed] = is_out & ~(
                np.abs(self._stabilised(selection.fit.fitted()) - (low + high) / 2) <= high - low
            )
        return is_lost

    def _stabilised(self, fitted: Floats) -> Floats:
        fitted = fitted[self.observed]
        return fitted if self.family is None else self.family.stabilised(self.family.inverse(fitted))

    def _bisquare(self, residuals: Floats, floor: Floats | float) -> Floats:
        rows, sizes = self.rows, np.fmin(np.abs(residuals) * self.root_w, np.inf)
        own = self.latest[self.observed].copy()
        if np.count_nonzero(sizes < ROUNDING * self.largest):  # Rounding must not tell rows apart.
            magnitudes = np.maximum.reduceat(np.abs(self.y) * self.root_w * (own > 0), rows.offsets[:-1])
            sizes[sizes < ROUNDING * rows.per_row(magnitudes)] = 0
        # Rows that are out have no say in the local scale, or a crowd of them would let one another back in.
        limits = REJECTION * np.maximum(local_median(rows, sizes, own > 0, self.ceiling), floor)
        _replace_if_negligible(sizes, self.y * self.root_w, frozen(own), rows.offsets, True, limits)
        _bisquare(sizes, rows.given_w, limits, own)
        if rows is not self.batch:
            self.latest = np.zeros(len(self.batch.w))
            self.latest[self.observed] = own
        else:
            self.latest = own
        return self.latest


def rejection_limits(residuals: Batch, y: Floats, is_local: bool) -> Floats:
    """Return the limit for each row of a batch whose y are residuals, in the units of unit weight."""
    sizes = np.fmin(np.abs(residuals.y) * np.sqrt(residuals.w), np.inf)
    scale = (
        local_median(residuals, sizes) if is_local else residuals.per_row(quantile_of(residuals, sizes, 0.5))
    )
    limits = REJECTION * scale
    _replace_if_negligible(sizes, y * np.sqrt(residuals.w), residuals.w, residuals.offsets, True, limits)
    return limits


def _in_clevelands_passes(smoother: Smoother, batch: Batch, fit: Fitter, passes: int) -> Selection:
    """As in R, lowess stops once most of the rows are fitted exactly. These smoothers take no holes."""
    selection, starts = fit(batch, None), batch.offsets[:-1]
    is_binary = batch.per_row(_are_binary(batch.y, batch.offsets))
    for _ in range(passes):
        sizes, w = np.abs(batch.y - selection.fit.fitted()), selection.fit.batch.w
        limits = batch.per_row(REJECTION * quantile_of(batch, sizes, 0.5))
        _replace_if_negligible(sizes, batch.y.copy(), w, batch.offsets, bool(smoother.robust), limits)
        limits[is_binary] = np.inf
        if not (limits[starts] < np.inf).any():
            break
        _bisquare(sizes, batch.given_w, limits, w := w.copy())
        selection = fit(batch.reweighted(w), selection)
    return selection


@compiled
def _are_binary(y: Floats, offsets: Ints) -> Flags:
    """Say which series have at most two values. Reweighting would turn their rate into a majority vote."""
    are_binary = np.ones(len(offsets) - 1, np.bool_)
    for series in range(len(are_binary)):
        first = second = y[offsets[series]]
        for row in range(offsets[series], offsets[series + 1]):
            second = y[row] if first == second else second
            if y[row] != first and y[row] != second:
                are_binary[series] = False
                break
    return are_binary


@compiled
def _in_long_runs(departures: Floats, offsets: Ints, scales: Floats) -> Flags:
    """Flag the rows of each long run that lies clearly to one side: a feature, and no outliers."""
    in_run = np.zeros(len(departures), np.bool_)
    for series in range(len(scales)):
        side = length = 0
        for row in range(offsets[series], offsets[series + 1]):
            own = int(departures[row] > 3 * scales[series]) - int(departures[row] < -3 * scales[series])
            side, length = own, length + 1 if own == side else 1
            if side and length >= MIN_FEATURE:
                for earlier in range(row + 1 - (length if length == MIN_FEATURE else 1), row + 1):
                    in_run[earlier] = True
    return in_run


@compiled
def _bends(x: Floats, fitted: Floats, offsets: Ints) -> Floats:
    """Return the curve's largest second difference near each row: about its error at a sharp turn."""
    own, bends = np.zeros(len(x) + 2 * BEND_ROWS), np.empty(len(x))
    for series in range(len(offsets) - 1):
        start, stop = offsets[series], offsets[series + 1]
        for row in range(start + 1, stop - 1):
            before, after = x[row] - x[row - 1], x[row + 1] - x[row]
            bend = ((fitted[row + 1] - fitted[row]) * before - (fitted[row] - fitted[row - 1]) * after) / (
                before + after
            )
            own[np.uint64(row + BEND_ROWS)] = 2 * abs(bend) if abs(bend) < np.inf else 0.0
        for row in range(np.uint64(start), np.uint64(stop)):
            largest = 0.0
            for shift in range(2 * BEND_ROWS + 1):
                largest = own[row + np.uint64(shift)] if own[row + np.uint64(shift)] > largest else largest
            bends[row] = largest
        for row in range(max(stop - BEND_ROWS - 1, start), stop):
            own[row + BEND_ROWS] = 0.0
    return bends


@compiled
def _pseudo_residuals(x: Floats, y: Floats, offsets: Ints) -> Floats:
    """Return each y's distance from the line through its neighbours. Ties give no limit, and so infinity."""
    sizes = np.full(len(x), np.inf)
    for series in range(len(offsets) - 1):
        for row in range(offsets[series] + 1, offsets[series + 1] - 1):
            if x[row - 1] < x[row] < x[row + 1]:
                share = (x[row] - x[row - 1]) / (x[row + 1] - x[row - 1])
                sizes[row] = abs(y[row] - y[row - 1] - share * (y[row + 1] - y[row - 1]))
    return sizes


@compiled_sum
def _replace_if_negligible(
    sizes: Floats, y: Floats, w: Floats, offsets: Ints, by_mean: bool, limits: Floats
) -> None:
    """Replace the limits that are all but zero, as they are where most rows are fitted exactly.

    With `by_mean`, the mean size of the weighted rows' residuals sets them, unless that is zero too.
    Otherwise there is no limit.
    """
    for series in range(len(offsets) - 1):
        rows = range(np.uint64(offsets[series]), np.uint64(offsets[series + 1]))
        of_weighted, rounding, n = 0.0, 0.0, offsets[series + 1] - offsets[series]
        for row in rows:
            counts = (w[row] > 0) & (sizes[row] < np.inf)
            of_weighted += sizes[row] if counts else 0.0
            rounding += 2e-14 * abs(y[row]) if counts & (sizes[row] <= limits[row]) else 0.0
        negligible = (1e-7 * of_weighted + rounding) / n
        instead = (
            REJECTION * of_weighted / n if by_mean and REJECTION * of_weighted > n * negligible else np.inf
        )
        for row in rows:
            limits[row] = limits[row] if limits[row] > negligible else instead


@compiled
def _bisquare(sizes: Floats, given_w: Floats, limits: Floats, w: Floats) -> None:
    """Reweight the rows that have a finite limit; the others keep their weights."""
    for row in range(len(w)):
        closeness = 1 - (sizes[row] / limits[row]) ** 2
        w[row] = w[row] if limits[row] == np.inf else given_w[row] * closeness**2 if closeness > 0 else 0.0
