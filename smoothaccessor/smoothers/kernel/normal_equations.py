"""Local polynomials for a block of queries at once, from their weighted power sums.

Each query is a SIMD lane. Its polynomial is in t = (x - centre) * scale, where the centre is the query itself
or one that it shares with its neighbours; the query sits at t = `place`. With K the kernel,

    moments[j] = sum of w K t^j        wy_moments[j] = sum of wy K t^j

and the normal equations have the Hankel matrix of the moments. Whoever supplies the sums also says, in
`floors`, how small each pivot of that matrix may be before their rounding would show. A query below a floor
gets NaN, and is left to `pivoted.py`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..batch import Floats
from ..compiled import formula, subroutine, subroutine_sum
from .shapes import GAUSSIAN, compact_weight, decay
from .weighting import Rows

LANES = 128
ROW = LANES + 8
"""Rows of a power of two in length would all compete for the same few lines of the cache."""
MIN_PIVOT_SHARE = 1e-6
"""A pivot must keep this share of the sums that it came from."""
_NEAR_TIES = 1e-12
_VARIANCE_SLACK = 1e-2

BLOCK = np.dtype(
    [
        ("moments", float, (7, ROW)),
        ("wy_moments", float, (4, ROW)),
        ("floors", float, (4, ROW)),
        ("place", float, ROW),
        ("scale", float, ROW),
        ("envelope", float, ROW),
        ("value", float, ROW),
        ("leverage", float, ROW),
        ("polynomial", float, (4, ROW)),
        # A lane with `stop >= 0` is yet to be summed directly, over the rows `start:stop`.
        ("position", float, ROW),
        ("start", np.int64, ROW),
        ("stop", np.int64, ROW),
    ],
    align=True,
)
Block = Any
"""A record of type `BLOCK`. Its fixed layout lets the compiler see that the fields never overlap."""


class Task(NamedTuple):
    kernel: int
    degree: int
    derivative: int
    squared: bool
    """Whether to find the variance, from the squared kernel and the polynomials of an earlier pass."""
    flat_share: float
    """A window whose weighted sd of x is at most this share of the series' range gets a constant."""


class Answers(NamedTuple):
    """What is found for each query. An empty array is not wanted."""

    values: Floats
    leverages: Floats
    """The weight that the fit would give to an observation of unit weight at the query."""
    polynomials: Floats
    """Four coefficients a query: the fit gives a row the weight w * K * polynomial(t)."""


@subroutine_sum
def sum_directly(block: Block, count: int, rows: Rows, task: Task) -> None:
    """Add up the windows of the lanes that ask for it, each about its own query."""
    x, w, wy = rows.x, rows.w, rows.wy
    for lane in range(count):
        start, size = block.start[lane], block.stop[lane] - block.start[lane]
        if block.stop[lane] < 0:
            continue
        position, scale = block.position[lane], block.scale[lane]
        moment0 = moment1 = moment2 = moment3 = moment4 = moment5 = moment6 = 0.0
        wy0 = wy1 = wy2 = wy3 = 0.0
        # Whole vectors, with the surplus rows masked, are quicker than a scalar remainder.
        for index in range(min((size + 7) & -8, len(x) - start)):
            row = np.uint64(start + index)
            t = (x[row] - position) * scale
            t = t if index < size else 0.0
            weight = decay(0.5 * t * t) if task.kernel == GAUSSIAN else compact_weight(task.kernel, t)
            weight *= (weight if task.squared else 1.0) if index < size else 0.0
            own_w, own_wy, square = weight * w[row], weight * wy[row], t * t
            moment0 += own_w
            moment1 += own_w * t
            moment2 += own_w * square
            wy0 += own_wy
            wy1 += own_wy * t
            if task.degree > 1:
                cube = square * t
                high_w = own_w * cube
                moment3 += high_w
                moment4 += high_w * t
                moment5 += high_w * square
                moment6 += high_w * cube
                wy2 += own_wy * square
                wy3 += own_wy * cube
        block.place[lane] = 0.0
        block.moments[0, lane], block.moments[1, lane], block.moments[2, lane] = moment0, moment1, moment2
        block.wy_moments[0, lane], block.wy_moments[1, lane] = wy0, wy1
        block.floors[0, lane], block.floors[1, lane] = MIN_PIVOT_SHARE * moment0, MIN_PIVOT_SHARE * moment2
        if task.degree > 1:
            block.moments[3, lane], block.moments[4, lane] = moment3, moment4
            block.moments[5, lane], block.moments[6, lane] = moment5, moment6
            block.wy_moments[2, lane], block.wy_moments[3, lane] = wy2, wy3
            block.floors[2, lane], block.floors[3, lane] = (
                MIN_PIVOT_SHARE * moment4,
                MIN_PIVOT_SHARE * moment6,
            )


