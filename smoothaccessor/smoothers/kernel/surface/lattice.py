"""Put rows on the nodes of a lattice, over which `passes.py` finds the sums of a product kernel's windows.

The *nodes* along a predictor are its distinct values, which suits an image, masked or not. Scattered values
will do as well for the Gaussian: over a cell two bandwidths wide, it equals to rounding its polynomial
through 20 Chebyshev points. So rows are spread onto those points, and the sums are interpolated back from
them (Fong and Darve 2009). Either way the cost is linear in the rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...batch import Floats, Ints
from ...compiled import compiled, compiled_sum, subroutine_sum
from ..shapes import GAUSSIAN
from .passes import AxisKernel
from .strips import first_not_below

CELL_WIDTH, CELL_NODES = 2.0, 20
MAX_CELLS = 1e5
"""Farther from the origin than this, the rounding of the nodes would show."""
CHEBYSHEV = tuple(-math.cos(math.pi * (node + 0.5) / CELL_NODES) for node in range(CELL_NODES))
BARYCENTRIC = tuple(
    (-1) ** node * math.sin(math.pi * (node + 0.5) / CELL_NODES) for node in range(CELL_NODES)
)


class Column(NamedTuple):
    """The values of one predictor."""

    distinct: Floats
    rank: Ints
    """Which of them each point has."""


class Axis(NamedTuple):
    """Nodes along one predictor, in cells of `cell_size`, and where each distinct value lies among them."""

    nodes: Floats
    cell_size: int
    cell: Ints
    within: Floats
    """From -1 to 1 across the cell."""


class Placement(NamedTuple):
    """Points among the cells of a lattice."""

    cell: Ints
    within: Floats
    """A row for each predictor that is interpolated."""

    def take(self, points: Ints | slice) -> "Placement":
        return Placement(self.cell[points], np.ascontiguousarray(self.within[:, points]))


def to_columns(x: Floats) -> list[Column]:
    columns = []
    for strided in x.T:
        values = strided.copy()
        distinct = np.unique(values)
        columns.append(Column(distinct, _rank(values, distinct)))
    return columns


def lay_axis(column: Column, origin: float, window: AxisKernel) -> Axis:
    """Choose the nodes, as distances from the origin."""
    values, unit = column.distinct - origin, window.unit
    # Half a period off, the kernel has a kink, which no polynomial follows.
    is_smooth = window.code == GAUSSIAN and 2 * window.reach * window.bandwidth < window.period
    if is_smooth and max(-values[0], values[-1]) < MAX_CELLS * unit:
        places = values / (CELL_WIDTH * unit)
        cells = np.floor(places)
        is_new = np.diff(cells, prepend=-np.inf) > 0
        if 4 * CELL_NODES * is_new.sum() < len(values):
            nodes = (cells[is_new, None] + (np.array(CHEBYSHEV) + 1) / 2).ravel() * CELL_WIDTH * unit
            return Axis(nodes, CELL_NODES, is_new.cumsum() - 1, 2 * (places - cells) - 1)
    return Axis(values, 1, np.arange(len(values)), values)


def place(columns: Sequence[Column], axes: Sequence[Axis]) -> Placement:
    pairs = list(zip(columns, axes, strict=True))
    cell = np.ravel_multi_index([axis.cell[column.rank] for column, axis in pairs], count_cells(axes))
    within = [axis.within[column.rank] for column, axis in pairs if axis.cell_size > 1]
    return Placement(cell, np.reshape(within, (len(within), len(cell))))


def count_cells(axes: Sequence[Axis]) -> list[int]:
    return [len(axis.nodes) // axis.cell_size for axis in axes]


def patch_size(axes: Sequence[Axis]) -> int:
    """Count the nodes of a cell."""
    return math.prod(axis.cell_size for axis in axes)


def spread(axes: Sequence[Axis], placement: Placement, quantities: Floats) -> Floats:
    """Share each row of quantities out among the nodes, which get an axis for each predictor."""
    cells, sizes = count_cells(axes), [axis.cell_size for axis in axes]
    patches = np.zeros((len(quantities), math.prod(cells), patch_size(axes)))
    for start in range(0, len(placement.cell), step := max(10**8 // patch_size(axes), 1)):
        rows = slice(start, start + step)
        _spread(*placement.take(rows), np.ascontiguousarray(quantities[:, rows]), patches)
    interleaved = [1 + axis + side * len(axes) for axis in range(len(axes)) for side in range(2)]
    by_node = patches.reshape(-1, *cells, *sizes).transpose(0, *interleaved)
    return np.ascontiguousarray(by_node).reshape(-1, *(len(axis.nodes) for axis in axes))


def collect(axes: Sequence[Axis], placement: Placement, fields: Sequence[Floats]) -> Floats:
    """Interpolate each field of values at the nodes, giving a row for each."""
    if not len(placement.within):
        return np.array([field.ravel()[placement.cell] for field in fields])
    split = [
        size for axis, cells in zip(axes, count_cells(axes), strict=True) for size in (cells, axis.cell_size)
    ]
    cells_first = [*range(1, len(split), 2), 0, *range(2, len(split) + 1, 2)]
    patches = np.ascontiguousarray(np.reshape(fields, (-1, *split)).transpose(cells_first))
    return _collect(*placement, patches.reshape(-1, len(fields), patch_size(axes)))


@compiled
def _rank(values: Floats, distinct: Floats) -> Ints:
    """Along the rows of a grid, the rank mostly stays or rises by one, which saves the search."""
    ranks, rank = np.empty(len(values), np.int64), 0
    for point, value in enumerate(values):
        rank += distinct[rank] < value
        if distinct[rank] != value:
            rank = first_not_below(distinct, 0, len(distinct), value)
        ranks[point] = rank
    return ranks


@subroutine_sum
def _share(within: Floats, point: int, along: Floats, shares: Floats) -> None:
    """Find each node's weight in the polynomial through a cell's nodes, by the barycentric formula."""
    shares[0], size = 1.0, 1
    for axis in range(len(within) - 1, -1, -1):
        total = 0.0
        for node in range(CELL_NODES):
            distance = within[axis, point] - CHEBYSHEV[node]
            along[node] = BARYCENTRIC[node] / (distance if distance else 1e-100)
            total += along[node]
        for node in range(CELL_NODES - 1, -1, -1):
            share, start = along[node] / total, np.uint64(node * size)
            for inner in range(np.uint64(size)):
                shares[start + inner] = share * shares[inner]
        size *= CELL_NODES


@compiled
def _spread(cell: Ints, within: Floats, quantities: Floats, patches: Floats) -> None:
    along, shares = np.empty(CELL_NODES), np.ones(patches.shape[2])
    for point in range(len(cell)):
        if len(within):
            _share(within, point, along, shares)
        for field in range(len(quantities)):
            own, quantity = np.uint64(cell[point]), quantities[field, point]
            for node in range(len(shares)):
                patches[field, own, node] += quantity * shares[node]


@compiled_sum
def _collect(cell: Ints, within: Floats, patches: Floats) -> Floats:
    results = np.empty((patches.shape[1], len(cell)))
    along, shares = np.empty(CELL_NODES), np.empty(patches.shape[2])
    for point in range(len(cell)):
        _share(within, point, along, shares)
        for field in range(len(results)):
            own, total = np.uint64(cell[point]), 0.0
            for node in range(len(shares)):
                total += patches[own, field, node] * shares[node]
            results[field, point] = total
    return results
