"""Windows of any size at a fixed cost a query, from running power sums (Seifert et al. 1994).

On either side of the query a compact kernel is a polynomial in u = (x - query) / radius, and so in
t = (x - centre) * scale. The window's sums of w t^n therefore give its moments. Three cursors, at the
window's start, middle and stop, each keep the sums of the rows that they have passed. They begin afresh about
a new centre whenever the query has moved by a third of a window, so that rounding cannot build up (Langrené
and Warin 2019).

A Gaussian whose window is cut short, by causality or by a period, runs the same way on the series of
`gauss_transform.py`.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled, subroutine
from ..records import aligned_zeros
from .gauss_transform import TERMS, gaussian_damping, gaussian_floor
from .normal_equations import (
    BLOCK,
    LANES,
    MIN_PIVOT_SHARE,
    ROW,
    Answers,
    Block,
    Task,
    finish,
    sum_directly,
)
from .power_sums import MAX_POWERS, SUMS, add_powers, clear
from .shapes import GAUSSIAN, POLYNOMIALS, TRIANGULAR, TRICUBE, decay
from .weighting import Rows
from .windows import Windows

_DRIFT = 1 / 3
"""How far a query may be from the centre, in radii."""
_FEWEST_ROWS = 176
_FEWEST_QUERIES = 4
_LONGEST_WALK = 12

_TERM = np.dtype([("odd", np.int64), ("row_power", np.int64), ("query_power", np.int64), ("factor", float)])
"""With u = stretch t + lag, a term is factor (stretch t)^row_power lag^query_power, times sign(u) if odd."""

_RUN = np.dtype(
    [
        # The sums over each lane's window, first plain and then with the rows behind the query negated.
        ("w", float, (2, MAX_POWERS, ROW)),
        ("wy", float, (2, MAX_POWERS, ROW)),
        ("stretch_powers", float, (TERMS, ROW)),
        ("lag_powers", float, (TERMS, ROW)),
        ("cursors", np.int64, 3),
        ("centre", float),
        ("scale", float),
        ("end", np.int64),
    ],
    align=True,
)
Run = Any
"""A record of type `_RUN`: the queries up to `end` that share a centre."""


@cache
def _expansion(kernel: int, squared: bool) -> Any:
    if kernel == GAUSSIAN:
        terms = [(0, n, n, (-2.0 if squared else -1.0) ** n / math.factorial(n)) for n in range(TERMS)]
    else:
        polynomial = np.polynomial.polynomial.polypow(POLYNOMIALS[kernel], 1 + squared).tolist()
        terms = [
            (order % 2, n, order - n, factor * math.comb(order, n))
            for order, factor in enumerate(polynomial)
            for n in range(order + 1 if factor else 0)
        ]
    return frozen(np.array(terms, _TERM))


def sweep(rows: Rows, windows: Windows, levels: Floats, points: Points, task: Task, answers: Answers) -> None:
    """Fill in the answers at some points."""
    room = aligned_zeros((1,), BLOCK), aligned_zeros((1,), _RUN), aligned_zeros((3,), SUMS)
    terms = _expansion(task.kernel, task.squared)
    _sweep(rows, windows, levels, points.x, points.offsets, task, terms, answers, *room)


@compiled
def _sweep(
    rows: Rows,
    windows: Windows,
    levels: Floats,
    queries: Floats,
    query_offsets: Ints,
    task: Task,
    terms: Any,
    answers: Answers,
    blocks: Any,
    runs: Any,
    passed: Any,
) -> None:
    block, run = blocks[0], runs[0]
    for series in range(len(levels)):
        last_query = query_offsets[series + 1]
        for first in range(query_offsets[series], last_query, LANES):
            count, widest = min(LANES, last_query - first), 0
            for lane in range(count):
                query = np.uint64(first + lane)
                block.position[lane], block.scale[lane] = queries[query], 1 / windows.radius[query]
                block.start[lane], block.stop[lane] = windows.start[query], windows.stop[query]
                widest = max(widest, block.stop[lane] - block.start[lane])
            if widest >= _FEWEST_ROWS or first < run.end:
                _record_sums(block, run, passed, rows, windows, queries, first, last_query, task, terms)
                _combine(block, run, count, task, terms)
            sum_directly(block, count, rows, task)
            extent = rows.x[rows.offsets[series + 1] - 1] - rows.x[rows.offsets[series]]
            finish(block, count, task, levels[series], extent, answers, first)


@subroutine
def _begin(run: Run, windows: Windows, queries: Floats, first: int, last_query: int) -> bool:
    """Choose a centre for the queries from `first` on, and say whether enough of them can share it."""
    start, radius = windows.start[first], windows.radius[first]
    centre = queries[first] + 0.9 * _DRIFT * radius
    end = first + 1
    while (
        end < last_query
        and abs(queries[end] - centre) <= _DRIFT * windows.radius[end]
        # Once a crowd has left the window, its rounding would swamp the few rows that remain.
        and windows.start[end] - start <= 4 * (windows.stop[end] - windows.start[end])
    ):
        end += 1
    if end - first < _FEWEST_QUERIES:
        return False
    run.centre = min(centre, (queries[first] + queries[end - 1]) / 2)
    run.scale, run.end = 1 / radius, end
    return True


@subroutine
def _record_sums(
    block: Block,
    run: Run,
    passed: Any,
    rows: Rows,
    windows: Windows,
    queries: Floats,
    first: int,
    last_query: int,
    task: Task,
    terms: Any,
) -> None:
    """Move the cursors along one block of queries, and note the power sums of each wide window.

    The walk over rows is not a function of its own, since passing it arrays would double the time.
    """
    is_gaussian, has_odd_terms = task.kernel == GAUSSIAN, task.kernel in (TRICUBE, TRIANGULAR)
    damping = gaussian_damping(task)
    n_powers = terms[-1].row_power + 2 * task.degree + 1 + is_gaussian
    behind, middle, ahead = passed[0], passed[1], passed[2]
    x, w, wy = rows.x, rows.w, rows.wy
    for lane in range(min(LANES, last_query - first)):
        query = first + lane
        targets = block.start[lane], windows.middle[query], block.stop[lane]
        if query >= run.end:
            if targets[2] - targets[0] < _FEWEST_ROWS or not _begin(run, windows, queries, query, last_query):
                continue
            _restart(run, passed, n_powers, rows, targets[0], targets[1], damping)
        for cursor in range(0, 3, 1 if has_odd_terms else 2):
            sums, start, stop = passed[cursor], run.cursors[cursor], targets[cursor]
            run.cursors[cursor] = max(start, stop)
            if stop - start > _LONGEST_WALK:
                add_powers(sums, n_powers, rows, start, stop, run.centre, run.scale, damping)
                continue
            for row in range(np.uint64(start), np.uint64(stop)):
                t, own_w, own_wy = (x[row] - run.centre) * run.scale, w[row], wy[row]
                term = decay(damping * t * t) if is_gaussian else 1.0
                for power in range(n_powers):
                    sums.w[power] += own_w * term
                    sums.wy[power] += own_wy * term
                    term *= t
        for power in range(n_powers):
            run.w[0, power, lane] = ahead.w[power] - behind.w[power]
            run.wy[0, power, lane] = ahead.wy[power] - behind.wy[power]
            if has_odd_terms:
                run.w[1, power, lane] = ahead.w[power] + behind.w[power] - 2 * middle.w[power]
                run.wy[1, power, lane] = ahead.wy[power] + behind.wy[power] - 2 * middle.wy[power]
        for power in range(task.degree + 1):
            block.floors[power, lane] = (
                gaussian_floor(ahead, power, task.squared)
                if is_gaussian
                else MIN_PIVOT_SHARE * ahead.w[2 * power]
            )
        distance = block.position[lane] - run.centre
        run.stretch_powers[1, lane] = block.scale[lane] / run.scale
        run.lag_powers[1, lane] = -distance * block.scale[lane]
        block.place[lane], block.scale[lane], block.stop[lane] = distance * run.scale, run.scale, -1


@subroutine
def _restart(
    run: Run, passed: Any, n_powers: int, rows: Rows, start: int, middle: int, damping: float
) -> None:
    """Put the first cursor at a window's start, and the other two at its middle."""
    clear(passed[0])
    clear(passed[1])
    add_powers(passed[1], n_powers, rows, start, middle, run.centre, run.scale, damping)
    for power in range(n_powers):
        passed[2].w[power], passed[2].wy[power] = passed[1].w[power], passed[1].wy[power]
    run.cursors[0], run.cursors[1], run.cursors[2] = start, middle, middle


