"""The Kalman filter that fits a cubic smoothing spline, in square-root information form.

The minimiser of `sum w (y - f)^2 + lam * integral f''^2` is the posterior mean of a process whose slope g
wanders like Brownian motion, with the process variance `1 / lam` per unit of x (Wahba 1978; Wecker and Ansley
1983). All that the rows on one side of a point say about the state (f, g) there is a quadratic cost: the
information state. One filter runs from each end, and their two states at a row combine to give the fit.

The cost is held as two squares, not as a matrix. Every update of their weights then adds or divides positive
numbers, so that ties, huge gaps and wild weights lose no digits. The backward filter is the forward filter of
the mirrored series: its slope has the opposite sign.

Each formula takes floats or lanes, in the units of a `StateSpace`.
"""

from typing import NamedTuple

from ..compiled import formula
from ..lanes import Lanes

CERTAIN = 1e50
"""The weight that pins a state."""


class Information(NamedTuple):
    """The cost `weight (f - lag g - level)^2 + slope_weight (g - slope_moment / slope_weight)^2`.

    In words: the tangent passes through `level` at a distance `lag` behind, and has about that slope.
    """

    weight: Lanes
    lag: Lanes
    level: Lanes
    slope_weight: Lanes
    slope_moment: Lanes


class Innovation(NamedTuple):
    """An observation adds `weight * size^2` to the least possible cost. Only `size` depends on y."""

    weight: Lanes
    size: Lanes


@formula
def predict(state: Information, gap: Lanes, process_variance: Lanes) -> tuple[Information, Lanes]:
    """Carry a state over a gap. Also return the factor by which the determinant of its covariance grows.

    The curve makes two independent random moves: its slope turns at mid-gap, and its level jumps.
    """
    turn_variance = process_variance * gap
    half = 0.5 * gap
    to_middle = state.lag + half
    slope_growth = 1.0 + turn_variance * state.slope_weight
    kept = 1.0 / slope_growth
    lag_kept = to_middle * kept
    level_growth = 1.0 + state.weight * turn_variance * (gap * gap * (1 / 12) + to_middle * lag_kept)
    predicted = Information(
        state.weight / level_growth,
        half + lag_kept,
        state.level + lag_kept * turn_variance * state.slope_moment,
        state.slope_weight * kept,
        state.slope_moment * kept,
    )
    return predicted, slope_growth * level_growth


@formula
def update(
    state: Information, weight: Lanes, on_level: Lanes, on_slope: Lanes, target: Lanes
) -> tuple[Information, Innovation]:
    """Add the cost `weight (on_level f + on_slope g - target)^2`, and complete the two squares again."""
    pull = weight * on_level
    total = state.weight + pull * on_level
    per_total = 1.0 / total
    # What the first square cannot absorb is `left_over (lever g - miss)^2`.
    left_over = state.weight * weight * per_total
    lever = on_slope + on_level * state.lag
    residual = target - on_level * state.level
    updated = Information(
        total,
        (state.weight * state.lag - pull * on_slope) * per_total,
        (state.weight * state.level + pull * target) * per_total,
        state.slope_weight + left_over * (lever * lever),
        state.slope_moment + left_over * (lever * residual),
    )
    innovation = Innovation(
        left_over / (state.slope_weight * updated.slope_weight),
        state.slope_weight * residual - lever * state.slope_moment,
    )
    return updated, innovation


@formula
def combine(
    forward: Information, backward: Information, process_variance: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the curve's value, slope and curvature where two states meet, and the value's variance."""
    per_total = 1.0 / (forward.weight + backward.weight)
    shared = forward.weight * backward.weight * per_total
    run, rise = forward.lag + backward.lag, backward.level - forward.level
    slope_variance = 1.0 / (forward.slope_weight + backward.slope_weight + shared * run * run)
    slope = (forward.slope_moment - backward.slope_moment + shared * run * rise) * slope_variance
    lag = (forward.weight * forward.lag - backward.weight * backward.lag) * per_total
    value = (forward.weight * forward.level + backward.weight * backward.level) * per_total + lag * slope

    # lam f'' is half the derivative of either side's cost in its slope. Unlike differences of values, this
    # stays accurate between near ties. The side that is less sure of the slope has less rounding error.
    tension = shared * (rise - run * slope)
    from_left = forward.slope_weight * slope - forward.slope_moment - forward.lag * tension
    from_right = backward.lag * tension - backward.slope_weight * slope - backward.slope_moment
    bending = (backward.slope_weight * from_left + forward.slope_weight * from_right) / (
        forward.slope_weight + backward.slope_weight
    )
    return value, slope, process_variance * bending, per_total + lag * lag * slope_variance
