"""Series on an even grid, where every window has the same weights and the sums are convolutions.

The grid may have holes and ties. It serves narrow windows only, since its cost grows with their width.
"""

import math
from typing import Any

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled, compiled_sum, subroutine, subroutine_sum
from ..records import aligned_zeros
from .normal_equations import BLOCK, LANES, MIN_PIVOT_SHARE, Answers, Task, finish
from .shapes import GAUSSIAN, compact_weight, decay
from .weighting import Rows
from .windows import EDGE, Fixed, gallop, window_extent

_MAX_TAPS = 256
_TAPS_PER_PASS = 8
_SPARSEST = 3
"""At least one grid point in so many must have a row, and a query."""
_POINTS = _SPARSEST * LANES

_GRID = np.dtype(
    [
        ("taps", float, (7, _MAX_TAPS + _TAPS_PER_PASS)),
        # The weight and the weighted y at each grid point that a block of queries can see.
        ("spread", float, (2, _POINTS + _MAX_TAPS + 2 * _TAPS_PER_PASS)),
        ("totals", float, _POINTS + 8),
        ("points", np.uint32, LANES),
    ],
    align=True,
)


def grid_steps(rows: Rows, width: Fixed, kernel: int) -> Floats | None:
    """Return each series' step, if all lie on even grids and have narrow windows."""
    steps = np.empty(len(width.bandwidths))
    if not _find_steps(rows.x, rows.offsets, steps):
        return None
    is_narrow = 2 * window_extent(kernel, width.bandwidths) < (_MAX_TAPS - 2) * steps
    return (
        frozen(steps)
        if is_narrow.all() and _lie_on_grids(rows.x, rows.offsets, rows, frozen(steps))
        else None
    )


def suits_grids(rows: Rows, steps: Floats, points: Points) -> bool:
    return points.x is rows.x or _lie_on_grids(points.x, points.offsets, rows, steps)


@compiled
def _find_steps(x: Floats, offsets: Ints, steps: Floats) -> bool:
    for series in range(len(steps)):
        start, stop = offsets[series], offsets[series + 1]
        extent, smallest = x[stop - 1] - x[start], math.inf
        for row in range(np.uint64(start + 1), np.uint64(min(stop, start + 64))):
            gap = x[row] - x[row - np.uint64(1)]
            smallest = min(smallest, gap) if gap > 0 else smallest
        if not smallest <= extent <= _SPARSEST * smallest * (stop - start):
            return False
        steps[series] = extent / np.rint(extent / smallest)
    return True


@compiled_sum
def _lie_on_grids(x: Floats, offsets: Ints, rows: Rows, steps: Floats) -> bool:
    for series in range(len(steps)):
        start, stop, strays = offsets[series], offsets[series + 1], 0
        origin, density = rows.x[rows.offsets[series]], 1 / steps[series]
        for row in range(np.uint64(start), np.uint64(stop)):
            point = (x[row] - origin) * density
            strays += (abs(point - np.rint(point)) > EDGE) | (abs(point) > 1e12)
        if strays or (stop > start and (x[stop - 1] - x[start]) * density > _SPARSEST * (stop - start)):
            return False
    return True


def convolve(
    rows: Rows, steps: Floats, width: Fixed, levels: Floats, points: Points, task: Task, answers: Answers
) -> None:
    """Fill in the answers at some points of the grids."""
    extent = window_extent(task.kernel, width.bandwidths)
    behind = (np.minimum(extent, width.period * (0.5 + EDGE)) / steps).astype(np.int64)
    ahead = (np.minimum(extent, 0 if width.causal else width.period * (0.5 - EDGE)) / steps).astype(np.int64)
    windows = frozen(width.bandwidths), steps, behind, ahead
    room = aligned_zeros((1,), BLOCK), aligned_zeros((1,), _GRID)
    _convolve(rows, *windows, levels, points.x, points.offsets, task, answers, *room)


