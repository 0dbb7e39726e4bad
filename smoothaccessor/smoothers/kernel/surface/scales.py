"""The lengths that the rows themselves suggest along each predictor."""

import numpy as np

from ...batch import Flags, Floats, Points
from ...ties import mean_log_gap

UNBOUNDED = 1e100
"""The scale of a predictor that is constant, and so has no say in distances."""


def trimmed_deviations(rows: Points) -> Floats:
    """Return loess's scales: standard deviations without a tenth at each end, unless that leaves 0."""
    ranks, sizes = np.arange(len(rows.x)) - rows.per_row(rows.offsets[:-1]), rows.per_row(rows.sizes)
    is_central = np.minimum(ranks, sizes - 1 - ranks) >= -(-sizes // 10)
    scales = []
    for values in _sorted_columns(rows):
        trimmed = _deviation(rows, values, is_central)
        if not trimmed.all():
            trimmed = np.where(trimmed > 0, trimmed, _deviation(rows, values, np.ones_like(is_central)))
        scales.append(np.where(trimmed > 0, trimmed, UNBOUNDED))
    return np.stack(scales, axis=1)


def bandwidth_limits(rows: Points) -> tuple[Floats, Floats]:
    """Return log bandwidths from well within the typical gap between values to well beyond their range."""
    lower, upper = [], []
    for values in _sorted_columns(rows):
        extent = _extent(rows, values)
        log_gap, _ = mean_log_gap(rows, values, extent, 1e-9)
        lower.append(np.log(0.3 * extent) + log_gap)
        upper.append(np.log(10 * extent))
    return np.stack(lower, axis=1), np.stack(upper, axis=1)


def _sorted_columns(rows: Points) -> list[Floats]:
    if rows.n_series == 1:
        return [np.sort(values) for values in rows.x.T]
    series = rows.per_row(np.arange(rows.n_series))
    return [values[np.lexsort((values, series))] for values in rows.x.T]


def _extent(rows: Points, ascending: Floats) -> Floats:
    extent = ascending[rows.offsets[1:] - 1] - ascending[rows.offsets[:-1]]
    return np.where(extent > 0, extent, 1.0)


def _deviation(rows: Points, ascending: Floats, counts: Flags) -> Floats:
    extent, n = _extent(rows, ascending), rows.total(counts)
    # Measured from the median, equal values leave exact zeros.
    medians = ascending[rows.offsets[:-1] + rows.sizes // 2]
    offsets = counts * (ascending - rows.per_row(medians)) / rows.per_row(extent)
    squares = rows.total(offsets**2) - rows.total(offsets) ** 2 / np.maximum(n, 1)
    return extent * np.sqrt(np.maximum(squares, 0) / np.maximum(n - 1, 1))
