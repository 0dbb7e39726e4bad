"""The weights and the weighted y of series that all have the same rows, holes included.

Such series share their windows, and so the work of finding each window's kernel weights. A window that leaves
out the Gaussian's tail is trusted only where the series' own weight in it dwarfs that tail.
"""

import numpy as np

from ...batch import Batch, Flags, Floats
from ...compiled import compiled_sum
from .monomials import Monomials, solve

POLYNOMIAL_REACH = 9.5
"""In bandwidths of a Gaussian."""
TRUNCATION_ERROR = 1e-11


class Fields:
    """`w` and `wy` have a row for each series, in units that keep them near 1."""

    def __init__(self, batch: Batch, monomials: Monomials) -> None:
        self.batch, self.monomials, shape = batch, monomials, (batch.n_series, -1)
        fields, self._units = np.empty((2, batch.n_series, batch.offsets[1])), np.empty((3, batch.n_series))
        _weigh(batch.w.reshape(shape), batch.y.reshape(shape), monomials.n_terms > 1, fields, self._units)
        self.w, self.wy = fields

    def noise(self) -> Floats:
        """Return the square of `w` times the variance of y."""
        batch = self.batch
        return self.w * (batch.w / np.where(batch.w > 0, batch.given_w, 1)).reshape(self.w.shape)

    def solve(self, sums: list[Floats], tail: Floats | float, series: slice, results: Floats) -> Flags:
        """Write the value, influence and variance of some series' windows. Return which are in doubt.

        The series lie along the first axis of each sum. `tail` bounds the weight that a window leaves out.
        """
        w, has_noise = sums[0], len(sums) > sum(self.monomials.counts(False))
        weight, level, spread = self._units[:, series].reshape(3, -1, *[1] * (w.ndim - 1))
        # The farthest rows count for more in the higher moments.
        floor = tail / TRUNCATION_ERROR * POLYNOMIAL_REACH ** self.monomials.degree[-1]
        if has_noise:  # A variance is in the square of the weight, which must not underflow.
            floor = np.maximum(floor, 1e-140 * (floor > 0))
        with np.errstate(all="ignore"):  # An empty window gives NaN.
            if self.monomials.n_terms == 1:
                value, influence, doubtful = sums[1], np.divide(1, w, out=results[1]), w < floor
                value *= influence
                variance = sums[2] * influence * influence if has_noise else w
            else:
                solution = solve(self.monomials, np.reshape(sums, (len(sums), -1)))
                value, influence, variance = (each.reshape(w.shape) for each in solution[:3])
                is_faint = solution.min_pivot.reshape(w.shape) < floor
                doubtful = solution.is_ill_conditioned().reshape(w.shape) | is_faint
                doubtful &= (w > 0) | (floor > 0)
            value *= spread
            np.add(value, level, out=results[0])
            np.multiply(influence, 1 / weight, out=results[1])
            if has_noise:
                results[2] = variance / weight
        return doubtful


@compiled_sum
def _weigh(w: Floats, y: Floats, is_centred: bool, fields: Floats, units: Floats) -> None:
    """Find w and w y in units that keep them near 1: each series' mean weight, and y's level and size."""
    for series in range(len(w)):
        total = count = mean = size = 0.0
        for cell in range(w.shape[1]):
            total += w[series, cell]
            count += w[series, cell] > 0
        for cell in range(w.shape[1]):
            share = w[series, cell] * (1 / total)
            mean += share * y[series, cell]
            size += share * abs(y[series, cell])
        weight, level, spread = total / count, mean if is_centred else 0.0, size if size > 1e-300 else 1.0
        units[0, series], units[1, series], units[2, series] = weight, level, spread
        for cell in range(w.shape[1]):
            fields[0, series, cell] = own = w[series, cell] * (1 / weight)
            fields[1, series, cell] = own * ((y[series, cell] - level) * (1 / spread))
