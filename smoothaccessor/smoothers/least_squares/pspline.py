"""P-splines: many evenly spaced B-splines, tamed by a penalty on their differences (Eilers and Marx 1996)."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..base import Extent, Fit, Kind, PartitionPlan, Poolable, Smoother, Table
from ..batch import Batch, Floats, Ints, Points
from ..repeats import repeats
from ..search import minimise, solve_decreasing
from ..settings import Length, check_at_most_one, check_choice, check_integer, check_number, check_smoothness
from .banded import Equations, Factor
from .bsplines import BSplines
from .constraints import SHAPES, Bounds, checked_bounds, inequalities_of, minimise_subject_to
from .differences import even_splines, zero_differences
from .fit import LeastSquaresFit
from .partitions import SummedFactors
from .reduction import Reduced, reduce_rows
from .smoothness import Criteria

MAX_DEFAULT_SEGMENTS = 1000
POOLED_SEGMENTS = 100


@dataclass(frozen=True, kw_only=True, repr=False)
class PSpline(Poolable):
    """Fit evenly spaced B-splines, with a penalty on the differences of their coefficients.

    Minimises ``sum(w * (y - f(x))**2) + lam * sum(diff(c, order)**2)``, where `c` are the coefficients of
    `f`, as mgcv's ``s(x, bs="ps")`` does. The penalty bridges gaps. Beyond the data the curve is straight.

    Parameters
    ----------
    segments : int, optional
        The number of equal intervals over the range of x, or over the period. By default ``4 * sqrt(n)``
        for `n` observations, rounded up, at most 1,000 and at least ``2 * df``; with `pooled`, 100.
    degree : int, default 3
        The degree of the B-splines, up to 10.
    order : int, default 2
        The order of the differences, from 1 to 4. A huge `lam` leaves a polynomial of degree ``order - 1``.
    lam : float, "reml", "gcv" or "cv", default "reml"
        The weight of the penalty, or the criterion that chooses it. It is free of the unit of x, but the same
        number smooths less with more segments: give `segments` with it.
    df : float, optional
        The trace of the hat matrix, in place of `lam`.
    period : float or duration, optional
        Make the curve repeat with this period.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    quantile : float, optional
        Fit this quantile of y in place of its mean.
    shape : "increasing", "decreasing", "convex" or "concave", optional
        Give the curve this shape at every x.
    bounds : (float or None, float or None), optional
        Keep the curve between these values at every x. None leaves a side open.
    pooled : bool, default False
        Choose one `lam` for all series together.

    Notes
    -----
    `shape` and `bounds` are constraints on the minimisation, laid on the spline's control points. `lam` is
    chosen, and intervals are worked out, without them. Intervals are Bayesian, as in mgcv.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([0.0, 2.0, 1.0, 4.0, 3.0, 3.5, 7.0, 6.0])
    >>> s.smooth.pspline(segments=10, lam=0.01, shape="increasing").round(6).is_monotonic_increasing
    True
    """

    segments: int | None = None
    degree: int = 3
    order: int = 2
    lam: float | str = "reml"
    df: float | None = None
    period: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    shape: str | None = None
    bounds: tuple[float | None, float | None] | None = None
    pooled: bool = False

    reports: ClassVar = {"lam": Kind.NUMBER, "segments": Kind.COUNT}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 0, 10)
        check_integer("order", self.order, 1, 4)
        check_smoothness(self.lam, self.df, None, self._n_unpenalised, self.pooled)
        check_at_most_one(shape=self.shape is not None, period=self.period is not None)
        if self.shape is not None:
            check_choice("shape", self.shape, SHAPES)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", checked_bounds(self.bounds))
        if self.df is not None:
            check_number("df", self.df, below=5e5)
        if self.segments is not None:
            self._check_segments(self.segments)

    @property
    def min_distinct_x(self) -> int:
        # The polynomial that stands in for a short series knows nothing of constraints.
        if self.bounds is not None:
            return 1
        return self._n_unpenalised + 1 if self.shape is None else min(self.order, 2)

    @property
    def overhead(self) -> int:
        return self.segments or math.ceil(2 * (self.df or 8))

    def fit(self, batch: Batch) -> Fit:
        data = reduce_rows(batch, self._splines(batch))
        if self.robust_passes and isinstance(self.lam, str) and self.df is None:
            inner = batch.doubting_ends()
            return self._solve(batch, data, self._choose_lam(inner, reduce_rows(inner, self._splines(inner))))
        return self._solve(batch, data, self._choose_lam(batch, data))

    def refit(self, batch: Batch, previous: Fit) -> Fit:
        if self.quantile is None:
            return self.fit(batch)
        return self._solve(batch, reduce_rows(batch, self._splines(batch)), previous.report()["lam"])

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        if self.period is not None or self.lam == "cv":
            return None
        splines = partial(self._splines, n=np.array([extent.n]))
        return SummedFactors(splines, partial(self._solve_whole, n=extent.n), extent)

    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        lower, upper = np.log(batch.total(batch.w)) + self._log_lam_limits(self._segments(batch.sizes))
        return lower.min(keepdims=True), upper.max(keepdims=True)

    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        data = reduce_rows(batch, self._splines(batch))
        lower, upper = self._log_lam_limits(self._segments(batch.sizes))[:, :, None]
        log_lams = np.clip(choices.T - np.log(data.scaling.total_weight)[:, None], lower, upper)
        scores = self._criteria(batch, data).score(str(self.lam), log_lams)
        # A series that cannot judge every candidate has no say.
        return scores[np.isfinite(scores).all(axis=1)].sum(axis=0)

    def at_choice(self, choice: Floats) -> Smoother:
        return replace(self, lam=math.exp(choice[0]), segments=self.segments or POOLED_SEGMENTS, pooled=False)

    @property
    def _n_unpenalised(self) -> int:
        return self.order if self.period is None else 1

    @property
    def _overhang(self) -> int:
        """How many more coefficients there are than segments."""
        return self.degree if self.period is None else 0

    def _check_segments(self, segments: int) -> None:
        differenced = max(self.order, SHAPES[self.shape][0] if self.shape else 0)
        check_integer("segments", segments, max(differenced + 1 - self._overhang, 1), 10**6)
        if self.df is not None and self.df > segments + self._overhang:
            raise ValueError(
                f"df={self.df} is more than the {segments + self._overhang} coefficients that "
                f"segments={segments} gives. Raise segments, or leave it out."
            )

    def _segments(self, n: Ints) -> Ints:
        if self.segments is not None or self.pooled:
            return np.full(len(n), self.segments or POOLED_SEGMENTS)
        by_size = np.minimum(np.ceil(4 * np.sqrt(n)), MAX_DEFAULT_SEGMENTS).astype(np.int64)
        return np.maximum(by_size, max(math.ceil(2 * (self.df or 0)), self.order + 1))

    def _splines(self, batch: Batch, n: Ints | None = None) -> BSplines:
        period = None if self.period is None else float(self.period)  # type: ignore[arg-type]
        return even_splines(batch, self._segments(batch.sizes if n is None else n), self.degree, period)

    def _log_lam_limits(self, segments: Ints) -> Floats:
        """Return log(lam / total weight) at which the penalty has no effect yet, and its full effect."""
        log_share = -np.log(segments)
        slowest = 2 * self.order * np.log(np.maximum(segments / np.pi, 1))
        return np.array([log_share + math.log(1e-7), log_share + slowest + math.log(1e5)])

    def _criteria(self, batch: Batch, data: Reduced, n: int | None = None) -> Criteria:
        counts = batch.total(batch.w > 0) if n is None else np.array([float(n)])
        penalty = zero_differences(data.design, self.order, np.ones(batch.n_series))
        return Criteria(batch, counts[:, None], data, penalty, self._n_unpenalised)

    def _choose_lam(self, batch: Batch, data: Reduced, n: int | None = None) -> Floats:
        if not isinstance(self.lam, str):
            return np.full(batch.n_series, float(self.lam))
        criteria = self._criteria(batch, data, n)
        lower, upper = self._log_lam_limits(data.design.sizes - self._overhang)
        if self.df is None:
            log_lam = minimise(partial(criteria.score, self.lam), lower, upper)
            if self.quantile is not None:
                log_lam = np.maximum(
                    log_lam,
                    solve_decreasing(criteria.df, self.max_quantile_df(criteria.n[:, 0]), lower, upper),
                )
        else:
            log_lam = solve_decreasing(criteria.df, self.df, lower, upper)
        return np.exp(log_lam) * data.scaling.total_weight

    def _solve_whole(self, ends: Batch, data: Reduced, n: int) -> Fit:
        return self._solve(ends, data, self._choose_lam(ends, data, n))

    def _solve(self, batch: Batch, data: Reduced, lam: Floats) -> Fit:
        design, segments = data.design, data.design.sizes - self._overhang
        # Any more would change nothing, but could overflow or give weight to the penalty's own rounding.
        infinite = 1e8 * np.exp(self._log_lam_limits(segments)[1])
        with np.errstate(over="ignore"):
            penalty = zero_differences(
                design, self.order, np.minimum(lam / data.scaling.total_weight, infinite)
            )
        assert isinstance(design, BSplines)
        if (has_one_x := design.low == design.high).any():  # Its curve is level.
            penalty = Equations.stack([penalty, zero_differences(design, 1, has_one_x * infinite)])
        same_design = repeats(np.arange(batch.n_series + 1), lam, among=design.same_design)
        fit = PSplineFit.solve(
            batch, data, penalty, same_design, lam=lam, segments=segments, bounds=self.bounds
        )
        if self.shape is None and self.bounds is None:
            return fit
        inequalities = inequalities_of(design, data.scaling, self.shape, self.bounds)
        coefficients, held = minimise_subject_to(fit.factor, fit.coefficients, inequalities)
        return replace(fit, coefficients=coefficients, held=held)


@dataclass(frozen=True, eq=False)
class PSplineFit(LeastSquaresFit):
    lam: Floats
    segments: Ints
    bounds: Bounds | None
    held: Factor | None = None
    """The factor with the constraints that bind."""

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        values = super().evaluate(points, derivative)
        if self.bounds is None:
            return values
        if derivative == 0:
            return self._within_bounds(values)
        assert isinstance(self.design, BSplines)
        low, high = points.per_row(self.design.low), points.per_row(self.design.high)
        curve = super().evaluate(points)
        has_levelled_off = ((points.x < low) | (points.x > high)) & (
            abs(curve - self._within_bounds(curve)) > 0
        )
        return np.where(has_levelled_off, 0, values)

    def fitted(self) -> Floats:
        return self._within_bounds(super().fitted())

    def df(self) -> Floats:
        return self.batch.total(self.leverages(self.held))

    def report(self) -> Table:
        return {"lam": self.lam, "segments": self.segments}

    def _within_bounds(self, values: Floats) -> Floats:
        """Stop the straight continuation at the bounds. Within the data this removes only rounding."""
        return values if self.bounds is None else np.clip(values, *self.bounds)
