"""Polynomials in Newton's form, on nodes taken from the data in Leja's order (Reichel 1990).

    N[0] = 1,    N[j + 1](x) = N[j](x) * (x - node[j]) * scale[j].

Each node is the observation at which the latest function, times the root of the weight, is largest. This is
Gaussian elimination with pivoting on the Vandermonde matrix, free of cancellation. So the basis is well
conditioned however x is shifted, clustered or weighted, and it ends where the distinct x run out.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points
from ..compiled import compiled, compiled_sum
from ..repeats import repeats
from .design import MAX_RUN, ROUNDING, Design, columns_of

STRETCH = 64
"""The search for a node finds the heaviest stretch of this many rows in SIMD, and then its largest row."""


@dataclass(frozen=True, eq=False)
class NewtonBasis(Design):
    nodes: Floats
    """A row for each series, with as many nodes as it has functions."""
    scales: Floats

    @classmethod
    def of(cls, batch: Batch, degree: int) -> "NewtonBasis":
        """Give each series the highest degree, up to `degree`, that its distinct weighted x support."""
        same_design = repeats(batch.offsets, batch.x, batch.w)
        longest = int(batch.sizes.max())
        nodes, scales = np.zeros((2, batch.n_series, min(degree + 1, longest)))
        sizes = np.ones(batch.n_series, np.int64)
        _choose_nodes(batch.x, batch.w, batch.offsets, same_design, nodes, scales, sizes, np.empty(longest))
        width = nodes.shape[1]
        return cls(columns_of(sizes, width, "Lower the degree."), width, same_design, nodes, scales)

    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        values = np.empty((self.width, len(points.x)))
        _multiply_out(points.x, points.offsets, series, self.nodes, self.scales, values)
        for order in range(1, derivative + 1):
            _differentiate(points.x, points.offsets, series, self.nodes, self.scales, order, values)
        return values, np.zeros(len(points.x), np.int64)


@compiled_sum
def _choose_nodes(
    x: Floats,
    w: Floats,
    offsets: Ints,
    same_design: Flags,
    nodes: Floats,
    scales: Floats,
    sizes: Ints,
    size_at: Floats,
) -> None:
    for series in range(len(sizes)):
        if same_design[series]:
            sizes[series] = sizes[series - 1]
            for place in range(nodes.shape[1]):
                nodes[series, place] = nodes[series - 1, place]
                scales[series, place] = scales[series - 1, place]
            continue
        own_x, own_w = x[offsets[series] : offsets[series + 1]], w[offsets[series] : offsets[series + 1]]
        tie, node, largest = ROUNDING * max(-own_x[0], own_x[-1]), 0.0, 1.0
        for place in range(nodes.shape[1]):
            heaviest, best, rescale = 0.0, 0, 1 / largest
            for start in range(0, len(own_x), STRETCH):
                total, stretch = 0.0, range(np.uint64(start), np.uint64(min(start + STRETCH, len(own_x))))
                if place == 0:
                    for row in stretch:
                        size_at[row] = math.sqrt(own_w[row])
                        total += size_at[row]
                else:
                    for row in stretch:
                        distance = abs(own_x[row] - node)
                        size_at[row] *= rescale * distance if distance > tie else 0.0
                        total += size_at[row]
                if total > heaviest:
                    heaviest, best = total, start
            if heaviest == 0:
                break
            largest = 0.0
            for candidate in range(best, min(best + STRETCH, len(own_x))):
                if size_at[candidate] > largest:
                    largest, node = size_at[candidate], own_x[candidate]
            nodes[series, place], sizes[series] = node, place + 1
            if place > 0:
                scales[series, place - 1] = 1 / largest


@compiled
def _multiply_out(
    x: Floats, offsets: Ints, numbers: Ints, nodes: Floats, scales: Floats, values: Floats
) -> None:
    product = np.empty(MAX_RUN)
    for index, series in enumerate(numbers):
        for start in range(offsets[index], offsets[index + 1], MAX_RUN):
            offset, run = np.uint64(start), range(np.uint64(min(offsets[index + 1] - start, MAX_RUN)))
            for point in run:
                product[point] = 1.0
            for place in range(len(values)):
                node, scale = nodes[series, place], scales[series, place]
                for point in run:
                    values[place, offset + point] = product[point]
                    product[point] *= (x[offset + point] - node) * scale


@compiled
def _differentiate(
    x: Floats, offsets: Ints, numbers: Ints, nodes: Floats, scales: Floats, order: int, values: Floats
) -> None:
    """Turn the derivatives of the order below into those of `order`, by Leibniz's rule."""
    for index, series in enumerate(numbers):
        for row in range(offsets[index], offsets[index + 1]):
            higher = 0.0
            for place in range(len(values)):
                lower, values[place, row] = values[place, row], higher
                higher = (higher * (x[row] - nodes[series, place]) + order * lower) * scales[series, place]
