"""Rows that share an x, or nearly: merging them, and telling whether they merely repeat one another.

Noise is judged by pseudo-residuals: the distance of a value from the line through its two neighbours, scaled
to have the noise's variance (Gasser, Sroka and Jennen-Steinmetz 1986). They need no fit.
"""

import math
from dataclasses import replace

import numpy as np

from .batch import Batch, Flags, Floats, Ints, Points, frozen
from .compiled import compiled, subroutine
from .units import observed_ends

NEAR = 0.02
"""Rows within this share of the mean gap are replicates."""
REPEATED = 1 / 8
"""Replicates repeat one another if their variance is below this share of the noise between their means."""
MIN_POSITIONS = 8


def merge_rows(y: Floats, w: Floats, groups: Ints, n_groups: int) -> tuple[Floats, Floats]:
    """Return the weighted mean of y and the total weight in each of the numbered groups of rows."""
    means, totals = np.zeros((2, n_groups))
    _merge_rows(frozen(y), frozen(w), frozen(groups), means, totals)
    return frozen(means), frozen(totals)


def merge_ties(batch: Batch) -> tuple[Batch, Ints]:
    """Return a batch with one row for each distinct x, and the row there of each of the given rows."""
    is_new = starts_of_ties(batch)
    if is_new.all():
        return batch, np.arange(len(is_new))
    groups, firsts = is_new.cumsum() - 1, np.flatnonzero(is_new)
    y, w = merge_rows(batch.y, batch.w, groups, len(firsts))
    offsets = firsts.searchsorted(batch.offsets)
    return replace(batch, x=batch.x[firsts], offsets=offsets, y=y, w=w, given_w=w), groups


def distinct(points: Points) -> Points:
    """Keep one point at each x."""
    is_new = starts_of_ties(points)
    return points if is_new.all() else Points.subset(points, np.flatnonzero(is_new))


def starts_of_ties(batch: Points) -> Flags:
    """Flag the first row at each distinct x of each series."""
    is_new = np.ones(len(batch.x), bool)
    np.not_equal(batch.x[1:], batch.x[:-1], out=is_new[1:])
    is_new[batch.offsets[:-1][batch.sizes > 0]] = True
    return is_new


def without_repeats(batch: Batch) -> Batch:
    """In the series whose replicates repeat one another, give each set's mean and weight to its first row.

    The same row twice, or the same scene seconds apart, would tell a criterion that there is no noise.
    """
    if batch.x.ndim > 1:
        return _without_duplicates(batch)
    widths = np.empty(batch.n_series)
    if not _find_replicates(batch.x, batch.w, batch.offsets, widths):
        return batch
    if not _keep_repeats(batch.x, batch.y, batch.w, batch.offsets, widths):
        return batch
    firsts = _first_replicates(batch.x, batch.w, batch.offsets, widths)
    y, w = merge_rows(batch.y, batch.w, firsts, len(firsts))
    return replace(batch, y=y, w=w)


def noise_variance(batch: Batch) -> Floats:
    """Estimate the variance at weight 1 from pseudo-residuals; of a long series, from a sample of them."""
    variances = np.empty(batch.n_series)
    _noise_variance(batch.x, batch.y, batch.w, batch.offsets, variances)
    return variances


def _without_duplicates(batch: Batch) -> Batch:
    """Several predictors have no neighbours to judge by, so only wholly equal rows count as repeats."""
    series = batch.per_row(np.arange(batch.n_series))
    order = np.lexsort((batch.y, batch.x[:, 0], series))
    rows = np.column_stack([series, batch.x, batch.y])[order]
    is_new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    if is_new.all():
        return batch
    firsts = np.empty_like(order)
    firsts[order] = order[is_new][is_new.cumsum() - 1]
    y, w = merge_rows(batch.y, batch.w, firsts, len(firsts))
    return replace(batch, y=y, w=w)


@compiled
def _merge_rows(y: Floats, w: Floats, groups: Ints, means: Floats, totals: Floats) -> None:
    for row in range(len(y)):
        if w[row] > 0:
            group = groups[row]
            totals[group] += w[row]
            means[group] += w[row] / totals[group] * (y[row] - means[group])


