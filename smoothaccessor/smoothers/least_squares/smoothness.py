"""The criteria that choose a P-spline's lam.

With A the data's part of the normal matrix and P the penalty's, one triangularisation gives both
log det(A + lam P) and the least penalised sum of squares, pen. That is all that REML needs (Wood 2011). Their
derivatives give the rest of GCV, without any inverse:

    df = coefficients - lam * d(log det) / d(lam),    rss = pen - lam * d(pen) / d(lam).

The rotations of `banded.py` form one long chain of dependent steps, so here many values of lam run side by
side, in SIMD lanes.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints
from ..compiled import compiled
from ..lanes import LANES, load, split_exponent, spread, store
from ..records import cached_property
from ..threads import parallel_map
from .banded import Equations
from .fit import EXACT_FIT, LeastSquaresFit
from .reduction import Reduced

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
    data: Reduced
    penalty: Equations
    """At lam = 1."""
    n_unpenalised: int

    def score(self, rule: str, log_lams: Floats) -> Floats:
        scores = {"reml": self.reml, "gcv": self.gcv, "cv": self.cv}[rule](log_lams)
        # With a single observation to spare every lam scores the same, and rounding would choose.
        return np.where(self.n > self.n_unpenalised + 1, scores, np.nan)

    def reml(self, log_lams: Floats) -> Floats:
        log_det, penalised_rss = self._sweep(np.exp(log_lams))
        rank = self.data.design.sizes[:, None] - self.n_unpenalised
        spare = self.n - self.n_unpenalised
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
        """Return log det and pen."""
        (n_series, count), (equations, order, offsets) = lams.shape, self._equations
        padded = np.ones((n_series, count + -count % LANES))
        padded[:, :count] = lams
        lanes = padded.reshape(n_series, -1, LANES)
        results = np.empty((3, *lanes.shape))
        _sweep_lanes(*equations.arrays, order, offsets, self.data.design.columns, lanes, results)
        mantissas, exponents, missed = results.reshape(3, n_series, -1)[:, :, :count]
        return np.log(mantissas) + math.log(2) * exponents, missed + self.data.factor.rss[:, None]

    @cached_property
    def _equations(self) -> tuple[Equations, Ints, Ints]:
        equations = Equations.stack([self.data.factor.equations(), self.penalty])
        return equations, *equations.order(self.data.design.columns)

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
            lam, mantissa, exponent, missed = load(lams, series, group), spread(1.0), zero, zero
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
                        grown = pivot + weight * lead * lead
                        inverse = 1 / grown
                        kept, taken = pivot * inverse, weight * lead * inverse
                        store(ring, slot, 0, grown)
                        for later in range(1, width - place):
                            entry, held = load(remainder, 0, place + later), load(ring, slot, later)
                            store(remainder, 0, place + later, entry - lead * held)
                            store(ring, slot, later, kept * held + taken * entry)
                        held = load(ring, slot, width)
                        store(ring, slot, width, kept * held + taken * target)
                        weight, target = weight * kept, target - lead * held
                    missed = missed + weight * target * target
                mantissa, gained = split_exponent(mantissa * load(ring, oldest, 0))
                exponent = exponent + gained
                for field in range(width + 1):
                    store(ring, oldest, field, zero)
                oldest = oldest + 1 if oldest + 1 < width else 0
            store(results[0], series, group, mantissa)
            store(results[1], series, group, exponent)
            store(results[2], series, group, missed)
