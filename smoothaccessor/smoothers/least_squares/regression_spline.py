"""Regression splines: step functions, piecewise polynomials, and plain and natural splines.

They are fitted by least squares on B-splines. Unless it is given, the number of knots minimises GCV among
`KNOT_COUNTS`, with the knots at evenly spaced quantiles of x.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..base import FamilyName, Fit, Kind, Selection, Table, remark
from ..batch import Batch, Floats, Ints, Points
from ..criteria import Candidates
from ..partitions import Extent, Partitionable, PartitionPlan
from ..records import cached_property
from ..repeats import repeats
from ..selection import Tunable
from ..settings import (
    PerSeries,
    check_at_most_one,
    check_flag,
    check_integer,
    check_number,
    is_number,
    is_per_series,
)
from ..threads import parallel_map
from ..ties import starts_of_ties
from . import power_basis
from .fit import LeastSquaresFit
from .knots import KnottedSplines, known_range, quantile_knots, splines_on
from .partitions import SummedFactors
from .reduction import Reduced, Scaling, reduce_rows
from .truncated_powers import truncated_powers

KNOT_COUNTS = np.array(
    [*range(21), 24, 28, 34, 42, 52, 65, 80, 100, 125, 160, *np.geomspace(200, 12_800, 19).round()]
)
"""What GCV chooses among."""
FIRST_MAX_KNOTS = 200
ROWS_IN_ONE_PASS = 1 << 16


@dataclass(frozen=True, kw_only=True, repr=False)
class RegressionSpline(Tunable, Partitionable):
    """Fit polynomial pieces that meet at a few knots, by weighted least squares.

    Minimises ``sum(w * (y - f(x))**2)`` with no penalty, as R's `lm` does with `bs`, `ns` or `cut`. The
    number of knots sets the smoothness.

    Parameters
    ----------
    knots : list of values of x, optional
        Where the pieces meet: numbers, or dates on a time axis. A point on a knot belongs to the piece on
        its right.
    df : int, optional
        The number of coefficients, with the intercept: R's ``bs(df=5)`` is ``df=6``. The knots go at evenly
        spaced quantiles of x; those that ties make equal count once. With neither `knots` nor `df`, GCV
        chooses the number of knots, and spends at most half of the distinct x on coefficients. It may be a
        Series, dict or DataArray with a value for each series.
    degree : int, default 3
        The degree of the pieces, up to 10. 0 is a step function.
    continuity : int, optional
        The highest derivative that is continuous at the knots: by default ``degree - 1``. 0 allows corners
        and -1 allows jumps.
    natural : bool, default False
        Make a cubic spline straight beyond the first and last x, which steadies its ends.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.
    pooled : bool, default False
        Let GCV choose one number of knots for all series together.

    See Also
    --------
    PSpline : Many knots, tamed by a penalty.
    Mars : Knots that are placed to fit.

    Notes
    -----
    Where the knots are denser than the data, as in a gap, the curve is undetermined and comes out as NaN.
    `pspline` bridges such gaps. Intervals take the knots as given, even if GCV chose them.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([1.0, 3.0, 2.0, 10.0, 12.0, 11.0])
    >>> s.smooth.regression_spline(knots=[3], degree=0).round(6).tolist()
    [2.0, 2.0, 2.0, 11.0, 11.0, 11.0]
    """

    knots: Sequence[Any] | None = None
    df: int | PerSeries | None = None
    degree: int = 3
    continuity: int | None = None
    natural: bool = False
    robust: bool | int = False
    family: FamilyName = "gaussian"
    pooled: bool = False

    parameter = "df"
    per_series = ("df",)
    is_sum_of_terms = True
    positions: ClassVar = ("knots",)
    reports: ClassVar = {"knots": Kind.COUNT}
    tables: ClassVar = power_basis.TABLES

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 0, 10)
        if self.continuity is not None:
            check_integer("continuity", self.continuity, -1, self.degree - 1)
        check_flag("natural", self.natural)
        if self.natural and (self.degree, self.multiplicity) != (3, 1):
            raise ValueError(
                f"natural=True is for cubic splines; got degree={self.degree} and "
                f"continuity={self.degree - self.multiplicity}. Leave those two out, or natural."
            )
        check_at_most_one(knots=self.knots is not None, df=self.df is not None, pooled=self.pooled)
        if self.knots is not None:
            object.__setattr__(self, "knots", _checked_knots(self.knots))
        if not (self.df is None or is_per_series(self.df)):
            df: Any = self.df
            check_integer("df", self.df, self._df_without_knots, 10**6)
            if excess := (df - self._df_without_knots) % self.multiplicity:
                raise ValueError(
                    f"df={df} cannot be met: each knot adds {self.multiplicity} at this continuity. "
                    f"Use df={df - excess} or df={df - excess + self.multiplicity}."
                )

    @property
    def multiplicity(self) -> int:
        """How many coefficients each knot adds."""
        return 1 if self.continuity is None else self.degree - self.continuity

    @property
    def min_distinct_x(self) -> int:
        return self._df_without_knots

    @property
    def overhead(self) -> int:
        return self.df if isinstance(self.df, int) else 4 + len(self.knots or ())

    @property
    def rule(self) -> str | None:
        return "gcv" if self.knots is None and self.df is None else None

    @property
    def has_default_basis(self) -> bool:
        return self.rule is not None

    def check_setting(self, name: str, value: float) -> None:
        super().check_setting(name, int(value) if value.is_integer() else value)

    def level_of(self, values: Floats) -> Floats:
        return -np.log1p((values - self._df_without_knots) / self.multiplicity)

    def settings_at(self, levels: Floats) -> Table:
        return {"df": self._df_without_knots + self.multiplicity * _counts_at(levels).astype(float)}

    def larger_basis(self, batch: Batch) -> Table:
        limit = _max_knots(batch)
        can_grow = (limit < KNOT_COUNTS[-1]) & (limit < batch.sizes / 2)
        return {"max_knots": np.where(can_grow, 4 * limit, np.nan)}

    def candidates(self, batch: Batch) -> "KnotCandidates":
        return KnotCandidates(self, batch)

    def select(self, batch: Batch) -> Selection:
        if self.knots is not None:
            return Selection(self._solve(batch, reduce_rows(batch, self._on_given_knots(batch))), {})
        selection = super().select(batch)
        if self.df is None:
            return selection
        falls_short = selection.fit.df() < selection.smoothness["df"]
        return selection._replace(status=remark(None, falls_short, "df not reached"))

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        return None if self.knots is None else SummedFactors(self._on_given_knots, self._solve, extent)

    @property
    def _df_without_knots(self) -> int:
        return 2 if self.natural else self.degree + 1

    def _on_given_knots(self, batch: Batch) -> KnottedSplines:
        given = np.unique(np.array(self.knots, float))
        knots = Points(np.tile(given, batch.n_series), len(given) * np.arange(batch.n_series + 1))
        same_design = repeats(batch.offsets, batch.x, batch.w)
        design = splines_on(batch, knots, same_design, self.degree, self.multiplicity, self.natural)
        if self.natural or len(design.breaks.x) == len(knots.x):
            return design
        start, stop = known_range(design, given, self.multiplicity > self.degree)
        return replace(design, known_from=start, known_until=stop)

    def _on_quantiles(self, batch: Batch, counts: Ints) -> KnottedSplines:
        same_design = repeats(batch.offsets, batch.x, batch.w, among=counts == np.roll(counts, 1))
        knots = quantile_knots(batch, counts)
        return splines_on(batch, knots, same_design, self.degree, self.multiplicity, self.natural)

    def _solve(self, batch: Batch, data: Reduced) -> "RegressionSplineFit":
        assert isinstance(data.design, KnottedSplines)
        ends = data.design.straight_ends() if self.natural else None
        return RegressionSplineFit.solve(
            batch, data, ends, data.design.same_design, multiplicity=self.multiplicity
        )


class KnotCandidates(Candidates):
    """A level is `-log(1 + knots)`."""

    def __init__(self, spline: RegressionSpline, batch: Batch) -> None:
        self.spline, self.batch, self.scaling = spline, batch, Scaling.of(batch)
        self.units = self.scaling.units(batch.total(batch.w > 0))

    def limits(self) -> tuple[Floats, Floats]:
        return -np.log1p(self._max_counts), np.zeros(self.batch.n_series)

    def fit(self, levels: Floats) -> Fit:
        return self._fit(self.batch, _counts_at(levels), self.scaling)

    def rss_and_df(self, levels: Floats) -> tuple[Floats, Floats]:
        counts, which = np.unique(_counts_at(levels).T, axis=0, return_inverse=True)
        copies = len(counts) if len(counts) * len(self.batch.x) <= ROWS_IN_ONE_PASS else 1
        batch = self.batch.repeated(copies)
        scaling = self.scaling if copies == 1 else Scaling.of(batch)

        def measure(counts: Ints) -> tuple[Floats, Floats]:
            fit = self._fit(batch, counts, scaling)
            return fit.factor.rss, fit.df()

        measured = parallel_map(measure, counts.reshape(-1, batch.n_series))
        rss, df = (np.reshape(each, counts.shape)[which.ravel()].T for each in zip(*measured, strict=True))
        return rss * self.units.n[:, None], df

    def best(self, rule: str, search: Callable[[Candidates, str], Floats]) -> Floats:
        """Try each of `KNOT_COUNTS`."""
        counts = KNOT_COUNTS[self._max_counts.max() >= KNOT_COUNTS]
        scores = self.score(rule, -np.log1p(np.minimum(counts, self._max_counts[:, None])))
        scores[(counts > self._max_counts[:, None]) | np.isnan(scores)] = np.inf
        return -np.log1p(counts[scores.argmin(axis=1)])

    def _fit(self, batch: Batch, counts: Ints, scaling: Scaling) -> "RegressionSplineFit":
        return self.spline._solve(
            batch, reduce_rows(batch, self.spline._on_quantiles(batch, counts), scaling)
        )

    @cached_property
    def _max_counts(self) -> Floats:
        """GCV is erratic close to interpolation, so it may spend only half of the distinct x."""
        observed, spline = self.batch.where(self.batch.w > 0), self.spline
        distinct = observed.total(starts_of_ties(observed))
        counts = np.maximum(distinct // 2 - spline._df_without_knots, 0) // spline.multiplicity
        return np.minimum(counts, _max_knots(self.batch))


@dataclass(frozen=True, eq=False)
class RegressionSplineFit(LeastSquaresFit):
    design: KnottedSplines
    multiplicity: int

    def report(self) -> Table:
        return {"knots": self.design.breaks.sizes}

    def table(self, name: str) -> Table:
        return truncated_powers(self, self.design, self.multiplicity)


def _counts_at(levels: Floats) -> Ints:
    return np.rint(np.expm1(-levels)).astype(np.int64)


def _max_knots(batch: Batch) -> Floats:
    return np.fmax(batch.settings.get("max_knots", np.zeros(batch.n_series)), FIRST_MAX_KNOTS)


def _checked_knots(knots: Any) -> tuple[Any, ...]:
    if isinstance(knots, str) or not isinstance(knots, Iterable) or getattr(knots, "ndim", 1) != 1:
        raise TypeError(
            f"knots must be a list of values of x; got {knots!r}. To set how many there are, use df."
        )
    knots = tuple(knots)
    for knot in knots:
        if is_number(knot) or knot is None or isinstance(knot, list | tuple):
            check_number("each of knots", knot)
    return knots
