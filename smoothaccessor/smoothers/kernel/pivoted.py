"""Local polynomials where the normal equations cannot be trusted: singular, lopsided or far from the data.

The polynomial is built in a Newton basis whose anchors are chosen by pivoting (Peters and Wilkinson 1970),
and then made orthogonal. Ties give exact zeros in that basis, so the degree that a window supports is found
exactly, and weights may differ by hundreds of orders of magnitude.

A window is read row by row. If that grows costly, aligned stretches of 64, 128, ... rows are replaced by
their proxies, so that a query costs the logarithm of its window.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Flags, Floats, Ints, Points, frozen, offsets_of
from ..compiled import compiled, subroutine, subroutine_sum
from ..threads import parallel_map, spans
from .normal_equations import Task
from .power_sums import Proxies, proxies, stretch_sums
from .shapes import GAUSSIAN, POLYNOMIALS, compact_weight, decay
from .weighting import Rows
from .windows import EDGE, ROUNDING, Windows, gallop

_LEAF = 64
_QUERIES_PER_TASK = 1 << 12
_MAX_ROWS_READ = 1 << 23
_DEEPEST_STEP = 80.0
"""From one distinct x to the next a Gaussian weight falls by exp(-80) at most. More would change nothing but
for underflow, which would lose the limit far from the data."""

# The rows of the work array, each with a column for every row or proxy in the window.
_T, _W, _WY, _KERNEL, _SIZE, _BASIS = range(6)


class Tree(NamedTuple):
    """Proxies for stretches of 64 * 2^level rows. Those of one level begin at `level_offsets[level]`."""

    proxy_rows: Proxies
    usable: Flags
    level_offsets: Ints


_NO_TREE = Tree(Proxies(*np.empty((3, 0, 1))), np.empty(0, bool), np.zeros(1, np.int64))


def solve_pivoted(
    rows: Rows, windows: Windows, points: Points, task: Task, left_out: Ints | None = None
) -> tuple[Floats, Floats]:
    """Return the values, less the level, and the leverages. All rows have weight.

    A Gaussian's windows are the limits that it may look within. With `task.squared` the weighted y is each
    row's squared weight times its variance. `left_out` names a row for each query to ignore.
    """
    values, leverages = np.full((2, len(points.x)), np.nan)
    left_out = frozen(np.full(len(values), -1) if left_out is None else left_out)
    series = points.per_row(np.arange(points.n_series))
    widest = int((windows.stop - windows.start).max())

    def solve(part: slice, tree: Tree, budget: int) -> int:
        work = np.empty((_BASIS + task.degree + 1, widest + 1))
        arguments = rows, windows, points.x, series, left_out, task, tree, work, values, leverages
        return _solve_each(part.start, part.stop, budget, *arguments)

    # Reading rows is cheaper than planting a tree, until they have all been read several times.
    patience = min(4 * len(rows.x), _MAX_ROWS_READ)
    done = solve(slice(0, min(len(values), 16 * _QUERIES_PER_TASK)), _NO_TREE, patience)
    parts = [
        slice(done + part.start, done + part.stop) for part in spans(len(values) - done, _QUERIES_PER_TASK)
    ]
    if parts:
        tree = _plant(rows, task, widest)
        parallel_map(lambda part: solve(part, tree, 1 << 62), parts)
    return values, leverages


def _plant(rows: Rows, task: Task, widest: int) -> Tree:
    sizes = _LEAF << np.arange((widest // _LEAF).bit_length())
    if not len(sizes):
        return _NO_TREE
    counts = len(rows.x) // sizes
    starts = np.concatenate([size * np.arange(count) for size, count in zip(sizes, counts, strict=True)])
    stops = starts + sizes.repeat(counts)
    order = 17 if task.kernel == GAUSSIAN else (len(POLYNOMIALS[task.kernel]) - 1) * (1 + task.squared)
    with np.errstate(all="ignore"):  # Stretches that straddle two series hold nonsense, and are never used.
        sums = stretch_sums(rows, starts, stops, max(order + 2 * task.degree + 1, 7))
        # Proxies are exact only up to the rounding of their largest terms, so the weight must be well spread.
        hankel = sums[0][:, np.add.outer(range(4), range(4))] / sums[0, :, :1, None]
        usable = (np.linalg.det(hankel) > 1e-9) | (rows.x[starts] == rows.x[stops - 1])
        return Tree(proxies(rows, starts, stops, sums), usable, offsets_of(counts))


@compiled
def _solve_each(
    first: int,
    last: int,
    budget: int,
    rows: Rows,
    windows: Windows,
    queries: Floats,
    series: Ints,
    left_out: Ints,
    task: Task,
    tree: Tree,
    work: Floats,
    values: Floats,
    leverages: Floats,
) -> int:
    """Solve queries until the budget of rows in large windows is spent, and return the first unsolved."""
    x, anchors, small = rows.x, np.empty(4), np.empty((3, 4))
    for query in range(first, last):
        position, radius, skipped = queries[query], windows.radius[query], left_out[query]
        if (
            query > first
            and skipped < 0
            and position == queries[query - 1]
            and series[query] == series[query - 1]
        ):
            values[query], leverages[query] = values[query - 1], leverages[query - 1]
            continue
        if budget < 0:
            return query
        start, stop = windows.start[query], windows.stop[query]
        left = skipped if skipped >= 0 else windows.middle[query]
        right = left + (skipped >= 0)
        if left <= start and right >= stop:
            continue
        is_behind = left > start and (right >= stop or position - x[left - 1] <= x[right] - position)
        origin = x[left - 1] if is_behind else x[right]
        tie = ROUNDING * abs(origin) + EDGE * max(min(radius, x[stop - 1] - x[start]), abs(position - origin))
        place = (position - origin) / radius
        size = found = 0
        if task.kernel == GAUSSIAN:
            start, stop, found = _gaussian_window(
                rows, start, left, right, stop, position, radius, tie, task, anchors
            )
        for side in range(2):
            ends = (right, stop) if side else (start, left)
            size = _gather(rows, tree, ends[0], ends[1], origin, radius, place, task, work, size)
        budget -= size if size > 4 * _LEAF else 0
        for anchor in range(found):
            anchors[anchor] = _depth((anchors[anchor] - origin) / radius, place)
        _apply_kernel(work, size, place, task, anchors, found)
        extent = x[rows.offsets[series[query] + 1] - 1] - x[rows.offsets[series[query]]]
        flat = task.flat_share * extent / radius
        values[query], leverages[query] = _fit(work, size, place, tie / radius, flat, task, small)
        for _ in range(task.derivative * (1 + task.squared)):
            values[query] /= radius
    return last


@subroutine
def _depth(t: float, place: float) -> float:
    """Return how much smaller the Gaussian's logarithm is at t than at 0, the nearest row."""
    return max(t * (t / 2 - place), 0.0)


