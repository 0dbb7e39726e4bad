"""A local regression at any bandwidth or span.

One pass gives its fitted values and leverages, and so any score.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from ..base import Fit
from ..batch import Batch, Floats, Ints
from ..criteria import Candidates
from ..records import cached_property
from ..threads import parallel_map
from ..units import Units, measure, standardised
from .local import Design, LocalFit

_ROWS_PER_PASS = 1 << 14
_MAX_LEVERAGE = 1 - 1e-4
"""Beyond this, dividing by one minus the leverage would magnify rounding."""
Smoothed = tuple[Floats, Floats, Callable[[Ints], Floats]]
"""Fitted values, leverages, and a function that fits some rows, each without itself."""


class LocalCandidates(Candidates):
    """A level is the logarithm of the bandwidth or the span."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    @cached_property
    def units(self) -> Units:  # type: ignore[override]
        return measure(self.batch, self.batch.w)

    @cached_property
    def standard(self) -> Batch:
        return standardised(self.batch, self.units)

    @abstractmethod
    def smooth(self, batch: Batch, levels: Floats) -> Smoothed:
        """Fit `standard`, or copies of it, at a level for each series."""

    def copies(self, count: int) -> int:
        """Say how many of `count` levels to try in one pass."""
        return 1

    def rss_and_df(self, levels: Floats) -> tuple[Floats, Floats]:
        return self._residuals(levels, leaves_out=False)

    def left_out_rss(self, levels: Floats) -> Floats:
        return self._residuals(levels, leaves_out=True)[0]

    def _residuals(self, levels: Floats, leaves_out: bool) -> tuple[Floats, Floats]:
        count = levels.shape[1]
        batch = self.standard.repeated(self.copies(count))

        def sums(own: Floats) -> tuple[Floats, Floats]:
            fitted, leverages, without_own = self.smooth(batch, own)
            residuals = np.where(batch.w > 0, batch.y - fitted, 0)
            if leaves_out:
                residuals /= 1 - np.minimum(leverages, _MAX_LEVERAGE)
                if len(alone := np.flatnonzero(leverages > _MAX_LEVERAGE)):
                    # A row with no neighbour is predicted by the mean, so that it cannot dictate the width.
                    means = batch.per_row(batch.total(batch.w * batch.y) / batch.total(batch.w))[alone]
                    others = without_own(alone)
                    residuals[alone] = batch.y[alone] - np.where(np.isnan(others), means, others)
            residuals *= residuals
            residuals *= batch.w
            return batch.total(residuals), batch.total(leverages)

        # The widest first, so that hours of work are refused at once.
        passes = levels.swapaxes(0, 1).reshape(-1, batch.n_series, *levels.shape[2:])[::-1]
        measured = parallel_map(sums, passes)[::-1]
        rss, df = (np.reshape(each, (count, -1)).T for each in zip(*measured, strict=True))
        return rss, df


class CurveCandidates(LocalCandidates):
    """Along one predictor."""

    def __init__(
        self,
        batch: Batch,
        design_at: Callable[[Batch, Floats], Design],
        fit_at: Callable[[Batch, Floats], Fit],
        limits_of: Callable[[Batch], tuple[Floats, Floats]],
        is_continuous: bool,
    ) -> None:
        super().__init__(batch)
        self.design_at, self.fit_at, self.limits_of = design_at, fit_at, limits_of
        self.is_continuous = is_continuous

    def limits(self) -> tuple[Floats, Floats]:
        return self.limits_of(self.batch)

    def fit(self, levels: Floats) -> Fit:
        return self.fit_at(self.batch, levels)

    def copies(self, count: int) -> int:
        return math.gcd(count, 1 << max(_ROWS_PER_PASS // len(self.batch.x), 1).bit_length() - 1)

    def smooth(self, batch: Batch, levels: Floats) -> Smoothed:
        fit = LocalFit(batch, self.design_at(batch, levels))
        return *fit.fitted_and_leverages(), fit.left_out
