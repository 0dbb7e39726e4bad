"""The size of the noise along x, for robust passes, bands and scores.

It starts from a running median of the absolute residuals, which up to ten outliers among 21 rows cannot move.
Robust passes take that as it is, but only where it is clearly above the series' own median. Bands need a
steadier figure: they average the residuals, with their outliers pulled in to that median's limit, over a
window that is chosen by leaving blocks of rows out. Where no window clearly beats the whole series, the scale
is a single one.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..smoothers.batch import Batch, Flags, Floats, Ints, Points, offsets_of
from ..smoothers.compiled import compiled, subroutine
from ..smoothers.order_statistics import quantile_of, running_median
from ..smoothers.records import Record

WINDOW = 21
REJECTION = 6.0
"""In median absolute residuals: about four standard deviations."""
BLOCK_ROWS, MAX_BLOCKS = 8, 2048
MIN_GAIN, FULL_GAIN = 10.0, 16.0
"""In -2 log-likelihood. Between these a window's scale takes over from the single one."""


def local_median(
    rows: Batch, sizes: Floats, has_say: Flags | None = None, ceiling: Floats | None = None
) -> Floats:
    """Return the median absolute residual around each observation, or the series' own if that is more."""
    overall = rows.per_row(quantile_of(rows, sizes, 0.5))
    if not rows.lies_on_a_line:
        return overall
    local = running_median(rows, sizes if has_say is None else np.where(has_say, sizes, overall), WINDOW)
    _blend(overall, local if ceiling is None else np.minimum(local, ceiling))
    return overall


@dataclass(frozen=True, eq=False)
class LocalScale(Record):
    """The noise's variance as a multiple of its mean, at some knots. A series without knots has one scale."""

    knots: Points
    of_noise: Floats
    of_curve: Floats
    """The same, averaged over the rows that a value of the curve rests on."""

    @classmethod
    def of(cls, residuals: Batch, phi: Floats, df: Floats, level: Floats) -> "LocalScale":
        """Measure the y of a batch. Correlated noise needs longer blocks, or its slow swings would count.

        `level` is the mean that the multiples are to have, in a series whose scale varies.
        """
        rows = residuals.where(residuals.w > 0)
        sizes, phi = np.nan_to_num(np.abs(rows.y) * np.sqrt(rows.w)), np.clip(np.nan_to_num(phi), 0, 0.999)
        block_rows = np.maximum(
            BLOCK_ROWS * np.maximum((1 + phi**2) / (1 - phi**2) / 2, 1), rows.sizes / MAX_BLOCKS
        )
        # The mean is far quicker than the running median, and enough to pick out the series that may vary.
        capped = np.minimum(sizes, rows.per_row(8 * rows.total(sizes) / np.maximum(rows.sizes, 1)))
        may_vary = _scales(rows.x, capped, rows.offsets, block_rows, df)[1] > 0
        rows, sizes = rows.of_series(may_vary), sizes[rows.per_row(may_vary)]
        if len(sizes):
            sizes = np.minimum(
                sizes, REJECTION * np.maximum(local_median(rows, sizes), 0.5 * mean_size(rows, sizes))
            )
        (x, of_noise, of_curve), counts = _scales(
            rows.x, sizes, rows.offsets, block_rows[may_vary], df[may_vary]
        )
        all_counts = np.zeros(len(may_vary), np.int64)
        all_counts[may_vary], kept = counts, slice(counts.sum())
        variances = (_rounded(each[kept] * level.repeat(all_counts)) for each in (of_noise, of_curve))
        return cls(Points(x[kept].copy(), offsets_of(all_counts)), *variances)

    @classmethod
    def uniform(cls, n_series: int) -> "LocalScale":
        return cls(Points(np.empty(0), np.zeros(n_series + 1, np.int64)), np.empty(0), np.empty(0))

    def at(self, points: Points, values: Floats) -> Floats | float:
        """Interpolate `of_noise` or `of_curve`. Beyond the knots it stays as it is at the nearest."""
        if not len(values):
            return 1.0
        return _interpolate(self.knots.x, self.knots.offsets, values, points.x, points.offsets)


def _rounded(variances: Floats) -> Floats:
    """Keep eight bits, which is far finer than their sampling error, so that a saved model can pack them."""
    mantissas, exponents = np.frexp(variances)
    return np.ldexp(np.rint(256 * mantissas) / 256, exponents)


def mean_size(rows: Batch, sizes: Floats) -> Floats:
    """Return each row's series' mean size, which stands in for a median that is zero."""
    return rows.per_row(rows.total(sizes) / rows.sizes)


