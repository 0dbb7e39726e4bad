"""The candidate knots of each predictor, and the bin between two of them in which each row lies.

Every `minspan`-th sorted value is a candidate, apart from `endspan` rows at either end (Friedman 1991,
section 3.8). No hinge bends inside a bin, so sums over bins give its products with any vector exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, offsets_of
from ..compiled import compiled
from ..threads import parallel_map
from .state import Indices

FALSE_ALARM = 0.05
"""The chance that a run of errors of one sign is long enough to attract a knot."""


class Bins(NamedTuple):
    """Bin k of a series holds the x from its edge k up to the next. Edge 0 is the lowest x, and no knot."""

    starts: Ints
    """Where each series' edges start."""
    edges: Floats
    """By predictor and edge, as is `widths`."""
    widths: Floats
    """The scaled distance to the next edge, or 0 if there is none."""
    n_bins: Ints
    """By series and predictor, as is `scale`."""
    scale: Floats
    """One over the range, or 0 for a constant."""
    bins: Indices
    """By predictor and row, as is `excess`."""
    excess: Floats
    """The scaled distance from the bin's edge."""
    minspan: Ints
    endspan: Ints


def default_minspan(sizes: Ints, n_predictors: int) -> Ints:
    return (np.log2(sizes * (n_predictors / -math.log1p(-FALSE_ALARM))) / 2.5).astype(np.int64)


def default_endspan(sizes: Ints, n_predictors: int) -> Ints:
    """Apply Friedman's rule, but leave a short series one knot in its middle."""
    return np.maximum(np.minimum(int(3 - math.log2(FALSE_ALARM / n_predictors)), sizes // 2 - 1), 1)


def bin_predictors(x: Floats, offsets: Ints, minspan: Ints, endspan: Ints, groups: list[Ints]) -> Bins:
    """Bin the predictors in `groups`, a group to a task. `x` is by predictor and row."""
    sizes = offsets[1:] - offsets[:-1]
    starts = offsets_of(sizes // minspan + 3)  # Loops may use one place past the last edge.
    per_series = len(sizes), len(x)
    binned = Bins(
        starts=starts,
        edges=np.empty((len(x), starts[-1])),
        widths=np.zeros((len(x), starts[-1])),
        n_bins=np.zeros(per_series, np.int64),
        scale=np.zeros(per_series),
        bins=np.empty(x.shape, np.uint32),
        excess=np.empty(x.shape),
        minspan=minspan,
        endspan=endspan,
    )
    series_of_row = np.arange(len(sizes)).repeat(sizes)

    def fill(group: Ints) -> None:
        # A lone predictor arrives sorted.
        order = x[group].argsort(axis=1) if len(x) > 1 else np.arange(x.size)[None]
        if len(x) > 1 and len(sizes) > 1:
            order = _series_by_series(order, series_of_row, offsets)
        _fill(binned, x, offsets, group, order)

    parallel_map(fill, groups)
    return binned


@compiled
def _series_by_series(order: Ints, series_of_row: Ints, offsets: Ints) -> Ints:
    """Turn orders of all rows into orders within each series."""
    grouped = np.empty(order.shape, np.int64)
    for index in range(len(order)):
        free = offsets.copy()
        for row in order[index]:
            grouped[index, free[series_of_row[row]]] = row
            free[series_of_row[row]] += 1
    return grouped


@compiled
def _fill(binned: Bins, x: Floats, offsets: Ints, predictors: Ints, order: Ints) -> None:
    for index in range(len(predictors)):
        predictor, rows = predictors[index], order[index]
        values, bins, excess = x[predictor], binned.bins[predictor], binned.excess[predictor]
        for series in range(len(offsets) - 1):
            start, stop, first = offsets[series], offsets[series + 1], binned.starts[series]
            edges, widths = binned.edges[predictor, first:], binned.widths[predictor, first:]
            edges[0] = values[rows[start]]
            if values[rows[stop - 1]] == edges[0]:
                continue

            scale = 1 / (values[rows[stop - 1]] - edges[0])
            minspan, endspan = binned.minspan[series], binned.endspan[series]
            margin = endspan + (stop - start - 2 * endspan - 1) % minspan // 2
            current, unbinned = 0, start
            for rank in range(start + margin, stop - endspan, minspan):
                knot, first_tie = values[rows[rank]], rank
                if knot > edges[current]:
                    while values[rows[first_tie - 1]] == knot:
                        first_tie -= 1
                    for earlier in range(unbinned, first_tie):
                        bins[rows[earlier]] = current
                    edges[current + 1], widths[current] = knot, (knot - edges[current]) * scale
                    current, unbinned = current + 1, first_tie
            for rank in range(unbinned, stop):
                bins[rows[rank]] = current
            for row in range(start, stop):
                excess[row] = (values[row] - edges[bins[row]]) * scale
            binned.n_bins[series, predictor], binned.scale[series, predictor] = current + 1, scale
