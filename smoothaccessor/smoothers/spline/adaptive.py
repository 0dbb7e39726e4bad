"""A smoothing spline whose smoothness varies along x: each gap has its own process variance q.

The variances are estimated as in a mixed model. The Kalman smoother gives each gap's disturbance, its jump in
level and turn in slope, and the degrees of freedom that it takes. At the optimum of the restricted
likelihood, the squared disturbances over q and the noise's variance add up to their degrees of freedom
(Schall 1991). Each pass multiplies q by the ratio of those two sums within a window. The window's width is
measured in degrees of freedom, so it is short where the curve is busy and long where it is quiet.
"""

import math

import numpy as np

from ..batch import Batch, Floats, frozen
from ..compiled import compiled, subroutine
from ..givens import DIFFUSE
from ..threads import parallel_map, spans
from ..ties import merge_ties, noise_variance, without_repeats
from .kalman import Information, combine, predict, update
from .posterior import Posterior
from .state_space import StateSpace, state_space

PASSES = 25
FIRST_WINDOW = 8.0
"""In rows: how much the curve averages before the first pass."""
WINDOW = 2.5
"""In degrees of freedom: the distance over which the window's weight falls by a factor of e."""
MAX_CHANGE = 3.0
"""The most that one pass may multiply or divide q by."""
TASK_ROWS = 1 << 13


def knots_of(batch: Batch) -> Batch:
    """Return one row for each distinct observed x."""
    return merge_ties(batch.where(batch.w > 0))[0]