@subroutine
def _gaussian_window(
    rows: Rows,
    start: int,
    left: int,
    right: int,
    stop: int,
    position: float,
    radius: float,
    tie: float,
    task: Task,
    anchors: Floats,
) -> tuple[int, int, int]:
    """Find the nearest distinct x that the degree needs, and the rows that are not negligible beside them."""
    x, found, lightest = rows.x, 0, 1.0
    while found <= task.degree and (left > start or right < stop):
        is_behind = left > start and (right >= stop or position - x[left - 1] <= x[right] - position)
        nearest = left - 1 if is_behind else right
        anchors[found], lightest = x[nearest], min(lightest, rows.w[nearest])
        left, right = (
            _retreat(x, start, left, x[nearest] - tie),
            gallop(x, right, stop, x[nearest] + tie, 0),
        )
        found += 1
    reach = math.hypot(anchors[found - 1] - position, radius * math.sqrt(100 - 2 * math.log(lightest)))
    return _retreat(x, start, left, position - reach), gallop(x, right, stop, position + reach, 0), found


@subroutine
def _retreat(x: Floats, start: int, row: int, edge: float) -> int:
    """Return the first of the rows `start:row` that is not below the edge, searching backwards."""
    step = 1
    while row - step >= start and x[row - step] >= edge:
        row, step = row - step, 2 * step
    while step > 1:
        step //= 2
        if row - step >= start and x[row - step] >= edge:
            row -= step
    return row


