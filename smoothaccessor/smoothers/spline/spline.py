"""The settings of the cubic smoothing spline, and the choice of its lam."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, cast

import numpy as np

from ..base import Extent, Fit, Kind, PartitionPlan, Poolable, Smoother, Table
from ..batch import Batch, Floats, Predictor
from ..search import minimise, solve_decreasing
from ..settings import Length, check_smoothness
from .causal import CausalFit
from .criteria import Criteria
from .fit import CurveFit, cutoff_at_log_lam, log_density, log_lam_at_cutoff
from .partitions import ScanPlan, units_of
from .posterior import periodic_state_space
from .state_space import Units, clip_log_lam, measure, state_space

RULES = {"reml": Criteria.reml, "gcv": Criteria.gcv, "cv": Criteria.cv}
FURTHER = 10.0
"""How far in log lam a search goes on when it ends at its lower limit."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Spline(Poolable):
    """The cubic smoothing spline, with a knot at every x.

    The curve f minimises ``sum w (y - f(x))**2 + lam * integral f''(x)**2 dx``, and is straight beyond the
    data. The cost is linear in the number of rows, whatever their spacing and ties. Standard errors are the
    Bayesian ones of mgcv. Give at most one of `lam`, `df` and `cutoff`.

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
    period : float, str or timedelta, optional
        Fit a curve that repeats with this period, such as ``"1Y"`` for a climatology.
    causal : bool, default False
        Use only the observations at or before each point. It needs a number for `lam`, or a `cutoff`, and has
        no second derivative.
    robust : bool or int, default False
        Discount outliers by three bisquare passes, or by this many.
    quantile : float, optional
        Fit this quantile of y instead of its mean, as smoothly as the mean would be fitted.
    pooled : bool, default False
        Choose one `lam` for all series together.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([1.0, 3.0, 2.0, None, 5.0, 4.0])
    >>> s.smooth.spline(lam=1).round(2).tolist()
    [1.31, 2.17, 2.85, 3.59, 4.2, 4.47]
    """

    lam: float | str = "reml"
    df: float | None = None
    cutoff: Length | None = None
    period: Length | None = None
    causal: bool = False
    robust: bool | int = False
    quantile: float | None = None
    pooled: bool = False

    lengths = ("cutoff",)
    reports: ClassVar[Mapping[str, Kind]] = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH}
    takes_holes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_smoothness(self.lam, self.df, self.cutoff, 2 if self.period is None else 1, self.pooled)
        if self.causal and not self._is_given:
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

    def fit(self, batch: Batch) -> Fit:
        if self.causal:
            log_lam = float(self._given_log_lam(0.0))
            return CausalFit(batch, log_lam, self.cutoff is not None, self.describe(batch, None))
        criteria = self._criteria(batch)
        return SplineFit(batch, criteria.curve(self._choose(batch, criteria)), self)

    def refit(self, batch: Batch, previous: Fit) -> Fit:
        if self.quantile is None or self._is_given:
            return self.fit(batch)
        criteria, kept = self._criteria(batch), cast(SplineFit, previous).log_lam()
        units = criteria.system.units
        return SplineFit(batch, criteria.curve(clip_log_lam(kept - units.log_lam(), units)), self)

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        needs_whole_series = (
            self.causal or self.robust or self.quantile is not None or self.period is not None
        )
        if needs_whole_series or not self._is_given:
            return None
        units = units_of(extent)
        log_lam = self._given_log_lam(log_density(units)) - units.log_lam()
        return ScanPlan(extent, clip_log_lam(log_lam, units).item())

    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        criteria = self._criteria(batch)
        lower, upper = criteria.limits() + criteria.system.units.log_lam()
        return lower.min(keepdims=True), upper.max(keepdims=True)

    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        criteria = self._criteria(batch)
        units = criteria.system.units
        log_lam = clip_log_lam(choices - units.log_lam(), units).T.copy()
        return RULES[str(self.lam)](criteria, log_lam).sum(axis=0)

    def at_choice(self, choice: Floats) -> Smoother:
        return replace(self, lam=math.exp(choice[0]), pooled=False)

    @property
    def _is_given(self) -> bool:
        return self.cutoff is not None or not isinstance(self.lam, str)

    def _criteria(self, batch: Batch) -> Criteria:
        if self.period is None:
            return Criteria(state_space(batch))
        return Criteria(periodic_state_space(batch, float(cast(float, self.period))), periodic=True)

    def _choose(self, batch: Batch, criteria: Criteria) -> Floats:
        """Return each series' `log_lam`, in the units of the system."""
        units = criteria.system.units
        if self._is_given:
            density = 0.0 if self.cutoff is None else self._log_density(batch, units)
            return clip_log_lam(self._given_log_lam(density) - units.log_lam(), units)
        lower, upper = criteria.limits()
        if self.df is not None:
            # A df may ask for more than a criterion would: to resolve the closest x, or for the very line.
            widest = clip_log_lam(lower - 40, units), clip_log_lam(upper + 12, units)
            return solve_decreasing(criteria.df, self.df, *widest)
        rule = RULES[str(self.lam)]
        best = minimise(partial(rule, criteria), lower, upper)
        if self.quantile is not None:
            return np.maximum(
                best, solve_decreasing(criteria.df, self.max_quantile_df(units.n), lower, upper)
            )
        # Few series have their optimum still closer to interpolation, so only they pay for looking.
        if len(runs := (best <= lower).nonzero()[0]):
            rough = replace(criteria, system=criteria.system.take(runs))
            best[runs] = minimise(partial(rule, rough), lower[runs] - FURTHER, lower[runs] + 0.1)
        return best

    def _given_log_lam(self, log_density: float | Floats) -> float | Floats:
        if self.cutoff is not None:
            return log_lam_at_cutoff(cast(float, self.cutoff), log_density)
        return math.log(cast(float, self.lam)) if self.lam else -math.inf

    def _log_density(self, batch: Batch, units: Units | None = None) -> Floats:
        """Use the given weights, so that robust and quantile passes do not change what a cutoff means."""
        if units is None or batch.w is not batch.given_w:
            units = measure(batch, batch.given_w)
        return log_density(units, None if self.period is None else float(cast(float, self.period)))

    def describe(self, batch: Batch, chosen_log_lam: Floats | None) -> Table:
        """Return each series' lam and cutoff: as given, or converted from the other."""
        density = self._log_density(batch)
        log_lam = self._given_log_lam(density) if self._is_given else chosen_log_lam
        with np.errstate(over="ignore", invalid="ignore"):
            lam = np.exp(cast(Floats, log_lam)) if isinstance(self.lam, str) else self.lam
            cutoff = cutoff_at_log_lam(cast(Floats, log_lam), density) if self.cutoff is None else self.cutoff
        return {"lam": np.full(batch.n_series, lam, float), "cutoff": np.full(batch.n_series, cutoff, float)}


@dataclass(frozen=True, eq=False)
class SplineFit(CurveFit):
    spline: Spline

    def log_lam(self) -> Floats:
        """In the user's units."""
        return self.curve.log_lam + self.curve.system.units.log_lam()

    def report(self) -> Table:
        return self.spline.describe(self.batch, self.log_lam())
