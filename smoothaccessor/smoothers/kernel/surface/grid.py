"""Kernel regression of series whose rows, holes included, are the cells of one grid, in order.

Nothing is sorted or searched: the weights and the weighted y are already the fields that `passes.py`
convolves. At degree 0 this is known as normalised convolution.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ...batch import Flags, Floats, Points
from ...compiled import compiled
from ...records import cached_property
from ...threads import parallel_map, spans
from ..shapes import GAUSSIAN
from .fields import POLYNOMIAL_REACH, Fields
from .passes import TARGETS, AxisKernel, Band, bands_of_fields, find_windows, sums_at_nodes
from .space import Space
from .strips import SEARCH_MARGIN

SLAB_CELLS = 1 << 16
MEAN_REACHES = (8.0, 18.0, 36.0)
"""How many bandwidths far a Gaussian mean looks: further for cells deep in a mask. At 38 it underflows."""
MAX_TAPS, MAX_BAND = 800, 1e7
"""With wider windows Chebyshev points are quicker, and larger tables of weights take too much memory."""

Slab = tuple[slice, slice]
"""Some series, and some targets along the first axis."""


class Grid(NamedTuple):
    """Points that are, in every series, all combinations of some values of each predictor."""

    nodes: list[Floats]
    """The values along each axis, from the one that varies slowest."""
    predictors: list[int]
    """Which predictor each axis is."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.nodes))


def find_grid(points: Points) -> Grid | None:
    size = len(points.x) // max(points.n_series, 1)
    if not size or (points.sizes != size).any():
        return None
    x = points.x[:size]
    strides = [_first_change(x, predictor) for predictor in range(x.shape[1])]
    predictors = sorted(range(len(strides)), key=lambda predictor: -strides[predictor])
    nodes, length = [], size
    for predictor in predictors:
        stride = strides[predictor]
        nodes.append(x[:length:stride, predictor].copy())
        if length % stride or not _repeats(points.x, predictor, nodes[-1], stride):
            return None
        length = stride
    # Along a single line, a pass would have one lane to work on.
    return Grid(nodes, predictors) if length == 1 and len(nodes[-1]) < size else None


