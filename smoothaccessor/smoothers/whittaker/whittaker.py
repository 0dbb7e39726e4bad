"""The settings of the Whittaker smoother (Whittaker 1923; Eilers 2003), which `filter.py` solves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, cast

from ..base import FamilyName, Kind
from ..batch import Batch
from ..selection import Tunable
from ..settings import Length, PerSeries, Rule, check_integer, check_length, check_smoothness
from .candidates import WhittakerCandidates
from .grid import lay_grid


@dataclass(frozen=True, kw_only=True, repr=False)
class Whittaker(Tunable):
    """The Whittaker smoother, for x on a grid of equal steps with any number of holes.

    It minimises ``sum w (y - f)**2 + lam * sum diff(f, order)**2`` over the values f at every step, observed
    or not. With ``order=2`` it is the Hodrick-Prescott filter. The curve is linear between steps, and goes on
    beyond the data as a polynomial of degree ``order - 1``.

    Parameters
    ----------
    lam : float or {"reml", "gcv", "cv"}, default "reml"
        The weight of the penalty, with differences taken per step and not per unit of x; or the criterion
        that chooses it for each series. Give at most one of `lam`, `df` and `cutoff`; each may be a
        Series, dict or DataArray with a value for each series.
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
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.
    pooled : bool, default False
        Choose one `lam` for all series together.

    See Also
    --------
    Spline : The same idea for any x.

    Notes
    -----
    Without `step`, x that is far from any grid raises ValueError; `spline` takes any x. A series of at most
    thirty distinct x is snapped to its median gap instead, and its ``status`` says so. A grid with more than
    20 million absent steps is refused.

    Examples
    --------
    >>> import pandas as pd
    >>> months = pd.date_range("2024-01", periods=6, freq="MS")
    >>> sales = pd.Series([1.0, 3.0, 2.0, None, 6.0, 5.0], index=months)
    >>> sales.smooth.whittaker(lam=10).round(2).tolist()
    [1.27, 2.17, 3.05, 3.96, 4.85, 5.67]
    """

    lam: float | Rule | PerSeries = "reml"
    df: float | PerSeries | None = None
    cutoff: Length | PerSeries | None = None
    order: int = 2
    step: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    family: FamilyName = "gaussian"
    pooled: bool = False

    parameter = "lam"
    per_series = ("lam", "df", "cutoff")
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

    def candidates(self, batch: Batch) -> WhittakerCandidates:
        step = None if self.step is None else float(cast(float, self.step))
        return WhittakerCandidates(batch, lay_grid(batch, step), int(self.order))