@compiled
def _convolve(
    rows: Rows,
    bandwidths: Floats,
    steps: Floats,
    behind: Ints,
    ahead: Ints,
    levels: Floats,
    queries: Floats,
    query_offsets: Ints,
    task: Task,
    answers: Answers,
    blocks: Any,
    grids: Any,
) -> None:
    block, grid, x = blocks[0], grids[0], rows.x
    tabulated = math.nan, 0, 0
    for series in range(len(levels)):
        query, last_query = query_offsets[series], query_offsets[series + 1]
        start, end, step = rows.offsets[series], rows.offsets[series + 1], steps[series]
        extent, density, n_taps = x[end - 1] - x[start], 1 / step, behind[series] + ahead[series] + 1
        wanted = step / bandwidths[series], behind[series], n_taps
        if query < last_query and wanted != tabulated:
            _tabulate(grid, wanted[0], behind[series], n_taps, task)
            tabulated = wanted
        while query < last_query:
            first = queries[query]
            stop = gallop(queries, query, min(last_query, query + LANES), first + (_POINTS - 0.5) * step, 0)
            count = stop - query
            for lane in range(count):
                grid.points[lane] = (queries[np.uint64(query + lane)] - first) * density + 0.5
                block.scale[lane] = 1 / bandwidths[series]
            n_points = grid.points[count - 1] + 1
            start = gallop(x, start, end, first - (behind[series] + 0.5) * step, 0)
            for point in range(n_points + n_taps + _TAPS_PER_PASS):
                grid.spread[0, point] = grid.spread[1, point] = 0.0
            for row in range(np.uint64(start), np.uint64(end)):
                place = (x[row] - first) * density + behind[series] + 0.5
                if place >= n_points + n_taps:
                    break
                grid.spread[0, np.uint64(place)] += rows.w[row]
                grid.spread[1, np.uint64(place)] += rows.wy[row]
            _apply_taps(block, grid, count, n_points, n_taps, task)
            finish(block, count, task, levels[series], extent, answers, query)
            query = stop


@subroutine
def _tabulate(grid: Any, step: float, behind: int, n_taps: int, task: Task) -> None:
    """Find K(t) t^j at each grid point of a window, given the step in bandwidths."""
    for tap in range(n_taps + _TAPS_PER_PASS):
        t = (tap - behind) * step if tap < n_taps else 0.0
        weight = decay(0.5 * t * t) if task.kernel == GAUSSIAN else compact_weight(task.kernel, t)
        weight *= (weight if task.squared else 1.0) if tap < n_taps else 0.0
        for power in range(7):
            grid.taps[power, tap] = weight
            weight *= t


@subroutine_sum
def _apply_taps(block: Any, grid: Any, count: int, n_points: int, n_taps: int, task: Task) -> None:
    n_moments, padded = 2 * task.degree + 1, (n_points + 7) & -8
    for which in range(n_moments + (0 if task.squared else task.degree + 1)):
        is_moment = which < n_moments
        power = which if is_moment else which - n_moments
        for first in range(0, n_taps, _TAPS_PER_PASS):
            taps, spread = grid.taps[power, first:], grid.spread[0 if is_moment else 1, first:]
            tap0, tap1, tap2, tap3, tap4, tap5, tap6, tap7 = (
                taps[0],
                taps[1],
                taps[2],
                taps[3],
                taps[4],
                taps[5],
                taps[6],
                taps[7],
            )
            for point in range(padded):
                total = grid.totals[point] if first else 0.0
                total += tap0 * spread[point] + tap1 * spread[point + 1] + tap2 * spread[point + 2]
                total += tap3 * spread[point + 3] + tap4 * spread[point + 4] + tap5 * spread[point + 5]
                grid.totals[point] = total + tap6 * spread[point + 6] + tap7 * spread[point + 7]
        sums = block.moments[power] if is_moment else block.wy_moments[power]
        for lane in range(count):
            sums[lane] = grid.totals[grid.points[lane]]
    for power in range(task.degree + 1):
        for lane in range(count):
            block.floors[power, lane] = MIN_PIVOT_SHARE * block.moments[2 * power, lane]