@dataclass(frozen=True, eq=False)
class Convolution:
    """The series of a batch on their grid, with one bandwidth for each predictor."""

    fields: Fields
    grid: Grid
    code: int
    bandwidth: Floats
    space: Space

    def estimate(self, targets: Grid, wanted: Flags | None, noise: int) -> tuple[Floats, Flags]:
        """Return the value, influence and variance at each target, and which wanted ones are still to do."""
        shape = len(self.fields.w), *targets.shape
        results = np.empty((3, *shape))
        to_do = np.ones(shape, bool) if wanted is None else wanted.reshape(shape).copy()
        # The passes see the targets with their axes in the order of the sources'.
        order = [targets.predictors.index(predictor) for predictor in self.grid.predictors]
        nodes = [self.space.fold_values(targets.nodes[axis], targets.predictors[axis]) for axis in order]
        filled, pending = results.transpose(0, 1, *np.add(order, 2)), to_do.transpose(0, *np.add(order, 1))
        parts = self._slabs(pending.shape)
        for reach in self._reaches:
            parts = [part for part in parts if pending[part].any()]
            if not parts or not self._is_affordable(nodes, reach):
                break
            estimate_slab = self._slab_estimator(nodes, reach, noise, filled, pending)
            # A mask mostly runs through all the slabs, so the first shows whether this reach is worth trying.
            is_trial = reach < self._reaches[-1] and len(parts) > 2 and len(nodes) > 2
            if is_trial:
                estimate_slab(parts[0])
            if not (is_trial and pending[parts[0]].any() and self._is_affordable(nodes, self._reaches[-1])):
                parallel_map(estimate_slab, parts[is_trial:])
        return results.reshape(3, -1), to_do.ravel()

    def _slabs(self, shape: tuple[int, ...]) -> list[Slab]:
        """Cut the series, and the targets along the first axis, into parts that stay in the cache."""
        sizes = np.maximum(shape[1:], self.grid.shape).tolist()
        cells = SLAB_CELLS // min(self.fields.monomials.n_terms, 4)
        # With two predictors, a slab's thickness is the length of the SIMD loop in the second pass.
        thickness = max(
            cells // math.prod(sizes[1:]) // TARGETS * TARGETS, 64 if len(sizes) == 2 else TARGETS
        )
        cuts = [slice(start, start + thickness) for start in range(0, shape[1], thickness)]
        return list(product(spans(shape[0], max(cells // math.prod(sizes), 1)), cuts))

    def _slab_estimator(
        self, nodes: list[Floats], reach: float, noise: int, results: Floats, to_do: Flags
    ) -> Callable[[Slab], None]:
        flat = self.fields.w, self.fields.wy, *([self.fields.noise()] if noise else [])
        fields = [field.reshape(-1, *self.grid.shape) for field in flat]
        later = [self._bands(axis, nodes[axis], reach, noise) for axis in range(1, len(nodes))]

        def estimate_slab(part: Slab) -> None:
            series, slab = part
            bands = [self._bands(0, nodes[0][slab], reach, noise), *later]
            sums = sums_at_nodes([field[series] for field in fields], bands, self.fields.monomials)
            to_do[part] &= self.fields.solve(sums, self._tail(bands, reach), series, results[:, series, slab])

        return estimate_slab

    def _is_affordable(self, nodes: list[Floats], reach: float) -> bool:
        for axis, targets in enumerate(nodes):
            sources, window = np.sort(self._sources[axis]), self._window(axis, reach)
            taps = find_windows(sources, targets, targets, window)[1].max()
            if taps > MAX_TAPS or (axis and taps * len(targets) > MAX_BAND):
                return False
        return True

    @cached_property
    def _sources(self) -> list[Floats]:
        return list(map(self.space.fold_values, *self.grid))

    @property
    def _reaches(self) -> tuple[float, ...]:
        if self.code != GAUSSIAN:
            return (SEARCH_MARGIN,)
        return MEAN_REACHES if self.fields.monomials.n_terms == 1 else (POLYNOMIAL_REACH,)

    def _window(self, axis: int, reach: float) -> AxisKernel:
        predictor = self.grid.predictors[axis]
        bandwidth = self.bandwidth[predictor]
        unit = min(bandwidth, np.ptp(self._sources[axis]) or bandwidth)
        return AxisKernel(self.code, bandwidth, reach, unit, self.space.period[predictor])

    def _bands(self, axis: int, targets: Floats, reach: float, noise: int) -> list[Band]:
        return bands_of_fields(
            self._sources[axis], targets, self._window(axis, reach), self.fields.monomials, noise
        )

    def _tail(self, bands: Sequence[Sequence[Band]], reach: float) -> float:
        """Bound the weight that lies beyond the reach."""
        full_window = math.prod(max(along[0].max_total, 1) for along in bands)
        return full_window * math.exp(-0.5 * reach**2) if self.code == GAUSSIAN else 0.0


@compiled
def _first_change(x: Floats, predictor: int) -> int:
    for row in range(len(x)):
        if x[row, predictor] != x[0, predictor]:
            return row
    return len(x)


@compiled
def _repeats(x: Floats, predictor: int, nodes: Floats, stride: int) -> bool:
    """Say whether a predictor goes through its nodes again and again, staying on each for `stride` rows."""
    row = misses = 0
    while row < len(x) and not misses:
        for node in range(len(nodes) if stride == 1 else 0):
            misses += x[np.uint64(row + node), predictor] != nodes[node]
        for node in range(len(nodes) if stride > 1 else 0):
            for own in range(np.uint64(row + node * stride), np.uint64(row + (node + 1) * stride)):
                misses += x[own, predictor] != nodes[node]
        row += len(nodes) * stride
    return not misses
