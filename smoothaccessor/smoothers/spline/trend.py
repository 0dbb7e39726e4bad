"""The automatic trend: a smoothing spline that is fitted together with AR(1) noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..base import Fit, Kind, Smoother, Table
from ..batch import Batch, Floats, Points
from ..records import cached_property
from ..settings import check_number
from .correlated import Knots, effective_n, least_cost
from .fit import CurveFit, Uncertainty, cutoff_at_log_lam
from .passes import likelihood
from .posterior import Posterior
from .selection import is_at_limit, select
from .state_space import clip_log_lam
from .widening import widening

MIN_ROBUST_WEIGHT = 0.1
"""The bisquare weight at about 3.3 standard deviations."""
MIN_RESIDUAL_DF = 3.0
"""Of a band under correlated noise."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Trend(Smoother):
    """The broad movement of a time series, with its smoothness chosen automatically.

    The curve is a cubic smoothing spline, fitted by generalised least squares under AR(1) noise. Its `lam`
    and the noise's correlation `phi` (over the median step of x) are chosen together by REML, so that
    correlated noise is not taken for signal, and bands allow for it. Where the data show no clear
    correlation, `phi` is 0 and the curve is that of `spline`. The cost is linear in the number of rows.

    A cycle that the curve can follow within `max_df` may count as trend: lower `max_df`, or use `spline` with
    a `cutoff`, to leave it out. Up to 30 distinct x are too few to show correlation.

    Parameters
    ----------
    max_df : float, default 100
        The most degrees of freedom that the curve may have. Finer structure counts as noise. Where this limit
        binds, the summary's `status` is ``"max_df reached"``.
    robust : bool or int, default False
        Leave out outliers, beyond about 3.3 robust standard deviations, in three passes or in this many.
    pooled : bool, default False
        Choose one `lam` and one `phi` for all series together.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> noise = pd.Series(np.random.default_rng(0).normal(size=2000)).ewm(alpha=0.1).mean()
    >>> wave = np.sin(np.arange(2000) / 300)
    >>> s = wave + noise
    >>> bool((s.smooth.trend() - wave).std() < (s.smooth.spline() - wave).std() / 2)
    True
    """

    max_df: float = 100
    robust: bool | int = False
    pooled: bool = False

    reports: ClassVar[Mapping[str, Kind]] = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH}
    takes_holes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("max_df", self.max_df, above=2)

    @property
    def min_distinct_x(self) -> int:
        return 3

    def fit(self, batch: Batch) -> Fit:
        return self._fit(batch, Knots.of(batch))

    def _choose(self, knots: Knots) -> tuple[Floats, Floats]:
        return select(knots, self.max_df)

    def _fit(self, batch: Batch, knots: Knots) -> Fit:
        phi, log_lam = self._choose(knots)
        # A copy of the knots leaves behind what the search cached_property.
        return TrendFit(batch, Posterior(knots.correlated(phi).system, log_lam), replace(knots), phi, self)


@dataclass(frozen=True, kw_only=True, repr=False)
class PooledTrend(Trend):
    """A trend at the choice that was made for all series together."""

    choice: tuple[float, float]

    def _choose(self, knots: Knots) -> tuple[Floats, Floats]:
        phi, log_lam = _read_choices(knots, np.array([self.choice[:1]]), self.choice[1])
        return phi, log_lam[:, 0]


def _read_choices(knots: Knots, coordinates: Floats, atanh_phi: float) -> tuple[Floats, Floats]:
    """Return each series' phi, and its row of `log_lam` for a column of coordinates.

    A coordinate is the logarithm of `lam (1 + phi) / (1 - phi)`, which keeps the curve much the same as phi
    varies.
    """
    units = knots.system.units
    log_lam = clip_log_lam(coordinates - 2 * atanh_phi - units.log_lam(), units)
    return np.full(len(units.n), math.tanh(atanh_phi)), log_lam.T.copy()


@dataclass(frozen=True, eq=False)
class TrendFit(CurveFit):
    knots: Knots
    phi: Floats
    trend: Trend

    def df(self) -> Floats:
        return self._df

    def correlated_variance(self, points: Points, derivative: int = 0) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return super().variance(points, derivative) * points.per_row(self._noise_for_band)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        """That of the spline with the same cutoff."""
        return self._textbook_uncertainty.variance(self._as_rows(points), derivative)

    def report(self) -> Table:
        knots, units = self.knots, self.knots.system.units
        n = units.n + knots.tied_count
        cost = least_cost(self.curve.system, self.curve.log_lam) + knots.tied_cost
        effective_df = np.maximum(effective_n(units.n, self.phi) - self._df, MIN_RESIDUAL_DF)
        with np.errstate(all="ignore"):
            return {
                "lam": np.exp(self.curve.log_lam + units.log_lam()),
                "cutoff": cutoff_at_log_lam(
                    self._equivalent_log_lam() + units.log_lam(),
                    np.log(units.w * np.maximum(units.n - 1, 1) / units.x),
                ),
                "phi": self.phi,
                "sigma": np.sqrt(cost / (n - 2) * units.w) * units.y,
                "residual_df": np.where(self.phi > 0, effective_df, n - self._df),
                "status": np.where(is_at_limit(self._df, self.trend.max_df), "max_df reached", "ok"),
            }

    @cached_property
    def _df(self) -> Floats:
        return (
            2
            - np.diff(likelihood(self.curve.system, self.curve.log_lam[:, None] + [-1e-3, 1e-3])[1])[:, 0]
            / 2e-3
        )

    @cached_property
    def _noise_for_band(self) -> Floats:
        system, log_lam = self.curve.system, self.curve.log_lam
        noise = self.knots.noise_variance(system, log_lam) * system.units.w * system.units.y**2
        if not isinstance(self.trend, PooledTrend):  # All series together leave little doubt about phi.
            noise *= widening(replace(self.knots), self.phi, log_lam, self.trend.max_df)
        return noise

    @cached_property
    def _textbook_uncertainty(self) -> Uncertainty:
        return Uncertainty.of(Posterior(self.knots.system, self._equivalent_log_lam()))

    def _equivalent_log_lam(self) -> Floats:
        """Return the lam that halves the same wave under independent noise.

        At a frequency k, AR(1) noise multiplies the weights by about `level + rise k^2`. So the halved wave
        has `lam k^4 = density (level + rise k^2)`, a quadratic in `k^2`.
        """
        density, lam = np.maximum(self.knots.system.units.n - 1, 1), np.exp(self.curve.log_lam)
        phi = self.phi ** (1 / (density * self.knots.step))
        level, rise = (1 - phi) / (1 + phi), phi / (1 - phi**2) / density**2
        half = density * rise / (2 * lam)
        return np.log(density / (half + np.sqrt(half**2 + density * level / lam)) ** 2)
