"""The values of the kept terms at any points, and their weighted sums."""

import math

import numpy as np

from ..batch import Floats, Ints
from ..compiled import compiled, subroutine
from .state import HINGE, SUBSET, Terms

BLOCK = 256
"""Points that are worked on together, so that their terms stay in the cache."""


@compiled
def combine(
    terms: Terms, kept: Ints, sizes: Ints, factors: Floats, x: Floats, offsets: Ints, derivative: int,
    squared: bool, totals: Floats,
) -> None:  # fmt: skip
    """Add to `totals` the kept terms times each column of a series' `factors`, or the squares of those."""
    design, mixed = np.empty((kept.shape[1], BLOCK)), np.empty(BLOCK)
    for series in range(len(offsets) - 1):
        for start in range(offsets[series], offsets[series + 1], BLOCK):
            count = min(BLOCK, offsets[series + 1] - start)
            points, block_totals = x[start : start + count], totals[start : start + count]
            for place in range(sizes[series]):
                _term_values(terms, series, kept[series, place], points, derivative, design[place])
            for column in range(factors.shape[2]):
                for point in range(count):
                    mixed[point] = 0.0
                for place in range(sizes[series]):
                    factor = factors[series, place, column]
                    for point in range(count):
                        mixed[point] += factor * design[place, point]
                for point in range(count):
                    block_totals[point] += mixed[point] * mixed[point] if squared else mixed[point]


@subroutine
def _term_values(terms: Terms, series: int, term: int, x: Floats, derivative: int, values: Floats) -> None:
    """Work out one term. A derivative, which needs a single predictor, is taken from the right."""
    start = 1.0 if derivative == 0 or (derivative == 1 and term) else 0.0
    for point in range(len(x)):
        values[point] = start
    while term:
        predictor, shape = np.uint64(terms.predictor[series, term]), terms.shape[series, term]
        knot, slope = terms.knot[series, term], terms.slope[series, term]
        if shape == SUBSET:
            for point in range(len(x)):
                values[point] *= terms.members[term, int(x[point, predictor])]
        elif derivative:
            for point in range(len(x)):
                is_active = shape != HINGE or (x[point, predictor] >= knot) == (slope > 0)
                values[point] *= slope if is_active else 0.0
        else:
            floor = 0.0 if shape == HINGE else -math.inf
            for point in range(len(x)):
                rise = (x[point, predictor] - knot) * slope
                values[point] *= rise if rise > floor else floor
        term = terms.parent[series, term]
