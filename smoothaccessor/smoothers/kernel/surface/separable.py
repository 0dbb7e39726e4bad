"""Kernel regression of one large series on a lattice, a slab of it at a time."""

import math
from collections.abc import Sequence

import numpy as np

from ...batch import Flags, Floats
from ...threads import parallel_map, spans
from ..shapes import GAUSSIAN
from . import lattice
from .cloud import Cloud, W, Y
from .lattice import Axis, Column
from .monomials import Monomials, solve
from .passes import AxisKernel, Band, bands_of_fields, find_windows, sums_at_nodes

SLAB_NODES = 1 << 15
MAX_FLOATS = 3e7
"""The largest array that a pass may make, unless the rows themselves are as many."""


class Separable:
    """One series and one bandwidth, ready for any number of queries."""

    def __init__(
        self, cloud: Cloud, series: int, code: int, monomials: Monomials, bandwidth: Floats, reach: float
    ) -> None:
        self.cloud, self.series, self.code, self.monomials = cloud, series, code, monomials
        self.windows = [
            AxisKernel(code, width, reach, unit, period)
            for width, unit, period in zip(
                bandwidth, cloud.unit(bandwidth, series), cloud.period, strict=True
            )
        ]
        self.sources = self.lay_axes(cloud.columns(series))
        self._spread: dict[int, tuple[Floats, float]] = {}

    def lay_axes(self, columns: Sequence[Column]) -> list[Axis]:
        origin = self.cloud.origin[self.series]
        return [lattice.lay_axis(*each) for each in zip(columns, origin, self.windows, strict=True)]

    def nanoseconds(self, targets: Sequence[Axis], n_queries: int, noise: int) -> float:
        """Guess what `estimate` would cost; infinite if it would take too much memory."""
        n_sums, n_rows = sum(self.monomials.counts(bool(noise))), self.cloud.batch.sizes[self.series]
        size = largest = math.prod(float(len(axis.nodes)) for axis in self.sources)
        share_in_slab = self._cells_per_slab(targets) / lattice.count_cells(targets)[0]
        cost = 5e5 + n_queries * n_sums * (5 + 0.1 * lattice.patch_size(targets))
        if noise not in self._spread:
            cost += 5 * size + n_rows * (20 + 0.5 * lattice.patch_size(self.sources))
        for source, target, window in zip(self.sources, targets, self.windows, strict=True):
            taps = find_windows(source.nodes, target.nodes, target.nodes, window)[1]
            size *= len(target.nodes) / len(source.nodes)
            cost += n_sums * (size * (2 + 0.05 * taps.mean()) + taps.sum())
            band = 4.0 * len(taps) * taps.max() * (share_in_slab if target is targets[0] else 1)
            largest = max(largest, band, size * share_in_slab * n_sums)
        return cost if largest < max(MAX_FLOATS, 4 * n_rows) else math.inf

    def estimate(
        self, columns: Sequence[Column], targets: Sequence[Axis], noise: int, results: Floats
    ) -> Flags:
        """Write the value, influence and variance at each query. Return which are in doubt."""
        fields, heaviest_cell = self._spread_rows(noise)
        placement = lattice.place(columns, targets)
        order = placement.cell.argsort(kind="stable")
        ordered_cells, doubtful = placement.cell[order], np.empty(len(order), bool)
        n_cells, *later_cells = lattice.count_cells(targets)
        later_bands = [self._bands(axis, targets[axis], noise) for axis in range(1, len(targets))]
        interpolates = lattice.patch_size(targets) * lattice.patch_size(self.sources) > 1

        def estimate_slab(cells: slice) -> None:
            limits = np.array([cells.start, cells.stop]) * math.prod(later_cells)
            queries, size = order[slice(*ordered_cells.searchsorted(limits))], targets[0].cell_size
            slab = targets[0]._replace(nodes=targets[0].nodes[cells.start * size : cells.stop * size])
            bands = [self._bands(0, slab, noise), *later_bands]
            at_nodes = [each[0] for each in sums_at_nodes(list(fields[:, None]), bands, self.monomials)]
            # Far from the rows, what the Gaussian's reach or its interpolation leaves out would show.
            minimum = 1e-4 * self.cloud.lightest[self.series] if self.code == GAUSSIAN else 0.0
            if interpolates:
                minimum = max(minimum, 1e-5 * max(heaviest_cell, at_nodes[0].max()))
            for part in spans(len(queries), 2 * SLAB_NODES):
                own = placement.take(queries[part])
                sums = lattice.collect(
                    [slab, *targets[1:]], own._replace(cell=own.cell - limits[0]), at_nodes
                )
                solution = solve(self.monomials, sums)
                results[:, queries[part]] = solution[:3]
                doubtful[queries[part]] = solution.is_ill_conditioned() | (solution.min_pivot < minimum)

        parallel_map(estimate_slab, spans(n_cells, self._cells_per_slab(targets)))
        return doubtful

    @staticmethod
    def _cells_per_slab(targets: Sequence[Axis]) -> int:
        # With two predictors, the slab's width is the length of the SIMD loop in the second pass.
        width = max(
            SLAB_NODES // math.prod(len(axis.nodes) for axis in targets[1:]), 64 * (len(targets) == 2)
        )
        n_cells = lattice.count_cells(targets)[0]
        return min(max(width // targets[0].cell_size, 1), n_cells)

    def _spread_rows(self, noise: int) -> tuple[Floats, float]:
        """Return w, w y and any noise at the source nodes, and the weight of the heaviest cell."""
        if noise not in self._spread:
            own = [quantity[self.cloud.rows(self.series)] for quantity in self.cloud.quantities]
            placement = lattice.place(self.cloud.columns(self.series), self.sources)
            quantities = np.array([own[W], own[W] * own[Y], own[noise]][: 3 if noise else 2])
            fields = lattice.spread(self.sources, placement, quantities)
            self._spread[noise] = fields, np.bincount(placement.cell, own[W]).max()
        return self._spread[noise]

    def _bands(self, axis: int, target: Axis, noise: int) -> list[Band]:
        return bands_of_fields(
            self.sources[axis].nodes, target.nodes, self.windows[axis], self.monomials, noise
        )
