"""P-splines: many evenly spaced B-splines, tamed by a penalty on their differences (Eilers and Marx 1996)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from ..base import FamilyName, Fit, Kind, Selection, Table
from ..batch import Batch, Floats, Ints, Points
from ..density import log_density
from ..partitions import Extent, Partitionable, PartitionPlan, Solved
from ..records import cached_property
from ..repeats import repeats
from ..residuals import has_room_to_grow
from ..selection import Tunable
from ..settings import (
    Length,
    PerSeries,
    Rule,
    check_at_most_one,
    check_choice,
    check_integer,
    check_number,
    check_smoothness,
    is_number,
    is_per_series,
)
from .banded import Equations, Factor
from .bsplines import BSplines
from .constraints import SHAPES, Bounds, checked_bounds, inequalities_of, minimise_subject_to
from .design import ends_of
from .differences import even_splines, zero_differences
from .fit import LeastSquaresFit
from .partitions import SummedFactors
from .penalised import PenalisedCandidates
from .reduction import Reduced, reduce_rows

Shape = Literal["increasing", "decreasing", "convex", "concave"]
MAX_FIRST_SEGMENTS = 1000
MAX_GROWN_SEGMENTS = 1 << 18
GROWTH = 4
POOLED_SEGMENTS = 100


@dataclass(frozen=True, kw_only=True, repr=False)
class PSpline(Tunable, Partitionable):
    """Fit evenly spaced B-splines, with a penalty on the differences of their coefficients.

    Minimises ``sum(w * (y - f(x))**2) + lam * sum(diff(c, order)**2)``, where `c` are the coefficients of
    `f`, as mgcv's ``s(x, bs="ps")`` does. The penalty bridges gaps. Beyond the data the curve is straight.

    Parameters
    ----------
    segments : int, optional
        The number of equal intervals over the range of x, or over the period. By default ``4 * sqrt(n)``
        for `n` observations, rounded up, at most 1,000 and at least ``2 * df``; with `pooled`, 100.
        Where a rule chooses `lam`, the default grows for as long as it limits the fit.
    degree : int, default 3
        The degree of the B-splines, up to 10.
    order : int, default 2
        The order of the differences, from 1 to 4. A huge `lam` leaves a polynomial of degree ``order - 1``.
    lam : float, "reml", "gcv" or "cv", default "reml"
        The weight of the penalty, or the criterion that chooses it. It is free of the unit of x, but the same
        number smooths less with more segments: give `segments` with it. `lam`, `df` and `segments` may be a
        Series, dict or DataArray with a value for each series.
    df : float, optional
        The trace of the hat matrix, in place of `lam`.
    period : float or duration, optional
        Make the curve repeat with this period.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    quantile : float, optional
        Fit this quantile of y in place of its mean.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.
    shape : "increasing", "decreasing", "convex" or "concave", optional
        Give the curve this shape at every x.
    bounds : (float or None, float or None), optional
        Keep the curve between these values at every x. None leaves a side open.
    pooled : bool, default False
        Choose one `lam` for all series together.

    See Also
    --------
    Spline : A knot at every x.
    Additive : A penalised spline for each of several predictors.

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

    segments: int | PerSeries | None = None
    degree: int = 3
    order: int = 2
    lam: float | Rule | PerSeries = "reml"
    df: float | PerSeries | None = None
    period: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    family: FamilyName = "gaussian"
    shape: Shape | None = None
    bounds: tuple[float | None, float | None] | None = None
    pooled: bool = False

    parameter = "lam"
    per_series = ("lam", "df", "segments")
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
        check_at_most_one(bounds=self.bounds is not None, family=self.family != "gaussian")
        if self.shape in ("convex", "concave"):
            check_at_most_one(shape=True, family=self.family != "gaussian")
        if is_number(self.df):
            check_number("df", self.df, below=5e5)
        if not (self.segments is None or is_per_series(self.segments)):
            self._check_segments(self.segments)

    @property
    def min_distinct_x(self) -> int:
        # The polynomial that stands in for a short series knows nothing of constraints.
        if self.bounds is not None:
            return 1
        return self._n_unpenalised + 1 if self.shape is None else min(self.order, 2)

    @property
    def overhead(self) -> int:
        segments, df = (each if is_number(each) else 0 for each in (self.segments, self.df))
        return segments or math.ceil(2 * (df or 8))  # type: ignore[return-value, operator]

    @property
    def is_linear(self) -> bool:
        return self.shape is None and self.bounds is None

    def check_setting(self, name: str, value: float) -> None:
        super().check_setting(name, int(value) if name == "segments" and value.is_integer() else value)

    def candidates(self, batch: Batch) -> "PSplineCandidates":
        data = reduce_rows(batch, self._splines(batch))
        return PSplineCandidates(self, batch, data, batch.total(batch.w > 0))

    def select(self, batch: Batch) -> Selection:
        if is_per_series(self.lam) and self.segments is None and "segments" not in batch.settings:
            # A lam from a summary belongs to the basis that its rule grew.
            grown = replace(self, lam="reml").select(replace(batch, settings={})).smoothness["segments"]
            batch = batch.holding({"segments": grown})
        return super().select(batch)

    def settings_at(self, levels: Floats) -> Table:
        settings = super().settings_at(levels)
        if self.pooled and self.segments is None:
            settings["segments"] = np.full(len(levels), POOLED_SEGMENTS)
        return settings

    @property
    def has_default_basis(self) -> bool:
        return self.segments is None and self.rule is not None

    def larger_basis(self, batch: Batch) -> Table:
        """Grow until the range, at the typical density of the rows, has a segment for every other row."""
        segments, (low, high) = self._segments(batch), ends_of(batch)
        span = high - low if self.period is None else float(self.period)  # type: ignore[arg-type]
        rows = span * np.exp(log_density(batch.x, np.ones(len(batch.x)), batch.offsets, 0.0))
        return {"segments": _more_segments(segments, rows)}

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        if self.lam == "cv":
            return None
        splines = partial(self._splines, n=np.array([extent.n]))
        solve = partial(self._solve_whole, n=extent.n)
        if self.has_default_basis:
            return _GrowingSegments(splines, solve, extent, self)
        return SummedFactors(splines, solve, extent)

    @property
    def _n_unpenalised(self) -> int:
        return self.order if self.period is None else 1

    @property
    def _overhang(self) -> int:
        """How many more coefficients there are than segments."""
        return self.degree if self.period is None else 0

    def _check_segments(self, segments: Any) -> None:
        differenced = max(self.order, SHAPES[self.shape][0] if self.shape else 0)
        check_integer("segments", segments, max(differenced + 1 - self._overhang, 1), 10**6)
        if is_number(self.df) and self.df > segments + self._overhang:
            raise ValueError(
                f"df={self.df} is more than the {segments + self._overhang} coefficients that "
                f"segments={segments} gives. Raise segments, or leave it out."
            )

    def _segments(self, batch: Batch, n: Ints | None = None) -> Ints:
        if self.pooled:
            usual = np.full(batch.n_series, POOLED_SEGMENTS)
        else:
            by_size = np.minimum(np.ceil(4 * np.sqrt(batch.sizes if n is None else n)), MAX_FIRST_SEGMENTS)
            df = self.given(batch, "df")
            usual = np.fmax(np.fmax(by_size, self.order + 1), 0 if df is None else np.ceil(2 * df))
        given = self.given(batch, "segments")
        return (usual if given is None else np.where(np.isnan(given), usual, given)).astype(np.int64)

    def _splines(self, batch: Batch, n: Ints | None = None) -> BSplines:
        period = None if self.period is None else float(self.period)  # type: ignore[arg-type]
        return even_splines(batch, self._segments(batch, n), self.degree, period)

    def _solve_whole(self, ends: Batch, data: Reduced, n: int) -> Fit:
        return self.select_among(PSplineCandidates(self, ends, data, np.array([float(n)]))).fit