@compiled
def _blend(overall: Floats, local: Floats) -> None:
    """Move from the overall scale to the local one as that goes from 1.5 to 2 times as large."""
    for row in range(len(local)):
        overall[row] = max(overall[row], min(local[row], 2 * local[row] - 2 * overall[row]))


@compiled
def _scales(x: Floats, sizes: Floats, offsets: Ints, block_rows: Floats, df: Floats) -> tuple[Floats, Ints]:
    """Return the knots and both variances of the series whose scale varies, and each series' count."""
    knots, counts = np.empty((3, len(x) // BLOCK_ROWS + 1)), np.zeros(len(df), np.int64)
    blocks, used = np.empty((6, min(MAX_BLOCKS, len(x) // BLOCK_ROWS) + 1)), 0
    centres, means, weights, smoothed = blocks[0], blocks[1], blocks[2], blocks[3]
    for series in range(len(df)):
        row, stop, count = offsets[series], offsets[series + 1], 0
        n, size = stop - row, math.ceil(block_rows[series])
        while row + size <= stop:
            first, total = row, 0.0
            # A block never ends among tied rows, or it would depend on their order.
            while row < stop and (row < first + size or x[row] == x[row - 1] or first + 2 * size > stop):
                total, row = total + sizes[row], row + 1
            centres[count], means[count], weights[count] = (
                x[(first + row) // 2],
                total / (row - first),
                row - first,
            )
            count += 1
        width, gain = _best_width(blocks, count)
        if gain > MIN_GAIN:
            _average(blocks, count, width, 1.0)
            power, mean_square = 2 * min((gain - MIN_GAIN) / (FULL_GAIN - MIN_GAIN), 1.0), 0.0
            for block in range(count):
                means[block] = smoothed[block] ** power
                mean_square += means[block] * weights[block] / n
            _average(blocks, count, count / max(df[series], 1.0) / 4, 1.0)
            stride = max(int(width / 2), 1)
            for index in range(0, count + stride - 1, stride):
                block = min(index, count - 1)
                knots[0, used] = centres[block]
                knots[1, used], knots[2, used] = means[block] / mean_square, smoothed[block] / mean_square
                used, counts[series] = used + 1, counts[series] + 1
    return knots, counts


@subroutine
def _best_width(blocks: Floats, count: int) -> tuple[float, float]:
    """Return the width that predicts each block best from the others, and its gain over one scale.

    A block's mean is taken as a gamma variable, whose dispersion comes from the best fit.
    """
    means, smoothed = blocks[1], blocks[3]
    floor = 0.0
    for block in range(count):
        floor += 1e-3 * means[block] / count
    if count < 6 or not floor > 0:
        return 0.0, 0.0
    width, best, lowest, overall = math.inf, 0.0, math.inf, 0.0
    while width == math.inf or width <= count / 4:
        _average(blocks, count, width, 0.0)
        deviance, product = 0.0, 1.0
        for block in range(count):
            ratio = (means[block] + floor) / (smoothed[block] + floor)
            deviance, product = deviance + ratio - 1, product * ratio
            if block % 32 == 31 or block == count - 1:
                deviance, product = deviance - math.log(product), 1.0
        if width == math.inf:
            overall, width = deviance, 0.5
        elif deviance < lowest:
            best, lowest = width, deviance
        width *= 2
    return best, count * math.log(overall / lowest) if overall > 1e-9 * count else 0.0


@subroutine
def _average(blocks: Floats, count: int, width: float, own_share: float) -> None:
    """Average the blocks' means under weights that fall exponentially on both sides."""
    means, weights, smoothed, behind, behind_weight = blocks[1], blocks[2], blocks[3], blocks[4], blocks[5]
    decay, total, weight = math.exp(-1 / width), 0.0, 0.0
    for block in range(count):
        behind[block], behind_weight[block] = total, weight
        total, weight = decay * (total + weights[block] * means[block]), decay * (weight + weights[block])
    total = weight = 0.0
    for block in range(count - 1, -1, -1):
        own = own_share * weights[block]
        smoothed[block] = (behind[block] + total + own * means[block]) / (behind_weight[block] + weight + own)
        total, weight = decay * (total + weights[block] * means[block]), decay * (weight + weights[block])


@compiled
def _interpolate(knots: Floats, knot_offsets: Ints, values: Floats, x: Floats, offsets: Ints) -> Floats:
    results = np.ones(len(x))
    for series in range(len(offsets) - 1):
        left, last = knot_offsets[series], knot_offsets[series + 1] - 1
        for point in range(offsets[series], offsets[series + 1] if left < last else 0):
            while left + 1 < last and knots[left + 1] <= x[point]:
                left += 1
            share = min(max((x[point] - knots[left]) / (knots[left + 1] - knots[left]), 0.0), 1.0)
            results[point] = values[left] + share * (values[left + 1] - values[left])
    return results
