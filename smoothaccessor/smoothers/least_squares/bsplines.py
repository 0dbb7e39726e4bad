"""B-splines on any knots, by the recurrence of Cox (1972) and de Boor (1972)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled
from .design import MAX_RUN, ROUNDING, Design


@dataclass(frozen=True, eq=False)
class BSplines(Design):
    """Cells are closed on the left. Beyond `low` and `high` the end pieces go on, or their tangents."""

    degree: int
    knots: Points
    """Each series' full knot sequence, as distances from its `origin`."""
    origin: Floats
    low: Floats
    high: Floats
    is_straight_outside: bool

    sums_to_one: ClassVar[bool] = True

    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        values, first, overshoots = self._polynomials(points, series, derivative)
        if overshoots and self.is_straight_outside:
            self._straighten(points, series, derivative, values)
        return values, first

    def _polynomials(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints, bool]:
        values, first = np.empty((self.degree + 1, len(points.x))), np.empty(len(points.x), np.int64)
        layout = (self.knots.x, self.knots.offsets, self.origin, self.low, self.high)
        overshoots = _evaluate(points.x, points.offsets, series, *layout, derivative, values, first)
        return values, first, overshoots

    def _straighten(self, points: Points, series: Ints, derivative: int, values: Floats) -> None:
        low, high = self.low[series], self.high[series]
        edge = points.x.clip(points.per_row(low), points.per_row(high))
        outside = np.flatnonzero(abs(points.x - edge) > points.per_row(ROUNDING * np.maximum(-low, high)))
        ends = Points(edge[outside], outside.searchsorted(points.offsets))
        slopes = self._polynomials(ends, series, 1)[0]
        if derivative == 0:
            values[:, outside] = self._polynomials(ends, series, 0)[0] + (points.x[outside] - ends.x) * slopes
        else:
            values[:, outside] = slopes if derivative == 1 else 0


@dataclass(frozen=True, eq=False)
class PeriodicBSplines(BSplines):
    """B-splines on even knots, of which those that leave at one end come back in at the other."""

    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        values, first, _ = self._polynomials(points, series, derivative)
        return wrap_around(values, first, points.per_row(self.sizes[series]))


def wrap_around(values: Floats, first: Ints, n_functions: Ints) -> tuple[Floats, Ints]:
    """Take runs of consecutive functions round a ring, and keep them within a band.

    The ring is flattened: its functions are numbered in the order 0, last, 1, last but one, and so on. That
    doubles the band, and leaves no corner entries.
    """
    wrapped, new_first = np.zeros((2 * len(values) - 1, len(first))), np.empty(len(first), np.int64)
    _wrap(frozen(values), frozen(first), n_functions, wrapped, new_first)
    return wrapped, new_first


@compiled
def _evaluate(
    x: Floats,
    offsets: Ints,
    numbers: Ints,
    all_knots: Floats,
    knot_offsets: Ints,
    origins: Floats,
    low: Floats,
    high: Floats,
    derivative: int,
    values: Floats,
    first: Ints,
) -> bool:
    """Fill in the values cell by cell, and say whether any point lies beyond its series' ends."""
    degree, overshoots, carry = len(values) - 1, False, np.zeros(MAX_RUN)
    for index, series in enumerate(numbers):
        knots, origin = all_knots[knot_offsets[series] : knot_offsets[series + 1]], origins[series]
        row, end = offsets[index], offsets[index + 1]
        overshoots |= row < end and (x[row] < low[series] or x[end - 1] > high[series])
        tolerance, last_cell = ROUNDING * max(-low[series], high[series]), len(knots) - degree - 2
        cell = degree
        while row < end:
            while cell < last_cell and x[row] - origin >= knots[cell + 1] - tolerance:
                cell += 1
            edge = knots[cell + 1] - tolerance if cell < last_cell else np.inf
            start, limit = row, min(end, row + MAX_RUN)
            row += 1
            while row < limit and x[np.uint64(row)] - origin < edge:
                row += 1
            offset, run = np.uint64(start), range(np.uint64(row - start))
            for point in run:
                first[offset + point], values[0, offset + point] = cell - degree, derivative <= degree
            # Each function carries a part over to the next, since a loop over two rows would not run in SIMD.
            for level in range(1, degree + 1):
                for place in range(level):
                    left, right = knots[cell - level + 1 + place], knots[cell + 1 + place]
                    per_length = 1 / (right - left)
                    if level > degree - derivative:
                        for point in run:
                            slope = values[place, offset + point] * per_length * level
                            values[place, offset + point] = carry[point] - slope
                            carry[point] = slope
                    else:
                        for point in run:
                            share = values[place, offset + point] * per_length
                            position = x[offset + point] - origin
                            values[place, offset + point] = carry[point] + share * (right - position)
                            carry[point] = share * (position - left)
                for point in run:
                    values[level, offset + point], carry[point] = carry[point], 0.0
    return overshoots


@compiled
def _wrap(values: Floats, first: Ints, n_functions: Ints, wrapped: Floats, new_first: Ints) -> None:
    numbers = np.empty(len(values), np.int64)
    for point in range(len(first)):
        size, lowest = n_functions[point], max(n_functions[point] - len(wrapped), 0)
        for place in range(len(values)):
            on_ring = first[point] + place
            while on_ring >= size:
                on_ring -= size
            numbers[place] = min(2 * on_ring, 2 * (size - on_ring) - 1)
            lowest = min(lowest, numbers[place])
        new_first[point] = lowest
        for place in range(len(values)):
            wrapped[numbers[place] - lowest, point] += values[place, point]
