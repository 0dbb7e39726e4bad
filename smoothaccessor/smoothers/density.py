"""The weight per unit of x, which turns a `cutoff` into a penalty and back.

A penalty on derivatives of order d damps a wave of frequency k by `1 / (1 + lam k^(2 d) / density)`. The
density is that of the stretches which have data: a gap longer than the cutoff does not count.
"""

import math
from collections.abc import Callable

import numpy as np

from .batch import Floats, Ints, frozen
from .compiled import compiled, formula

MIN_LONG_GAP = 4.001
"""In mean gaps. Sparse data have no denser stretches to go by. It is not round, lest rounding decide."""


def log_density(
    x: Floats, w: Floats, offsets: Ints, cutoff: float | Floats, period: float | None = None
) -> Floats:
    """Return the logarithm of each series' mean weight over its mean step."""
    cutoffs = np.full(len(offsets) - 1, cutoff, float)
    densities = np.empty(len(cutoffs))
    _log_density(frozen(x), frozen(w), frozen(offsets), cutoffs, period or 0.0, densities)
    return densities


def cutoff_of(
    at_density: Callable[[Floats], Floats], x: Floats, w: Floats, offsets: Ints, period: float | None = None
) -> Floats:
    """Return the cutoff that gives a penalty back, if `at_density` gives it for a known log density.

    Leaving a gap out raises the density and shortens the cutoff, which may leave out further gaps.
    """
    cutoff = at_density(log_density(x, w, offsets, np.inf, period))
    while (cutoff > (shorter := at_density(log_density(x, w, offsets, cutoff, period)))).any():
        cutoff = shorter
    return cutoff


@formula
def mean_step(span: float, n_steps: float, long_span: float, n_long: float) -> float:
    """Return the mean of the steps from row to row, without the long ones."""
    return (span - long_span) / max(n_steps - n_long, 1.0)


@compiled
def _log_density(
    x: Floats, w: Floats, offsets: Ints, cutoffs: Floats, period: float, densities: Floats
) -> None:
    for series in range(len(cutoffs)):
        rows = range(np.uint64(offsets[series]), np.uint64(offsets[series + 1]))
        first, last, widest, weight, n, n_gaps = np.inf, np.inf, 0.0, 0.0, 0, 0
        for row in rows:
            if w[row] > 0:
                widest, n_gaps = max(widest, x[row] - last), n_gaps + (x[row] > last)
                first, last, weight, n = min(first, x[row]), x[row], weight + w[row], n + 1
        span, wraps = period or last - first, period > 0
        longest = max(cutoffs[series], MIN_LONG_GAP * span / max(n_gaps + wraps, 1))
        previous, long_span, n_long = last - period if wraps else first, 0.0, 0
        if wraps or widest > longest:
            for row in rows:
                if w[row] > 0:
                    if x[row] - previous > longest:
                        long_span, n_long = long_span + x[row] - previous, n_long + 1
                    previous = x[row]
        step = mean_step(span, float(n - 1 + wraps), long_span, float(n_long))
        densities[series] = math.log(weight / n) - math.log(
            step if step > 0 else span / n if span > 0 else np.inf
        )
