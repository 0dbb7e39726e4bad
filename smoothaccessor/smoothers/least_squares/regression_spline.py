"""Regression splines: step functions, piecewise polynomials, and plain and natural splines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..base import Extent, Fit, Kind, PartitionPlan, Poolable, Smoother, Table
from ..batch import Batch, Flags, Floats, Ints, Points, offsets_of
from ..repeats import repeats
from ..settings import check_at_most_one, check_flag, check_integer, check_number, is_number
from ..threads import parallel_map
from . import power_basis
from .fit import EXACT_FIT, LeastSquaresFit
from .knots import KnottedSplines, known_range, quantile_knots, splines_on
from .partitions import SummedFactors
from .reduction import Reduced, Scaling, reduce_rows

KNOT_COUNTS = (*range(21), 24, 28, 34, 42, 52, 65, 80, 100, 125, 160, 200)
"""What GCV chooses among."""
ROWS_IN_ONE_PASS = 1 << 16
MAX_VARIANCE = 2.0
"""Of a curve with chosen knots, in the middle of the widest gap, in units of one observation's variance."""


@dataclass(frozen=True, kw_only=True, repr=False)
class RegressionSpline(Poolable):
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
        chooses from 0 to 200 knots, and spends at most half of the distinct x on coefficients.
    degree : int, default 3
        The degree of the pieces, up to 10. 0 is a step function.
    continuity : int, optional
        The highest derivative that is continuous at the knots: by default ``degree - 1``. 0 allows corners
        and -1 allows jumps.
    natural : bool, default False
        Make a cubic spline straight beyond the first and last x, which steadies its ends.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    pooled : bool, default False
        Let GCV choose one number of knots for all series together.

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
    df: int | None = None
    degree: int = 3
    continuity: int | None = None
    natural: bool = False
    robust: bool | int = False
    pooled: bool = False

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
        if self.df is not None:
            check_integer("df", self.df, self._df_without_knots, 10**6)
            if spare := (self.df - self._df_without_knots) % self.multiplicity:
                raise ValueError(
                    f"df={self.df} cannot be met: each knot adds {self.multiplicity} at this continuity. "
                    f"Use df={self.df - spare} or df={self.df - spare + self.multiplicity}."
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
        return self.df or 4 + len(self.knots or ())

    def fit(self, batch: Batch) -> Fit:
        if self.knots is not None:
            return self._solve(batch, reduce_rows(batch, self._on_given_knots(batch)))
        if self.df is not None:
            counts = np.full(batch.n_series, (self.df - self._df_without_knots) // self.multiplicity)
        else:
            counts = self._best_counts(batch.doubting_ends() if self.robust_passes else batch)
        return self._solve(batch, reduce_rows(batch, self._on_quantiles(batch, counts)))

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        return None if self.knots is None else SummedFactors(self._on_given_knots, self._solve, extent)

    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        """A choice is minus a position in `KNOT_COUNTS`, so that the highest is the smoothest."""
        return np.array([1.0 - len(KNOT_COUNTS)]), np.zeros(1)

    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        counts, which = np.unique([_count_at(choice) for choice in choices], return_inverse=True)
        maximum = self._max_knots(batch)
        tried = [np.minimum(count, maximum) for count in counts]
        scores = self._log_gcv(batch, tried)
        scores[~np.array([self._is_steady(batch, each) for each in tried])] = 0  # No better than the mean.
        # A series that cannot judge every candidate has no say.
        return (scores * batch.sizes)[:, np.isfinite(scores).all(axis=0)].sum(axis=1)[which]

    def at_choice(self, choice: Floats) -> Smoother:
        return replace(self, df=self._df_without_knots + self.multiplicity * _count_at(choice), pooled=False)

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

    def _best_counts(self, batch: Batch) -> Ints:
        maximum = self._max_knots(batch)
        candidates = np.array([count for count in KNOT_COUNTS if count <= maximum.max()])
        scores = self._log_gcv(batch, [np.minimum(count, maximum) for count in candidates])
        scores[(candidates[:, None] > maximum) | np.isnan(scores)] = np.inf
        best, doubtful = np.zeros(batch.n_series, np.int64), np.ones(batch.n_series, bool)
        while doubtful.any():
            winners = scores.argmin(axis=0)
            best[doubtful] = candidates[winners[doubtful]]
            doubtful[doubtful] = ~self._is_steady(batch.of_series(doubtful), best[doubtful])
            scores[winners[doubtful], doubtful] = np.inf
        return best

    def _is_steady(self, batch: Batch, counts: Ints) -> Flags:
        """GCV sees only the rows, and would let the curve swing between them."""
        fit = self._solve(batch, reduce_rows(batch, self._on_quantiles(batch, counts)))
        variance = (
            fit.variance(batch.middle_of_widest_gap()) * batch.total(batch.w) / batch.total(batch.w > 0)
        )
        return (counts == 0) | (variance <= MAX_VARIANCE)

    def _max_knots(self, batch: Batch) -> Ints:
        """GCV is erratic close to interpolation, so it may spend only half of the distinct x."""
        observed = batch.where(batch.w > 0)
        is_new = np.diff(observed.x, prepend=-np.inf) != 0
        is_new[observed.offsets[:-1][observed.sizes > 0]] = True
        distinct = observed.total(is_new).astype(np.int64)
        return np.maximum(distinct // 2 - self._df_without_knots, 0) // self.multiplicity

    def _log_gcv(self, batch: Batch, candidates: Sequence[Ints]) -> Floats:
        """Score each series at each candidate for its number of knots, up to a constant of its own."""
        copies = len(candidates) if len(candidates) * len(batch.x) <= ROWS_IN_ONE_PASS else 1
        batch = batch.repeated(copies)
        scaling, n = Scaling.of(batch), batch.total(batch.w > 0)

        def score(counts: Ints) -> Floats:
            fit = self._solve(batch, reduce_rows(batch, self._on_quantiles(batch, counts), scaling))
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.log(np.maximum(fit.factor.rss, EXACT_FIT)) - 2 * np.log(n - fit.df())

        scores = parallel_map(score, np.reshape(candidates, (-1, batch.n_series)))
        return np.reshape(scores, (len(candidates), -1))


@dataclass(frozen=True, eq=False)
class RegressionSplineFit(LeastSquaresFit):
    design: KnottedSplines
    multiplicity: int

    def report(self) -> Table:
        return {"knots": self.design.breaks.sizes}

    def table(self, name: str) -> Table:
        """Restate the spline as its first piece, plus at each knot the change from one piece to the next."""
        design, variable = self.design, self.batch.predictors[0].name
        breaks, series = design.breaks, np.arange(self.batch.n_series)
        starts = Points(np.insert(breaks.x, breaks.offsets[:-1], design.low), offsets_of(breaks.sizes + 1))
        pieces = power_basis.taylor(self, starts, design.degree)
        first, last = starts.offsets[:-1], starts.offsets[1:] - 1

        before = np.delete(np.arange(len(pieces)), last)
        changes = pieces[before + 1] - power_basis.shifted(pieces[before], breaks.x - starts.x[before])
        leading, hinges = pieces[first], [(breaks.per_row(series), breaks.x, changes)]
        if design.is_straight_outside:  # The curve starts as a line; its ends switch the cubic on and off.
            hinges = [(series, design.low, leading), *hinges, (series, design.high, -pieces[last])]
            leading = leading[:, :2]

        first_end = np.where(last > first, starts.x[np.minimum(first + 1, last)], design.high)
        origin = power_basis.origins(design.low, first_end, leading.shape[1] - 1)
        leading = power_basis.shifted(leading, origin - design.low)
        may_change = np.arange(design.degree + 1) > design.degree - self.multiplicity
        tables = [
            power_basis.table_of(power_basis.power_term, variable, series, origin, leading, np.array(True))
        ]
        tables += [
            power_basis.table_of(power_basis.truncated_term, variable, *each, may_change) for each in hinges
        ]
        return power_basis.merged(tables)


def _count_at(choice: Floats) -> int:
    return KNOT_COUNTS[round(-choice[0])]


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
