"""A local regression in several predictors at any bandwidths or span."""

import numpy as np

from ...base import Fit
from ...batch import Batch, Floats
from ...descent import count_scores
from ...records import cached_property
from ...units import standardised
from ..candidates import LocalCandidates, Smoothed
from ..shapes import KERNELS
from .cloud import Cloud
from .direct import LOESS, W
from .fit import KernelSurface, LoessSurface
from .monomials import list_monomials
from .regression import Regression
from .scales import bandwidth_limits, trimmed_deviations


class BandwidthCandidates(LocalCandidates):
    """A level has a coordinate for each predictor."""

    def __init__(self, batch: Batch, kernel: str, degree: int) -> None:
        super().__init__(batch)
        self.kernel, self.degree = kernel, degree

    @cached_property
    def standard(self) -> Batch:
        standard = standardised(self.batch, self.units)
        return standard.where(standard.w > 0)

    def limits(self) -> tuple[Floats, Floats]:
        return bandwidth_limits(self.standard)

    def fit(self, levels: Floats) -> Fit:
        return KernelSurface(self.batch, self.degree, self.kernel, np.exp(levels))

    def smooth(self, batch: Batch, levels: Floats) -> Smoothed:
        code, repeats = KERNELS.index(self.kernel), count_scores(levels.shape[1])
        return _at_rows(Regression(self._cloud, code, self.degree, np.exp(levels), repeats=repeats))

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud(self.standard)


class SpanCandidates(LocalCandidates):
    is_continuous = False

    def __init__(self, batch: Batch, degree: int) -> None:
        super().__init__(batch)
        self.degree = degree

    def limits(self) -> tuple[Floats, Floats]:
        fewest = list_monomials(self.batch.x.shape[1], self.degree).n_terms + 2
        return np.log(np.minimum(fewest / self.batch.sizes, 1)), np.zeros(self.batch.n_series)

    def fit(self, levels: Floats) -> Fit:
        return LoessSurface(self.batch, self.degree, np.exp(levels))

    def smooth(self, batch: Batch, levels: Floats) -> Smoothed:
        return _at_rows(Regression(self._cloud, LOESS, self.degree, self._scale, np.exp(levels), repeats=16))

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud(self.standard)

    @cached_property
    def _scale(self) -> Floats:
        return trimmed_deviations(self.batch)


def _at_rows(regression: Regression) -> Smoothed:
    cloud = regression.cloud
    value, influence, _ = regression.estimate(cloud.batch)
    return value, cloud.quantities[W] * influence, regression.without_own_row