@compiled
def _find_replicates(x: Floats, w: Floats, offsets: Ints, widths: Floats) -> bool:
    """Write the width of each series' sets of replicates, or -1 if it has none. Say whether any has some."""
    has_any = False
    for series in range(len(widths)):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        width, n_near = NEAR * (x[last] - x[first]) / (last - first) if first < last else 0.0, 0
        for row in range(np.uint64(offsets[series] + 1), np.uint64(offsets[series + 1])):
            n_near += x[row] - x[row - np.uint64(1)] <= width
        widths[series], has_any = width if n_near else -1.0, has_any or n_near > 0
    return has_any


@subroutine
def _scatter(
    x: Floats, y: Floats, w: Floats, width: float, are_repeats: bool
) -> tuple[float, int, float, int]:
    """Return the squares within sets of replicates and those of the sets' pseudo-residuals, with their df.

    The mean of repeats is as noisy as one of them.
    """
    within = between = 0.0
    n_within = n_sets = row = 0
    x0 = x1 = y0 = y1 = variance0 = variance1 = 0.0
    while row < len(x):
        position, mean, total, before = x[row], y[row], w[row], n_within
        row += 1
        if total == 0:
            continue
        while row < len(x) and x[row] - position <= width:
            if w[row] > 0:
                residual, share = y[row] - mean, w[row] / (total + w[row])
                within, n_within = within + share * total * residual * residual, n_within + 1
                mean, total = mean + share * residual, total + w[row]
            row += 1
        variance = (1 + are_repeats * (n_within - before)) / total
        if n_sets > 1:
            share = (x1 - x0) / (position - x0)
            residual = y1 - y0 - share * (mean - y0)
            of_line = (1 - share) * (1 - share) * variance0 + share * share * variance
            between += residual * residual / (variance1 + of_line)
        x0, y0, variance0, x1, y1, variance1 = x1, y1, variance1, position, mean, variance
        n_sets += 1
    return within, n_within, between, max(n_sets - 2, 0)


@compiled
def _keep_repeats(x: Floats, y: Floats, w: Floats, offsets: Ints, widths: Floats) -> bool:
    """Set the width to -1 where replicates have noise of their own, and say whether any series is left."""
    has_any = False
    for series in range(len(widths)):
        if widths[series] >= 0:
            own = slice(offsets[series], offsets[series + 1])
            within, n_within, between, n_between = _scatter(x[own], y[own], w[own], widths[series], True)
            if within * n_between < REPEATED * between * n_within and n_between + 2 >= MIN_POSITIONS:
                has_any = True
            else:
                widths[series] = -1.0
    return has_any


@compiled
def _first_replicates(x: Floats, w: Floats, offsets: Ints, widths: Floats) -> Ints:
    firsts = np.empty(len(x), np.int64)
    for series in range(len(widths)):
        start, stop = offsets[series], offsets[series + 1]
        width, first = widths[series], start
        for row in range(start, stop):
            first = row if w[first] == 0 or x[row] - x[first] > width else first
            firsts[row] = first
    return firsts


@compiled
def _noise_variance(x: Floats, y: Floats, w: Floats, offsets: Ints, variances: Floats) -> None:
    for series in range(len(variances)):
        start, stop = offsets[series], offsets[series + 1]
        squares, df = 0.0, 0
        for first in range(start, stop, max((stop - start) // 16, 512)):
            last = min(first + 512, stop)
            within, n_within, between, n_between = _scatter(
                x[first:last], y[first:last], w[first:last], 0.0, False
            )
            squares, df = squares + within + between, df + n_within + n_between
        variances[series] = squares / df if df else math.nan


def mean_log_gap(rows: Points, ascending: Floats, extent: Floats, tie: float) -> tuple[Floats, Floats]:
    """Return the mean logarithm of the gaps that exceed `tie`, as shares of the extent, and their number.

    One huge gap would rule the plain mean.
    """
    gaps = np.diff(ascending, prepend=0) / rows.per_row(extent)
    gaps[rows.offsets[:-1]] = 0
    count = rows.total(gaps > tie)
    return rows.total(np.log(np.where(gaps > tie, gaps, 1))) / np.maximum(count, 1), count
