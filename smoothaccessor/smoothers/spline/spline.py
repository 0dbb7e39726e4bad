"""The settings of the cubic smoothing spline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import FamilyName, Kind, Selection
from ..batch import Batch, Predictor
from ..density import MIN_LONG_GAP, mean_step
from ..partitions import Extent, Partitionable, PartitionPlan
from ..selection import Tunable
from ..settings import (
    Length,
    PerSeries,
    Rule,
    check_at_most_one,
    check_flag,
    check_smoothness,
    is_number,
    is_per_series,
)
from .adaptive import adaptive_posterior, estimate_process_variances
from .candidates import SplineCandidates
from .causal import CausalFit
from .fit import CurveFit, log_lam_at_cutoff
from .partitions import ScanPlan, units_of
from .state_space import clip_log_lam


@dataclass(frozen=True, kw_only=True, repr=False)
class Spline(Tunable, Partitionable):
    """The cubic smoothing spline, with a knot at every x.

    The curve f minimises ``sum w (y - f(x))**2 + lam * integral f''(x)**2 dx``, and is straight beyond the
    data. The cost is linear in the number of rows, whatever their spacing and ties. Standard errors are the
    Bayesian ones of mgcv. Give at most one of `lam`, `df` and `cutoff`; each may be a Series, dict or
    DataArray with a value for each series.

    The rules that choose `lam` assume independent noise. Where neighbouring rows share their noise, as in
    most time series, they smooth too little: use `trend`, or give a `cutoff`.

    Parameters
    ----------
    lam : float or {"reml", "gcv", "cv"}, default "reml"
        The penalty, with x in its own units (`time_unit` on a time axis); 0 interpolates. Or the rule that
        chooses it: restricted likelihood, generalised cross-validation, or leaving out one row at a time.
    df : float, optional
        The trace of the hat matrix, from 2 (a line; with a `period`, from 1). A series with no more distinct
        x than this is interpolated.
    cutoff : float, str or timedelta, optional
        The wavelength that is halved. Longer waves pass, and shorter ones are damped.
    adaptive : bool, default False
        Let the smoothness vary along x, for peaks, steps, kinks and log-spaced x. It is always chosen.
    period : float, str or timedelta, optional
        Fit a curve that repeats with this period, such as ``"1Y"`` for a climatology.
    causal : bool, default False
        Use only the observations at or before each point. It needs a number for `lam`, or a `cutoff`, and has
        no second derivative.
    lag : float, str or timedelta, optional
        With `causal`, give at x the value at ``x - lag``, so that a feature never holds its own row's y.
    robust : bool or int, default False
        Discount outliers by three bisquare passes, or by this many.
    quantile : float, optional
        Fit this quantile of y instead of its mean.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.
    pooled : bool, default False
        Choose one `lam` for all series together.

    See Also
    --------
    Trend : The broad movement of a series whose noise is correlated.
    Whittaker : The same idea on a grid of equal steps.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([1.0, 3.0, 2.0, None, 5.0, 4.0])
    >>> s.smooth.spline(lam=1).round(2).tolist()
    [1.31, 2.17, 2.85, 3.59, 4.2, 4.47]
    """

    lam: float | Rule | PerSeries = "reml"
    df: float | PerSeries | None = None
    cutoff: Length | PerSeries | None = None
    adaptive: bool = False
    period: Length | None = None
    causal: bool = False
    lag: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    family: FamilyName = "gaussian"
    pooled: bool = False

    parameter = "lam"
    lengths = ("cutoff", "lag")
    per_series = ("lam", "df", "cutoff")
    reports: ClassVar[Mapping[str, Kind]] = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH}
    takes_holes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_smoothness(self.lam, self.df, self.cutoff, 2 if self.period is None else 1, self.pooled)
        check_flag("adaptive", self.adaptive)
        for name in ("lam", "df", "cutoff", "period", "causal", "quantile", "family", "pooled") * bool(
            self.adaptive
        ):
            value, usual = getattr(self, name), getattr(Spline, name)
            check_at_most_one(adaptive=True, **{name: is_per_series(value) or value != usual})
        if self.causal and (self.rule or self.df is not None):
            raise ValueError(
                "causal=True needs a given smoothness, because choosing one, or meeting a df, looks ahead. "
                "Give a cutoff, or a number for lam."
            )

    @property
    def min_distinct_x(self) -> int:
        return 3 if self.period is None else 2

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        if self.causal and derivative == 2:
            raise ValueError(
                "A causal spline has no derivative=2: each value is the end of a spline, which is straight "
                "there. Use kernel(causal=True, degree=2)."
            )

    def candidates(self, batch: Batch) -> SplineCandidates:
        return SplineCandidates(batch, None if self.period is None else float(self.period))  # type: ignore[arg-type]

    def select(self, batch: Batch) -> Selection:
        if self.adaptive:
            return Selection(
                CurveFit(batch, adaptive_posterior(batch, estimate_process_variances(batch))), {}
            )
        if not self.causal:
            return super().select(batch)
        if (cutoff := self.given(batch, "cutoff")) is not None:
            return Selection(CausalFit(batch, log_lam_at_cutoff(cutoff, 0.0), cutoff), {"cutoff": cutoff})
        lam = self.given(batch, "lam")
        assert lam is not None
        return Selection(CausalFit(batch, self.level_of(lam), np.full(len(lam), np.nan)), {"lam": lam})

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        units = units_of(extent)
        if self.causal or self.rule or self.df is not None:
            return None
        if is_number(self.lam):
            log_lam = self.level_of(np.array([self.lam], float))
        else:
            span, (lengths, counts) = extent.last - extent.first, extent.long_gaps
            counts = counts * (lengths > MIN_LONG_GAP * span / max(extent.n_distinct - 1, 1))
            step = mean_step(span, extent.n - 1.0, float(lengths @ counts), float(counts.sum()))
            log_lam = log_lam_at_cutoff(np.array([self.cutoff], float), np.log(units.w) - math.log(step))
        return ScanPlan(extent, clip_log_lam(log_lam - units.log_lam(), units).item())
