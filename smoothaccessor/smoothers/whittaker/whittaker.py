"""The settings of the Whittaker smoother."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from ..base import Fit, Kind, Poolable, Smoother
from ..batch import Batch, Floats
from ..settings import Length, check_integer, check_length, check_smoothness
from .fit import WhittakerFit
from .grid import Grid, lay_grid
from .nodes import gather
from .passes import smooth
from .smoothness import Problem


@dataclass(frozen=True, kw_only=True, repr=False)
class Whittaker(Poolable):
    """The Whittaker smoother, for x on a grid of equal steps with any number of holes.

    It minimises ``sum w (y - f)**2 + lam * sum diff(f, order)**2`` over the values f at every step, observed
    or not. With ``order=2`` it is the Hodrick-Prescott filter. The curve is linear between steps, and goes on
    beyond the data as a polynomial of degree ``order - 1``.

    Parameters
    ----------
    lam : float or {"reml", "gcv", "cv"}, default "reml"
        The weight of the penalty, with differences taken per step and not per unit of x; or the criterion
        that chooses it for each series. Give at most one of `lam`, `df` and `cutoff`.
    df : float, optional
        The degrees of freedom of the curve, at least `order`.
    cutoff : length, optional
        The wavelength whose amplitude is halved, such as ``"60D"``.
    order : {1, 2, 3}, default 2
        The order of the differences. A huge `lam` leaves the mean, a line or a parabola.
    step : length, optional
        The step of the grid, to which x is snapped. By default it is the median gap between a series'
        distinct x or, if most rows are absent, the whole fraction of it that fits. Each gap counts as a whole
        number of steps, so months and years are even, and an absent date is a missing value.
    robust : bool or int, default False
        Resist outliers by bisquare reweighting: three passes, or this many.
    quantile : float, optional
        Fit this quantile instead of the mean; 0.9 gives an upper envelope.
    pooled : bool, default False
        Choose one `lam` for all series together.

    Notes
    -----
    Without `step`, x that is far from any grid raises ValueError; `spline` takes any x. A series of at most
    seven distinct x is snapped to its median gap instead, and its ``status`` says so. A grid with more than
    20 million absent steps is refused.

    Examples
    --------
    >>> import pandas as pd
    >>> months = pd.date_range("2024-01", periods=6, freq="MS")
    >>> sales = pd.Series([1.0, 3.0, 2.0, None, 6.0, 5.0], index=months)
    >>> sales.smooth.whittaker(lam=10).round(2).tolist()
    [1.27, 2.17, 3.05, 3.96, 4.85, 5.67]
    """

    lam: float | str = "reml"
    df: float | None = None
    cutoff: Length | None = None
    order: int = 2
    step: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    pooled: bool = False

    lengths = ("cutoff", "step")
    reports: ClassVar[Mapping[str, Kind]] = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH, "step": Kind.LENGTH}
    takes_holes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("order", self.order, 1, 3)
        check_smoothness(self.lam, self.df, self.cutoff, self.order, self.pooled)
        if self.step is not None:
            check_length("step", self.step)

    @property
    def min_distinct_x(self) -> int:
        return max(self.order, 2)

    def fit(self, batch: Batch) -> Fit:
        problem = self._pose(batch)
        return self._solve(problem, self._choose_lam(problem))

    def refit(self, batch: Batch, previous: Fit) -> Fit:
        assert isinstance(previous, WhittakerFit)
        problem = self._pose(batch, previous.grid)
        keeps_lam = self.quantile is not None or self.cutoff is not None
        return self._solve(problem, previous.lam if keeps_lam else self._choose_lam(problem))

    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        problem = self._pose(batch)
        lower, upper = problem.log_lam_limits() + np.log(problem.merged.mean_weight)
        return lower.min(keepdims=True), upper.max(keepdims=True)

    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        problem = self._pose(batch)
        log_lam = choices.T - np.log(problem.merged.mean_weight)[:, None]
        # Far below a series' own range its criterion is level, and would be lost to rounding.
        return problem.score(str(self.lam), np.maximum(log_lam, problem.log_lam_limits()[0][:, None])).sum(
            axis=0
        )

    def at_choice(self, choice: Floats) -> Smoother:
        return replace(self, lam=float(np.exp(choice[0])), pooled=False)

    def _pose(self, batch: Batch, grid: Grid | None = None) -> Problem:
        grid = grid or lay_grid(batch, None if self.step is None else float(cast(float, self.step)))
        return Problem(batch, grid, gather(batch, grid), int(self.order))

    def _choose_lam(self, problem: Problem) -> Floats:
        if self.df is not None:
            relative = problem.lam_for_df(self.df)
        elif self.cutoff is not None:
            relative = problem.lam_for_cutoff(cast(float, self.cutoff))
        elif isinstance(self.lam, str):
            relative = problem.best_lam(self.lam)
            if self.quantile is not None:
                relative = np.maximum(
                    relative, problem.lam_for_df(self.max_quantile_df(problem.merged.n_observed))
                )
        else:
            return np.full(problem.batch.n_series, float(self.lam))
        return relative * problem.merged.mean_weight

    @staticmethod
    def _solve(problem: Problem, lam: Floats) -> Fit:
        values, _ = smooth(problem.merged, problem.order, lam)
        return WhittakerFit(problem.batch, problem.grid, problem.order, lam, values)
