"""Kernel regression: local polynomials in windows of a fixed width (Fan and Gijbels 1996)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np

from ..base import Fit, Kind
from ..batch import Batch, Floats, Ints, Points, Predictor
from ..criteria import Candidates
from ..selection import Tunable
from ..settings import Length, PerSeries, as_length, check_choice, check_integer, check_length, is_per_series
from ..ties import mean_log_gap, without_repeats
from .candidates import CurveCandidates
from .local import Design, LocalFit, check_derivative
from .plugin import plugin_bandwidths
from .shapes import GAUSSIAN, GAUSSIAN_REACH, KERNELS
from .surface.candidates import BandwidthCandidates
from .surface.space import Space
from .windows import EDGE, Fixed, extents

KernelName = Literal["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"]

# The bandwidths at which the kernels smooth alike, the Gaussian's being 1 (Marron and Nolan 1988).
_EQUIVALENT_WIDTHS = (1.0, 2.2138, 2.6097, 2.6226, 2.4320, 1.7401)


@dataclass(frozen=True, kw_only=True, repr=False)
class Kernel(Tunable):
    """Kernel regression: a polynomial fitted around each point, with weights that fall with distance.

    The value at x0 is p(x0), where the polynomial p minimises the sum of
    ``w * K((x - x0) / bandwidth) * (y - p(x))**2``. With several predictors K is a product of kernels, and p
    has every term up to its degree. Nothing is binned or interpolated, and with one predictor the time is
    linear in the number of rows, whatever the bandwidth.

    Parameters
    ----------
    bandwidth : length, list or dict of lengths, "aicc", "cv" or "plugin", default "aicc"
        The standard deviation of the Gaussian kernel, and the half-width of the others. A list, or a dict by
        name, has one for each predictor. Over a latitude and a longitude, in that order, text such as "300km"
        is a great-circle distance.
        "aicc" minimises the corrected Akaike criterion and "cv" the leave-one-out error.
        "plugin" is the rule of Ruppert, Sheather and Wand, for one predictor and a degree of at most 1.
        A Series, dict or DataArray gives each series its own bandwidth.
    degree : int, default 1
        From 0, the Nadaraya-Watson weighted mean, to 3. A derivative needs at least its own order.
    kernel : str, default "gaussian"
        "gaussian", "epanechnikov", "tricube", "biweight", "triangular" or "uniform".
    period : length or dict of lengths, optional
        Treat x as a circle of this length, on which distances are measured the shorter way round.
        With several predictors, a dict names those that wrap round: ``{"lon": 360}``.
    causal : bool, default False
        Use only the observations at or before each point. It needs a given bandwidth.
    lag : length, optional
        With `causal`, give at x the value at ``x - lag``, so that a feature never holds its own row's y.
    robust : bool or int, default False
        Reweight to resist outliers: three bisquare passes, or this many.
    pooled : bool, default False
        Choose one bandwidth for all series together, by "aicc" or "cv".

    See Also
    --------
    Loess : Windows that hold a fixed share of the rows.

    Notes
    -----
    A window with too few distinct x drops in degree, and an empty one gives NaN. A Gaussian window is never
    empty: far from the data it tends to the polynomial through the nearest points. The rules that choose a
    bandwidth assume independent noise, and smooth too little if it is correlated.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> s = pd.Series([10.0, 20, 60, 40, 50], index=[1, 2, 3, 4, 5])
    >>> s.smooth.kernel(bandwidth=1, kernel="uniform", degree=0).round(1).tolist()
    [15.0, 30.0, 40.0, 50.0, 45.0]
    """

    bandwidth: Length | Sequence[Length] | PerSeries = "aicc"
    degree: int = 1
    kernel: KernelName = "gaussian"
    period: Any = None
    causal: bool = False
    lag: Length | None = None
    robust: bool | int = False
    pooled: bool = False

    parameter = "bandwidth"
    lengths = ("bandwidth", "lag")
    per_series = ("bandwidth",)
    rules = ("aicc", "cv", "plugin")
    reports: ClassVar[Mapping[str, Kind]] = {"bandwidth": Kind.LENGTH}
    takes_several_predictors = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_per_series(self.bandwidth):
            object.__setattr__(self, "bandwidth", _checked_bandwidth(self.bandwidth, self.rules))
        check_integer("degree", self.degree, 0, 3)
        check_choice("kernel", self.kernel, KERNELS)
        if self.causal and self.rule:
            raise ValueError(
                f"causal=True needs a given bandwidth, since choosing one by {self.rule!r} looks ahead. "
                "Give a length, such as bandwidth=5 or bandwidth='3D'."
            )
        if self.pooled and self.rule not in ("aicc", "cv"):
            raise ValueError(f"pooled=True needs bandwidth='aicc' or 'cv'; got bandwidth={self.bandwidth!r}.")
        if self.rule == "plugin" and self.degree > 1:
            raise ValueError(
                f"bandwidth='plugin' is for degree 0 or 1; got degree={self.degree}. Use 'aicc' or 'cv'."
            )

    @property
    def rule(self) -> str | None:
        return self.bandwidth if isinstance(self.bandwidth, str) and self.bandwidth in self.rules else None

    @property
    def stays_in_range(self) -> bool:
        return self.degree == 0

    @property
    def _code(self) -> int:
        return KERNELS.index(self.kernel)

    @property
    def bandwidths(self) -> tuple[float, ...]:
        """The given bandwidth along each predictor, once those are known."""
        widths: Any = self.bandwidth if isinstance(self.bandwidth, tuple) else (self.bandwidth,)
        return tuple(map(float, widths))

    @property
    def takes_holes(self) -> bool:  # type: ignore[override]
        """Holes stay among several predictors, so that a masked image is still a grid."""
        return isinstance(self.bandwidth, tuple) and len(self.bandwidth) > 1

    @property
    def min_distinct_x(self) -> int:
        # A polynomial through all the points would look ahead, or would not be periodic.
        return 1 if self.causal or self.period is not None else self.degree + 1

    @property
    def halo_width(self) -> float | None:
        """A Gaussian window is never empty, so across a gap this counts from the `degree + 1` nearest x."""
        if self.rule or is_per_series(self.bandwidth):
            return None
        return max(self.bandwidths) * (GAUSSIAN_REACH + 3 if self._code == GAUSSIAN else 1 + 1e3 * EDGE)

    def halo_widths(self, nodes: Sequence[Floats], margin: float) -> list[float]:
        """Say how far along each predictor of a grid rows matter, to points within a margin of the data."""
        reach = (GAUSSIAN_REACH + 1 if self._code == GAUSSIAN else 1) + margin / min(self.bandwidths)
        return [width * reach * (1 + 1e3 * EDGE) for width in self.bandwidths]

    def space(self, predictors: Sequence[Predictor]) -> Space:
        """Return the space of several predictors."""
        periods: Any = self.period or {}
        return Space(tuple(periods.get(predictor.name) for predictor in predictors))

    def nearest_rows(self, batch: Batch, points: Points, scales: Floats | None = None) -> tuple[Floats, Ints]:
        space = self.space(batch.predictors)
        if any(space.cycles):
            return space.nearest_rows(batch, points)
        return super().nearest_rows(batch, points, scales)

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        count = len(predictors)
        if isinstance(self.bandwidth, tuple) and len(self.bandwidth) != count:
            raise ValueError(
                f"bandwidth has {len(self.bandwidth)} values but x has {count}; "
                "give one for each predictor, or one for all."
            )
        check_derivative(derivative, self.degree, count)
        if count > 1 and not isinstance(self.period, Mapping | None):
            raise ValueError(
                f"With several predictors, period must name those that wrap round, as in "
                f"period={{{predictors[-1].name!r}: {self.period!r}}}."
            )
        one_only = {"causal": self.causal, "bandwidth='plugin'": self.rule == "plugin"}
        for name, is_given in one_only.items():
            if is_given and count > 1:
                raise ValueError(
                    f"{name} needs a single predictor, but x has {count}. Leave it out, or give one x."
                )

    def candidates(self, batch: Batch) -> Candidates:
        if batch.x.ndim == 2:
            return BandwidthCandidates(batch, self.kernel, self.degree, self.space(batch.predictors))
        return CurveCandidates(batch, self._design_at, self._fit_at, self._limits, self._code == GAUSSIAN)

    def given(self, batch: Batch, name: str) -> Floats | None:
        if name == "bandwidth" and isinstance(self.bandwidth, tuple):
            given: Floats | None = np.full((batch.n_series, len(self.bandwidth)), self.bandwidth, float)
        else:
            given = super().given(batch, name)
        if given is None or name != "bandwidth":
            return given
        if batch.x.ndim == 1:
            return given.reshape(batch.n_series)
        return np.broadcast_to(given.reshape(batch.n_series, -1), (batch.n_series, batch.x.shape[1]))

    def given_levels(self, batch: Batch) -> Floats | None:
        levels = super().given_levels(batch)
        if self.rule != "plugin" or not (levels is None or np.isnan(levels).any()):
            return levels
        factor, (lower, upper) = _EQUIVALENT_WIDTHS[self._code], np.exp(self._limits(batch))
        plugged = np.log(factor * plugin_bandwidths(without_repeats(batch), lower / factor, upper / factor))
        return plugged if levels is None else np.where(np.isnan(levels), plugged, levels)

    def _fit_at(self, batch: Batch, log_bandwidths: Floats) -> Fit:
        return LocalFit(batch, self._design_at(batch, log_bandwidths))

    def _design_at(self, batch: Batch, log_bandwidths: Floats) -> Design:
        period = math.inf if self.period is None else float(cast(float, self.period))
        return Design(self._code, self.degree, Fixed(np.exp(log_bandwidths), bool(self.causal), period))

    def _limits(self, batch: Batch) -> tuple[Floats, Floats]:
        """Return the log bandwidths that all but interpolate, and all but fit a single polynomial."""
        batch = batch.where(batch.w > 0)
        extent = extents(batch)
        extent[extent == 0] = 1
        typical, n_gaps = mean_log_gap(batch, batch.x, extent, 1e-12)
        narrowest: Floats | float = 0.15 if self._code == GAUSSIAN else 1.01
        if self._code == GAUSSIAN and self.rule == "aicc" and self.degree < 2:
            # Without ties a narrower kernel leaves AICc under a tenth of the rows as residual df, which it
            # never prefers. Those fits are ill conditioned, and so the slowest.
            narrowest = np.where(n_gaps + 1 < batch.sizes, narrowest, 0.4)
        return np.log(narrowest * extent) + typical, np.log(10 * extent)


def _checked_bandwidth(bandwidth: Any, rules: Sequence[str]) -> Any:
    """Return a length or a rule as it is, and a list of lengths as a tuple."""
    if not (isinstance(bandwidth, list | tuple) or np.ndim(bandwidth) == 1):
        check_length("bandwidth", bandwidth, rules)
        return bandwidth
    widths = tuple(map(as_length, bandwidth))
    for width in widths:
        if isinstance(width, str) and width in rules:
            raise ValueError(f"A rule chooses all bandwidths at once; write bandwidth={width!r}, not a list.")
        check_length("bandwidth", width)
    return widths