def estimate_process_variances(batch: Batch) -> Floats:
    """Return `1 / lam` for the gap before each of `knots_of(batch)`, in the user's units."""
    distinct = without_repeats(batch)
    knots, system = knots_of(batch), state_space(knots_of(distinct))
    units, q = system.units, np.empty(len(system.x))
    noise = np.nan_to_num(noise_variance(distinct)) / units.w / units.y**2

    def adapt(series: slice) -> None:
        _adapt_each(system, noise, series.start, series.stop, q)

    parallel_map(adapt, spans(batch.n_series, max(TASK_ROWS * batch.n_series // len(q), 1)))
    q *= np.exp(-units.log_lam()).repeat(system.sizes)
    if distinct is batch:
        return q
    # The gaps within a set of repeated rows get the variance of the gap that leads to it.
    is_kept = merge_ties(distinct.where(batch.w > 0))[0].w > 0
    return q[is_kept.cumsum() - 1] if len(q) < len(knots.x) else q


def adaptive_posterior(batch: Batch, q: Floats) -> Posterior:
    """Return the spline with these process variances, one for the gap before each distinct observed x."""
    system = state_space(knots_of(batch))
    log_q = np.log(np.clip(q * np.exp(system.units.log_lam()).repeat(system.sizes), 1e-30, 1e60))
    typical = np.add.reduceat(log_q, system.offsets[:-1]) / system.sizes
    return Posterior(system._replace(q=frozen(np.exp(log_q - typical.repeat(system.sizes)))), -typical)


@compiled
def _adapt_each(system: StateSpace, noise: Floats, first: int, stop: int, q: Floats) -> None:
    units = system.units
    for series in range(first, stop):
        start, n = system.offsets[series], system.offsets[series + 1] - system.offsets[series]
        rows, own = np.empty((3, n)), q[start : start + n]
        states, sums = np.empty((n, 5)), np.zeros((4, n))
        for row in range(n):
            gap = (system.x[start + row] - system.x[start + max(row - 1, 0)]) / units.x[series]
            rows[0, row], rows[2, row] = gap, system.w[start + row] / units.w[series]
            rows[1, row] = (system.y[start + row] - units.centre[series]) / units.y[series]
        for row in range(n):
            low, high = max(row - 4, 0), min(row + 3, n - 1)
            step = (system.x[start + high] - system.x[start + low]) / (high - low) / units.x[series]
            own[row] = 1 / (FIRST_WINDOW**4 * step**3) if step > 0 else 1.0
        variance = noise[series]
        for _ in range(PASSES):
            rss, df = _disturbances(rows, own, states, sums)
            # While the curve still misses sharp features, the pseudo-residuals are the better guide.
            variance = max(min(rss / max(n - df, 1.0), noise[series]), 0.25 * noise[series], 1e-20)
            _add_up_locally(sums)
            for row in range(1, n):
                ratio = (sums[0, row] + 1e-300) / (variance * sums[1, row] + 1e-300)
                own[row] *= min(max(ratio, 1 / MAX_CHANGE), MAX_CHANGE)


@subroutine
def _disturbances(rows: Floats, q: Floats, states: Floats, sums: Floats) -> tuple[float, float]:
    """Write each gap's squared disturbance over q, and its df, into `sums`. Return the fit's RSS and df."""
    n, state = len(q), Information(DIFFUSE, 0.0, 0.0, DIFFUSE, 0.0)
    for row in range(n):
        state = update(predict(state, rows[0, row], q[row])[0], rows[2, row], 1.0, 0.0, rows[1, row])[0]
        for field in range(5):
            states[row, field] = state[field]
    after, rss, df = Information(DIFFUSE, 0.0, 0.0, DIFFUSE, 0.0), 0.0, 2.0
    for row in range(n - 1, -1, -1):
        rss += rows[2, row] * (rows[1, row] - combine(_state(states, row), after, 0.0)[0]) ** 2
        after = update(after, rows[2, row], 1.0, 0.0, rows[1, row])[0]
        square, own_df = (
            _disturbance(_state(states, row - 1), after, rows[0, row], q[row]) if row else (0.0, 0.0)
        )
        sums[0, row], sums[1, row], df = square, own_df, df + own_df
        after = predict(after, rows[0, row], q[row])[0]
    return rss, df


@subroutine
def _state(states: Floats, row: int) -> Information:
    return Information(states[row, 0], states[row, 1], states[row, 2], states[row, 3], states[row, 4])


@subroutine
def _disturbance(before: Information, after: Information, gap: float, q: float) -> tuple[float, float]:
    """Compare the two filters at mid-gap, where the jump and the turn are independent.

    Their difference d has the covariance C, the sum of both filters' and the disturbance's Q. The disturbance
    is `Q inv(C) d`, and its degrees of freedom are `trace(Q inv(C))`.
    """
    jump, turn = q * gap**3 / 12, q * gap
    left, right = before.lag + gap / 2, after.lag + gap / 2
    left_variance, right_variance = 1 / before.slope_weight, 1 / after.slope_weight
    left_slope, right_slope = before.slope_moment * left_variance, after.slope_moment * right_variance
    rise, bend = (
        after.level + right * right_slope - before.level - left * left_slope,
        -right_slope - left_slope,
    )
    of_levels = 1 / before.weight + 1 / after.weight + jump
    of_slopes = left * left * left_variance + right * right * right_variance
    cross, slopes = left * left_variance - right * right_variance, left_variance + right_variance + turn
    inverse = 1 / (
        of_levels * slopes + turn * of_slopes + (left + right) ** 2 * left_variance * right_variance
    )
    on_jump, on_turn = (
        (slopes * rise - cross * bend) * inverse,
        ((of_levels + of_slopes) * bend - cross * rise) * inverse,
    )
    return jump * on_jump**2 + turn * on_turn**2, (jump * slopes + turn * (of_levels + of_slopes)) * inverse


@subroutine
def _add_up_locally(sums: Floats) -> None:
    """Replace the first two rows by their sums within the window. The other two are room to work in."""
    n, decay = sums.shape[1], sums[2]
    for row in range(1, n):
        decay[row] = math.exp(-0.5 * (sums[1, row] + sums[1, row - 1]) / WINDOW)
    for which in range(2):
        values, behind = sums[which], sums[3]
        behind[0] = values[0]
        for row in range(1, n):
            behind[row] = values[row] + decay[row] * behind[row - 1]
        ahead = 0.0
        for row in range(n - 1, -1, -1):
            values[row], ahead = behind[row] + ahead, (ahead + values[row]) * decay[row]
