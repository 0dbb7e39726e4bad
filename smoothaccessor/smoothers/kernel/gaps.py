"""Bridge the gaps that are far wider than a chosen Gaussian bandwidth.

A Gaussian window is never empty, so deep in a gap the formula carries the slope of the last two or three rows
across the whole distance. Whoever gives a bandwidth gets that formula. But a rule judges a bandwidth by the
fit at the rows alone, so there a straight line joins the curve on either side of the gap.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from ..batch import Floats, Ints, Points, offsets_of
from ..compiled import compiled
from ..records import cached_property
from .local import KernelFit
from .windows import Fixed

WIDEST_GAP = 8.001
"""In bandwidths. It is not round, so that rounding cannot tip round data over it."""


@dataclass(frozen=True, eq=False)
class BridgedFit(KernelFit):
    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        values = super().evaluate(points, derivative)
        if len(self._piers.x):
            inside, left, share, length = self._crossings(points)
            start, rise = self._heights[left], self._heights[left + 1] - self._heights[left]
            values[inside] = (start + share * rise, rise / length, 0 * rise)[derivative]
        return values

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        variances = super().variance(points, derivative)
        if len(self._piers.x):
            inside, left, share, length = self._crossings(points)
            at_piers = super().variance(self._piers)
            start, end = at_piers[left], at_piers[left + 1]
            variances[inside] = (start + share * (end - start), (start + end) / length**2, 0 * end)[
                derivative
            ]
        return variances

    @cached_property
    def _piers(self) -> Points:
        """The two ends of each bridge."""
        rows, width = self.batch.where(self.batch.w > 0), cast(Fixed, self.design.width)
        following = np.roll(rows.x, -1)
        ends = rows.offsets[1:][rows.sizes > 0] - 1
        following[ends] = width.period if width.period < math.inf else rows.x[ends]
        wide = np.flatnonzero(following - rows.x > WIDEST_GAP * rows.per_row(width.bandwidths))
        piers = np.column_stack([rows.x[wide], following[wide]])
        return Points(piers.ravel(), offsets_of(2 * np.diff(wide.searchsorted(rows.offsets))))

    @cached_property
    def _heights(self) -> Floats:
        return super().evaluate(self._piers)

    def _crossings(self, points: Points) -> tuple[Ints, Ints, Floats, Floats]:
        """Return the points on a bridge, their left piers, their share of the way, and its length."""
        piers = self._piers
        passed = _piers_passed(piers.x, piers.offsets, points.x, points.offsets)
        inside = np.flatnonzero(passed % 2)
        inside = inside[points.x[inside] < piers.x[passed[inside]]]
        left = passed[inside] - 1
        length = piers.x[left + 1] - piers.x[left]
        return inside, left, (points.x[inside] - piers.x[left]) / length, length


@compiled
def _piers_passed(piers: Floats, pier_offsets: Ints, x: Floats, offsets: Ints) -> Ints:
    passed = np.empty(len(x), np.int64)
    for series in range(len(offsets) - 1):
        pier = pier_offsets[series]
        for point in range(offsets[series], offsets[series + 1]):
            while pier < pier_offsets[series + 1] and piers[pier] < x[point]:
                pier += 1
            passed[point] = pier
    return passed
