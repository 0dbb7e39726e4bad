"""Units that bring each series' x, y and weights near 1, so that no back end depends on their scale."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .batch import Batch, Floats, Ints, frozen
from .compiled import compiled_sum, subroutine


class Units(NamedTuple):
    """Per series: what counts as 1 in x, w and y, where y is zero, and how many rows have weight."""

    x: Floats
    """The observed range. With one distinct x it is infinite, which closes every gap."""
    w: Floats
    """The mean weight."""
    y: Floats
    """The mean distance of y from `centre`."""
    centre: Floats
    """An observed value which, unlike a mean, turns a constant series into exact zeros."""
    n: Floats

    def log_lam(self) -> Floats:
        """Return the logarithm of the smoothing spline's lam that counts as 1."""
        return 3 * np.log(self.x) + np.log(self.w)


def measure(batch: Batch, w: Floats) -> Units:
    """Return the units of a batch under these weights. Several predictors get no unit of x."""
    x = batch.x if batch.x.ndim == 1 else frozen(np.zeros(len(w)))
    units = np.empty((5, batch.n_series))
    _measure(x, batch.y, w, batch.offsets, units)
    return Units(units[0], units[1], units[2], units[3], units[4])


def standardised(batch: Batch, units: Units) -> Batch:
    """Restate y and the weights in these units."""
    w = frozen(batch.w / batch.per_row(units.w))
    y = np.where(w > 0, batch.y - batch.per_row(units.centre), 0.0) / batch.per_row(units.y)
    return replace(batch, y=y, w=w, given_w=w)


@subroutine
def observed_ends(w: Floats, start: int, stop: int) -> tuple[int, int]:
    """Return the first and last of these rows that have weight. If none has, the first exceeds the last."""
    first, last = start, stop - 1
    while first <= last and w[first] == 0:
        first += 1
    while first < last and w[last] == 0:
        last -= 1
    return first, last


@compiled_sum
def _measure(x: Floats, y: Floats, w: Floats, offsets: Ints, units: Floats) -> None:
    for series in range(len(offsets) - 1):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        rows, n, total, spread = range(np.uint64(first), np.uint64(last + 1)), 0, 0.0, 0.0
        for row in rows:
            n += w[row] > 0
            total += w[row]
        typical = first
        while typical < last and w[typical] * n < 0.5 * total:
            typical += 1
        centre, per_total = y[typical] if n else math.nan, 1 / total
        for row in rows:
            spread += w[row] * per_total * abs(y[row] - centre)
        units[0, series] = x[last] - x[first] if n and x[last] > x[first] else math.inf
        units[1, series] = total / n if n else 1.0
        units[2, series] = spread if spread > 1e-300 else abs(centre) if abs(centre) > 1e-300 else 1.0
        units[3, series], units[4, series] = centre, n
