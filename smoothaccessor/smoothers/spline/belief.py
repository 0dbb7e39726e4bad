"""The steps of the filter that fits a cubic smoothing spline.

The minimiser of `sum w (y - f)^2 + lam * integral f''^2` is the posterior mean of a process whose slope g
wanders like Brownian motion with variance `roughness = 1 / lam` per unit of x (Wahba 1978; Wecker and Ansley
1983). All that the rows on one side of a point say about the curve there is a quadratic cost in (f, g), a
`Belief`. It is carried from row to row, once from each end, and the two beliefs at a row give the fit.

The cost is held as two squares, not as a matrix. Every update of their weights then adds or divides positive
numbers, so that ties, huge gaps and wild weights lose no digits. A backward belief is a forward belief of the
mirrored series: its slope has the opposite sign.

Each formula takes floats or lanes, in the units of a `Problem`.
"""

from typing import NamedTuple

from ..lanes import Lanes, formula

VAGUE = 1e-100
"""The weight of knowing nothing. Unlike zero, it needs no special case before the second distinct x."""
CERTAIN = 1e50
"""The weight that pins a state."""


class Belief(NamedTuple):
    """The cost `weight (f - lag g - level)^2 + slope_weight (g - slope_moment / slope_weight)^2`.

    In words: the tangent passes through `level` at a distance `lag` behind, and has about that slope.
    """

    weight: Lanes
    lag: Lanes
    level: Lanes
    slope_weight: Lanes
    slope_moment: Lanes


class Link(NamedTuple):
    """The way from one row to the next, with the cost `weight (f - carry f_previous - target)^2`.

    For independent noise `carry` is zero and `target` is the row's y.
    """

    gap: Lanes
    weight: Lanes
    carry: Lanes
    target: Lanes


class Surprise(NamedTuple):
    """An observation adds `weight * size^2` to the least possible cost. Only `size` depends on y."""

    weight: Lanes
    size: Lanes


@formula
def move(belief: Belief, gap: Lanes, roughness: Lanes) -> tuple[Belief, Lanes]:
    """Carry a belief over a gap. Also return the factor by which the determinant of its covariance grows.

    The curve makes two independent random moves: its slope turns at mid-gap, and its level jumps.
    """
    turn_variance = roughness * gap
    half = 0.5 * gap
    to_middle = belief.lag + half
    slope_growth = 1.0 + turn_variance * belief.slope_weight
    kept = 1.0 / slope_growth
    lag_kept = to_middle * kept
    level_growth = 1.0 + belief.weight * turn_variance * (gap * gap * (1 / 12) + to_middle * lag_kept)
    moved = Belief(
        belief.weight / level_growth,
        half + lag_kept,
        belief.level + lag_kept * turn_variance * belief.slope_moment,
        belief.slope_weight * kept,
        belief.slope_moment * kept,
    )
    return moved, slope_growth * level_growth


@formula
def observe(
    belief: Belief, weight: Lanes, on_level: Lanes, on_slope: Lanes, target: Lanes
) -> tuple[Belief, Surprise]:
    """Add the cost `weight (on_level f + on_slope g - target)^2`, and complete the two squares again."""
    pull = weight * on_level
    total = belief.weight + pull * on_level
    per_total = 1.0 / total
    # What the first square cannot absorb is `left_over (lever g - miss)^2`.
    left_over = belief.weight * weight * per_total
    lever = on_slope + on_level * belief.lag
    miss = target - on_level * belief.level
    seen = Belief(
        total,
        (belief.weight * belief.lag - pull * on_slope) * per_total,
        (belief.weight * belief.level + pull * target) * per_total,
        belief.slope_weight + left_over * (lever * lever),
        belief.slope_moment + left_over * (lever * miss),
    )
    surprise = Surprise(
        left_over / (belief.slope_weight * seen.slope_weight),
        belief.slope_weight * miss - lever * belief.slope_moment,
    )
    return seen, surprise


@formula
def _cross_correlated(
    belief: Belief, link: Link, roughness: Lanes, on_new: Lanes, on_old: Lanes
) -> tuple[Belief, Lanes, Surprise]:
    """Move, and add the cost `link.weight (on_new f - on_old f_old - link.target)^2`.

    Given the new state, the rise `f - f_old` is Gaussian with a mean that is linear in that state, so the
    cost is an ordinary observation whose variance includes that of the rise.
    """
    moved, growth = move(belief, link.gap, roughness)
    turn_variance = roughness * link.gap
    jump_share = link.gap * link.gap * (1 / 12)
    half = 0.5 * link.gap
    kept = 1.0 / (1.0 + turn_variance * belief.slope_weight)
    through_level = belief.weight * turn_variance * kept * jump_share * (belief.lag * belief.lag)
    rise_variance = (
        turn_variance * (jump_share + half * half * kept + through_level) * (moved.weight / belief.weight)
    )
    noise_growth = 1.0 + link.weight * on_old * on_old * rise_variance
    # The mean of the rise is `on_miss (f - lag g - level) + on_slope g + constant`.
    on_miss = turn_variance * moved.weight * (jump_share + half * (belief.lag + half) * kept)
    on_slope = half * (1.0 + kept)
    constant = half * turn_variance * moved.slope_moment
    seen, surprise = observe(
        moved,
        link.weight / noise_growth,
        on_new - on_old + on_old * on_miss,
        on_old * (on_slope - on_miss * moved.lag),
        link.target + on_old * (on_miss * moved.level - constant),
    )
    return seen, growth * noise_growth, surprise


@formula
def cross(belief: Belief, link: Link, roughness: Lanes, correlated: bool) -> tuple[Belief, Lanes, Surprise]:
    """Carry a belief forward over a link. Also return the link's two shares in the likelihood."""
    if correlated:
        return _cross_correlated(belief, link, roughness, 1.0, link.carry)
    moved, growth = move(belief, link.gap, roughness)
    seen, surprise = observe(moved, link.weight, 1.0, 0.0, link.target)
    return seen, growth, surprise


@formula
def cross_back(belief: Belief, link: Link, roughness: Lanes, correlated: bool) -> Belief:
    """Carry a backward belief from the end of a link to its start."""
    if correlated:
        return _cross_correlated(belief, link, roughness, 0.0 - link.carry, -1.0)[0]
    seen, _ = observe(belief, link.weight, 1.0, 0.0, link.target)
    return move(seen, link.gap, roughness)[0]


@formula
def join(forward: Belief, backward: Belief, roughness: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the curve's value, slope and curvature where two beliefs meet, and the value's variance."""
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
    return value, slope, roughness * bending, per_total + lag * lag * slope_variance
