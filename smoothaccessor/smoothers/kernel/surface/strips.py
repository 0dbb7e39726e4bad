"""Find the rows near a point, among rows scattered in several predictors.

Each series is cut along the first predictor into strips of equally many rows, and each strip is sorted along
the second. A window is then one run of rows in each strip that it meets, whatever its size and however the
rows cluster; or two runs, where it wraps round a period.
"""

import math
from typing import NamedTuple

import numpy as np

from ...batch import Floats, Ints, Points, offsets_of
from ...compiled import compiled, formula, subroutine, subroutine_sum
from ...order_statistics import select
from ..windows import EDGE

SEARCH_MARGIN = 1 + 1e-8
"""Widens a search, so that rounding loses no row at its edge."""


class Strips(NamedTuple):
    table: Floats
    """A row for each predictor, then for whatever else is known of the rows, which form its columns."""
    first_strip: Ints
    """Series `s` owns the strips `first_strip[s]:first_strip[s + 1]`."""
    first_row: Ints
    low: Floats
    high: Floats
    """The range of each strip along the first predictor."""
    place: Ints
    """The column of `table` that holds each row of the batch."""
    period: Floats
    """Infinite for a predictor that has none. Rows and points lie in the first turn of the others."""


def strip_order(x: Floats, series: Ints) -> tuple[Ints, Ints]:
    """Return an order of the points in which neighbours mostly follow one another, and their strips."""
    sizes = np.bincount(series)
    n_strips = np.ceil(np.sqrt(sizes) / 4).astype(np.int64)
    across = np.lexsort((x[:, 0], series))
    ranks = np.arange(len(x)) - offsets_of(sizes)[series]
    strip = offsets_of(n_strips)[series] + ranks * n_strips[series] // sizes[series]
    return across[np.lexsort((x[across, 1], strip))], strip.astype(np.int64, copy=False)


def cut_strips(rows: Points, further: list[Floats], period: Floats) -> Strips:
    order, strip = strip_order(rows.x, rows.per_row(np.arange(rows.n_series)))
    table = np.array([column[order] for column in (*rows.x.T, *further)])
    first_row, place = offsets_of(np.bincount(strip)), np.empty_like(order)
    place[order] = np.arange(len(order))
    low, high = np.minimum.reduceat(table[0], first_row[:-1]), np.maximum.reduceat(table[0], first_row[:-1])
    return Strips(table, first_row.searchsorted(rows.offsets), first_row, low, high, place, period)


@subroutine
def gather(
    strips: Strips,
    series: int,
    point: Floats,
    scale: Floats,
    reach: float,
    is_ball: bool,
    skipped: int,
    found: Floats,
) -> int:
    """Copy into `found` the rows within `reach * scale` of a point, and a few more. Return how many.

    Only as many rows of the table are copied as `found` has, and its column `skipped` is left out. With a
    period, each row is given in the turn that is nearest to the point.
    """
    count, reach, period = 0, reach * SEARCH_MARGIN, strips.period
    first, stop = strips.first_strip[series], strips.first_strip[series + 1]
    if period[0] == math.inf:
        first = first_not_below(strips.high, first, stop, point[0] - reach * scale[0])
        stop = first_not_below(strips.low, first, stop, np.nextafter(point[0] + reach * scale[0], math.inf))
    for strip in range(first, stop):
        low, high = strips.low[strip] - point[0], strips.high[strip] - point[0]
        apart = max(min(max(low, -high), period[0] - max(high, -low)), 0.0) / scale[0]
        if apart <= reach:
            half_width = math.sqrt(reach * reach - (apart * apart if is_ball else 0.0)) * scale[1]
            count = copy_runs(strips, strip, point[1], half_width, strips.table, skipped, found, count)
    for axis in range(len(point)):
        centre, turn = point[axis], period[axis]
        for row in range(count if turn < math.inf else 0):
            found[axis, row] = centre + shorter_way(found[axis, row] - centre, turn)
    return count


