"""Which rows each query sees: those within a fixed distance, or its nearest neighbours.

Both ends of a window only move forward as the query does, so each is found by a cursor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, Points, frozen
from ..compiled import compiled, formula, subroutine
from .shapes import GAUSSIAN, GAUSSIAN_REACH, UNIFORM
from .weighting import Rows

ROUNDING = 1e-15
"""Positions that differ by this share of their size are the same."""
EDGE = 1e-9
"""A row within this share of the radius from a window's edge lies on it."""


class Windows(NamedTuple):
    """For each query the rows `start:stop`, of which those from `middle` on lie beyond it."""

    start: Ints
    middle: Ints
    stop: Ints
    radius: Floats

    def take(self, queries: slice) -> "Windows":
        return Windows(self.start[queries], self.middle[queries], self.stop[queries], self.radius[queries])

    def renumbered(self, positions: Ints) -> "Windows":
        start, middle, stop = frozen(positions[np.array([self.start, self.middle, self.stop])])
        return Windows(start, middle, stop, self.radius)


@dataclass(frozen=True, eq=False)
class Fixed:
    """Windows of one bandwidth in each series."""

    bandwidths: Floats
    causal: bool = False
    period: float = math.inf
    """A window spans one period at most, so that it sees each row once."""

    def radii(self, rows: Rows, points: Points) -> Floats:
        return points.per_row(self.bandwidths)

    def typical_sizes(self, rows: Rows) -> Ints:
        """Estimate how many rows lie within one bandwidth of a point."""
        return (np.diff(rows.offsets) / np.maximum(extents(rows) / self.bandwidths / 2, 1)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Nearest:
    """Windows that end at the farthest of so many neighbours, stretched by a factor."""

    counts: Ints
    stretch: Floats | float = 1.0
    causal = False
    period = math.inf

    def radii(self, rows: Rows, points: Points) -> Floats:
        radii = np.empty(len(points.x))
        _neighbour_radii(
            rows.x,
            rows.offsets,
            points.x,
            points.offsets,
            frozen(self.counts),
            np.full(len(self.counts), self.stretch),
            radii,
        )
        return radii

    def typical_sizes(self, rows: Rows) -> Ints:
        return self.counts


def neighbour_count(span: Floats | float, n: Ints) -> Ints:
    """Return how many rows a loess window holds. The nudge keeps 0.58 * 50 from counting as 28."""
    return np.clip(np.minimum(span, 1.0) * n + 1e-5, 1, n).astype(np.int64)


def extents(rows: Rows | Points) -> Floats:
    """Return the range of x in each series."""
    return rows.x.take(rows.offsets[1:] - 1, mode="clip") - rows.x.take(rows.offsets[:-1], mode="clip")


def window_extent(kernel: int, bandwidths: Floats) -> Floats:
    """Return how far a window reaches, with its edge settled as in `find_windows`."""
    return bandwidths * (
        GAUSSIAN_REACH if kernel == GAUSSIAN else 1 + EDGE if kernel == UNIFORM else 1 - EDGE
    )


def find_windows(
    rows: Rows, points: Points, width: Fixed | Nearest, kernel: int, gaussian_reach: float = GAUSSIAN_REACH
) -> Windows:
    radii = frozen(width.radii(rows, points))
    ends = np.empty((3, len(radii)), np.int64)
    reach = gaussian_reach if kernel == GAUSSIAN else 1.0
    # Only the uniform kernel has weight on its edge. The others must not get any there by rounding.
    edge_side = 1.0 if kernel == UNIFORM else -1.0
    _find_ends(
        rows.x,
        rows.offsets,
        points.x,
        points.offsets,
        radii,
        reach,
        edge_side,
        width.causal,
        width.period,
        ends,
    )
    ends.setflags(write=False)
    return Windows(ends[0], ends[1], ends[2], radii)


@subroutine
def gallop(x: Floats, row: int, stop: int, edge: float, partner: int) -> int:
    """Return the first of the rows `row:stop` beyond the edge, or `stop`.

    With a `partner`, a row counts as lying midway between itself and the row that many further on.
    """
    step = 1
    while row + step <= stop and x[row + step - 1] + x[row + step - 1 + partner] <= 2 * edge:
        row += step
        step *= 2
    while step > 1:
        step //= 2
        if row + step <= stop and x[row + step - 1] + x[row + step - 1 + partner] <= 2 * edge:
            row += step
    return row


@formula
def _step(x: Floats, row: int, stop: int, edge: float, partner: int) -> int:
    """Gallop, but take the usual move of a few rows without a branch that could be mispredicted."""
    moves = 4
    if row + 4 <= stop:
        moves = 0
        for ahead in range(4):
            moves += x[np.uint64(row + ahead)] + x[np.uint64(row + ahead + partner)] <= 2 * edge
    return row + moves if moves < 4 else gallop(x, row, stop, edge, partner)


@compiled
def _neighbour_radii(
    x: Floats,
    offsets: Ints,
    queries: Floats,
    query_offsets: Ints,
    counts: Ints,
    stretch: Floats,
    radii: Floats,
) -> None:
    for series in range(len(counts)):
        first, count = offsets[series], counts[series]
        for query in range(query_offsets[series], query_offsets[series + 1]):
            position = queries[query]
            if not count:
                radii[query] = 1.0
                continue
            first = _step(x, first, offsets[series + 1] - count, position, count)
            radius = stretch[series] * max(position - x[first], x[first + count - 1] - position)
            # Where ties fill the window, it holds all of them and nothing else.
            rounding = ROUNDING * abs(position) + 1e-300
            radii[query] = radius if radius > rounding else 2 * rounding


@compiled
def _find_ends(
    x: Floats,
    offsets: Ints,
    queries: Floats,
    query_offsets: Ints,
    radii: Floats,
    reach: float,
    edge_side: float,
    causal: bool,
    period: float,
    ends: Ints,
) -> None:
    for series in range(len(offsets) - 1):
        start = middle = stop = offsets[series]
        end = offsets[series + 1]
        for query in range(query_offsets[series], query_offsets[series + 1]):
            position, radius = queries[query], radii[query]
            rounding = ROUNDING * abs(position)
            extent = reach * radius + edge_side * min(EDGE * radius + rounding, radius / 8)
            # The row opposite on the circle counts as behind, however it is rounded. And no window is so
            # narrow that it starts on the query itself.
            behind = max(min(extent, period * (0.5 + EDGE)), 1.2e-16 * abs(position))
            start = _step(x, start, end, position - behind, 0)
            middle = _step(x, middle, end, position + (rounding if causal else 0.0), 0)
            stop = middle if causal else _step(x, stop, end, position + min(extent, period * (0.5 - EDGE)), 0)
            ends[0, query], ends[1, query], ends[2, query] = min(start, middle), middle, stop
