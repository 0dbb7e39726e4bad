"""The two-sided Gaussian kernel in linear time: a fast Gauss transform (Greengard and Strain 1991).

With a row at t and a query at s, both in bandwidths from a nearby centre,

    exp(-(t - s)² / 2) = exp(-s² / 2) * sum over n of s^n / n! * t^n exp(-t² / 2)

so one set of damped power sums serves every query within half a bandwidth of the centre. Dense stretches of
rows are first replaced by proxies, which makes the cost of those sums independent of the density.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled, subroutine
from ..records import aligned_zeros
from .normal_equations import (
    BLOCK,
    LANES,
    MIN_PIVOT_SHARE,
    Answers,
    Block,
    Task,
    finish,
    sum_directly,
)
from .power_sums import SUMS, Proxies, Sums, add_powers, clear, proxies, stretch_sums
from .shapes import GAUSSIAN, GAUSSIAN_REACH, decay
from .weighting import Rows
from .windows import gallop

TERMS = 20
"""With |s| <= 1/2 the series is then good to 1e-15 of the weight."""
_RECIPROCALS = tuple(1 / math.factorial(order) for order in range(TERMS))
_TRUNCATION = 1e9 * 0.5**TERMS / math.factorial(TERMS)
_SQUARED_TRUNCATION = _TRUNCATION * 2**TERMS
_FEWEST_QUERIES = 6

# On a cell this many bandwidths wide, so many nodes interpolate the kernel times t^6 to 1e-13.
_CELL_WIDTH, _NODES = 1.5, 20
_CELL_ROWS = (64, 1 << 14)
_WORTH_COMPRESSING = 512
"""Rows in a series. In a shorter one, few groups of queries would share a cell."""


class Sources(NamedTuple):
    """Rows and proxies, with x measured from each series' origin."""

    rows: Rows
    origins: Floats


