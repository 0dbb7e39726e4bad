"""The restricted likelihood of the smoothing spline, by a forward pass of the filter with a lam in each lane.

This is the filter of `kalman.py`, with variances in place of weights (Bierman 1977). A pass that combines
with no other can take that form, and it needs a third less work. It too only adds and divides positive
numbers. The slope g has the mean `slope`; given g, the curve f has the mean `level + lag g`.

The noise may be AR(1). Each row then observes `f - carry f_previous`, with the weight of its innovation.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Floats, frozen
from ..compiled import compiled, formula
from ..givens import DIFFUSE
from ..lanes import LANES, Lanes, load, split_exponent, spread, store
from .passes import LOG_2, share_out
from .state_space import StateSpace

MIN_WEIGHT = 1e-200
"""As a share of the mean. The variance of a still lighter row could overflow."""


class State(NamedTuple):
    level: Lanes
    lag: Lanes
    variance: Lanes
    """That of f, given g."""
    slope: Lanes
    slope_variance: Lanes


def likelihood(system: StateSpace, log_lam: Floats, carry: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the least penalised cost and the log determinant of REML, for a row of lams for each run.

    `carry` is the share of the previous observation's noise that is still in each row.
    """
    cost, log_det = np.empty(log_lam.shape), np.empty(log_lam.shape)
    log_lam, groups_per_run = frozen(log_lam), -(-log_lam.shape[1] // LANES)
    share_out(
        lambda first, stop: _likelihood(system, log_lam, carry, first, stop, cost, log_det),
        len(log_lam) * groups_per_run,
        int(system.offsets[-1]) * groups_per_run,
    )
    return cost, log_det


@compiled
def _likelihood(
    system: StateSpace, log_lam: Floats, carry: Floats | None, first: int, stop: int, cost: Floats,
    log_det: Floats,
) -> None:  # fmt: skip
    x, y, w, units, count = system.x, system.y, system.w, system.units, log_lam.shape[1]
    groups_per_run = (count + LANES - 1) // LANES
    scratch = np.empty((1, 3, LANES))
    for group in range(first, stop):
        run, column = group // groups_per_run, group % groups_per_run * LANES
        for lane in range(LANES):
            scratch[0, 0, lane] = math.exp(-log_lam[run, min(column + lane, count - 1)])
        process_variance, centre = load(scratch, 0, 0), units.centre[run]
        per_x, per_w, per_y = 1 / units.x[run], 1 / units.w[run], 1 / units.y[run]

        start, zero = system.start[run], spread(0.0)
        state = State(zero, zero, spread(1 / DIFFUSE), zero, spread(1 / DIFFUSE))
        total, mantissa, exponent, previous_x, previous_y = zero, spread(DIFFUSE**2), zero, x[start], 0.0
        for row in range(np.uint64(start), np.uint64(start + system.offsets[run + 1] - system.offsets[run])):
            if w[row] > 0:
                gap, target = (x[row] - previous_x) * per_x, (y[row] - centre) * per_y
                weight = max(w[row] * per_w, MIN_WEIGHT)
                if carry is None:
                    predicted = _predict(state, gap, process_variance * gap)
                    state, square, variance = _update(predicted, 1 / weight, target)
                else:
                    difference = target - carry[row] * previous_y
                    state, square, variance = step_correlated(
                        state, gap, process_variance * gap, 1 / weight, carry[row], difference
                    )
                mantissa, power = split_exponent(mantissa * (variance * weight))
                total, exponent, previous_x, previous_y = total + square, exponent + power, x[row], target

        store(scratch, 0, 0, total)
        store(scratch, 0, 1, mantissa)
        store(scratch, 0, 2, exponent)
        for lane in range(min(LANES, count - column)):
            cost[run, column + lane] = scratch[0, 0, lane]
            log_det[run, column + lane] = math.log(scratch[0, 1, lane]) + LOG_2 * scratch[0, 2, lane]


@formula
def _predict(state: State, gap: float, turn_variance: Lanes) -> State:
    """Carry a state over a gap, in which the slope turns at the middle and the level jumps."""
    slope_variance, to_middle = state.slope_variance + turn_variance, state.lag + 0.5 * gap
    share = to_middle / slope_variance
    lag_kept = share * state.slope_variance
    return State(
        state.level + share * turn_variance * state.slope,
        lag_kept + 0.5 * gap,
        state.variance + turn_variance * (gap * gap * (1 / 12) + to_middle * lag_kept),
        state.slope,
        slope_variance,
    )


@formula
def _update(state: State, noise: float, target: float) -> tuple[State, Lanes, Lanes]:
    """Observe f. Also return the innovation's standardised square, and its variance."""
    given_slope, residual = state.variance + noise, target - state.level
    slope, slope_variance, square, variance = _update_slope(state, given_slope, state.lag, residual)
    kept = noise / given_slope
    updated = State(target - kept * residual, kept * state.lag, kept * state.variance, slope, slope_variance)
    return updated, square, variance


@formula
def _update_slope(
    state: State, noise: Lanes, lever: Lanes, target: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Observe `lever g`. Return the slope and its variance, then the innovation's square and variance."""
    covariance, innovation = state.slope_variance * lever, target - lever * state.slope
    variance = noise + covariance * lever
    inverse = 1.0 / variance
    kept = noise * inverse
    slope = kept * state.slope + covariance * inverse * target
    return slope, kept * state.slope_variance, innovation * innovation * inverse, variance


@formula
def step_correlated(
    old: State, gap: float, turn_variance: Lanes, noise: float, carry: float, target: float
) -> tuple[State, Lanes, Lanes]:
    """Predict, and observe `f - carry f_old`.

    Given the new state, the rise `f - f_old` is Gaussian with a mean that is linear in that state, so this is
    an ordinary observation whose variance includes that of the rise.
    """
    new, half, jump_share = _predict(old, gap, turn_variance), 0.5 * gap, gap * gap * (1 / 12)
    inverse, share = 1.0 / new.slope_variance, turn_variance / new.variance
    kept = old.slope_variance * inverse
    through_level = turn_variance * kept * jump_share * old.lag * old.lag
    of_rise = share * ((jump_share + half * half * kept) * old.variance + through_level)
    # The mean of the rise is `on_miss (f - lag g - level) + half (1 + kept) g + constant`.
    on_miss = share * (jump_share + half * (old.lag + half) * kept)
    constant = half * turn_variance * inverse * old.slope
    on_level, on_slope = 1 - carry + carry * on_miss, carry * (half + half * kept - on_miss * new.lag)
    shifted, all_noise = target + carry * (on_miss * new.level - constant), noise + carry * carry * of_rise

    covariance = on_level * new.variance
    given_slope, lever = all_noise + on_level * covariance, on_slope + on_level * new.lag
    slope, slope_variance, square, variance = _update_slope(
        new, given_slope, lever, shifted - on_level * new.level
    )
    per_total = 1.0 / given_slope
    left, gain = all_noise * per_total, covariance * per_total
    level, lag = left * new.level + gain * shifted, left * new.lag - gain * on_slope
    return State(level, lag, left * new.variance, slope, slope_variance), square, variance
