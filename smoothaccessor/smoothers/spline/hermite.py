"""The curve and its variance at any point, from what the filter found at the two rows around it.

Between two rows the curve is the cubic with their values and slopes; beyond the ends it is the tangent.
"""

from collections.abc import Callable

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled, formula
from ..givens import absorb, clear
from ..threads import parallel_map, spans
from .kalman import CERTAIN
from .state_space import StateSpace

TASK_POINTS = 1 << 18


def interpolate(system: StateSpace, shape: Floats, points: Points, derivative: int) -> Floats:
    """Evaluate the curve whose value, slope and curvature at each row are `shape`."""
    return _at_points(_interpolate, points, system, shape, derivative)


def interpolate_variance(
    system: StateSpace, process_variance: Floats, states: Floats, points: Points, derivative: int
) -> Floats:
    """Return the posterior variance of the cubic through the rows' states, in the system's units."""
    return _at_points(_variance, points, system, process_variance, states, derivative)


def _at_points(loop: Callable[..., None], points: Points, *arguments: object) -> Floats:
    results = np.empty(len(points.x))

    def fill(span: slice) -> None:
        offsets = frozen(points.offsets.clip(span.start, span.stop))
        loop(*arguments, points.x, offsets, results)

    if len(results) <= TASK_POINTS:
        loop(*arguments, points.x, points.offsets, results)
    else:
        parallel_map(fill, spans(len(results), TASK_POINTS))
    return results


@formula
def last_row_until(x: Floats, position: float, row: int, stop: int) -> int:
    """Return the last row before `stop` that is at or before a position, given one that is (or is no row)."""
    stride = 1
    while row + stride < stop and x[row + stride] <= position:
        row += stride
        stride *= 2
    while stride > 1:
        stride //= 2
        if row + stride < stop and x[row + stride] <= position:
            row += stride
    return row


@compiled
def _interpolate(
    system: StateSpace, shape: Floats, derivative: int, at: Floats, at_offsets: Ints, results: Floats
) -> None:
    x, value, slope, curvature = system.x, shape[0], shape[1], shape[2]
    for series in range(len(at_offsets) - 1):
        start, stop = system.offsets[series], system.offsets[series + 1]
        per_x, y_unit = 1 / system.units.x[series], system.units.y[series]
        left = start - 1
        for point in range(at_offsets[series], at_offsets[series + 1]):
            left = last_row_until(x, at[point], left, stop)
            if left < start or left == stop - 1:
                end = max(left, start)
                beyond = (at[point] - x[end]) * per_x
                if derivative == 0:
                    results[point] = value[end] + y_unit * slope[end] * beyond
                elif derivative == 1:
                    results[point] = y_unit * slope[end] * per_x
                else:
                    results[point] = y_unit * curvature[end] * (beyond == 0) * per_x * per_x
                continue
            right = left + 1
            share = (at[point] - x[left]) / (x[right] - x[left])
            rest, gap = 1 - share, (x[right] - x[left]) * per_x
            q = system.q[right] if len(system.q) else 1.0
            if derivative == 0:
                rise = (value[right] - value[left]) * share * (3 - 2 * share)
                bow = y_unit * gap * rest * (slope[left] * rest - slope[right] * share)
                results[point] = value[left] + share * (rise + bow)
            elif derivative == 1:
                bow = 0.5 * q * gap * share * rest * (curvature[left] - curvature[right])
                results[point] = y_unit * (slope[left] * rest + slope[right] * share + bow) * per_x
            else:
                results[point] = (
                    y_unit * q * (curvature[left] * rest + curvature[right] * share) * per_x * per_x
                )


@compiled
def _variance(
    system: StateSpace,
    process_variance: Floats,
    states: Floats,
    derivative: int,
    at: Floats,
    at_offsets: Ints,
    results: Floats,
) -> None:
    """The unknowns of a gap are the turn and the jump in it, and the value and slope at its right end."""
    x, triangle, row = system.x, np.empty((4, 6)), np.zeros(6)
    for series in range(len(at_offsets) - 1):
        start, stop, per_x = system.offsets[series], system.offsets[series + 1], 1 / system.units.x[series]
        left, prepared = start - 1, start - 2
        for point in range(at_offsets[series], at_offsets[series + 1]):
            left = last_row_until(x, at[point], left, stop)
            before, after = max(left, start), min(left + 1, stop - 1)
            gap, back = (x[after] - x[before]) * per_x, (x[after] - at[point]) * per_x
            if left != prepared:
                weight = system.w[after] / system.units.w[series] if before < after else 0.0
                q = process_variance[series] * (system.q[after] if len(system.q) else 1.0)
                _gap_factor(triangle, row, states, before, after, gap, q, weight)
                prepared = left
            per_gap = 1 / gap if gap else 0.0
            share = back * per_gap
            if derivative == 0:
                turn, jump, value, slope = 0.5 * back * share, share * share * (2 * share - 3), 1.0, -back
            elif derivative == 1:
                turn, jump, value, slope = -share, 6 * share * (1 - share) * per_gap, 0.0, 1.0
            else:
                turn, jump, value, slope = per_gap, (12 * share - 6) * per_gap * per_gap, 0.0, 0.0
            jump -= triangle[0, 2] * turn
            value -= triangle[0, 3] * turn + triangle[1, 3] * jump
            slope -= triangle[0, 4] * turn + triangle[1, 4] * jump + triangle[2, 4] * value
            results[point] = (
                turn * turn / triangle[0, 0]
                + jump * jump / triangle[1, 0]
                + value * value / triangle[2, 0]
                + slope * slope / triangle[3, 0]
            )


@formula
def _gap_factor(
    triangle: Floats,
    row: Floats,
    states: Floats,
    before: int,
    after: int,
    gap: float,
    process_variance: float,
    weight: float,
) -> None:
    """Gather all that bears on one gap. At its left end, g is `slope - turn` and f is
    `value - gap slope + gap turn / 2 - jump`."""
    clear(triangle)
    triangle[0, 0] = 1 / (process_variance * gap) if gap else CERTAIN
    triangle[1, 0] = 12 / (process_variance * gap * gap * gap) if gap else CERTAIN
    triangle[2, 0], triangle[2, 4], triangle[3, 0] = states[3, after], states[4, after], states[5, after]
    lag = states[1, before]
    for cost in (
        (states[0, before], 0.5 * gap + lag, -1.0, 1.0, -gap - lag),
        (states[2, before], -1.0, 0.0, 0.0, 1.0),
        (weight, 0.0, 0.0, 1.0, 0.0),
    ):
        row[0], row[1], row[2], row[3], row[4] = cost
        absorb(triangle, row)
