"""The grid of equal steps that each series lies on.

Each gap in x counts as a whole number of steps. Counting gap by gap, not from the first x, is what makes
months, years and days of 23 hours even. The step is the median gap or, where most rows are absent, the
largest whole fraction of it that fits; failing that, the gaps' greatest common divisor.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..batch import Flags, Floats, Ints, Points, frozen, offsets_of
from ..compiled import compiled, subroutine
from ..limits import check_size
from ..repeats import repeats
from ..ties import MIN_POSITIONS

# A gap's offset is its distance from a whole number of steps: 0.02 on average for months, 0.25 for random x.
# The limits are not round numbers, so that rounding cannot tip round data over them.
MEAN_OFFSET = 0.103
MEAN_OFFSET_OF_FRACTION = 0.053  # Stricter, since one of many fractions could fit by chance.
HOPELESS_OFFSET = 0.203
STRAY_OFFSET = 0.403  # The last 8-day composite of a year has 0.375.
STRAY_SHARE = 0.021
FINEST_FRACTION = 32
REPLICATE_GAP, MAX_REPLICATES = 1e-3, 10
"""Up to so many rows, on average, that lie within this share of the mean gap are readings of one step."""
HALF = 0.5 + 1e-6  # Half a step rounds up, whatever the rounding of x.

FEW_GAPS = 29
"""A series with no more than this is snapped to a grid, not refused, so that it cannot stop the others."""
MAX_STEPS_OF_FEW = 1e5
MAX_STEPS_PER_GAP = 1000

ROW_PER_STEP, COUNTED, SNAPPED, OFF_GRID = range(4)


@dataclass(frozen=True, eq=False)
class Grid:
    """The steps of every series of a batch."""

    nodes: Points
    """Where each step lies: at the mean x of its rows, or evenly between those that have some."""
    step: Floats
    node_of_row: Ints | None
    """None if the rows are the nodes."""
    forced: Flags
    """Which series lie on no grid, and were snapped to one unasked."""


def lay_grid(rows: Points, given_step: float | None) -> Grid:
    """Find the grid of each series, or refuse x that has none."""
    step, sizes, layouts = np.empty(rows.n_series), np.empty(rows.n_series), np.zeros(rows.n_series, np.int64)
    if given_step is None and _are_even(rows.x, rows.offsets, step):
        return Grid(Points(rows.x, rows.offsets), step, None, layouts > 0)
    _choose_steps(
        rows.x, rows.offsets, repeats(rows.offsets, rows.x), given_step or 0.0, step, sizes, layouts
    )
    forced = (layouts == SNAPPED) & (given_step is None)
    if not layouts.any():
        return Grid(Points(rows.x, rows.offsets), step, None, forced)
    if (layouts == OFF_GRID).any():
        raise ValueError(
            "whittaker needs x on a grid of equal steps, of which some may be absent, but the gaps in x "
            "are far from whole multiples of any step. Give step= to snap x to a grid, or use spline, "
            "which takes any x."
        )
    check_size(
        f"whittaker's grid of up to {sizes.max():.3g} steps a series",
        "Give a longer step=, or use spline, which needs no grid.",
        surplus=sizes.sum() - len(rows.x),
    )
    offsets = frozen(offsets_of(sizes.astype(np.int64)))
    node_of_row = frozen(_assign_rows(rows.x, rows.offsets, step, layouts, offsets))
    return Grid(Points(_place_nodes(rows.x, node_of_row, offsets[-1]), offsets), step, node_of_row, forced)


@compiled
def _are_even(x: Floats, offsets: Ints, steps: Floats) -> bool:
    """Say whether each series has equal gaps, and write them. This usual case needs no search."""
    for series in range(len(steps)):
        first, last, n_uneven = offsets[series], offsets[series + 1] - 1, 0
        steps[series] = step = (x[last] - x[first]) / (last - first)
        for row in range(np.uint64(first), np.uint64(last)):
            n_uneven += not abs(x[row + np.uint64(1)] - x[row] - step) < 1e-6 * step
        if n_uneven or not step > 1e-15 * (abs(x[first]) + abs(x[last])):
            return False
    return True


@compiled
def _choose_steps(
    x: Floats, offsets: Ints, is_repeat: Flags, given_step: float, steps: Floats, sizes: Floats, layouts: Ints
) -> None:
    """Write each series' step, number of nodes and layout."""
    step, size, layout = 0.0, 0.0, 0
    for series in range(len(steps)):
        if not is_repeat[series]:
            step, size, layout = _choose_step(x[offsets[series] : offsets[series + 1]], given_step)
        steps[series], sizes[series], layouts[series] = step, size, layout


