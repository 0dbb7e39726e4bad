"""Find the waves that are too quick for a term's spline, and so leave no trace in its coefficients.

The weighted residuals are added up in narrow bins along each predictor. Under noise the product of two
neighbouring bins has the mean 0, even if rows are repeated or a few are wild. Under a wave it is positive.

Along time, that is also true of AR(1) noise. But noise is about as large everywhere, so correlated residuals
whose squares lie mostly in a few rows are a peak that is too narrow for the spline.
"""

from collections.abc import Sequence

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, offsets_of
from ..order_statistics import quantile_of
from .formula import Formula
from .outline import Outline
from .regression import Curve, Regression

MAX_ROWS = 1 << 14
"""Of each series. More would show only waves that are too slight to count."""
MAX_BINS = 4096
MIN_Z = 4.5
MIN_SHARE = 0.01
"""Of the variance of y."""
MIN_PHI = 0.5
MIN_EVENNESS, SUSPECT_EVENNESS = 0.35, 0.55
"""The squared mean size of the residuals, over their mean square. That of normal noise is 0.64."""
MAX_PEAK_SEGMENTS = 160
"""Bursts that so many still miss are taken for noise after all."""


def missed_waves(
    formula: Formula, regression: Regression, batch: Batch, outlines: Sequence[Outline], segments: Ints
) -> Flags:
    """Flag them by (series, term)."""
    flags = np.zeros(segments.shape, bool)
    searched = [index for index in range(len(outlines)) if formula.is_smooth(index) and index != formula.time]
    searched = searched if batch.sizes.max() >= 2 * MIN_Z**2 else []
    time, may_miss_peak = formula.time, regression.solution.phi > MIN_PHI
    if time is not None:
        most = np.minimum(outlines[time].counts / 2, MAX_PEAK_SEGMENTS)
        may_miss_peak &= formula.is_smooth(time) & (segments[:, time] < most)
    if not searched and not may_miss_peak.any():
        return flags
    rows = _sample(batch)
    x, residuals = rows.x.reshape(len(rows.x), -1), rows.y - Curve(regression).values(rows, 0)
    rows = rows.reweighted(rows.w / rows.per_row(np.maximum(rows.total(rows.w), 1e-300)))
    sd = np.sqrt(rows.total(rows.w * (rows.y - rows.per_row(regression.centres)) ** 2))
    residuals /= rows.per_row(np.where(sd > 0, sd, np.inf))
    if may_miss_peak.any():
        flags[:, time] = may_miss_peak & _are_concentrated(rows, residuals)
    for index in searched:
        outline = outlines[index]
        low, high = outline.quantiles(np.array([0.01, 0.99])).T
        with np.errstate(all="ignore"):
            places = (x[:, index] - rows.per_row(low)) / rows.per_row(high - low)
        counts = np.clip(0.9 * np.minimum(outline.counts, rows.sizes), 1, MAX_BINS).astype(np.int64)
        has_room = outline.counts > 2 * segments[:, index]
        flags[:, index] = has_room & _neighbours_agree(rows, places, counts, residuals)
    return flags


def _sample(batch: Batch) -> Batch:
    if batch.sizes.max() <= MAX_ROWS:
        return batch
    sizes = np.minimum(batch.sizes, MAX_ROWS)
    offsets = offsets_of(sizes)
    ranks = np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)
    return batch.take(
        batch.offsets[:-1].repeat(sizes) + ranks * batch.sizes.repeat(sizes) // sizes.repeat(sizes), offsets
    )


def _are_concentrated(rows: Batch, residuals: Floats) -> Flags:
    """The residuals are in standard deviations of y, and each series' weights add up to 1."""

    def are_uneven(rows: Batch, residuals: Floats, limit: float) -> Flags:
        weighted = rows.w * (sizes := np.abs(residuals))
        mean_square = rows.total(weighted * sizes)
        return (rows.total(weighted) ** 2 < limit * mean_square) & (mean_square > MIN_SHARE)

    # A peak lifts the mean, so the median is the better centre. It is slow, and most series need none.
    if (flags := are_uneven(rows, residuals, SUSPECT_EVENNESS)).any():
        rows, residuals = rows.of_series(flags), residuals[rows.per_row(flags)]
        centres = rows.per_row(quantile_of(rows, residuals, 0.5))
        flags[flags] = are_uneven(rows, residuals - centres, MIN_EVENNESS)
    return flags


def _neighbours_agree(rows: Batch, places: Floats, counts: Ints, residuals: Floats) -> Flags:
    """Say where the covariance of neighbouring bins is clearly positive, and large enough to count.

    The residuals are in standard deviations of y. `places` from 0 to 1 are cut into `counts` bins, and an
    empty bin parts each series from the next.
    """
    offsets, is_inside = offsets_of(counts + 1), (places >= 0) & (places < 1)
    bins = rows.per_row(offsets[:-1]) + (np.where(is_inside, places, 0) * rows.per_row(counts)).astype(
        np.int64
    )
    w = rows.w * is_inside
    totals, sizes = (np.bincount(bins, each, offsets[-1] + 1) for each in (w * residuals, w))
    products = totals[1:] * totals[:-1]
    total, squares, pairs = (
        np.add.reduceat(each, offsets[:-1]) for each in (products, products**2, sizes[1:] * sizes[:-1])
    )
    return (total > MIN_Z * np.sqrt(squares)) & (total > MIN_SHARE * pairs)
