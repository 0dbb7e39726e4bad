"""LOESS and LOWESS: local polynomials in windows that hold a fixed share of the rows (Cleveland 1979)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from ..base import MAX_ROBUST_PASSES, Fit, Kind, Selection, Smoother, Table
from ..batch import Batch, Floats, Predictor
from ..criteria import Candidates
from ..selection import Tunable
from ..settings import PerSeries, check_integer, check_number, is_per_series
from .candidates import CurveCandidates
from .local import Design, LocalFit, check_derivative
from .residual_scale import pseudo_values, residual_scale
from .shapes import TRICUBE
from .surface.candidates import SpanCandidates
from .windows import Nearest, neighbour_count

RULES = ("aicc", "cv")


@dataclass(frozen=True, kw_only=True, repr=False)
class Loess(Tunable):
    """LOESS: a polynomial fitted around each point to its nearest neighbours.

    The value at x0 is p(x0), where the polynomial p minimises the sum of
    ``w * (1 - (d / radius)**3)**3 * (y - p(x))**2``. Here d is the distance from x0, and the radius is that
    of the farthest neighbour. It equals R's ``loess(surface="direct")``. With one predictor the time is
    linear in the number of rows, whatever the span.

    Parameters
    ----------
    span : float, "aicc" or "cv", default 0.75
        The share of the rows that are neighbours. Above 1, all are, and the radius grows with its square
        root. "aicc" chooses it by the corrected Akaike criterion, and "cv" by the leave-one-out error.
        A Series, dict or DataArray gives each series its own span.
    degree : int, default 2
        0, 1 or 2. A derivative needs at least its own order.
    robust : bool or int, default False
        Reweight to resist outliers: three bisquare passes, or this many.
    pooled : bool, default False
        Choose one span for all series together.

    See Also
    --------
    Lowess : Robust local lines.
    Kernel : Windows of a fixed width.

    Notes
    -----
    Several predictors are each divided by their trimmed standard deviation. A window with too few distinct x
    drops in degree, and one in which no row has any weight takes the nearest rows that have some.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([1.0, 4, 9, 16, 25, 36, 49, 64], index=range(1, 9))
    >>> s.smooth.loess(at=[2.5, 6.5]).round(2).tolist()
    [6.25, 42.25]
    """

    span: float | Literal["aicc", "cv"] | PerSeries = 0.75
    degree: int = 2
    robust: bool | int = False
    pooled: bool = False

    reports: ClassVar[Mapping[str, Kind]] = {"span": Kind.NUMBER}
    takes_several_predictors = True
    has_cleveland_passes = True
    parameter = "span"
    per_series = ("span",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_per_series(self.span):
            check_number("span", self.span, above=0, rules=RULES)
        check_integer("degree", self.degree, 0, 2)
        if self.pooled and not isinstance(self.span, str):
            raise ValueError(f"pooled=True needs span='aicc' or 'cv'; got span={self.span!r}.")

    @property
    def min_distinct_x(self) -> int:
        return self.degree + 1

    @property
    def min_rows(self) -> int:
        return self.degree + 2  # The farthest neighbour has no weight.

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        check_derivative(derivative, self.degree, len(predictors))

    def candidates(self, batch: Batch) -> Candidates:
        if batch.x.ndim == 2:
            return SpanCandidates(batch, self.degree, self.robust_passes)
        return CurveCandidates(batch, self._design_at, self._fit_at, self._limits, is_continuous=False)

    def _design_at(self, batch: Batch, log_spans: Floats) -> Design:
        spans = np.exp(log_spans)
        return Design(
            TRICUBE, self.degree, Nearest(neighbour_count(spans, batch.sizes), np.maximum(spans, 1) ** 0.5)
        )

    def _fit_at(self, batch: Batch, log_spans: Floats) -> Fit:
        fit = LoessFit(batch, self._design_at(batch, log_spans))
        return fit.keeping_windows() if self.robust_passes and not self.rule else fit

    def _limits(self, batch: Batch) -> tuple[Floats, Floats]:
        """Return the log spans that interpolate, and that hold every row."""
        return np.log(np.minimum((self.degree + 3) / batch.total(batch.w > 0), 1)), np.zeros(batch.n_series)


@dataclass(frozen=True, kw_only=True, repr=False)
class Lowess(Smoother):
    """LOWESS: robust local lines through each point's nearest neighbours.

    This is `Loess` with degree 1 and bisquare passes, in the form of R's ``lowess(delta=0)``. Every point
    gets its own fit, and the time is linear in the number of rows, whatever the span.

    Parameters
    ----------
    span : float, default 2/3
        The share of the rows that are neighbours; statsmodels calls it ``frac``. From 1 on, all are, as in R.
        A Series, dict or DataArray gives each series its own span.
    iterations : int, default 3
        How many times to reweight against outliers.

    See Also
    --------
    Loess : Any degree, several predictors, and a chosen span.

    Notes
    -----
    As in R, a window whose weighted standard deviation of x is at most 0.001 of the range of x gets a
    constant, not a line; its derivative is still the line's. Unlike in R, a window that the reweighting
    leaves without any weight takes the nearest rows that have some, and so never hands back the outlier.
    A y with only two values, such as yes and no, is not reweighted.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([1.1, 1.9, 3.1, 3.9, 50.0, 5.9, 7.1, 7.9, 9.1, 9.9, 11.1, 11.9])
    >>> s.smooth.lowess().round().tolist()[3:6]
    [4.0, 5.0, 6.0]
    """

    span: float | PerSeries = 2 / 3
    iterations: int = 3

    has_cleveland_passes = True
    per_series = ("span",)
    reports: ClassVar[Mapping[str, Kind]] = {"span": Kind.NUMBER}

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.span, str) and self.span in RULES:
            raise ValueError(
                "lowess needs a number for span. "
                f"To choose one, use loess(span={self.span!r}, degree=1, robust=True)."
            )
        if not is_per_series(self.span):
            check_number("span", self.span, above=0)
        check_integer("iterations", self.iterations, 0, MAX_ROBUST_PASSES)

    @property
    def min_distinct_x(self) -> int:
        return 2

    @property
    def min_rows(self) -> int:
        return 3

    @property
    def robust_passes(self) -> int:
        return int(self.iterations)

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        check_derivative(derivative, 1, len(predictors))

    def fit(self, batch: Batch) -> Fit:
        sizes = batch.sizes
        counts = np.minimum(np.maximum(self._spans(batch) * sizes + 1e-7, 2), sizes).astype(np.int64)
        design = Design(TRICUBE, 1, Nearest(counts), flat_share=0.001)
        fit = LoessFit(batch, design)
        return fit.keeping_windows() if self.iterations else fit

    def select(self, batch: Batch) -> Selection:
        return Selection(self.fit(batch), {"span": self._spans(batch)})

    def _spans(self, batch: Batch) -> Floats:
        return (
            batch.settings["span"] if is_per_series(self.span) else np.full(batch.n_series, self.span, float)
        )


class LoessFit(LocalFit):
    def report(self) -> Table:
        """Measure the noise as R's loess does: by a plain fit, to the pseudo-values if this is robust."""
        batch, plain = self.batch, self
        if batch.w is not batch.given_w:
            plain = replace(
                self, batch=replace(batch, y=pseudo_values(batch, self.fitted()), w=batch.given_w)
            )
        residual_df = plain.residual_df()
        sigma = residual_scale(batch, plain.batch.y - plain.fitted(), residual_df)
        return {"sigma": sigma, "residual_df": residual_df}
