"""Shape and bounds for a P-spline: linear inequalities on its coefficients, and least squares under them.

A spline lies within the hull of its control points, and so does each of its derivatives. Holding those points
to a bound or a sign therefore holds the curve at every x. The quadratic programme is solved by a primal-dual
interior-point method (Nocedal and Wright 2006, section 16.6), each step of which is one banded least-squares
problem in which an inequality weighs its multiplier over its slack.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..settings import check_number
from .banded import Equations, Factor, factorise
from .bsplines import BSplines, PeriodicBSplines
from .differences import stencil
from .reduction import Scaling

Bounds = tuple[float | None, float | None]

SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
"""The derivative that each shape holds, and to which sign."""
MAX_STEPS = 300
CONVERGED = 1e-20
"""Mean slack times multiplier, over the variance of y. The curve's error is at most about its root."""


def checked_bounds(bounds: Any) -> Bounds | None:
    """Return the bounds with None for an open side, or None if both are open."""
    pair = tuple(bounds) if isinstance(bounds, Iterable) and not isinstance(bounds, str) else ()
    if len(pair) != 2:
        raise TypeError(f"bounds must be a pair such as (0, 1) or (0, None); got {bounds!r}.")
    low, high = (
        None if bound == open_end else bound for bound, open_end in zip(pair, (-np.inf, np.inf), strict=True)
    )
    for bound in low, high:
        if bound is not None:
            check_number("each of bounds", bound)
    if low is not None and high is not None and low >= high:
        raise ValueError(f"bounds must be (lower, upper) with the lower below the upper; got {bounds!r}.")
    return None if low is None and high is None else (low, high)


def inequalities_of(
    design: BSplines, scaling: Scaling, shape: str | None, bounds: Bounds | None
) -> Equations:
    """Return equations whose left sides must be at least their targets."""
    parts = []
    if shape is not None:
        derivative, sign = SHAPES[shape]
        points = _control_points(design, derivative)
        parts.append(replace(points, entries=sign * points.entries))
    for sign, bound in zip((1, -1), bounds or (None, None), strict=True):
        if bound is not None:
            points = _control_points(design, 0)
            with np.errstate(over="ignore"):
                limit = ((bound - scaling.level) / scaling.magnitude)[points.series(design.columns)]
            parts.append(replace(points, entries=sign * points.entries, target=sign * limit))
    return Equations.stack(parts)


def minimise_subject_to(
    factor: Factor, coefficients: Floats, inequalities: Equations
) -> tuple[Floats, Factor]:
    """Move free coefficients to the least sum of squares at which each left side is at least its target.

    Also return the factor in which the binding inequalities hold as equations.
    """
    columns = factor.columns
    order, offsets = inequalities.order(columns)
    inequalities = inequalities.take(order)
    rows = Points(inequalities.target, offsets)
    starts, objective = rows.offsets[:-1], factor.equations()

    excess = inequalities.applied_to(coefficients) - inequalities.target
    violation = -np.minimum.reduceat(excess, starts)
    spread = np.sqrt(np.add.reduceat(factor.pivot * factor.target**2, columns[:-1]) + factor.rss)
    is_open = violation > 1e-15 + 1e-13 * spread
    if not is_open.any():
        return coefficients, factor
    unit = np.where(is_open, np.maximum(spread, violation), 1)
    # A bound far away cannot bind, and would swamp the others in the means below.
    excess = np.where(rows.per_row(is_open), np.minimum(excess, rows.per_row(1e4 * unit)), 1)
    slack = np.maximum(excess, rows.per_row(unit))
    multiplier = rows.per_row(unit**2) / slack
    # Both residuals are updated, not recomputed, so that they can fall below the rounding of the curve.
    objective_residual, slack_residual = np.zeros(len(coefficients)), slack - excess
    length, was_open = np.full(len(unit), 0.5), is_open
    for _ in range(MAX_STEPS):
        gap = rows.total(slack * multiplier) / rows.sizes
        is_open = is_open & (
            np.maximum(gap / unit, np.maximum.reduceat(slack_residual, starts) / 1e5) > CONVERGED * unit
        )
        if not is_open.any():
            break
        aim = rows.per_row(gap * np.clip((1 - length) ** 2, 0.03, 0.5))
        barrier = replace(inequalities, weight=multiplier / slack, target=aim / multiplier + slack_residual)
        newton = Equations.stack([replace(objective, target=objective_residual), barrier])
        move = factorise(newton, columns, factor.rss).solve()
        slack_move = inequalities.applied_to(move) - slack_residual
        multiplier_move = (aim - multiplier * slack_move) / slack - multiplier
        steepest = np.maximum.reduceat(np.maximum(-slack_move / slack, -multiplier_move / multiplier), starts)
        length = is_open / np.maximum(steepest / 0.99, 1)
        move, along = move * length.repeat(np.diff(columns)), rows.per_row(length)
        coefficients, objective_residual = (
            coefficients + move,
            objective_residual - objective.applied_to(move),
        )
        slack, multiplier = slack + along * slack_move, multiplier + along * multiplier_move
        slack_residual = slack_residual * (1 - along)
    binding = replace(inequalities, weight=rows.per_row(was_open) * multiplier / slack)
    return frozen(np.where(is_open.repeat(np.diff(columns)), np.nan, coefficients)), factor.joined(binding)


def _control_points(design: BSplines, derivative: int) -> Equations:
    """Return equations whose left sides are the control points of a derivative, up to a positive factor."""
    # A ring has no ends, so its control points are its coefficients, as with degree 0.
    degree, parts = 0 if isinstance(design, PeriodicBSplines) else design.degree, []
    for size in np.unique(design.sizes):
        entries, first = _control_pattern(int(size), degree, derivative)
        starts = design.columns[:-1][design.sizes == size]
        entries, first = np.tile(entries, (len(starts), 1)), (starts[:, None] + first).ravel()
        parts.append(Equations(entries, first, np.ones(len(first)), np.zeros(len(first))))
    return Equations.stack(parts)


@lru_cache(maxsize=256)
def _control_pattern(size: int, degree: int, derivative: int) -> tuple[Floats, Ints]:
    """Return the control points of one series' derivative, as if its knots stopped at the ends of the data.

    The plain coefficients would not do: the outer ones lie beyond the ends, where the curve is free.
    Each point is the blossom of a cell at its knots, by de Boor's algorithm.
    """
    degree, count = max(degree - derivative, 0), size - derivative
    segments, point = count - degree, np.arange(count)
    cell = np.minimum(point, segments - 1)
    blend = np.tile(np.eye(degree + 1), (count, 1, 1))
    for level in range(1, degree + 1):
        knot = np.clip(point - degree + level, 0, segments) - cell
        share = ((knot[:, None] - np.arange(level - degree, 1)) / (degree + 1 - level))[:, :, None]
        blend = (1 - share) * blend[:, :-1] + share * blend[:, 1:]
    entries = np.zeros((count, degree + derivative + 1))
    for place, multiple in enumerate(stencil(derivative)):
        entries[:, place : place + degree + 1] += multiple * blend[:, 0]
    return entries, cell
