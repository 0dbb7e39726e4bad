"""A penalised least-squares fit at any lam: its likelihood, and its errors of leaving rows out.

With A the data's part of the normal matrix and P the penalty's, one triangularisation gives both
log det(A + lam P) and the least penalised sum of squares. That is all that REML needs (Wood 2011). The
rotations of `banded.py` form one long chain of dependent steps, so here many values of lam run side by side,
in SIMD lanes.
"""

import math
from abc import abstractmethod

import numpy as np

from ..batch import Batch, Floats, Ints
from ..compiled import compiled
from ..criteria import Candidates
from ..givens import rotate
from ..lanes import LANES, load, split_exponent, spread, store
from ..records import cached_property
from ..threads import parallel_map
from .banded import Equations
from .fit import LeastSquaresFit
from .reduction import Reduced


class PenalisedCandidates(Candidates):
    """A level is log lam."""

    def __init__(self, batch: Batch, data: Reduced, n: Floats, n_unpenalised: int) -> None:
        self.batch, self.data, self.n_unpenalised = batch, data, n_unpenalised
        self.units, self.log_unit = data.scaling.units(n), np.log(data.scaling.total_weight)

    @cached_property
    @abstractmethod
    def penalty(self) -> Equations:
        """At lam = 1."""

    def likelihood(self, levels: Floats) -> tuple[Floats, Floats]:
        log_lams = levels - self.log_unit[:, None]
        log_det, penalised_rss = self._sweep(np.exp(log_lams))
        rank = self.data.design.sizes[:, None] - self.n_unpenalised
        return penalised_rss * self.units.n[:, None], log_det - rank * log_lams

    def left_out_rss(self, levels: Floats) -> Floats:
        batch, series = self.batch, self.penalty.series(self.data.design.columns)
        scale = np.sqrt(batch.w / batch.per_row(self.units.w)) / batch.per_row(self.units.y)

        def squares(level: Floats) -> Floats:
            fit = LeastSquaresFit.solve(
                batch, self.data, self.penalty.reweighted(np.exp(level - self.log_unit)[series])
            )
            with np.errstate(all="ignore"):
                errors = scale * (batch.y - fit.fitted()) / (1 - fit.leverages())
            return batch.total(np.where(scale > 0, errors, 0) ** 2)

        return np.column_stack(parallel_map(squares, levels.T))

    def _sweep(self, lams: Floats) -> tuple[Floats, Floats]:
        """Return the log determinant and the penalised sum of squares."""
        (n_series, count), (equations, order, offsets) = lams.shape, self._equations
        padded = np.ones((n_series, count + -count % LANES))
        padded[:, :count] = lams
        lanes = padded.reshape(n_series, -1, LANES)
        results = np.empty((3, *lanes.shape))
        _sweep_lanes(*equations.arrays, order, offsets, self.data.design.columns, lanes, results)
        mantissas, exponents, rss = results.reshape(3, n_series, -1)[:, :, :count]
        return np.log(mantissas) + math.log(2) * exponents, rss + self.data.factor.rss[:, None]

    @cached_property
    def _equations(self) -> tuple[Equations, Ints, Ints]:
        equations = Equations.stack([self.data.factor.equations(), self.penalty])
        return equations, *equations.order(self.data.design.columns)


@compiled
def _sweep_lanes(
    entries: Floats,
    first: Ints,
    weights: Floats,
    targets: Floats,
    order: Ints,
    offsets: Ints,
    columns: Ints,
    lams: Floats,
    results: Floats,
) -> None:
    """Triangularise at each lam, keeping only a ring of the factor's rows that equations can still reach.

    The data's equations come first in `entries`, one for each coefficient, and the penalty's after them.
    A row of the ring holds its pivot, the rest of its part of `upper`, and its target. The results are the
    determinant's mantissa and exponent, and the least sum of squares.
    """
    width, zero = entries.shape[1], spread(0.0)
    ring, remainder = np.zeros((width, width + 1, LANES)), np.empty((1, width, LANES))
    for series in range(len(lams)):
        for group in range(lams.shape[1]):
            lam, mantissa, exponent, rss = load(lams, series, group), spread(1.0), zero, zero
            step, end, oldest = offsets[series], columns[series + 1], 0
            for column in range(columns[series], end):
                while step < offsets[series + 1] and first[order[step]] == column:
                    equation, step = order[step], step + 1
                    weight = weights[equation] * (lam if equation >= columns[-1] else spread(1.0))
                    target = spread(targets[equation])
                    for place in range(width):
                        store(remainder, 0, place, spread(entries[equation, place]))
                    for place in range(min(width, end - column)):
                        slot = oldest + place - (width if oldest + place >= width else 0)
                        lead, pivot = load(remainder, 0, place), load(ring, slot, 0) + 1e-200
                        grown, cosine, sine = rotate(pivot, weight, lead)
                        store(ring, slot, 0, grown)
                        for later in range(1, width - place):
                            entry, held = load(remainder, 0, place + later), load(ring, slot, later)
                            store(remainder, 0, place + later, entry - lead * held)
                            store(ring, slot, later, cosine * held + sine * entry)
                        held = load(ring, slot, width)
                        store(ring, slot, width, cosine * held + sine * target)
                        weight, target = weight * cosine, target - lead * held
                    rss = rss + weight * target * target
                mantissa, gained = split_exponent(mantissa * load(ring, oldest, 0))
                exponent = exponent + gained
                for field in range(width + 1):
                    store(ring, oldest, field, zero)
                oldest = oldest + 1 if oldest + 1 < width else 0
            store(results[0], series, group, mantissa)
            store(results[1], series, group, exponent)
            store(results[2], series, group, rss)
