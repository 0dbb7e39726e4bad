"""Find the series in which a fit has taken a cycle for noise.

A spline's prior expects slow changes to be the largest, so REML may prefer a line to a noisy season. Such a
fit explains little, and leaves residuals that are neither independent nor AR(1): the test is that of Ljung
and Box (1978), on what an AR(1) filter leaves of them.
"""

from typing import Any

import numpy as np

from .base import Fit
from .batch import Flags, Floats, Ints, frozen
from .compiled import compiled_sum

MAX_EXPLAINED = 0.3
MAX_CORRELATION = 0.75
"""Of neighbouring y. Beyond it REML follows the data anyway."""
LAGS = 24
LIMIT = 65.0
"""Chi-squared with 23 df exceeds this with a probability of about 1e-5."""
MIN_ROWS = 3 * LAGS


def missed_cycles(fit: Fit) -> Flags | None:
    """Flag those series; None if there are none."""
    batch = fit.batch
    if len(batch.y) < MIN_ROWS:
        return None
    variations = _variations(batch.y, batch.w, batch.offsets)
    if not np.count_nonzero(variations):
        return None
    flags = _have_cycles(batch.y, frozen(fit.fitted()), batch.w, batch.offsets, variations)
    return flags if flags.any() else None


@compiled_sum
def _variations(y: Floats, w: Floats, offsets: Ints) -> Floats:
    """Return the sum of squares about the mean, or 0 where the correlation of neighbours clears a series."""
    variations = np.zeros(len(offsets) - 1)
    for series in range(len(variations)):
        total = first = second = steps = links = 0.0
        for row in range(np.uint64(offsets[series] + 1), np.uint64(offsets[series + 1])):
            before = row - np.uint64(1)
            link = min(w[row], w[before])
            total, first, second = total + w[row], first + w[row] * y[row], second + w[row] * y[row] * y[row]
            steps, links = steps + link * (y[row] - y[before]) ** 2, links + link
        if offsets[series + 1] - offsets[series] >= MIN_ROWS and links > 0:
            variation = second - first * first / total
            if 1 - MAX_CORRELATION < steps / links * total / (2 * variation) < 0.9:
                variations[series] = variation
    return variations


@compiled_sum
def _have_cycles(y: Floats, fitted: Floats, w: Floats, offsets: Ints, variations: Floats) -> Flags:
    flags, r = np.zeros(len(variations), np.bool_), np.empty(len(y))
    for series in range(len(flags)):
        start, stop = offsets[series], offsets[series + 1] if variations[series] else 0
        squares, n = 0.0, 0
        for row in range(start, stop):
            r[row] = np.sqrt(w[row]) * (y[row] - fitted[row]) if w[row] > 0 else 0.0
            squares, n = squares + r[row] * r[row], n + (w[row] > 0)
        if not squares > (1 - MAX_EXPLAINED) * variations[series]:
            continue
        phi = _lagged_product(r, start, stop, np.int64(1)) / squares
        for row in range(stop - 1, start, -1):
            r[row] -= phi * r[row - 1] * (w[row] > 0)
        statistic, squares = 0.0, _lagged_product(r, start, stop, np.int64(0))
        for lag in range(1, LAGS + 1):
            statistic += (_lagged_product(r, start, stop, lag) / squares) ** 2
        flags[series] = phi > 0.1 and n * statistic > LIMIT
    return flags


@compiled_sum
def _lagged_product(values: Floats, start: int, stop: int, lag: Any) -> float:
    total = 0.0
    for row in range(np.uint64(start), np.uint64(stop - lag)):
        total += values[row] * values[row + np.uint64(lag)]
    return total