@subroutine
def _combine(block: Block, run: Run, count: int, task: Task, terms: Any) -> None:
    """Turn each lane's power sums into its moments."""
    count = (count + 7) & -8
    damping = gaussian_damping(task)
    for lane in range(count):
        run.stretch_powers[0, lane] = run.lag_powers[0, lane] = 1.0
        for power in range(4):
            block.moments[power, lane] = block.moments[power + 3, lane] = block.wy_moments[power, lane] = 0.0
    for power in range(2, terms[-1].row_power + 1):
        for lane in range(count):
            run.stretch_powers[power, lane] = (
                run.stretch_powers[power - 1, lane] * run.stretch_powers[1, lane]
            )
            run.lag_powers[power, lane] = run.lag_powers[power - 1, lane] * run.lag_powers[1, lane]
    for term in terms:
        stretch, lag = run.stretch_powers[term.row_power], run.lag_powers[term.query_power]
        w, wy, factor = (
            run.w[term.odd, term.row_power :],
            run.wy[term.odd, term.row_power :],
            term.factor,
        )
        for lane in range(count):
            weight = factor * stretch[lane] * lag[lane]
            for power in range(3):
                block.moments[power, lane] += weight * w[power, lane]
            for power in range(2):
                block.wy_moments[power, lane] += weight * wy[power, lane]
        for lane in range(count if task.degree > 1 else 0):
            weight = factor * stretch[lane] * lag[lane]
            for power in range(3, 7):
                block.moments[power, lane] += weight * w[power, lane]
            for power in range(2, 4):
                block.wy_moments[power, lane] += weight * wy[power, lane]
    for lane in range(count if damping else 0):
        envelope = decay(damping * run.lag_powers[1, lane] ** 2)
        for power in range(7):
            block.moments[power, lane] *= envelope
        for power in range(4):
            block.wy_moments[power, lane] *= envelope
