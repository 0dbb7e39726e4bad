"""Fit a series in segments, exactly.

All that a segment's rows contribute is a quadratic cost in two states: (f, g) at the last row before it, and
at its own last row. That is its *factor*: four rows of a triangle, then a row with the cost that is left and
the log determinant. Factors chain, so a scan over them finds the states that enter each segment from either
side, after which the segments are independent. This fills the lanes and the cores with one long series, lets
dask hold it in partitions, and closes a periodic curve by equating its two ends.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen, offsets_of
from ..compiled import compiled, subroutine
from ..givens import DIFFUSE, absorb, clear
from .passes import reduce_runs
from .state_space import StateSpace

LONGEST_WHOLE = 1500
SEGMENT_ROWS = 500
"""Few enough for the states of all lanes to stay in cache; a power of two would crowd one cache set."""


class Segments(NamedTuple):
    system: StateSpace
    """A run for each segment."""
    log_lam: Floats
    offsets: Ints
    """Which segments belong to which of the original runs."""
    factors: Floats


def cut(system: StateSpace, log_lam: Floats) -> Segments:
    """Cut the long runs into near-equal segments, and reduce each."""
    sizes = system.sizes
    counts = np.where(sizes > LONGEST_WHOLE, -(-sizes // SEGMENT_ROWS), 1)
    offsets = offsets_of(counts)
    run = np.arange(len(sizes)).repeat(counts)
    into_run = sizes[run] * (np.arange(len(run)) - offsets[run]) // counts[run]
    segments = system.take(run)._replace(
        start=frozen(system.start[run] + into_run),
        offsets=frozen(np.append(system.offsets[run] + into_run, system.offsets[-1])),
    )
    return Segments(segments, log_lam[run], offsets, _as_factors(reduce_runs(segments, log_lam[run])))


def open_ends(count: int) -> Floats:
    """Return the two states that enter a run with nothing beyond it."""
    return np.full((count, 2, 5), [DIFFUSE, 0, 0, DIFFUSE, 0])


def _as_factors(reduced: Floats) -> Floats:
    factors = np.zeros((len(reduced), 5, 6))
    weight, lag, level, slope_weight, slope_moment = reduced[:, :4].transpose(2, 1, 0)
    slope = slope_moment / slope_weight
    start, end, by_level, by_slope = range(4)
    rows = [
        [weight[start], 1, -lag[start], 0, 0, level[start]],
        [slope_weight[start], 0, 1, 0, 0, slope[start]],
        [weight[end], -level[by_level], -level[by_slope], 1, -lag[end], level[end]],
        [slope_weight[end], -slope[by_level], -slope[by_slope], 0, 1, slope[end]],
    ]
    for index, row in enumerate(rows):
        for column, entry in enumerate(row):
            factors[:, index, column] = entry
    factors[:, 4, :2] = reduced[:, 4, :2]
    return factors


@subroutine
def _absorb_factor(
    triangle: Floats, row: Floats, factor: Floats, start: int, end: int, direction: float
) -> float:
    """Add a factor whose two states are the unknowns from `start` and from `end` on. Return the cost left."""
    cost = factor[4, 0]
    for index in range(4):
        row[0], row[len(row) - 1] = factor[index, 0], factor[index, 5]
        row[start + 1], row[start + 2] = factor[index, 1], direction * factor[index, 2]
        row[end + 1] += factor[index, 3]
        row[end + 2] += direction * factor[index, 4]
        cost += absorb(triangle, row)
    return cost


def entering(factors: Floats, offsets: Ints, ends: Floats) -> Floats:
    """Return the forward and the backward state that enter each segment, given those that enter each run."""
    states = np.empty((len(factors), 2, 5))
    _scan(factors, offsets, ends, np.empty((4, 6)), np.zeros(6), np.zeros((5, 6)), states)
    return states


@compiled
def _scan(
    factors: Floats, offsets: Ints, ends: Floats, triangle: Floats, row: Floats, known: Floats, states: Floats
) -> None:
    known[0, 1] = known[1, 2] = 1.0
    for run in range(len(ends)):
        count = offsets[run + 1] - offsets[run]
        for side in range(2):
            segment, direction = (offsets[run + 1] - 1, -1) if side else (offsets[run], 1)
            state = states[segment, side]
            for field in range(5):
                state[field] = ends[run, side, field]
            for _ in range(count - 1):
                known[0, 0], known[0, 2], known[0, 5] = state[0], -state[1], state[2]
                known[1, 0], known[1, 5] = state[3], state[4] / state[3]
                # The state that is left behind comes first, so the last two rows concern the other alone.
                start, end = 2 * side, 2 - 2 * side
                clear(triangle)
                _absorb_factor(triangle, row, known, 0, 2, 1.0)
                _absorb_factor(triangle, row, factors[segment], start, end, float(direction))
                segment += direction
                state = states[segment, side]
                state[0], state[1], state[2] = (
                    triangle[2, 0],
                    -triangle[2, 4],
                    triangle[2, 5],
                )
                state[3], state[4] = triangle[3, 0], triangle[3, 0] * triangle[3, 5]


@compiled
def chain(factors: Floats, offsets: Ints) -> Floats:
    """Return one factor for each run, by eliminating the states between its segments."""
    totals = np.empty((len(offsets) - 1, 5, 6))
    triangle, row = np.empty((6, 8)), np.zeros(8)
    between, start, end = 0, 2, 4
    for run in range(len(totals)):
        total = totals[run]
        for index in range(5):
            for column in range(6):
                total[index, column] = factors[offsets[run], index, column]
        for segment in range(offsets[run] + 1, offsets[run + 1]):
            clear(triangle)
            cost = _absorb_factor(triangle, row, total, start, between, 1.0)
            total[4, 0] = cost + _absorb_factor(triangle, row, factors[segment], between, end, 1.0)
            total[4, 1] += factors[segment, 4, 1] + math.log(triangle[0, 0] * triangle[1, 0])
            for index in range(4):
                total[index, 0] = triangle[index + 2, 0]
                for column in range(1, 6):
                    total[index, column] = triangle[index + 2, column + 2]
    return totals


@compiled
def close(totals: Floats, periodic: bool) -> tuple[Floats, Floats, Floats]:
    """Eliminate the two ends, which for a periodic curve are one state.

    Return the triangle of the ends, the least cost and the log determinant.
    """
    size = 2 if periodic else 4
    triangles, row = np.empty((len(totals), size, size + 2)), np.zeros(size + 2)
    cost, log_det = np.empty(len(totals)), np.empty(len(totals))
    for run in range(len(totals)):
        clear(triangles[run])
        cost[run] = _absorb_factor(triangles[run], row, totals[run], 0, size - 2, 1.0)
        log_det[run] = totals[run, 4, 1]
        for unknown in range(size):
            log_det[run] += math.log(triangles[run, unknown, 0])
    return triangles, cost, log_det
