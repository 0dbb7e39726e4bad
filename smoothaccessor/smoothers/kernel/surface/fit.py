"""Kernel regression and loess with several predictors."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ...base import Fit, Table
from ...batch import Batch, Flags, Floats, Ints, Points
from ...records import cached_property
from ...wanted import WantedPoints
from ..residual_scale import pseudo_values, residual_scale
from ..shapes import KERNELS
from .cloud import NO_NOISE, SQUARED_WEIGHTS, VARIANCE, Cloud
from .fields import Fields
from .grid import Convolution, find_grid
from .kernels import LOESS
from .monomials import list_monomials
from .regression import Estimate, Regression
from .scales import trimmed_deviations
from .space import DEGREE, AnyPoints, Space
from .sphere import GreatCircleRegression
from .steps import TimeSteps, is_repeated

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
        return np.where(self.batch.w > 0, at_rows.influence, 0) * self.batch.w

    @cached_property
    @abstractmethod
    def _regression(self) -> Regression: ...

    @cached_property
    def _at_rows(self) -> Estimate:
        return self._estimate(self.batch, NO_NOISE)

    def _estimate(self, points: Points, noise: int) -> Estimate:
        if isinstance(points, WantedPoints):
            return self._completed(np.full((3, len(points.x)), np.nan), points, points.wanted, noise)
        return self._regress_at(points, noise)

    def _completed(self, results: Floats, points: Points, to_do: Flags, noise: int) -> Estimate:
        if len(rows := np.flatnonzero(to_do)):
            results[:, rows] = self._regress_at(points.subset(rows), noise)
        return Estimate(*results)

    def _regress_at(self, points: Points, noise: int) -> Estimate:
        """Widen the windows that hold rows but no weight, until they have some."""
        regression = self._regression
        estimate = regression.estimate(points, noise)
        emptied = np.isnan(estimate.value)
        if emptied.any():
            emptied[emptied] = self._hold_rows(points.subset(np.flatnonzero(emptied)))
        for _ in range(MAX_WIDENINGS):
            if not emptied.any():
                break
            regression = regression.widened()
            wider = regression.estimate(points.subset(np.flatnonzero(emptied)), noise)
            for whole, part in zip(estimate, wider, strict=True):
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
    space: Space

    def report(self) -> Table:
        return {"bandwidth_km": self.bandwidth[:, 0]} if self.space.is_earth else {}

    @cached_property
    def _regression(self) -> Regression:
        return self._regress(self.batch)

    @cached_property
    def _convolution(self) -> Convolution | None:
        if self.space.is_earth or not self._has_one_bandwidth or not (grid := find_grid(self.batch)):
            return None
        return Convolution(self._fields, grid, KERNELS.index(self.kernel), self.bandwidth[0], self.space)

    @cached_property
    def _steps(self) -> TimeSteps | None:
        if not (self.space.is_earth and is_repeated(self.batch) and self._has_one_bandwidth):
            return None
        return TimeSteps(self._fields, KERNELS.index(self.kernel), self.bandwidth[0] / DEGREE)

    @cached_property
    def _fields(self) -> Fields:
        return Fields(self.batch, list_monomials(self.batch.x.shape[1], self.degree))

    def _estimate(self, points: Points, noise: int) -> Estimate:
        """Share the work among cells or series where possible, and leave what is in doubt to `Regression`."""
        convolution, wanted = self._convolution, points.wanted if isinstance(points, WantedPoints) else None
        if convolution and (targets := convolution.grid if points is self.batch else find_grid(points)):
            results, to_do = convolution.estimate(targets, wanted, noise)
        elif noise == NO_NOISE and self._steps and is_repeated(points):
            results, to_do = self._steps.estimate(points, wanted)
        else:
            return super()._estimate(points, noise)
        if self._has_rejected_rows:
            to_do |= np.isnan(results[0])
        if wanted is not None:
            to_do &= wanted
            np.copyto(results, np.nan, where=~wanted)
        return self._completed(results, points, to_do, noise)

    def _regress_at(self, points: Points, noise: int) -> Estimate:
        return super()._regress_at(self._arranged(points), noise)

    def _hold_rows(self, points: Points) -> Flags:
        if not self._has_rejected_rows:
            return np.zeros(len(points.x), bool)
        return ~np.isnan(self._regress(self.batch.reweighted(self.batch.given_w)).estimate(points).value)

    @property
    def _has_one_bandwidth(self) -> bool:
        return bool((self.bandwidth == self.bandwidth[0]).all())

    @property
    def _has_rejected_rows(self) -> bool:
        batch = self.batch
        return batch.w is not batch.given_w and bool(batch.given_w[batch.w == 0].any())

    def _regress(self, batch: Batch) -> Regression:
        rows, code = self._arranged(batch.where(batch.w > 0)), KERNELS.index(self.kernel)
        cloud = Cloud(rows, self.space.period[self._order])
        if self.space.is_earth:
            return GreatCircleRegression(cloud, code, self.degree, self.bandwidth / DEGREE)
        return Regression(cloud, code, self.degree, np.ascontiguousarray(self.bandwidth[:, self._order]))

    def _arranged(self, points: AnyPoints) -> AnyPoints:
        folded = self.space.fold(points)
        return folded if isinstance(self._order, slice) else replace(folded, x=folded.x[:, self._order])

    @cached_property
    def _order(self) -> Ints | slice:
        """Strips cut along two predictors only, so those that span the most bandwidths go first."""
        if self.batch.x.shape[1] == 2:
            return slice(None)
        extents = np.array([np.ptp(values) for values in self.batch.x.T])
        return np.argsort(-extents / self.bandwidth[0], kind="stable")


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

    def check_time(self, passes: int) -> None:
        """Refuse so many passes over the rows if they would take hours."""
        replace(self._regression, repeats=passes).check_time_at_rows()

    @cached_property
    def _regression(self) -> Regression:
        return Regression(Cloud(self.batch), LOESS, self.degree, trimmed_deviations(self.batch), self.span)