def _more_segments(segments: Ints, rows: Floats | int) -> Floats:
    larger = np.minimum(GROWTH * segments, np.minimum(rows // 2, MAX_GROWN_SEGMENTS))
    return np.where(larger > 1.5 * segments, larger, np.nan)


@dataclass(frozen=True)
class _GrowingSegments(SummedFactors):
    spline: PSpline
    trials: int = math.ceil(math.log(MAX_GROWN_SEGMENTS / MAX_FIRST_SEGMENTS, GROWTH))

    def revised(self, reduced: Sequence[Reduced | None]) -> PartitionPlan:
        fit, n = self.combine(reduced)[0], self.extent.n
        assert isinstance(fit, PSplineFit)
        (larger,), mean_square = _more_segments(fit.segments, n), fit.mean_square() * fit.batch.sizes / n
        if np.isnan(larger) or not has_room_to_grow(mean_square, self.extent.noise_variance, n):
            return Solved(fit)
        splines = replace(self.spline, segments=int(larger))._splines
        return replace(self, design_of=splines, trials=self.trials - 1)


class PSplineCandidates(PenalisedCandidates):
    def __init__(self, spline: PSpline, batch: Batch, data: Reduced, n: Floats) -> None:
        super().__init__(batch, data, n, spline._n_unpenalised)
        self.spline, self.segments = spline, data.design.sizes - spline._overhang

    @cached_property
    def penalty(self) -> Equations:
        return zero_differences(self.data.design, self.spline.order, np.ones(self.batch.n_series))

    def limits(self) -> tuple[Floats, Floats]:
        """Return where the penalty has no effect yet, and where it has its full effect."""
        per_segment = self.log_unit - np.log(self.segments)
        slowest = 2 * self.spline.order * np.log(np.maximum(self.segments / np.pi, 1))
        return per_segment + math.log(1e-7), per_segment + slowest + math.log(1e5)

    def fit(self, levels: Floats) -> Fit:
        spline, batch, data, design = self.spline, self.batch, self.data, self.data.design
        # Any more would change nothing, but could overflow or give weight to the penalty's own rounding.
        infinite = self.limits()[1] - self.log_unit + math.log(1e8)
        penalty = zero_differences(design, spline.order, np.exp(np.minimum(levels - self.log_unit, infinite)))
        assert isinstance(design, BSplines)
        if (has_one_x := design.low == design.high).any():  # Its curve is level.
            penalty = Equations.stack([penalty, zero_differences(design, 1, has_one_x * np.exp(infinite))])
        same_design = repeats(np.arange(batch.n_series + 1), levels, among=design.same_design)
        fit = PSplineFit.solve(
            batch, data, penalty, same_design, segments=self.segments, bounds=spline.bounds
        )
        if spline.is_linear:
            return fit
        inequalities = inequalities_of(design, data.scaling, spline.shape, spline.bounds)
        coefficients, held = minimise_subject_to(fit.factor, fit.coefficients, inequalities)
        return replace(fit, coefficients=coefficients, held=held)


@dataclass(frozen=True, eq=False)
class PSplineFit(LeastSquaresFit):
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
        is_outside = (points.x < low) | (points.x > high)
        has_levelled_off = is_outside & (abs(curve - self._within_bounds(curve)) > 0)
        return np.where(has_levelled_off, 0, values)

    def fitted(self) -> Floats:
        return self._within_bounds(super().fitted())

    def df(self) -> Floats:
        return self.batch.total(self.leverages(self.held))

    def smoothness(self) -> Table:
        return {"segments": self.segments.astype(float)}

    def value_range(self) -> tuple[Floats, Floats] | None:
        if self.bounds is None:
            return None
        low, high = self.bounds
        limits = -np.inf if low is None else low, np.inf if high is None else high
        return np.full(len(self.segments), limits[0]), np.full(len(self.segments), limits[1])

    def _within_bounds(self, values: Floats) -> Floats:
        """Stop the straight continuation at the bounds. Within the data this removes only rounding."""
        return values if self.bounds is None else np.clip(values, *self.bounds)
