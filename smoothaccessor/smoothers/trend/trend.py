"""The settings of the trend, and of the trend with its seasons."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from ..additive.seasons import Seasons, as_seasons, cycles_of, keep_what_recurs, season_name
from ..base import FamilyName, Fit, Kind, Selection
from ..batch import Batch, Floats, Predictor
from ..criteria import Candidates
from ..limits import check_seasons, check_size
from ..records import cached_property
from ..selection import Tunable
from ..settings import Length, PerSeries, check_at_most_one, check_length, check_number, is_per_series
from ..spline.candidates import SplineCandidates
from .decomposition import Decomposition
from .fit import TrendFit, limits_of
from .posterior import Choice, Grid
from .warp import Warp


@dataclass(frozen=True, kw_only=True, repr=False)
class TimeSeriesSmoother(Tunable):
    """What `Trend` and `Seasonal` share."""

    seasons: Seasons = "auto"
    breaks: Sequence[Any] | None = None
    cutoff: Length | PerSeries | None = None
    max_df: float = 100
    family: FamilyName = "gaussian"
    robust: bool | int = False
    pooled: bool = False

    parameter = "cutoff"
    lengths = per_series = ("cutoff",)
    cycles = ("seasons",)
    positions = ("breaks",)
    rules = ("auto",)
    reports: ClassVar[Mapping[str, Kind]] = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH, "seasons": Kind.TEXT}
    takes_holes = True
    includes_seasons: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("max_df", self.max_df, above=2)
        if self.cutoff is not None and not is_per_series(self.cutoff):
            check_length("cutoff", self.cutoff)
        check_at_most_one(pooled=self.pooled, cutoff=self.cutoff is not None)
        breaks: Any = self.breaks
        if breaks is not None:
            breaks = (
                tuple(dict.fromkeys(breaks))
                if isinstance(breaks, Iterable) and not isinstance(breaks, str)
                else (breaks,)
            )
        vars(self).update(seasons=as_seasons(self.seasons), breaks=breaks or None)

    @property
    def min_distinct_x(self) -> int:
        return 3

    @property
    def overhead(self) -> int:
        return 40

    @property
    def rule(self) -> None:
        """The choice is a posterior mean, and leaves correlated residuals on purpose."""
        return None

    def chooses_smoothness(self, predictors: Sequence[Predictor]) -> bool:
        return True

    def decomposition(self, batch: Batch) -> Decomposition:
        return Decomposition(
            batch,
            cycles_of(self.seasons, batch.predictors[0]),
            isinstance(self.seasons, tuple),
            not self.includes_seasons,
            self.family == "gaussian",
            tuple(self.breaks or ()),
        )

    def candidates(self, batch: Batch) -> "TrendCandidates":
        cure = "List only the largest jumps, or use spline(adaptive=True)."
        check_size("This trend", cure, breaks=len(self.breaks or ()))
        check_seasons(self.seasons)
        return TrendCandidates(self, batch)

    def select(self, batch: Batch) -> Selection:
        candidates, cutoff, choice = self.candidates(batch), self.given(batch, "cutoff"), None
        if cutoff is None:
            choice = candidates.grid.choose()
            cutoff = choice.cutoff
        elif (is_open := np.isnan(cutoff)).any():
            cutoff, rows = cutoff.copy(), candidates.splines.batch.of_series(is_open)
            cutoff[is_open] = Grid.of(rows, float(self.max_df)).choose().cutoff
        fit = candidates.at_cutoff(cutoff, choice)
        return Selection(fit, fit.smoothness())


class TrendCandidates(Candidates):
    """A level is the logarithm of the cutoff."""

    def __init__(self, smoother: TimeSeriesSmoother, batch: Batch) -> None:
        batch = keep_what_recurs(batch, cycles_of(smoother.seasons, batch.predictors[0]), 0)
        self.smoother, self.batch, self.warp = smoother, batch, Warp.of(batch)
        self.decomposition = smoother.decomposition(batch)
        remainder = self.decomposition.remainder()
        self.splines = SplineCandidates(
            remainder if self.warp is None else replace(remainder, x=self.warp.at(batch)[0].x)
        )
        self.units = self.splines.units

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.splines.batch, float(self.smoother.max_df))

    def limits(self) -> tuple[Floats, Floats]:
        levels = np.log(self.grid.cutoffs())
        return levels[:, -1], levels[:, 0]

    def score(self, rule: str, levels: Floats) -> Floats:
        scores = self.grid.scores_at(np.exp(levels))
        return scores - self.grid.scores.max(axis=(1, 2))[:, None]

    def fit(self, levels: Floats) -> Fit:
        return self.at_cutoff(np.exp(levels), None)

    def at_cutoff(self, cutoff: Floats, choice: Choice | None) -> Fit:
        smoother, decomposition = self.smoother, self.decomposition
        spline = self.splines.fit(self.splines.level_at_cutoff(cutoff))
        has_limits = not smoother.includes_seasons and smoother.family == "gaussian"
        return TrendFit(
            self.batch,
            decomposition,
            self.warp,
            spline,
            cutoff,
            choice,
            float(smoother.max_df),
            decomposition.season_names * smoother.includes_seasons,
            limits=limits_of(self.batch) if has_limits else None,
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Trend(TimeSeriesSmoother):
    """The broad movement of a time series, with its seasons set aside and its smoothness chosen
    automatically.

    The curve is a cubic smoothing spline. Its smoothness allows for AR(1) noise, so that correlated noise is
    not taken for signal, and so do its bands. That choice moves little when rows are added or averaged. The
    curve does not cross a lowest or highest value on which many rows sit, such as zero in counts. On
    log-spaced x it is fitted along the logarithm. The cost is linear in the number of rows.

    Parameters
    ----------
    seasons : list of lengths, "auto" or None, default "auto"
        Periods to keep out of the trend, such as ``["7D", "1Y"]``. On a time axis, ``"auto"`` takes each of
        the day, the week and the year that repeats more than five times, or at least twice with at most 12
        rows a turn.
    breaks : list of positions, optional
        Where the level may jump. A row at a break belongs to the later side.
    cutoff : float, str or timedelta, or one for each series, optional
        The wavelength that is halved, in place of the automatic choice.
    max_df : float, default 100
        The most degrees of freedom that the automatic choice may give the curve. Where this limit binds, the
        summary's `status` is ``"max_df reached"``.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.
    robust : bool or int, default False
        Discount outliers by three bisquare passes, or by this many.
    pooled : bool, default False
        Choose one cutoff for all series together.

    See Also
    --------
    Seasonal : The trend plus its seasons.
    Spline : Removes only independent noise.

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

    includes_seasons = False

    def with_seasons(self) -> "Seasonal":
        return Seasonal(**{field.name: getattr(self, field.name) for field in fields(self)})


