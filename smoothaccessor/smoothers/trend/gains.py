"""The likelihood of many series that share their x and weights, as the columns of a table do.

The Kalman filter's gains and variances do not depend on y. They are found once for each design, and each of
its series then needs only the recursion of the means, which has no division.
"""

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled
from ..givens import DIFFUSE
from ..lanes import LANES, load, spread, store
from ..spline.likelihood import MIN_WEIGHT, State, step_correlated
from ..spline.state_space import StateSpace


def shared_costs(
    designs: StateSpace, log_lam: Floats, carry: Floats, series: StateSpace, firsts: Ints
) -> Floats:
    """Return the first result of `likelihood`, for a lam in each lane. Every row has weight.

    The series from one of `firsts` to the next have the same design.
    """
    costs = np.empty((len(series.start), 1, LANES))
    _costs(designs, frozen(np.exp(-log_lam)[:, None]), carry, series, firsts, costs)
    return costs[:, 0]


@compiled
def _costs(
    designs: StateSpace,
    process_variances: Floats,
    carry: Floats,
    series: StateSpace,
    firsts: Ints,
    costs: Floats,
) -> None:
    x, y, zero = designs.x, series.y, spread(0.0)
    for design in range(len(designs.start)):
        start, size = designs.start[design], designs.offsets[design + 1] - designs.offsets[design]
        gains, gaps = np.empty((size, 3, LANES)), np.empty(size)
        state = State(zero, zero, spread(1 / DIFFUSE), zero, spread(1 / DIFFUSE))
        for row in range(size):
            gaps[row] = (x[start + row] - x[start + max(row - 1, 0)]) / designs.units.x[design]
            noise = 1 / max(designs.w[start + row] / designs.units.w[design], MIN_WEIGHT)
            # From means of 0, an innovation of 1 leaves the gains as the means.
            turn_variance = load(process_variances, design, 0) * gaps[row]
            new, precision, _ = step_correlated(
                state, gaps[row], turn_variance, noise, carry[start + row], 1.0
            )
            store(gains, row, 0, new.level + new.lag * new.slope)
            store(gains, row, 1, new.slope)
            store(gains, row, 2, precision)
            state = State(zero, new.lag, new.variance, zero, new.slope_variance)

        carries = carry[start : start + size]
        for own in range(firsts[design], firsts[design + 1]):
            rows, centre, per_y = y[series.start[own] :], series.units.centre[own], 1 / series.units.y[own]
            level, slope, total, previous = zero, zero, zero, 0.0
            for row in range(np.uint64(size)):
                target, rise = (rows[row] - centre) * per_y, gaps[row] * slope
                innovation = target - carries[row] * previous - (1 - carries[row]) * level - rise
                level = level + rise + load(gains, row, 0) * innovation
                slope = slope + load(gains, row, 1) * innovation
                total, previous = total + load(gains, row, 2) * innovation * innovation, target
            store(costs, own, 0, total)