@subroutine
def finish(
    block: Block, count: int, task: Task, level: float, extent: float, answers: Answers, first: int
) -> None:
    """Turn the sums of one series, whose x has this extent, into the answers from `first` on."""
    values, leverages, polynomials = answers
    if task.squared:
        for lane in range(count):
            variance = floor = 0.0
            for power in range(task.degree + 1):
                coefficient = polynomials[first + lane, power]
                floor += coefficient * coefficient * block.floors[power, lane]
                for other in range(task.degree + 1):
                    variance += (
                        coefficient * polynomials[first + lane, other] * block.moments[power + other, lane]
                    )
            values[first + lane] = variance if variance > _VARIANCE_SLACK * floor else math.nan
        return
    _solve(block, count, task, extent)
    for lane in range(count):
        values[np.uint64(first + lane)] = block.value[lane] + (0.0 if task.derivative else level)
    for lane in range(count if len(leverages) else 0):
        leverages[np.uint64(first + lane)] = block.leverage[lane]
    for lane in range(count if len(polynomials) else 0):
        for power in range(4):
            polynomials[first + lane, power] = block.polynomial[power, lane]


@subroutine
def _solve(block: Block, count: int, task: Task, extent: float) -> None:
    """Factor each Hankel matrix as L D L'. Every degree is a cubic whose higher pivots are left out."""
    moments, wy_moments, floors = block.moments, block.wy_moments, block.floors
    degree, derivative = task.degree, task.derivative
    for lane in range(count):
        pivot0 = moments[0, lane]
        inverse0 = 1 / pivot0
        l10, l20, l30 = moments[1, lane] * inverse0, moments[2, lane] * inverse0, moments[3, lane] * inverse0
        pivot1 = moments[2, lane] - l10 * moments[1, lane]
        rest21, rest31 = moments[3, lane] - l10 * moments[2, lane], moments[4, lane] - l10 * moments[3, lane]
        scale = block.scale[lane]
        flat = task.flat_share * extent * scale
        slopes = (degree > 0) & ((flat == 0) | (max(pivot1, floors[1, lane]) > pivot0 * flat * flat))
        inverse1 = 1 / pivot1 if slopes else 0.0
        l21, l31 = rest21 * inverse1, rest31 * inverse1
        pivot2 = moments[4, lane] - l20 * moments[2, lane] - l21 * rest21
        rest32 = moments[5, lane] - l20 * moments[3, lane] - l21 * rest31
        inverse2 = 1 / pivot2 if degree > 1 else 0.0
        l32 = rest32 * inverse2
        pivot3 = moments[6, lane] - l30 * moments[3, lane] - l31 * rest31 - l32 * rest32
        inverse3 = 1 / pivot3 if degree > 2 else 0.0

        # The Gaussian's tail beyond 9 bandwidths is left out, so the pivots must dwarf what it could add.
        tail, growth = 2.6e-9 if task.kernel == GAUSSIAN else 0.0, min(9.0, extent * scale) ** 2
        well_conditioned = pivot0 > floors[0, lane] + tail + 1e-200
        well_conditioned &= (not slopes) | (pivot1 > floors[1, lane] + tail * growth + _NEAR_TIES * pivot0)
        well_conditioned &= (degree < 2) | (pivot2 > floors[2, lane] + tail * growth**2 + _NEAR_TIES * pivot1)
        well_conditioned &= (degree < 3) | (pivot3 > floors[3, lane] + tail * growth**3 + _NEAR_TIES * pivot2)

        target0, target1, target2, target3 = _powers(block.place[lane], scale, derivative)
        target1 -= l10 * target0
        target2 -= l20 * target0 + l21 * target1
        target3 -= l30 * target0 + l31 * target1 + l32 * target2
        share0, share1, share2, share3 = (
            target0 * inverse0,
            target1 * inverse1,
            target2 * inverse2,
            target3 * inverse3,
        )
        block.leverage[lane] = share0 * target0 + share1 * target1 + share2 * target2 + share3 * target3
        share2 -= l32 * share3
        share1 -= l21 * share2 + l31 * share3
        share0 -= l10 * share1 + l20 * share2 + l30 * share3
        value = (
            share0 * wy_moments[0, lane]
            + share1 * wy_moments[1, lane]
            + share2 * wy_moments[2, lane]
            + share3 * wy_moments[3, lane]
        )
        block.value[lane] = value if well_conditioned else math.nan
        block.polynomial[0, lane], block.polynomial[1, lane] = (
            share0 if well_conditioned else math.nan,
            share1,
        )
        block.polynomial[2, lane], block.polynomial[3, lane] = share2, share3


@formula
def _powers(t: float, scale: float, derivative: int) -> tuple[float, float, float, float]:
    """Return 1, t, t² and t³, or their derivatives along x."""
    if derivative == 0:
        return 1.0, t, t * t, t * t * t
    if derivative == 1:
        return 0.0, scale, 2 * t * scale, 3 * t * t * scale
    return 0.0, 0.0, 2 * scale * scale, 6 * t * scale * scale
