"""A local regression in several predictors at any bandwidths or span."""

from collections.abc import Callable

import numpy as np

from ...base import Fit
from ...batch import Batch, Floats
from ...criteria import Candidates
from ...descent import count_scores, minimise_in_box
from ...records import cached_property
from ...units import standardised
from ..candidates import LocalCandidates, Smoothed
from ..shapes import GAUSSIAN, KERNELS
from .cloud import Cloud, W, Y
from .fit import KernelSurface, LoessSurface
from .kernels import LOESS
from .monomials import list_monomials
from .regression import Regression
from .scales import bandwidth_limits, trimmed_deviations
from .single import SingleSums
from .space import Space

SAMPLE_ROWS = 512
MAX_SAMPLED_ROWS = 20_000
"""In two predictors. Beyond it, a lattice scores all the rows about as quickly."""


class BandwidthCandidates(LocalCandidates):
    """A level has a coordinate for each predictor."""

    def __init__(self, batch: Batch, kernel: str, degree: int, space: Space) -> None:
        super().__init__(batch)
        self.kernel, self.degree, self.space = kernel, degree, space

    @cached_property
    def standard(self) -> Batch:
        standard = standardised(self.batch, self.units)
        return self.space.fold(standard.where(standard.w > 0))

    def limits(self) -> tuple[Floats, Floats]:
        return bandwidth_limits(self.standard)

    def fit(self, levels: Floats) -> Fit:
        return KernelSurface(self.batch, self.degree, self.kernel, np.exp(levels), self.space)

    def best(self, rule: str, search: Callable[[Candidates, str], Floats]) -> Floats:
        """Among many rows, the criterion at a sample of them shows where to descend on that of all."""
        sizes, n_predictors = self.standard.sizes, self.batch.x.shape[1]
        is_many = sizes.min() > 2 * SAMPLE_ROWS and sizes.max() < MAX_SAMPLED_ROWS ** (n_predictors - 1)
        if not is_many or self._single is None:
            return search(self, rule)
        sampled = SampledCandidates(self, self._single)
        return minimise_in_box(
            lambda levels: self.score(rule, levels[:, None])[:, 0],
            *self.limits(),
            guide=lambda levels: sampled.score(rule, levels[:, None])[:, 0],
        )

    def smooth(self, batch: Batch, levels: Floats) -> Smoothed:
        code, repeats = KERNELS.index(self.kernel), count_scores(levels.shape[1])
        regression = Regression(self._cloud, code, self.degree, np.exp(levels), repeats=repeats)
        fitted = None if self._single is None else self._single.smooth(regression)
        return _at_rows(regression) if fitted is None else (*fitted, regression.without_own_row)

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud(self.standard, self.space.period)

    @cached_property
    def _single(self) -> SingleSums | None:
        applies = self.kernel == "gaussian" and self.degree <= 1 and self.batch.x.shape[1] <= 3
        return SingleSums(self._cloud) if applies and not any(self.space.cycles) else None


class SampledCandidates(Candidates):
    """Estimates of the sums that a criterion needs, from fits at a sample of the rows, in single precision.

    Half of the sample goes to rows by the square of their y, so that it holds those of any narrow peak. Each
    counts by the inverse of its chance: the Horvitz-Thompson estimate.
    """

    def __init__(self, full: BandwidthCandidates, single: SingleSums) -> None:
        self.full, self.single, self.batch, self.units = full, single, full.batch, full.units
        batch, squares = single.cloud.batch, single.cloud.quantities[W] * single.cloud.quantities[Y] ** 2
        shares = 1 / batch.per_row(batch.sizes) + squares / batch.per_row(batch.total(squares) + 1e-300)
        # Evenly along the first predictor, which makes the sample independent of the order of the rows.
        order, chances = single.orders[0], np.minimum(SAMPLE_ROWS / 2 * shares, 1)
        passed = np.cumsum(chances[order])
        passed -= batch.per_row(np.append(0, passed)[batch.offsets[:-1]])
        self.rows = order[np.floor(passed + 0.5) > np.floor(passed + 0.5 - chances[order])]
        self.counts = 1 / chances[self.rows]

    def limits(self) -> tuple[Floats, Floats]:
        return self.full.limits()

    def fit(self, levels: Floats) -> Fit:
        return self.full.fit(levels)

    def rss_and_df(self, levels: Floats) -> tuple[Floats, Floats]:
        squares, leverages = self._squares_and_leverages(levels)
        return self._total(squares), self._total(leverages)

    def left_out_rss(self, levels: Floats) -> Floats:
        squares, leverages = self._squares_and_leverages(levels)
        # Rounding hides the error at a row that is all but alone. Take that of the mean, and of a neighbour.
        alone = 2 * self.single.cloud.batch.w[self.rows] * self.single.cloud.quantities[Y][self.rows] ** 2
        return self._total(np.where(leverages < 0.999, squares / (1 - leverages) ** 2, alone))

    def _squares_and_leverages(self, levels: Floats) -> tuple[Floats, Floats]:
        cloud = self.single.cloud
        regression = Regression(cloud, GAUSSIAN, self.full.degree, np.exp(levels[:, 0]))
        values, leverages, _ = self.single.solve(regression, self.rows)
        return cloud.batch.w[self.rows] * (cloud.batch.y[self.rows] - values) ** 2, leverages.clip(0, 1)

    def _total(self, values: Floats) -> Floats:
        return np.bincount(self.single.series[self.rows], self.counts * values).astype(float)[:, None]


class SpanCandidates(LocalCandidates):
    is_continuous = False

    def __init__(self, batch: Batch, degree: int, robust_passes: int) -> None:
        super().__init__(batch)
        self.degree, self.robust_passes = degree, robust_passes

    def limits(self) -> tuple[Floats, Floats]:
        min_rows = list_monomials(self.batch.x.shape[1], self.degree).n_terms + 2
        return np.log(np.minimum(min_rows / self.batch.sizes, 1)), np.zeros(self.batch.n_series)

    def fit(self, levels: Floats) -> Fit:
        surface = LoessSurface(self.batch, self.degree, np.exp(levels))
        if self.robust_passes:
            surface.check_time(self.robust_passes)
        return surface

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
    return value, cloud.batch.w * influence, regression.without_own_row
