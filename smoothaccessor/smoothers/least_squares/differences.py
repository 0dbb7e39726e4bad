"""The basis and the penalty of a P-spline: B-splines on even knots, and differences of their coefficients."""

import math

import numpy as np

from ..batch import Batch, Floats, Ints, Points, offsets_of
from ..repeats import repeats
from .banded import Equations
from .bsplines import BSplines, PeriodicBSplines, wrap_around
from .design import Design, columns_of, ends_of, positions_within


def even_splines(batch: Batch, segments: Ints, degree: int, period: float | None) -> BSplines:
    """Cut each series' range, or the period, into equal segments. The knots go on evenly beyond it."""
    if period is None:
        kind, sizes, width = BSplines, segments + degree, degree + 1
        low, high = ends_of(batch)
    else:
        kind, sizes, width = PeriodicBSplines, segments, 2 * degree + 1
        low, high = np.zeros(batch.n_series), np.full(batch.n_series, period)
    columns, counts = columns_of(sizes, width, "Give fewer segments."), segments + 2 * degree + 1
    shares = (positions_within(counts) - degree) / segments.repeat(counts)
    extents = np.where(high > low, high - low, abs(high) + 1)
    knots = Points(shares * extents.repeat(counts), offsets_of(counts))
    same_design = repeats(batch.offsets, batch.x, batch.w, among=segments == np.roll(segments, 1))
    return kind(columns, width, same_design, degree, knots, low, low, high, True)


def stencil(order: int) -> Floats:
    """Return the multiples of consecutive coefficients that make their difference of this order."""
    return np.array([(-1.0) ** (order - place) * math.comb(order, place) for place in range(order + 1)])


def zero_differences(design: Design, order: int, weight: Floats) -> Equations:
    """Ask each difference to be zero, with a weight for each series."""
    is_periodic = isinstance(design, PeriodicBSplines)
    counts = design.sizes if is_periodic else design.sizes - order
    first = positions_within(counts)
    entries = np.tile(stencil(order), (len(first), 1))
    if is_periodic:
        wrapped, first = wrap_around(entries.T, first, counts.repeat(counts))
        entries = wrapped.T
    first += design.columns[:-1].repeat(counts)
    return Equations(entries, first, weight.repeat(counts), np.zeros(len(first)))
