"""The plan for one series that is too long for memory: the scan, with one factor for each partition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import Fit
from ..batch import Batch, Floats
from ..partitions import Extent, PartitionPlan
from ..units import Units
from . import scan
from .fit import CurveFit
from .posterior import Posterior, with_holes_at
from .state_space import state_space


class Reduced(NamedTuple):
    first: float
    last: float
    factor: Floats
    """It ties the state at `first`, before any row there, to the state at `last`."""


class Message(NamedTuple):
    start: float
    """The last x of the previous partition; for the first partition, its own first x."""
    ends: Floats


def units_of(extent: Extent) -> Units:
    """Return the units that all partitions share. With lam given, nothing squares y, so it needs no unit."""
    span = extent.last - extent.first or np.inf
    return Units(*np.array([[span], [extent.total_weight / extent.n], [1], [extent.mean], [extent.n]], float))


@dataclass(frozen=True)
class ScanPlan(PartitionPlan):
    extent: Extent
    log_lam: float

    def reduce(self, partition: Batch) -> Reduced:
        return Reduced(float(partition.x[0]), float(partition.x[-1]), self._factors(partition)[0])

    def combine(self, reduced: Sequence[Reduced]) -> list[Message]:
        count = len(reduced)
        starts = [reduced[0].first, *(each.last for each in reduced[:-1])]
        # The gap before each partition is a partition too, of two holes.
        edges, zeros = np.column_stack([starts, [each.first for each in reduced]]), np.zeros(2 * count)
        gaps = self._factors(Batch(edges.ravel(), 2 * np.arange(count + 1), zeros, zeros, zeros))
        factors = np.stack([gaps, np.array([each.factor for each in reduced])], axis=1).reshape(-1, 5, 6)
        states = scan.entering(factors, np.array([0, 2 * count]), scan.open_ends(1))
        ends = np.stack([states[0::2, 0], states[1::2, 1]], axis=1)
        return [Message(start, own[None]) for start, own in zip(starts, ends, strict=True)]

    def fit(self, partition: Batch, message: Message) -> Fit:
        system = state_space(with_holes_at(partition, np.array([0]), [message.start]), units_of(self.extent))
        return CurveFit(partition, Posterior(system, np.array([self.log_lam]), message.ends))

    def _factors(self, batch: Batch) -> Floats:
        units = Units(*(unit.repeat(batch.n_series) for unit in units_of(self.extent)))
        partitions = scan.cut(state_space(batch, units), np.full(batch.n_series, self.log_lam))
        return scan.chain(partitions.factors, partitions.offsets)
