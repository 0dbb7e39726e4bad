"""One series in partitions: each is reduced to a small triangular factor, and the factors add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..base import Fit
from ..batch import Batch, Floats
from ..partitions import Extent, PartitionPlan
from .banded import Equations, factorise
from .design import Design
from .reduction import Reduced, Scaling, reduce_rows


@dataclass(frozen=True)
class SummedFactors(PartitionPlan):
    """The plan for a basis that the extent of the series settles."""

    design_of: Callable[[Batch], Design]
    """Makes the basis, given the series' first and last x as a batch."""
    solve: Callable[[Batch, Reduced], Fit]
    extent: Extent

    def reduce(self, partition: Batch) -> Reduced | None:
        if not partition.w.any():
            return None
        observed = partition.where(partition.w > 0)
        return reduce_rows(observed, self._design(observed), Scaling.of_extent(self.extent))

    def combine(self, reduced: Sequence[Reduced | None]) -> list[Fit]:
        whole = self._add_up([part for part in reduced if part is not None])
        return [self.solve(self._ends(), whole)] * len(reduced)

    def fit(self, partition: Batch, message: Fit) -> Fit:
        return message

    def _design(self, observed: Batch) -> Design:
        return self.design_of(self._ends())

    def _add_up(self, parts: Sequence[Reduced]) -> Reduced:
        design = parts[0].design
        equations = Equations.stack([part.factor.equations() for part in parts])
        factor = factorise(equations, design.columns, np.sum([part.factor.rss for part in parts], axis=0))
        return Reduced(
            design, parts[0].scaling, factor, np.sum([part.column_weight for part in parts], axis=0)
        )

    def _ends(self) -> Batch:
        return unit_batch(np.array([self.extent.first, self.extent.last]))


def unit_batch(x: Floats) -> Batch:
    """Make one series of these x, for a basis that needs nothing else."""
    ones = np.ones(len(x))
    return Batch(x, np.array([0, len(x)]), ones, ones, ones)
