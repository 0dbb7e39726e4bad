"""Gaussian sums at a batch's own rows in single precision, for the search among bandwidths.

A criterion need only be right to about 1e-6 to place its minimum within 1%. That allows twice as many SIMD
lanes, a shorter window and a far cheaper exponential. The final fit does not use these sums.
"""

import numpy as np
from numpy.typing import NDArray

from ...batch import Floats, Ints, frozen
from ...compiled import compiled, formula, subroutine_sum
from ...threads import parallel_map, spans
from .cloud import NO_NOISE, Cloud, W, Y
from .monomials import solve
from .regression import LARGE_SERIES, Regression

Singles = NDArray[np.float32]

REACH = 5.5
"""In bandwidths. The kernel is 3e-7 there."""
MAX_BANDWIDTHS = 2e4
"""Farther than this from the median, a row's position would be rounded too coarsely."""
NANOSECONDS_PER_PAIR = 0.6
MAX_PAIRS = 1e10
"""More are left to `Regression`, which refuses hours of work."""
PAIRS_PER_TASK = 1 << 22
# Of the sums in three predictors, those that do not involve the third.
_OF_TWO = [0, 1, 2, 4, 5, 7, 10, 11, 12]


class SingleSums:
    """The rows of a cloud in two or three predictors, sorted along each of them."""

    def __init__(self, cloud: Cloud) -> None:
        batch = cloud.batch
        self.series = series = batch.per_row(np.arange(batch.n_series))
        self.cloud, self.orders = cloud, np.array([np.lexsort((values, series)) for values in batch.x.T])
        middle = self.orders[:, batch.offsets[:-1] + batch.sizes // 2].T
        x = batch.x - batch.per_row(np.take_along_axis(batch.x, middle, axis=0))
        self.columns = np.array([*x.T, cloud.quantities[W], cloud.quantities[W] * cloud.quantities[Y]])
        self.farthest = np.maximum.reduceat(np.abs(x), batch.offsets[:-1])

    def smooth(self, regression: Regression) -> tuple[Floats, Floats] | None:
        """Return each row's fitted value and leverage, or None if the regression is better done in full."""
        batch = self.cloud.batch
        if not self._suits(regression):
            return None
        values, leverages, min_share = self.solve(regression, np.arange(len(batch.x)))
        # Leaving a row out divides by one minus its leverage, unless that is so small that it is fitted anew.
        is_doubtful = ~(leverages < 0.99) | (min_share < 1e-3)
        if len(rows := np.flatnonzero(is_doubtful & ~(np.abs(leverages - 1) < 2e-5))):
            exact = regression.estimate(batch.subset(rows))
            values[rows], leverages[rows] = exact.value, exact.influence * batch.w[rows]
        return values, leverages

    def solve(self, regression: Regression, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the fitted value, the leverage and `Solution.min_share` at some rows."""
        cloud, series, sums = self.cloud, self.series[rows], self._sums(regression.scale, rows)
        solution = solve(
            regression.monomials, sums if regression.degree else sums[[0, -len(self.orders) - 1]]
        )
        return (
            solution.value + cloud.centre[series],
            solution.influence * cloud.quantities[W][rows],
            solution.min_share,
        )

    def _suits(self, regression: Regression) -> bool:
        sizes = self.cloud.batch.sizes
        pairs = sizes * self._window_rows(regression.scale)
        if pairs.max() > MAX_PAIRS or (self.farthest > MAX_BANDWIDTHS * regression.scale).any():
            return False
        if sizes[largest := int(pairs.argmax())] < LARGE_SERIES:
            return True
        separable = regression.separable(largest)
        on_lattice = separable.nanoseconds(separable.sources, sizes[largest], NO_NOISE)
        return NANOSECONDS_PER_PAIR * pairs[largest] < on_lattice

    def _window_rows(self, bandwidth: Floats) -> Floats:
        in_bandwidths = (self.cloud.extent / bandwidth).max(axis=1)
        return self.cloud.batch.sizes * 2 * REACH / np.maximum(in_bandwidths, 2 * REACH)

    def _sums(self, bandwidth: Floats, rows: Ints) -> Floats:
        """Return the sums of a local plane at some rows."""
        batch, has_third = self.cloud.batch, len(self.orders) == 3
        # Each series is taken in the order of the predictor along which its windows hold the min_rows rows.
        along, slots = (self.cloud.extent / bandwidth).argmax(axis=1), np.full(len(batch.x), -1)
        slots[rows] = np.arange(len(rows))
        order, table = np.empty(len(slots), np.int64), np.zeros((5, len(slots)), np.float32)
        _arrange(self.columns, self.orders, batch.offsets, along, frozen(bandwidth), order, table)
        sums, slots = np.empty((14, len(rows))), slots[order]
        pairs_per_row = self._window_rows(bandwidth).max() * len(rows) / len(slots)
        parallel_map(
            lambda part: _sum_windows(
                table, batch.offsets, along, slots, part.start, part.stop, has_third, sums
            ),
            spans(len(slots), int(PAIRS_PER_TASK / pairs_per_row) + 1),
        )
        return sums if has_third else sums[_OF_TWO]


@compiled
def _arrange(
    columns: Floats, orders: Ints, offsets: Ints, along: Ints, bandwidth: Floats, order: Ints, table: Singles
) -> None:
    """Sort the rows into a table of three predictors, in bandwidths, and of w and w y."""
    for series in range(len(along)):
        for row in range(offsets[series], offsets[series + 1]):
            order[row] = source = orders[along[series], row]
            for axis in range(len(orders)):
                table[axis, row] = columns[axis, source] / bandwidth[series, axis]
            table[3, row], table[4, row] = columns[-2, source], columns[-1, source]


@formula
def _gaussian(square: np.float32) -> np.float32:
    """Return exp(-square / 2) to 1e-6, as the sixteenth power of a short series; 0 beyond the reach."""
    t = min(square, np.float32(REACH**2)) * np.float32(-1 / 32)
    root = np.float32(1 / 24) + t * np.float32(1 / 120)
    root = np.float32(1) + t * (np.float32(1) + t * (np.float32(1 / 2) + t * (np.float32(1 / 6) + t * root)))
    root *= root
    root *= root
    root *= root
    return root * root if square < np.float32(REACH**2) else np.float32(0)


@compiled
def _sum_windows(
    table: Singles,
    offsets: Ints,
    along: Ints,
    slots: Ints,
    first: int,
    last: int,
    has_third: bool,
    sums: Floats,
) -> None:
    series = start = stop = 0
    for row in range(first, last):
        while row >= offsets[series + 1]:
            series += 1
        axis, start, stop = along[series], max(start, offsets[series]), max(stop, row)
        while table[axis, start] < table[axis, row] - REACH:
            start += 1
        while stop < offsets[series + 1] and table[axis, stop] <= table[axis, row] + REACH:
            stop += 1
        if slots[row] >= 0:
            _sum_window(table, row, start, stop, has_third, sums[:, slots[row]])


@subroutine_sum
def _sum_window(table: Singles, row: int, start: int, stop: int, has_third: bool, sums: Floats) -> None:
    """Add up w times 1, a, b, c, aa, ab, ac, bb, bc and cc, and w y times 1, a, b and c."""
    s = sa = sb = sc = saa = sab = sac = sbb = sbc = scc = t = ta = tb = tc = np.float32(0)
    own_a, own_b, own_c = table[0, row], table[1, row], table[2, row]
    if has_third:
        for other in range(np.uint64(start), np.uint64(stop)):
            a, b, c = table[0, other] - own_a, table[1, other] - own_b, table[2, other] - own_c
            kernel = _gaussian(a * a + b * b + c * c)
            w, wy = kernel * table[3, other], kernel * table[4, other]
            wa, wb, wc = w * a, w * b, w * c
            s, sa, sb, sc = s + w, sa + wa, sb + wb, sc + wc
            saa, sab, sac = saa + wa * a, sab + wa * b, sac + wa * c
            sbb, sbc, scc = sbb + wb * b, sbc + wb * c, scc + wc * c
            t, ta, tb, tc = t + wy, ta + wy * a, tb + wy * b, tc + wy * c
    else:
        for other in range(np.uint64(start), np.uint64(stop)):
            a, b = table[0, other] - own_a, table[1, other] - own_b
            kernel = _gaussian(a * a + b * b)
            w, wy = kernel * table[3, other], kernel * table[4, other]
            wa, wb = w * a, w * b
            s, sa, sb, saa, sab, sbb = s + w, sa + wa, sb + wb, saa + wa * a, sab + wa * b, sbb + wb * b
            t, ta, tb = t + wy, ta + wy * a, tb + wy * b
    for index, total in enumerate((s, sa, sb, sc, saa, sab, sac, sbb, sbc, scc, t, ta, tb, tc)):
        sums[index] = total