@dataclass(frozen=True, kw_only=True, repr=False)
class Seasonal(TimeSeriesSmoother):
    """A trend plus seasons: a filler of gaps and, with ``extrapolate=True``, a baseline for the coming days.

    Each season is a sum of harmonics that may drift in size and shape, as fast as the data show. One that the
    data do not show shrinks to nothing. The trend is that of `Trend`. Holes, ties, uneven times and weights
    are allowed.

    Parameters
    ----------
    seasons : list of lengths, "auto" or None, default "auto"
        The periods, such as ``["7D", "1Y"]``; numbers on a numeric axis. On a time axis, ``"auto"`` takes
        each of the day, the week and the year that is sampled and repeats at least twice.
    breaks : list of positions, optional
        Where the level may jump. A row at a break belongs to the later side.
    cutoff : float, str or timedelta, or one for each series, optional
        The wavelength that the trend halves, in place of the automatic choice.
    max_df : float, default 100
        The most degrees of freedom that the automatic choice may give the trend.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        With ``"poisson"`` or ``"gamma"`` the seasons are factors on the trend.
    robust : bool or int, default False
        Discount outliers by three bisquare passes, or by this many.
    pooled : bool, default False
        Choose one cutoff for all series together.

    See Also
    --------
    Trend : The trend alone.
    Additive : Seasons beside other predictors.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> days = pd.date_range("2024-01-01", periods=70)
    >>> s = pd.Series(np.where(days.day_of_week > 4, 9.0, 5.0), days).mask(days == "2024-02-03")
    >>> round(float(s.smooth.seasonal()["2024-02-03"]), 2)
    9.0
    """

    includes_seasons = True
    is_sum_of_terms = True

    def components(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        listed = self.seasons if isinstance(self.seasons, tuple) and len(self.seasons) > 1 else ()
        return "trend", "season", *map(season_name, listed)
