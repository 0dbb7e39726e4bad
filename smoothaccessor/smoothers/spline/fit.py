"""A fitted smoothing spline, and the variance of its curve.

The variance is that of Wahba (1983) and of mgcv: the curve is the natural spline through its values at the
observed x, and those have the covariance `(W + lam P)^-1`. The filter's random process also wanders about
that spline, independently. Its wandering is all that remains when the observations are exact, so the same
filter measures it, and it is subtracted.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Floats, Points
from ..density import cutoff_of
from ..records import cached_property
from .posterior import Posterior

SHARPENING = 1e24
"""With its weights this much larger, an observation is exact."""
MIN_LAM_FOR_VARIANCE = 1e-8
"""As a share of the `finest_lam`. Below it the variance is constant, but the subtraction loses digits."""


@dataclass(frozen=True, eq=False)
class CurveFit(Fit):
    batch: Batch
    curve: Posterior
    """Its rows are the batch's, unless some were added or merged."""

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self.curve.at(points, derivative)

    def fitted(self) -> Floats:
        return self.curve.values if self._has_own_rows else self.evaluate(self.batch)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._uncertainty.variance(self._as_rows(points), derivative)

    def df(self) -> Floats:
        system = self.curve.system
        weights = system.w / system.units.w.repeat(system.sizes)
        return np.add.reduceat(weights * self.curve.values_and_variances()[1], system.offsets[:-1])

    @property
    def _has_own_rows(self) -> bool:
        return len(self.curve.system.x) == len(self.batch.x)

    def _as_rows(self, points: Points) -> Points:
        """Let the curve recognise its own rows, where a variance is much quicker."""
        is_own = points.x is self.batch.x and self._has_own_rows
        return Points(self.curve.system.x, points.offsets) if is_own else points

    @cached_property
    def _uncertainty(self) -> "Uncertainty":
        return Uncertainty.of(self.curve)


@dataclass(frozen=True, eq=False)
class SplineFit(CurveFit):
    log_lam: Floats
    """In the user's units."""
    period: float | None

    def report(self) -> Table:
        return {"cutoff": cutoff_at_lam(self.batch, self.log_lam, self.period)}


@dataclass(frozen=True, eq=False)
class Uncertainty:
    process: Posterior
    wandering: Posterior

    @classmethod
    def of(cls, curve: Posterior) -> "Uncertainty":
        log_lam = np.maximum(curve.log_lam, np.log(MIN_LAM_FOR_VARIANCE * curve.system.finest_lam()))
        wandering = replace(curve, log_lam=log_lam - math.log(SHARPENING))
        return cls(replace(curve, log_lam=log_lam), wandering)

    def variance(self, points: Points, derivative: int) -> Floats:
        system = self.process.system
        if points.x is system.x and not derivative:
            variance = self.process.values_and_variances()[1]
            if not system.w.all():
                variance -= self.wandering.values_and_variances()[1] / SHARPENING
        else:
            variance = self.process.variance_at(points, derivative)
            variance -= self.wandering.variance_at(points, derivative) / SHARPENING
        with np.errstate(over="ignore", invalid="ignore"):
            return np.maximum(variance, 0) * points.per_row(
                system.units.x ** (-2.0 * derivative) / system.units.w
            )


def log_lam_at_cutoff(cutoff: float | Floats, log_density: float | Floats) -> Floats:
    """Return the lam that halves a wave of this length: its gain is `1 / (1 + lam frequency^4 / density)`."""
    return log_density + 4 * np.log(cutoff / math.tau)


def cutoff_at_log_lam(log_lam: Floats, log_density: Floats) -> Floats:
    return math.tau * np.exp((log_lam - log_density) / 4)


def cutoff_at_lam(batch: Batch, log_lam: Floats, period: float | None = None) -> Floats:
    """Return the wavelength that this lam halves, at the density of the given weights."""
    return cutoff_of(partial(cutoff_at_log_lam, log_lam), batch.x, batch.given_w, batch.offsets, period)
