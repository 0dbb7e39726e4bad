"""The criteria that choose a P-spline's lam.

With A the data's part of the normal matrix and P the penalty's, one triangularisation gives both
log det(A + lam P) and the least penalised sum of squares, pen. That is all that REML needs (Wood 2011). Their
derivatives give the rest of GCV, without any inverse:

    df = coefficients - lam * d(log det) / d(lam),    rss = pen - lam * d(pen) / d(lam).

The rotations of `banded.py` form one long chain of dependent steps, so here many values of lam run side by
side, in SIMD lanes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..batch import Batch, Floats, Ints, frozen
from ..compiled import compiled
from ..threads import parallel_map
from .banded import Equations
from .condense import Condensed
from .fit import EXACT_FIT, LeastSquaresFit

STEP = 1e-3
"""Of the central differences, as a share of lam."""


@dataclass(frozen=True, eq=False)
class Criteria:
    """Each method maps values of log(lam / total weight), a row of them for each series, to scores.

    A score is on the scale of -2 log-likelihood, up to a constant of its series.
    """

    batch: Batch
    n: Floats
    """A column of the numbers of observations that have weight."""
    data: Condensed
    penalty: Equations
    """At lam = 1."""
    n_unpenalised: int

    def named(self, rule: str) -> Callable[[Floats], Floats]:
        return {"reml": self.reml, "gcv": self.gcv, "cv": self.cv}[rule]

    def reml(self, log_lams: Floats) -> Floats:
        log_det, penalised_rss = self._sweep(np.exp(log_lams))
        rank = self.data.design.sizes[:, None] - self.n_unpenalised
        spare = np.maximum(self.n - self.n_unpenalised, 0)
        return spare * np.log(np.maximum(penalised_rss, EXACT_FIT)) + log_det - rank * log_lams

    def gcv(self, log_lams: Floats) -> Floats:
        df, rss = self._df_and_rss(log_lams)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.n * (np.log(np.maximum(rss, EXACT_FIT)) - 2 * np.log(self.n - df))

    def cv(self, log_lams: Floats) -> Floats:
        batch, scaling = self.batch, self.data.scaling
        scale = np.sqrt(batch.w / batch.per_row(scaling.total_weight)) / batch.per_row(scaling.magnitude)

        def score(log_lam: Floats) -> Floats:
            penalty = self.penalty.reweighted(np.exp(log_lam)[self._penalty_series])
            fit = LeastSquaresFit.solve(batch, self.data, penalty)
            with np.errstate(all="ignore"):
                residuals = np.where(scale > 0, scale * (batch.y - fit.fitted()), 0)
                return np.log(
                    batch.total((residuals**2 + EXACT_FIT * (scale > 0)) / (1 - fit.leverages()) ** 2)
                )

        return self.n * np.column_stack(parallel_map(score, log_lams.T))

    def df(self, log_lams: Floats) -> Floats:
        return self._df_and_rss(log_lams)[0]

    def _df_and_rss(self, log_lams: Floats) -> tuple[Floats, Floats]:
        lams = np.exp(log_lams)
        log_det, penalised_rss = self._sweep(np.hstack([lams * (1 - STEP), lams * (1 + STEP)]))
        (det_below, det_above), (rss_below, rss_above) = np.hsplit(log_det, 2), np.hsplit(penalised_rss, 2)
        # Against log(lam), log det is nearly straight; against lam, pen is so where rss is small.
        df = self.data.design.sizes[:, None] - (det_above - det_below) / (2 * math.atanh(STEP))
        return df, (rss_below + rss_above) / 2 - (rss_above - rss_below) / (2 * STEP)

    def _sweep(self, lams: Floats) -> tuple[Floats, Floats]:
        equations, order = self._equations
        log_det, penalised_rss = np.zeros((2, *lams.shape))
        _sweep_lanes(
            *(equations.entries, equations.first, equations.weight, equations.target, order),
            *(self.data.design.columns, frozen(lams), log_det, penalised_rss),
        )
        return log_det, penalised_rss + self.data.factor.rss[:, None]

    @cached_property
    def _equations(self) -> tuple[Equations, Ints]:
        equations = Equations.stack([self.data.factor.equations(), self.penalty])
        return equations, equations.order()

    @cached_property
    def _penalty_series(self) -> Ints:
        return self.penalty.series(self.data.design.columns)


@compiled
def _sweep_lanes(
    entries: Floats,
    first: Ints,
    weights: Floats,
    targets: Floats,
    order: Ints,
    columns: Ints,
    lams: Floats,
    log_det: Floats,
    rss: Floats,
) -> None:
    """Triangularise at each lam, keeping only the rows of the factor that equations can still reach.

    The data's equations come first in `entries`, one for each coefficient, and the penalty's after them.
    """
    width, lanes, step = entries.shape[1], range(lams.shape[1]), 0
    pivot, held_target = np.empty((width, len(lanes))), np.empty((width, len(lanes)))
    upper, remainder = np.empty((width, width, len(lanes))), np.empty((width, len(lanes)))
    state = np.empty((5, len(lanes)))
    weight, target, kept, taken, product = state[0], state[1], state[2], state[3], state[4]
    for series in range(len(lams)):
        for lane in lanes:
            product[lane] = 1.0
        for slot in range(width):
            _clear(slot, pivot, held_target, upper)
        oldest, end = 0, columns[series + 1]
        for column in range(columns[series], end):
            while step < len(order) and first[order[step]] == column:
                equation, step = order[step], step + 1
                own_weight, own_target, is_penalty = (
                    weights[equation],
                    targets[equation],
                    equation >= columns[-1],
                )
                for lane in lanes:
                    weight[lane] = own_weight * lams[series, lane] if is_penalty else own_weight
                    target[lane] = own_target
                for place in range(width):
                    entry = entries[equation, place]
                    for lane in lanes:
                        remainder[place, lane] = entry
                for place in range(min(width, end - column)):
                    slot = oldest + place - (width if oldest + place >= width else 0)
                    for lane in lanes:
                        pull = weight[lane] * remainder[place, lane]
                        grown = pivot[slot, lane] + pull * remainder[place, lane]
                        inverse = 1 / grown
                        kept[lane], taken[lane] = pivot[slot, lane] * inverse, pull * inverse
                        pivot[slot, lane] = grown
                    for lane in lanes:
                        weight[lane] *= kept[lane]
                        entry, held = target[lane], held_target[slot, lane]
                        target[lane] = entry - remainder[place, lane] * held
                        held_target[slot, lane] = kept[lane] * held + taken[lane] * entry
                    for later in range(1, width - place):
                        for lane in lanes:
                            entry, held = remainder[place + later, lane], upper[slot, later, lane]
                            remainder[place + later, lane] = entry - remainder[place, lane] * held
                            upper[slot, later, lane] = kept[lane] * held + taken[lane] * entry
                for lane in lanes:
                    rss[series, lane] += weight[lane] * target[lane] ** 2
            is_extreme = column == end - 1
            for lane in lanes:
                product[lane] *= pivot[oldest, lane]
                is_extreme |= (product[lane] < 1e-200) | (product[lane] > 1e200)
            if is_extreme:
                for lane in lanes:
                    log_det[series, lane] += math.log(product[lane])
                    product[lane] = 1.0
            _clear(oldest, pivot, held_target, upper)
            oldest = oldest + 1 if oldest + 1 < width else 0


@compiled
def _clear(slot: int, pivot: Floats, held_target: Floats, upper: Floats) -> None:
    for lane in range(pivot.shape[1]):
        pivot[slot, lane], held_target[slot, lane] = 1e-200, 0.0
    for later in range(upper.shape[1]):
        for lane in range(pivot.shape[1]):
            upper[slot, later, lane] = 0.0
