"""One series that is held in pieces: each piece is condensed to a small factor, and the factors add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..base import Extent, Fit, PiecewisePlan
from ..batch import Batch, Floats
from .banded import Equations, factorise
from .condense import Condensed, Scaling, condense
from .design import Design


@dataclass(frozen=True)
class SummedFactors(PiecewisePlan):
    """The plan for a basis that the extent of the series settles."""

    design_of: Callable[[Batch], Design]
    """Makes the basis, given the series' first and last x as a batch."""
    solve: Callable[[Batch, Condensed], Fit]
    extent: Extent

    def condense(self, piece: Batch) -> Condensed | None:
        if not piece.w.any():
            return None
        observed = piece.where(piece.w > 0)
        return condense(observed, self._design(observed), Scaling.of_extent(self.extent))

    def exchange(self, condensed: Sequence[Condensed | None]) -> list[Fit]:
        whole = self._add_up([part for part in condensed if part is not None])
        return [self.solve(self._ends(), whole)] * len(condensed)

    def fit(self, piece: Batch, message: Fit) -> Fit:
        return message

    def _design(self, observed: Batch) -> Design:
        return self.design_of(self._ends())

    def _add_up(self, parts: Sequence[Condensed]) -> Condensed:
        design = parts[0].design
        equations = Equations.stack([part.factor.equations() for part in parts])
        factor = factorise(equations, design.columns, np.sum([part.factor.rss for part in parts], axis=0))
        return Condensed(design, parts[0].scaling, factor, np.sum([part.load for part in parts], axis=0))

    def _ends(self) -> Batch:
        return unit_batch(np.array([self.extent.first, self.extent.last]))


def unit_batch(x: Floats) -> Batch:
    """Make one series of these x, for a basis that needs nothing else."""
    ones = np.ones(len(x))
    return Batch(x, np.array([0, len(x)]), ones, ones, ones)