def compress(rows: Rows, bandwidths: Floats) -> Sources:
    """Replace each cell that is crowded with rows by its proxies."""
    longest = (rows.offsets[1:] - rows.offsets[:-1]).max()
    cells = np.empty((2, len(rows.x) // _CELL_ROWS[0]), np.int64)
    count = _find_cells(rows, frozen(bandwidths), cells) if longest >= _WORTH_COMPRESSING else 0
    if not count:
        return Sources(rows, frozen(np.zeros(len(bandwidths))))
    starts, stops = cells[:, :count]
    proxy_rows = proxies(rows, starts, stops, stretch_sums(rows, starts, stops, _NODES))
    columns = np.empty((3, len(rows.x) - (stops - starts - _NODES).sum()))
    offsets = np.zeros_like(rows.offsets)
    _splice(rows, starts, stops, proxy_rows, columns, offsets)
    x, w, wy = frozen(columns)
    return Sources(Rows(x, w, wy, frozen(offsets)), frozen(rows.x[rows.offsets[:-1]]))


@compiled
def _find_cells(rows: Rows, bandwidths: Floats, cells: Ints) -> int:
    x, count = rows.x, 0
    for series in range(len(bandwidths)):
        start, end = rows.offsets[series], rows.offsets[series + 1]
        while start + _CELL_ROWS[0] <= end:
            edge = x[start] + _CELL_WIDTH * bandwidths[series]
            # A cell ends on rows with weight, or its proxies would put rounding noise where there is none.
            if rows.w[start] == 0 or x[start + _CELL_ROWS[0] - 1] > edge:
                start += 1
                continue
            stop = gallop(x, start, min(end, start + _CELL_ROWS[1]), edge, 0)
            while rows.w[stop - 1] == 0:
                stop -= 1
            if stop - start >= _CELL_ROWS[0]:
                cells[0, count], cells[1, count] = start, stop
                count += 1
            start = stop
    return count


@compiled
def _splice(
    rows: Rows, starts: Ints, stops: Ints, proxy_rows: Proxies, columns: Floats, offsets: Ints
) -> None:
    cell = size = 0
    for series in range(len(offsets) - 1):
        row = rows.offsets[series]
        origin = rows.x[row]
        while row < rows.offsets[series + 1]:
            position = rows.x[row] - origin
            if cell < len(starts) and row == starts[cell]:
                for node in range(_NODES):
                    columns[0, size] = position + proxy_rows.shift[cell, node]
                    columns[1, size], columns[2, size] = (
                        proxy_rows.w[cell, node],
                        proxy_rows.wy[cell, node],
                    )
                    size += 1
                row, cell = stops[cell], cell + 1
            else:
                columns[0, size], columns[1, size], columns[2, size] = (
                    position,
                    rows.w[row],
                    rows.wy[row],
                )
                row, size = row + 1, size + 1
        offsets[series + 1] = size


def transform(
    sources: Sources, bandwidths: Floats, levels: Floats, points: Points, task: Task, answers: Answers
) -> None:
    """Fill in the answers at some points."""
    room = aligned_zeros((1,), BLOCK), aligned_zeros((1,), SUMS)
    _transform(*sources, frozen(bandwidths), levels, points.x, points.offsets, task, answers, *room)


@compiled
def _transform(
    rows: Rows,
    origins: Floats,
    bandwidths: Floats,
    levels: Floats,
    queries: Floats,
    query_offsets: Ints,
    task: Task,
    answers: Answers,
    blocks: Any,
    all_sums: Any,
) -> None:
    block, sums, x = blocks[0], all_sums[0], rows.x
    for series in range(len(levels)):
        query, last_query = query_offsets[series], query_offsets[series + 1]
        start = stop = rows.offsets[series]
        end, origin, bandwidth = rows.offsets[series + 1], origins[series], bandwidths[series]
        extent, scale, lane = x[end - 1] - x[start], 1 / bandwidth, 0
        all_expand = True
        while query < last_query:
            group_end = gallop(queries, query, last_query, queries[query] + bandwidth, 0)
            low, high = queries[query] - origin, queries[group_end - 1] - origin
            start = gallop(x, start, end, low - GAUSSIAN_REACH * bandwidth, 0)
            stop = gallop(x, stop, end, high + GAUSSIAN_REACH * bandwidth, 0)
            centre, expands = (low + high) / 2, group_end - query >= _FEWEST_QUERIES
            if expands:
                clear(sums)
                add_powers(
                    sums,
                    TERMS + 2 * task.degree + 1,
                    rows,
                    start,
                    stop,
                    centre,
                    scale,
                    gaussian_damping(task),
                )
            while query < group_end:
                count = min(group_end - query, LANES - lane)
                for index in range(count):
                    own = np.uint64(lane + index)
                    block.position[own] = position = queries[np.uint64(query + index)] - origin
                    block.place[own], block.scale[own] = (position - centre) * scale, scale
                    block.start[own], block.stop[own] = start, -1 if expands else stop
                if expands:
                    _expand(block, lane, count, sums, task)
                query, lane, all_expand = query + count, lane + count, all_expand and expands
                if lane == LANES or query == last_query:
                    if not all_expand:
                        sum_directly(block, lane, rows, task)
                    finish(block, lane, task, levels[series], extent, answers, query - lane)
                    lane, all_expand = 0, True


@subroutine
def _expand(block: Block, first: int, count: int, sums: Sums, task: Task) -> None:
    """Sum the series for some lanes. It may run on to a whole vector, into lanes that are not yet in use."""
    sharpness = 2 * gaussian_damping(task)
    n_moments, padded = 2 * task.degree + 1, (count + 7) & -8
    for index in range(padded):
        lane = np.uint64(first + index)
        block.envelope[lane] = decay(0.5 * sharpness * block.place[lane] ** 2)
    for power in range(n_moments + (0 if task.squared else task.degree + 1)):
        is_moment = power < n_moments
        source = sums.w[power:] if is_moment else sums.wy[power - n_moments :]
        totals = block.moments[power] if is_moment else block.wy_moments[power - n_moments]
        for index in range(padded):
            lane = np.uint64(first + index)
            # Horner's rule on the even and the odd terms apart halves the chain of dependent steps.
            place, even, odd = sharpness * block.place[lane], 0.0, 0.0
            for order in range(TERMS - 2, -1, -2):
                even = even * (place * place) + source[order] * _RECIPROCALS[order]
                odd = odd * (place * place) + source[order + 1] * _RECIPROCALS[order + 1]
            totals[lane] = (even + odd * place) * block.envelope[lane]
    for power in range(task.degree + 1):
        floor = gaussian_floor(sums, power, task.squared)
        for index in range(count):
            block.floors[power, np.uint64(first + index)] = floor


@subroutine
def gaussian_damping(task: Task) -> float:
    """Return the d of a kernel exp(-d u²), or 0 for a compact one."""
    return 0.0 if task.kernel != GAUSSIAN else 1.0 if task.squared else 0.5


@subroutine
def gaussian_floor(sums: Sums, power: int, squared: bool) -> float:
    """Return the least pivot that dwarfs both the rounding of the series and its first neglected term."""
    truncation = _SQUARED_TRUNCATION if squared else _TRUNCATION
    return MIN_PIVOT_SHARE * abs(sums.w[2 * power]) + truncation * abs(sums.w[2 * power + TERMS])