@subroutine
def copy_runs(
    strips: Strips,
    strip: int,
    centre: float,
    half_width: float,
    table: Floats,
    skipped: int,
    found: Floats,
    count: int,
) -> int:
    """Append to `found` a table's columns for a strip's rows that are near along the second predictor."""
    along, period, end = strips.table[1], strips.period[1], strips.first_row[strip + 1]
    stop = strips.first_row[strip]
    wraps = int(min(centre, period - centre) <= half_width and period < math.inf)
    for turn in range(-wraps, wraps + 1):
        middle = centre + turn * period if turn else centre
        start = first_not_below(along, stop, end, middle - half_width)
        stop = first_not_below(along, start, end, np.nextafter(middle + half_width, math.inf))
        for field in range(len(found)):
            for row in range(np.uint64(stop - start)):
                found[field, np.uint64(count) + row] = table[field, np.uint64(start) + row]
        count += stop - start
        if start <= skipped < stop:
            count -= 1
            for field in range(len(found)):
                found[field, count - (stop - 1 - skipped)] = found[field, count]
    return count


@formula
def shorter_way(offset: float, period: float) -> float:
    """Return an offset the shorter way round. The point opposite counts as behind, however it is rounded."""
    return offset if period == math.inf else offset - period * np.floor(offset / period + (0.5 + EDGE))


@formula
def first_not_below(values: Floats, start: int, stop: int, limit: float) -> int:
    size = stop - start
    while size > 0:
        half = size >> 1
        below = values[np.uint64(start + half)] < limit
        start, size = start + (size - half) * below, half
    return start


@subroutine
def square_distances(found: Floats, count: int, point: Floats, scale: Floats, squares: Floats) -> None:
    for row in range(count):
        squares[row] = 0.0
    for axis in range(len(point)):
        centre, per_scale = point[axis], 1 / scale[axis]
        for row in range(count):
            squares[row] += ((found[axis, row] - centre) * per_scale) ** 2


@compiled
def neighbour_distances(
    strips: Strips, x: Floats, series: Ints, scales: Floats, ranks: Ints, skipped: Ints, capacity: int
) -> Floats:
    """Return the squared distance from each point to the `ranks[series]`-th nearest row.

    It differs from the previous point's by at most the distance between the two, so few rows can be it.
    """
    results = np.empty(len(x))
    found, squares = np.empty((x.shape[1], capacity)), np.empty(capacity)
    for query in range(len(x)):
        own, minimum, maximum = series[query], 0.0, math.inf
        point, scale = x[query], scales[own]
        if query and series[query - 1] == own:
            move = 0.0
            for axis in range(len(point)):
                move += ((point[axis] - x[query - 1, axis]) / scale[axis]) ** 2
            radius, move = math.sqrt(results[query - 1]), math.sqrt(move) * SEARCH_MARGIN
            maximum = radius * SEARCH_MARGIN + move
            minimum = max(radius / SEARCH_MARGIN - move, 0.0) if skipped[query] < 0 else 0.0
        while True:
            count = gather(strips, own, point, scale, maximum, True, skipped[query], found)
            square_distances(found, count, point, scale, squares)
            results[query] = _select_within(squares, count, ranks[own], minimum * minimum, maximum * maximum)
            if results[query] < math.inf or maximum == math.inf:
                break
            # The previous point's nearest row is the one that is skipped now.
            maximum = 2 * maximum if maximum else math.inf
    return results


@subroutine_sum
def _select_within(values: Floats, count: int, rank: int, minimum: float, maximum: float) -> float:
    """Return the `rank`-th smallest value, given that it lies within limits; else infinity."""
    kept = 0
    for index in range(count):
        value = values[index]
        values[np.uint64(kept)] = value
        kept += (minimum <= value) & (value <= maximum)
        rank -= value < minimum
    return select(values, kept, rank - 1)[0] if 0 < rank <= kept else math.inf