@subroutine
def _choose_step(x: Floats, given_step: float) -> tuple[float, float, int]:
    extent = x[-1] - x[0]
    rounding = min(1e-15 * max(abs(x[0]), abs(x[-1])), 0.5 * extent / len(x))
    n_gaps, median, widest = _describe_gaps(x, rounding)
    if median < REPLICATE_GAP * extent / n_gaps:
        apart = _describe_gaps(x, REPLICATE_GAP * extent / n_gaps)
        if apart[0] >= MIN_POSITIONS and MAX_REPLICATES * apart[0] >= n_gaps:
            rounding, (n_gaps, median, widest) = REPLICATE_GAP * extent / n_gaps, apart
    may_force = n_gaps <= FEW_GAPS and given_step == 0
    for fraction in range(1, 2 if given_step else FINEST_FRACTION + 2):
        if fraction <= FINEST_FRACTION:
            step = given_step or _refine_step(x, median / fraction, median, widest, rounding)
        else:
            step = _common_divisor(x, rounding)
            if not extent / (MAX_STEPS_PER_GAP * n_gaps) < step < median:
                break
        n_steps, _, n_moves, offset, strays = _count_steps(x, step, math.inf, rounding)
        fits = offset <= (MEAN_OFFSET if fraction == 1 else MEAN_OFFSET_OF_FRACTION) and strays <= STRAY_SHARE
        if fits and not (may_force and n_steps > MAX_STEPS_OF_FEW):
            return step, n_steps + 1, ROW_PER_STEP if n_steps == n_moves == len(x) - 1 else COUNTED
    step = given_step or max(median, 10 * extent / MAX_STEPS_OF_FEW)
    return step, np.floor(extent / step + HALF) + 1, SNAPPED if given_step or may_force else OFF_GRID


@subroutine
def _describe_gaps(x: Floats, rounding: float) -> tuple[int, float, float]:
    """Return the number of gaps, their lower median and the widest. Bisection needs no copy of them."""
    n_gaps, low, widest = 0, math.inf, 0.0
    for row in range(1, len(x)):
        gap = x[row] - x[row - 1]
        if gap > rounding:
            n_gaps, low, widest = n_gaps + 1, min(low, gap), max(widest, gap)
    high = widest
    while high > low * (1 + 1e-9):
        middle = math.sqrt(low) * math.sqrt(high)
        n_below, next_below, next_above = 0, low, high
        for row in range(1, len(x)):
            gap = x[row] - x[row - 1]
            n_below += (rounding < gap) & (gap <= middle)
            next_below = max(next_below, gap if gap <= middle else low)
            next_above = min(next_above, gap if gap > middle else high)
        low, high = (low, next_below) if 2 * n_below >= n_gaps else (next_above, high)
    return n_gaps, low, widest


@subroutine
def _common_divisor(x: Floats, rounding: float) -> float:
    """Return the longest step of which every gap is a whole multiple, by Euclid's algorithm."""
    step, tolerance = x[-1] - x[0], max(1e-7 * (x[-1] - x[0]), rounding)
    for row in range(1, len(x)):
        rest = x[row] - x[row - 1]
        while rest > tolerance:
            step, rest = rest, abs(step - rest * np.rint(step / rest))
    return step


@subroutine
def _refine_step(x: Floats, step: float, median: float, widest: float, rounding: float) -> float:
    """Average the step over ever longer gaps. In steps of 31 days, a gap of five years would lose a month."""
    longest = 1.57 * median
    while True:
        n_steps, length, _, offset, _ = _count_steps(x, step, longest, rounding)
        if n_steps == 0 or offset > HOPELESS_OFFSET:
            return step
        step = length / n_steps
        if longest >= widest:
            return step
        longest *= 3


@subroutine
def _count_steps(
    x: Floats, step: float, longest: float, rounding: float
) -> tuple[float, float, int, float, float]:
    """Measure the gaps up to `longest` in steps.

    Return the steps, the length that they cover, the rows that start a node, the mean offset and the share of
    strays.
    """
    n_steps = length = total_offset = 0.0
    n_gaps = n_moves = n_strays = 0
    node = x[0]
    for row in range(1, len(x)):
        gap = x[row] - node
        count = np.floor(gap / step + HALF)
        if gap <= longest and x[row] - x[row - 1] > rounding:
            offset = abs(gap / step - count)
            total_offset += offset
            n_gaps += 1
            n_strays += offset > STRAY_OFFSET
        if count > 0:
            node = x[row]
            if gap <= longest:
                n_steps, length, n_moves = n_steps + count, length + gap, n_moves + 1
    return n_steps, length, n_moves, total_offset / n_gaps, n_strays / n_gaps


@compiled
def _assign_rows(x: Floats, offsets: Ints, steps: Floats, layouts: Ints, node_offsets: Ints) -> Ints:
    node_of_row = np.empty(len(x), np.int64)
    for series in range(len(steps)):
        origin, origin_node = x[offsets[series]], node_offsets[series]
        for row in range(offsets[series], offsets[series + 1]):
            count = int(np.floor((x[row] - origin) / steps[series] + HALF))
            node_of_row[row] = origin_node + count
            if count > 0 and layouts[series] != SNAPPED:
                origin, origin_node = x[row], origin_node + count
    return node_of_row


@compiled
def _place_nodes(x: Floats, node_of_row: Ints, n_nodes: int) -> Floats:
    positions = np.empty(n_nodes)
    previous, first_row = -1, 0
    while first_row < len(x):
        node, stop, shift = node_of_row[first_row], first_row + 1, 0.0
        while stop < len(x) and node_of_row[stop] == node:
            shift += x[stop] - x[first_row]
            stop += 1
        positions[node] = x[first_row] + shift / (stop - first_row)
        for absent in range(previous + 1, node):
            share = (absent - previous) / (node - previous)
            positions[absent] = positions[previous] + share * (positions[node] - positions[previous])
        previous, first_row = node, stop
    return positions
