"""Kernel regression on the Earth for many series at the same places, such as the time steps of a map.

Measuring a window's great circles is most of the work. It is done once, and the series are the SIMD lanes.
"""

import math

import numpy as np

from ...batch import Flags, Floats, Points
from ...compiled import compiled, subroutine_sum
from ...threads import parallel_map, spans
from ..shapes import GAUSSIAN
from .direct import Windows
from .fields import POLYNOMIAL_REACH, Fields
from .monomials import Monomials
from .space import EARTH, unit_vectors
from .sphere import weigh_window
from .strips import SEARCH_MARGIN, Strips, cut_strips

MIN_SERIES = 3
MEAN_REACH = 8.5
CELLS_PER_TASK = 1 << 14


def is_repeated(points: Points) -> bool:
    """Say whether there are several series, which all have the same points."""
    if points.n_series < MIN_SERIES or not len(points.x) or (points.sizes != points.sizes[0]).any():
        return False
    x = points.x.reshape(points.n_series, -1)
    return bool((x == x[0]).all())


class TimeSteps:
    """The places at which any series is observed. `bandwidth` is in degrees of arc."""

    def __init__(self, fields: Fields, code: int, bandwidth: Floats) -> None:
        self.fields, self.code, self.bandwidth = fields, code, bandwidth
        seen = np.flatnonzero(fields.w.any(axis=0))
        places = EARTH.fold(Points(fields.batch.x[seen], np.array([0, len(seen)])))
        self.strips = cut_strips(places, [seen.astype(float)], EARTH.period)
        table = self.strips.table
        self.table = np.concatenate([unit_vectors(table[:2].T), [np.arange(len(seen))]])
        # Under a mask that never changes, one series' weights stand for all.
        w = fields.w[:1] if (fields.w == fields.w[0]).all() else fields.w
        self.lanes = np.ascontiguousarray(np.concatenate([w, fields.wy]).T[table[2].astype(np.int64)])

    def estimate(self, points: Points, wanted: Flags | None) -> tuple[Floats, Flags]:
        """Return the value and the influence at each point, and which of them are in doubt."""
        n_series, monomials = points.n_series, self.fields.monomials
        x = EARTH.fold(Points(points.x[: points.offsets[1]], points.offsets[:2])).x
        results, doubtful = np.empty((3, n_series, len(x))), np.zeros((n_series, len(x)), bool)
        queries = (
            np.arange(len(x)) if wanted is None else np.flatnonzero(wanted.reshape(n_series, -1).any(axis=0))
        )
        reach = (
            SEARCH_MARGIN
            if self.code != GAUSSIAN
            else POLYNOMIAL_REACH
            if monomials.n_terms > 1
            else MEAN_REACH
        )
        n_weights = self.lanes.shape[1] - n_series

        def estimate_part(part: slice) -> None:
            own, size = x[queries[part]], part.stop - part.start
            first, scale = np.zeros(size, np.int64), np.tile(self.bandwidth, (size, 1))
            windows = Windows(
                own, first, first - 1, scale, np.full(size, reach), np.zeros(size), own, np.ones_like(own)
            )
            sums, counts = np.zeros((size, len(monomials.parent), self.lanes.shape[1])), np.empty(size)
            _sum_lanes(
                self.strips, self.table, windows, self.code, monomials, self.lanes, n_weights, sums, counts
            )
            by_lane, solved = sums.transpose(1, 2, 0), np.empty((3, n_series, size))
            of_w = np.broadcast_to(by_lane[:, :n_weights], (len(by_lane), n_series, size))
            tail = (counts + 1) * math.exp(-0.5 * reach**2) * (self.code == GAUSSIAN)
            doubtful[:, queries[part]] = self.fields.solve(
                [*of_w, *by_lane[: monomials.n_terms, n_weights:]], tail, slice(None), solved
            )
            results[:, :, queries[part]] = solved

        parallel_map(estimate_part, spans(len(queries), max(CELLS_PER_TASK // n_series, 1)))
        return results.reshape(3, -1), doubtful.ravel()


@compiled
def _sum_lanes(
    strips: Strips,
    table: Floats,
    windows: Windows,
    code: int,
    monomials: Monomials,
    lanes: Floats,
    n_weights: int,
    sums: Floats,
    counts: Floats,
) -> None:
    """Add up each lane times each monomial. Beyond the polynomial's terms, only the weights are needed."""
    capacity, n_terms = table.shape[1] + 3, len(monomials.product)
    found, products = np.zeros((4, capacity)), np.empty((len(monomials.parent), capacity))
    squares = np.empty(capacity)
    for query in range(len(sums)):
        count = weigh_window(strips, table, windows, query, code, n_terms > 1, found, squares, products[0])
        counts[query] = count
        for monomial in range(len(products)):
            own, parent, axis = products[monomial], monomials.parent[monomial], 1 + monomials.axis[monomial]
            for row in range(count if monomial else 0):
                own[row] = products[parent, row] * found[axis, row]
            own[count] = own[count + 1] = own[count + 2] = 0.0
            width = lanes.shape[1] if monomial < n_terms else n_weights
            _add_rows(own, found[3], count, lanes, width, sums[query, monomial])


@subroutine_sum
def _add_rows(factors: Floats, rows: Floats, count: int, lanes: Floats, width: int, sums: Floats) -> None:
    """Four rows at a time, since a store costs more than a product. The factors go on with zeros."""
    for at in range(0, count, 4):
        a, b = np.uint64(rows[at]), np.uint64(rows[at + 1])
        c, d = np.uint64(rows[at + 2]), np.uint64(rows[at + 3])
        of_a, of_b, of_c, of_d = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
        for lane in range(width):
            sums[lane] += (
                of_a * lanes[a, lane] + of_b * lanes[b, lane] + of_c * lanes[c, lane] + of_d * lanes[d, lane]
            )