@subroutine
def _gather(
    rows: Rows,
    tree: Tree,
    row: int,
    stop: int,
    origin: float,
    radius: float,
    place: float,
    task: Task,
    work: Floats,
    size: int,
) -> int:
    """Append the rows `row:stop` to the work array, by the largest stretches that may stand in for them."""
    x, proxy_rows = rows.x, tree.proxy_rows
    while row < stop:
        stretch, length = -1, 1
        for level in range(len(tree.level_offsets) - 1):
            longer = _LEAF << level
            if row & (longer - 1) or row + longer > stop:
                break
            width = (x[row + longer - 1] - x[row]) / radius
            if task.kernel == GAUSSIAN and width * (1 + width + abs((x[row] - origin) / radius - place)) > 4:
                break
            if tree.usable[tree.level_offsets[level] + row // longer]:
                stretch, length = tree.level_offsets[level] + row // longer, longer
        if stretch < 0:
            work[_T, size] = (x[row] - origin) / radius
            work[_W, size], work[_WY, size] = rows.w[row], rows.wy[row]
            size += 1
        for node in range(proxy_rows.shift.shape[1] if stretch >= 0 else 0):
            work[_T, size] = (x[row] - origin + proxy_rows.shift[stretch, node]) / radius
            work[_W, size], work[_WY, size] = (
                proxy_rows.w[stretch, node],
                proxy_rows.wy[stretch, node],
            )
            size += 1
        row += length
    return size


@subroutine
def _apply_kernel(work: Floats, size: int, place: float, task: Task, depths: Floats, found: int) -> None:
    for node in range(size):
        if task.kernel == GAUSSIAN:
            own = depth = _depth(work[_T, node], place)
            capped = 0.0
            for anchor in range(1, found):
                capped += min(depths[anchor] - depths[anchor - 1], _DEEPEST_STEP)
                depth = min(depth, capped + max(own - depths[anchor], 0.0))
            weight = decay(depth)
        else:
            weight = max(compact_weight(task.kernel, work[_T, node] - place), 0.0)
        work[_KERNEL, node] = weight
        work[_W, node] *= weight


@subroutine_sum
def _fit(
    work: Floats, size: int, place: float, tie: float, flat: float, task: Task, small: Floats
) -> tuple[float, float]:
    """Return the value or its variance, and the leverage, per unit of t."""
    targets, shares, norms = small[0], small[1], small[2]
    rank = _newton_basis(work, size, place, tie, task, targets)
    leverage = 0.0
    for power in range(rank):
        for lower in range(power + 1):
            product = 0.0
            for node in range(size):
                product += work[_W, node] * work[_BASIS + power, node] * work[_BASIS + lower, node]
            if lower == power:
                norms[power] = product
                break
            overlap = product / norms[lower]
            targets[power] -= overlap * targets[lower]
            for node in range(size):
                work[_BASIS + power, node] -= overlap * work[_BASIS + lower, node]
        if not norms[power] > 0 or (power == 1 and flat > 0 and _spread(work, size) <= flat):
            rank = power
            break
        shares[power] = targets[power] / norms[power]
        leverage += shares[power] * targets[power]
    total = 0.0
    for node in range(size):
        weight = 0.0
        for power in range(rank):
            weight += shares[power] * work[_BASIS + power, node]
        weight *= work[_KERNEL, node]
        total += work[_WY, node] * weight * (weight if task.squared else 1.0)
    return (total, leverage) if rank > task.derivative else (math.nan, math.nan)


@subroutine
def _spread(work: Floats, size: int) -> float:
    """Return the weighted sd of t."""
    w = first = second = 0.0
    for node in range(size):
        weight, t = work[_W, node], work[_T, node]
        w, first, second = w + weight, first + weight * t, second + weight * t * t
    return math.sqrt(max(second / w - (first / w) ** 2, 0.0))


@subroutine
def _newton_basis(work: Floats, size: int, place: float, tie: float, task: Task, targets: Floats) -> int:
    """Build each basis function to vanish where the earlier ones weigh most, and return how many there are.

    `targets` gets their values, or derivatives, at the query.
    """
    for node in range(size):
        work[_SIZE, node], work[_BASIS, node] = math.sqrt(abs(work[_W, node])), 1.0
    value, slope, curvature = 1.0, 0.0, 0.0
    for power in range(task.degree + 1):
        peak = anchor = 0.0
        for node in range(size):
            height = work[_SIZE, node] * abs(work[_BASIS + power, node])
            if height > peak:
                peak, anchor = height, work[_T, node]
        if peak == 0:
            return power
        shrink = 1 / peak
        value, slope, curvature = value * shrink, slope * shrink, curvature * shrink
        targets[power] = (value, slope, curvature)[task.derivative]
        lag = place - anchor if abs(place - anchor) > tie else 0.0
        value, slope, curvature = value * lag, slope * lag + value, curvature * lag + 2 * slope
        for node in range(size):
            work[_BASIS + power, node] *= shrink
            if power < task.degree:
                lag = work[_T, node] - anchor
                work[_BASIS + power + 1, node] = work[_BASIS + power, node] * lag if abs(lag) > tie else 0.0
    return task.degree + 1
