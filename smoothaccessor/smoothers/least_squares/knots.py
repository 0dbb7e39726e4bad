"""The knots of a regression spline, and its B-splines and end conditions."""

from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points, offsets_of
from .banded import Equations
from .bsplines import BSplines
from .design import ROUNDING, columns_of, ends_of, positions_within

BINDING = 1e24
"""The weight that makes an equation hold to rounding, beside data of total weight 1."""


def quantile_knots(batch: Batch, counts: Ints) -> Points:
    """Put so many knots at evenly spaced quantiles of each series' x, as R's `bs` and `ns` do."""
    position = positions_within(counts) + 1
    # Whole numbers, so that a knot that should fall on an observation does.
    parts = (counts + 1).repeat(counts)
    rank, remainder = np.divmod(position * (batch.sizes - 1).repeat(counts), parts)
    row = batch.offsets[:-1].repeat(counts) + rank
    below, above = batch.x[row], batch.x[row + (remainder > 0)]
    return Points(below + (above - below) * (remainder / parts), offsets_of(counts))


@dataclass(frozen=True, eq=False)
class KnottedSplines(BSplines):
    breaks: Points
    """The knots in use, each once."""
    known_from: Floats | None = None
    known_until: Floats | None = None
    """The nearest given knots that lie outside each series' data. Past them the curve could do anything."""

    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        values, first = super().at(points, series, derivative)
        if self.known_from is not None and self.known_until is not None:
            start, stop = points.per_row(self.known_from[series]), points.per_row(self.known_until[series])
            values[:, (points.x < start) | (points.x > stop)] = np.nan
        return values, first

    def straight_ends(self) -> Equations:
        """Ask that a cubic spline's second derivative vanish at both ends."""
        knots, start, stop = self.knots.x, self.knots.offsets[:-1], self.knots.offsets[1:]
        # The end's second coefficient must lie on the line through its neighbours.
        left = (knots[start + 4] - self.low) / (knots[start + 5] - self.low)
        right = (self.high - knots[stop - 5]) / (self.high - knots[stop - 6])
        ones = np.ones(len(start))
        entries = np.column_stack([ones, -1 - left, left, right, -1 - right, ones]).reshape(-1, 3)
        first = np.column_stack([self.columns[:-1], self.columns[1:] - 3]).ravel()
        return Equations(entries, first, np.full(len(first), BINDING), np.zeros(len(first)))


def splines_on(
    batch: Batch, knots: Points, same_design: Flags, degree: int, multiplicity: int, natural: bool
) -> KnottedSplines:
    """Make the B-splines of each series from those of its ascending knots that divide its data."""
    low, high = ends_of(batch)
    tolerance, jumps = knots.per_row(ROUNDING * np.maximum(-low, high)), multiplicity > degree
    past_low, short_of_high = knots.x - knots.per_row(low), knots.per_row(high) - knots.x
    # Cells are closed on the left, so a jump at the last x gives that x a cell of its own.
    divides = (past_low > tolerance) & (short_of_high >= -tolerance if jumps else short_of_high > tolerance)
    is_repeat = np.zeros(len(knots.x), bool)
    is_repeat[1:] = abs(knots.x[1:] - knots.x[:-1]) <= tolerance[1:]
    is_repeat[knots.offsets[:-1][knots.sizes > 0]] = False
    used = np.flatnonzero(divides & ~is_repeat)
    breaks = Points(knots.x[used], used.searchsorted(knots.offsets))

    sizes = degree + 1 + multiplicity * breaks.sizes
    columns = columns_of(sizes, degree + 1, "Give fewer knots, or a lower df.")
    # Where pieces may jump the last knot is arbitrary, but must leave the last cell some width.
    end = high + _last_width(breaks, low, high) if jumps else high
    sequence = _clamped(breaks, low, end, degree, multiplicity)
    origin = np.zeros(batch.n_series)
    return KnottedSplines(
        columns, degree + 1, same_design, degree, sequence, origin, low, high, natural, breaks
    )


def known_range(design: KnottedSplines, knots: Floats, jumps: bool) -> tuple[Floats, Floats]:
    """Return how far each series' end pieces extend before a knot outside its data cuts them off."""
    fenced = np.concatenate([[-np.inf], knots, [np.inf]])
    tolerance = ROUNDING * np.maximum(-design.low, design.high)
    start = fenced[knots.searchsorted(design.low + (tolerance if jumps else -tolerance))]
    stop = fenced[knots.searchsorted(design.high + tolerance, "right") + 1]
    return start - tolerance, np.nextafter(stop - tolerance, -np.inf) if jumps else stop + tolerance


def _last_width(breaks: Points, low: Floats, high: Floats) -> Floats:
    last_break = low.copy()
    last_break[breaks.sizes > 0] = breaks.x[breaks.offsets[1:][breaks.sizes > 0] - 1]
    has_room = high - last_break > ROUNDING * np.maximum(-low, high)
    return np.where(has_room, 0, np.where(high > low, high - low, abs(high) + 1))


def _clamped(breaks: Points, low: Floats, high: Floats, degree: int, multiplicity: int) -> Points:
    """Repeat each end `degree + 1` times, and each break between them `multiplicity` times."""
    offsets = breaks.offsets + 2 * np.arange(breaks.n_series + 1)
    values, repeats = np.empty(offsets[-1]), np.full(offsets[-1], degree + 1)
    inner = np.arange(len(breaks.x)) + breaks.per_row(2 * np.arange(breaks.n_series) + 1)
    values[offsets[:-1]], values[inner], values[offsets[1:] - 1] = low, breaks.x, high
    repeats[inner] = multiplicity
    return Points(values.repeat(repeats), offsets_of(multiplicity * breaks.sizes + 2 * (degree + 1)))
