"""The smoothing spline at any lam: its likelihood, its errors of leaving rows out, and its fit.

One forward pass of the Kalman filter gives the likelihood, and with it the df and the RSS. Only leaving rows
out needs the backward pass too.
"""

from collections.abc import Callable

import numpy as np

from ..batch import Batch, Floats
from ..compiled import compiled_sum
from ..criteria import Candidates
from ..density import log_density
from . import scan
from .fit import SplineFit, log_lam_at_cutoff
from .likelihood import likelihood
from .passes import TASK_ROWS
from .posterior import PeriodicPosterior, Posterior, periodic_state_space
from .state_space import StateSpace, clip_log_lam, state_space

LONGEST_PASS = 1 << 24
"""A longer series is scored in segments, so that Ctrl-C need not wait."""


class SplineCandidates(Candidates):
    """A level is log lam."""

    margins = 40.0, 12.0

    def __init__(self, batch: Batch, period: float | None = None) -> None:
        self.batch, self.period, self.n_unpenalised = batch, period, 2 if period is None else 1
        self.system = state_space(batch) if period is None else periodic_state_space(batch, period)
        self.units = self.system.units
        self.log_unit = self.units.log_lam()
        # Robust passes may leave a series one distinct x, and so an infinite unit.
        self._finite_unit = np.minimum(self.log_unit, 3000)

    def limits(self) -> tuple[Floats, Floats]:
        unit = self._finite_unit
        return unit + np.log(self.system.finest_lam() / 50), unit + np.log(10 * self.units.n + 10)

    def fit(self, levels: Floats) -> SplineFit:
        log_lam = clip_log_lam(levels - self._finite_unit, self.units)
        return SplineFit(self.batch, self._posterior(self.system, log_lam), levels, self.period)

    def level_at_cutoff(self, cutoff: Floats) -> Floats:
        # The given weights, so that robust and quantile passes do not change what a cutoff means.
        batch = self.batch
        return log_lam_at_cutoff(
            cutoff, log_density(batch.x, batch.given_w, batch.offsets, cutoff, self.period)
        )

    def likelihood(self, levels: Floats) -> tuple[Floats, Floats]:
        log_lam = levels - self._finite_unit[:, None]
        if self.period is None and len(self.system.x) <= LONGEST_PASS:
            return likelihood(self.system, log_lam)
        cost, log_det = self._of_copies(self._likelihood_in_segments, log_lam)
        return cost, log_det

    def left_out_rss(self, levels: Floats) -> Floats:
        def squares(system: StateSpace, log_lam: Floats) -> list[Floats]:
            return [_left_out_squares(system, *self._posterior(system, log_lam).values_and_variances())]

        return self._of_copies(squares, levels - self._finite_unit[:, None])[0]

    def _posterior(self, system: StateSpace, log_lam: Floats) -> Posterior:
        return (Posterior if self.period is None else PeriodicPosterior)(system, log_lam)

    def _of_copies(self, function: Callable[[StateSpace, Floats], list[Floats]], log_lam: Floats) -> Floats:
        """Try several lams with a function that takes one per run, by copying the runs to fill its lanes."""
        count, columns = len(log_lam), max(TASK_ROWS // 2 // len(self.system.x), 1)
        results = []
        for first in range(0, log_lam.shape[1], columns):
            lams = log_lam.T[first : first + columns]
            copies = self.system.take(np.tile(np.arange(count), len(lams)))
            results.append(np.reshape(function(copies, lams.ravel()), (-1, len(lams), count)))
        return np.ascontiguousarray(np.concatenate(results, axis=1).transpose(0, 2, 1))

    def _likelihood_in_segments(self, system: StateSpace, log_lam: Floats) -> list[Floats]:
        segments, is_periodic = scan.cut(system, log_lam), self.period is not None
        _, cost, log_det = scan.close(scan.chain(segments.factors, segments.offsets), is_periodic)
        return [cost, log_det + log_lam if is_periodic else log_det]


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
