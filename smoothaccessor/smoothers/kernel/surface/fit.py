"""Kernel regression and loess with several predictors."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ...base import Fit, Table
from ...batch import Batch, Flags, Floats, Points
from ...records import cached_property
from ..residual_scale import pseudo_values, residual_scale
from ..shapes import KERNELS
from .cloud import NO_NOISE, SQUARED_WEIGHTS, VARIANCE, Cloud
from .direct import LOESS
from .regression import Estimate, Regression
from .scales import trimmed_deviations

MAX_WIDENINGS = 64


@dataclass(frozen=True, eq=False)
class Surface(Fit):
    """A local fit is its rows and its smoothness. All else is worked out on demand, and never pickled."""

    batch: Batch
    degree: int

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._estimate(points, NO_NOISE).value

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._estimate(points, VARIANCE).variance

    def fitted(self) -> Floats:
        return self._at_rows.value

    def df(self) -> Floats:
        return self.batch.total(self._leverage(self._at_rows))

    def _leverage(self, at_rows: Estimate) -> Floats:
        return at_rows.influence * (self.batch.w / self.batch.per_row(self._regression.cloud.heaviest))

    @cached_property
    @abstractmethod
    def _regression(self) -> Regression: ...

    @cached_property
    def _at_rows(self) -> Estimate:
        return self._estimate(self.batch, NO_NOISE)

    def _estimate(self, points: Points, noise: int) -> Estimate:
        """Widen the windows that hold rows but no weight, until they have some."""
        regression = self._regression
        estimate = regression.estimate(points, noise)
        emptied = np.isnan(estimate.value)
        if emptied.any():
            emptied[emptied] = self._hold_rows(_among(points, emptied))
        for _ in range(MAX_WIDENINGS):
            if not emptied.any():
                break
            regression = regression.widened()
            for whole, part in zip(
                estimate, regression.estimate(_among(points, emptied), noise), strict=True
            ):
                whole[emptied] = part
            emptied &= np.isnan(estimate.value)
        return estimate

    def _hold_rows(self, points: Points) -> Flags:
        """Say which of these windows without weight are not simply empty."""
        return np.ones(len(points.x), bool)


@dataclass(frozen=True, eq=False)
class KernelSurface(Surface):
    kernel: str
    bandwidth: Floats

    @cached_property
    def _regression(self) -> Regression:
        return self._regress(self.batch.where(self.batch.w > 0))

    def _hold_rows(self, points: Points) -> Flags:
        if self.batch.w.all():
            return np.zeros(len(points.x), bool)
        return ~np.isnan(self._regress(self.batch.reweighted(self.batch.given_w)).estimate(points).value)

    def _regress(self, batch: Batch) -> Regression:
        return Regression(Cloud(batch), KERNELS.index(self.kernel), self.degree, self.bandwidth)


@dataclass(frozen=True, eq=False)
class LoessSurface(Surface):
    span: Floats

    def report(self) -> Table:
        """With S the hat matrix of the plain fit, sigma^2 is its RSS over trace((I - S)'(I - S))."""
        batch = self.batch
        is_robust = not np.array_equal(batch.w, batch.given_w)
        y = pseudo_values(batch, self.fitted()) if is_robust else batch.y
        plain = LoessSurface(replace(batch, y=y, w=batch.given_w), self.degree, self.span)
        at_rows = plain._estimate(plain.batch, SQUARED_WEIGHTS)
        residual_df = batch.total(1 - 2 * plain._leverage(at_rows) + at_rows.variance)
        sigma = residual_scale(batch, y - at_rows.value, residual_df)
        return {"sigma": sigma, "residual_df": residual_df}

    @cached_property
    def _regression(self) -> Regression:
        return Regression(Cloud(self.batch), LOESS, self.degree, trimmed_deviations(self.batch), self.span)


def _among(points: Points, chosen: Flags) -> Points:
    return Points(points.x[chosen], np.flatnonzero(chosen).searchsorted(points.offsets))
