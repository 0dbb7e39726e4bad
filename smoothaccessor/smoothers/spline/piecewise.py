"""The plan for one series that is too long for memory: the scan, with one factor for each partition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import Extent, Fit, PiecewisePlan
from ..batch import Batch, Floats
from . import scan
from .curve import Curve, with_holes_at
from .fit import CurveFit
from .problem import Units, pose


class Condensed(NamedTuple):
    first: float
    last: float
    factor: Floats
    """It ties the state at `first`, before any row there, to the state at `last`."""


class Message(NamedTuple):
    start: float
    """The last x of the previous piece; for the first piece, its own first x."""
    ends: Floats


def units_of(extent: Extent) -> Units:
    """Return the units that all pieces share. With lam given, nothing squares y, so it needs no unit."""
    span = extent.last - extent.first or np.inf
    return Units(*np.array([[span], [extent.total_weight / extent.n], [1], [extent.mean], [extent.n]], float))


@dataclass(frozen=True)
class ScanPlan(PiecewisePlan):
    extent: Extent
    log_lam: float

    def condense(self, piece: Batch) -> Condensed:
        return Condensed(float(piece.x[0]), float(piece.x[-1]), self._factors(piece)[0])

    def exchange(self, condensed: Sequence[Condensed]) -> list[Message]:
        count = len(condensed)
        starts = [condensed[0].first, *(each.last for each in condensed[:-1])]
        # The gap before each piece is a piece too, of two holes.
        edges, zeros = np.column_stack([starts, [each.first for each in condensed]]), np.zeros(2 * count)
        gaps = self._factors(Batch(edges.ravel(), 2 * np.arange(count + 1), zeros, zeros, zeros))
        factors = np.stack([gaps, np.array([each.factor for each in condensed])], axis=1).reshape(-1, 5, 6)
        beliefs = scan.entering(factors, np.array([0, 2 * count]), scan.open_ends(1))
        ends = np.stack([beliefs[0::2, 0], beliefs[1::2, 1]], axis=1)
        return [Message(start, own[None]) for start, own in zip(starts, ends, strict=True)]

    def fit(self, piece: Batch, message: Message) -> Fit:
        problem = pose(with_holes_at(piece, np.array([0]), [message.start]), units_of(self.extent))
        return CurveFit(piece, Curve(problem, np.array([self.log_lam]), message.ends))

    def _factors(self, batch: Batch) -> Floats:
        units = Units(*(unit.repeat(batch.n_series) for unit in units_of(self.extent)))
        pieces = scan.cut(pose(batch, units), np.full(batch.n_series, self.log_lam))
        return scan.chain(pieces.factors, pieces.offsets)
