"""What a choice of lam is judged by. Each function maps a row of `log_lam` per series to as many results.

One forward pass gives the least penalised cost S and the log determinant L of the restricted likelihood
(Wahba 1985). With m = 2 unpenalised functions, or 1 for a periodic curve, and derivatives in log lam:

    REML = (n - m) log S + L        df = m - L'        RSS = S - S'

So GCV (Craven and Wahba 1979) needs no backward pass either. Scores are on the scale of -2 log-likelihood.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..batch import Floats
from ..compiled import compiled, compiled_sum
from . import scan
from .passes import TASK_ROWS, likelihood
from .posterior import PeriodicPosterior, Posterior
from .state_space import StateSpace

DIFFERENCE_STEP = 1e-3
"""The half step of a derivative in log lam."""
ROUNDING = 1e-24
"""A mean square below this is the rounding error of an exact fit."""
TIE_BREAK = 1e-6
"""Breaks ties towards the smoothest curve: with three points, every lam scores the same."""
LONGEST_PASS = 1 << 24
"""A longer series is scored in segments, so that Ctrl-C need not wait."""


@dataclass(eq=False)
class Criteria:
    system: StateSpace
    periodic: bool = False

    def limits(self) -> tuple[Floats, Floats]:
        """Return the range of `log_lam` from nearly interpolating to nearly straight."""
        return _limits(self.system.finest_lam(), self.system.units.n)

    def curve(self, log_lam: Floats) -> Posterior:
        return (PeriodicPosterior if self.periodic else Posterior)(self.system, log_lam)

    def reml(self, log_lam: Floats) -> Floats:
        cost, log_det = self.likelihood(log_lam)
        return reml_score(cost, log_det, self.system.units.n - self._unpenalised, log_lam)

    def gcv(self, log_lam: Floats) -> Floats:
        rss, df = self._rss_and_df(log_lam)
        residual_df = np.maximum(self._n - df, 1e-9)
        return (
            self._n * np.log((np.maximum(rss, 0) + ROUNDING * self._n) / residual_df**2) - TIE_BREAK * log_lam
        )

    def cv(self, log_lam: Floats) -> Floats:
        (squares,) = self._of_copies(Criteria._left_out_squares, log_lam)
        return self._n * np.log(squares + ROUNDING * self._n) - TIE_BREAK * log_lam

    def df(self, log_lam: Floats) -> Floats:
        return self._rss_and_df(log_lam)[1]

    def likelihood(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """Return S and L."""
        if not self.periodic and len(self.system.x) <= LONGEST_PASS:
            return likelihood(self.system, log_lam)
        cost, log_det = self._of_copies(Criteria._likelihood_in_segments, log_lam)
        return cost, log_det

    @property
    def _n(self) -> Floats:
        return self.system.units.n[:, None]

    @property
    def _unpenalised(self) -> int:
        return 1 if self.periodic else 2

    def _rss_and_df(self, log_lam: Floats) -> tuple[Floats, Floats]:
        count = log_lam.shape[1]
        cost, log_det = self.likelihood(
            np.concatenate([log_lam - DIFFERENCE_STEP, log_lam + DIFFERENCE_STEP], axis=1)
        )
        below, above = cost[:, :count], cost[:, count:]
        # With tanh the difference is exact close to interpolation, where S is proportional to lam.
        rss = (below + above) / 2 - (above - below) / (2 * math.tanh(DIFFERENCE_STEP))
        return rss, self._unpenalised - (log_det[:, count:] - log_det[:, :count]) / (2 * DIFFERENCE_STEP)

    def _of_copies(self, function: Callable[["Criteria", Floats], list[Floats]], log_lam: Floats) -> Floats:
        """Try several lams with a function that takes one per run, by copying the runs to fill its lanes."""
        count, columns = len(log_lam), max(TASK_ROWS // 2 // len(self.system.x), 1)
        results = []
        for first in range(0, log_lam.shape[1], columns):
            lams = log_lam.T[first : first + columns]
            copies = Criteria(self.system.take(np.tile(np.arange(count), len(lams))), self.periodic)
            results.append(np.reshape(function(copies, lams.ravel()), (-1, len(lams), count)))
        return np.ascontiguousarray(np.concatenate(results, axis=1).transpose(0, 2, 1))

    def _likelihood_in_segments(self, log_lam: Floats) -> list[Floats]:
        segments = scan.cut(self.system, log_lam)
        _, cost, log_det = scan.close(scan.chain(segments.factors, segments.offsets), self.periodic)
        return [cost, log_det + log_lam if self.periodic else log_det]

    def _left_out_squares(self, log_lam: Floats) -> list[Floats]:
        system = self.system
        return [_left_out_squares(system, *self.curve(log_lam).values_and_variances())]


@compiled
def _limits(finest_lam: Floats, n: Floats) -> tuple[Floats, Floats]:
    lower, upper = np.empty(len(n)), np.empty(len(n))
    for series in range(len(n)):
        lower[series], upper[series] = math.log(finest_lam[series] / 50), math.log(10 * n[series] + 10)
    return lower, upper


@compiled
def reml_score(cost: Floats, log_det: Floats, residual_df: Floats, log_lam: Floats) -> Floats:
    """Return the REML criterion of series that have `residual_df` more observations than unpenalised functions."""
    scores = np.empty_like(cost)
    for series in range(len(scores)):
        rounding = ROUNDING * max(residual_df[series], 1.0)
        for index in range(scores.shape[1]):
            log_rss = residual_df[series] * math.log(cost[series, index] + rounding)
            scores[series, index] = log_rss + log_det[series, index] - TIE_BREAK * log_lam[series, index]
    return scores


@compiled_sum
def _left_out_squares(system: StateSpace, values: Floats, variances: Floats) -> Floats:
    """Add up each run's weighted squares of `residual / (1 - leverage)`."""
    totals = np.empty(len(system.start))
    for run in range(len(totals)):
        first, stop = system.offsets[run], system.offsets[run + 1]
        rows = slice(system.start[run], system.start[run] + stop - first)
        y, w, fitted, variance = system.y[rows], system.w[rows], values[first:stop], variances[first:stop]
        per_y, per_w, total = 1 / system.units.y[run], 1 / system.units.w[run], 0.0
        for row in range(len(y)):
            weight = w[row] * per_w
            free = 1 - weight * variance[row]
            error = (y[row] - fitted[row]) * per_y / free
            # At a leverage of 1 the quotient is only rounding, so that lam is not judged.
            total += 0.0 if weight == 0 else weight * error * error if free > 1e-12 else np.inf
        totals[run] = total
    return totals
