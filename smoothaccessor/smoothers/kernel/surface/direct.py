"""The sums of each window, added up row by row in SIMD."""

import math
from typing import NamedTuple

import numpy as np

from ...batch import Floats, Ints
from ...compiled import compiled, subroutine, subroutine_sum
from ..shapes import GAUSSIAN, TRICUBE, decay
from .cloud import W, Y
from .kernels import LOESS, edged_weight
from .monomials import Monomials
from .strips import Strips, gather, square_distances

BLOCK = 256


class Windows(NamedTuple):
    """A row for each query."""

    x: Floats
    series: Ints
    skipped: Ints
    """The column of the table that each leaves out, or -1."""
    scale: Floats
    """What counts as a distance of 1 along each predictor."""
    reach: Floats
    nearest: Floats
    """For the Gaussian, the squared distance to the row that gets a weight of 1, so that none underflows."""
    centre: Floats
    unit: Floats
    """The monomials are those of `(x - centre) / unit`."""

    def offsets(self) -> Floats:
        """Return the queries in those terms, a row for each predictor, and short of overflow."""
        return ((self.x - self.centre) / self.unit).T.clip(-1e30, 1e30)


@compiled
def direct_sums(
    strips: Strips, windows: Windows, code: int, monomials: Monomials, noise: int, capacity: int
) -> Floats:
    """Return a row of sums for each query. `noise` picks the quantity for variances; 0 asks for none."""
    n_queries, n_predictors = windows.x.shape
    n_monomials, n_terms = len(monomials.parent), len(monomials.product)
    sums = np.zeros((n_queries, n_monomials + n_terms + (n_monomials if noise else 0)))
    found, weights = np.empty((n_predictors + max(noise, Y) + 1, capacity)), np.empty(capacity)
    products, is_ball = np.empty((n_monomials, BLOCK)), code in (GAUSSIAN, LOESS)
    for query in range(n_queries):
        point, scale, own = windows.x[query], windows.scale[query], sums[query]
        series, reach = windows.series[query], windows.reach[query]
        count = gather(strips, series, point, scale, reach, is_ball, windows.skipped[query], found)
        _weigh(found, count, point, scale, code, windows.nearest[query], weights)
        for axis in range(n_predictors):
            centre, per_unit = windows.centre[query, axis], 1 / windows.unit[query, axis]
            for row in range(count):
                # A row of no weight may be so far off that its powers overflow.
                found[axis, row] = (found[axis, row] - centre) * per_unit if weights[row] > 0 else 0.0
        add_up(found, weights, count, n_predictors, noise, monomials, products, own)
    return sums


@subroutine
def _weigh(
    found: Floats, count: int, point: Floats, scale: Floats, code: int, nearest: float, weights: Floats
) -> None:
    if code == GAUSSIAN:
        square_distances(found, count, point, scale, weights)
        for row in range(count):
            weights[row] = decay(0.5 * max(weights[row] - nearest, 0.0))
    elif code == LOESS:
        square_distances(found, count, point, scale, weights)
        for row in range(count):
            weights[row] = edged_weight(TRICUBE, math.sqrt(weights[row]))
    else:
        for row in range(count):
            weights[row] = 1.0
        for axis in range(len(point)):
            centre, per_scale = point[axis], 1 / scale[axis]
            for row in range(count):
                weights[row] *= edged_weight(code, (found[axis, row] - centre) * per_scale)


@subroutine_sum
def add_up(
    found: Floats,
    weights: Floats,
    count: int,
    n_predictors: int,
    noise: int,
    monomials: Monomials,
    products: Floats,
    sums: Floats,
) -> None:
    """Add the weighted rows in `found` to a window's sums, in blocks that stay in the fastest cache."""
    w, y, variance = np.uint64(n_predictors + W), np.uint64(n_predictors + Y), np.uint64(n_predictors + noise)
    for first in range(0, count, BLOCK):
        start, size, slot = np.uint64(first), np.uint64(min(BLOCK, count - first)), 0
        for kind in range(3 if noise else 2):
            total = 0.0
            for row in range(size):
                weight = weights[start + row]
                plain, times_y = weight * found[w, start + row], found[y, start + row]
                noisy = weight * weight * found[variance, start + row]
                products[0, row] = seed = plain if kind == 0 else plain * times_y if kind == 1 else noisy
                total += seed
            sums[slot] += total
            n_sums = len(monomials.product) if kind == 1 else len(monomials.parent)
            for monomial in range(1, n_sums):
                parent, axis = np.uint64(monomials.parent[monomial]), np.uint64(monomials.axis[monomial])
                total = 0.0
                for row in range(size):
                    products[monomial, row] = product = products[parent, row] * found[axis, start + row]
                    total += product
                sums[slot + monomial] += total
            slot += n_sums
