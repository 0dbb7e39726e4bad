"""A fitted trend, its seasons, or their sum."""

from dataclasses import dataclass, replace

import numpy as np

from ..additive.seasons import season_labels
from ..base import Fit, Table, remark
from ..batch import Batch, Floats, Points
from ..records import cached_property
from ..residuals import neighbour_correlation
from ..spline.candidates import SplineCandidates
from ..spline.fit import SplineFit
from .bins import merge
from .decomposition import Decomposition
from .posterior import Choice, Grid
from .steps import misses_steps
from .warp import Warp

PILED_UP = 0.03
"""The share of the rows, and at least three, that make their lowest or highest value a limit.

Two zeros do too.
"""
NEAR_ZERO = 0.48
"""Values of one sign whose mean is below this share of their largest are amounts, which zero limits.

Those of a straight line never are.
"""


@dataclass(frozen=True, eq=False)
class TrendFit(Fit):
    batch: Batch
    decomposition: Decomposition
    warp: Warp | None
    spline: SplineFit
    """Of what the seasons and steps leave, along the warped x."""
    cutoff: Floats
    choice: Choice | None
    """None if every cutoff was given."""
    max_df: float
    seasons: tuple[str, ...]
    """Those that are part of the curve."""
    has_trend: bool = True
    limits: tuple[Floats, Floats] | None = None

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        values = self._unlimited(points, derivative)
        if self.limits is None:
            return values
        curve = self._unlimited(points, 0) if derivative else values
        limited = curve.clip(*map(points.per_row, self.limits))
        return np.where(limited == curve, values, 0.0) if derivative else limited

    def without_and_with_seasons(self) -> tuple[Floats, Floats]:
        trend, decomposition = replace(self, seasons=()).fitted(), self.decomposition
        if not self.seasons and not decomposition.centres_by_weight:
            return trend, trend  # Under a family, seasons that are set aside are not on the link's scale.
        return trend, trend + decomposition.values(decomposition.season_names, self.batch)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._variance(points, derivative, is_white=True)

    def correlated_variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._variance(points, derivative, is_white=False)

    def df(self) -> Floats:
        return self.decomposition.df(self._terms) + (self.spline.df() if self.has_trend else 0)

    def value_range(self) -> tuple[Floats, Floats] | None:
        return self.limits

    def component(self, name: str) -> Fit:
        if name == "trend":
            return replace(self, seasons=())
        if name != "season" and name not in self.seasons:
            raise KeyError(name)
        return replace(self, seasons=self.seasons if name == "season" else (name,), has_trend=False)

    def smoothness(self) -> Table:
        return {"cutoff": self.cutoff, **self.decomposition.smoothness()}

    def report(self) -> Table:
        decomposition, taken = self.decomposition, self.decomposition.taken()
        status = np.full(self.batch.n_series, "ok", object)
        rows = self.spline.batch
        # Ties are merged, so that their order does not matter.
        residuals = merge(replace(rows, y=rows.y - self.spline.fitted(), given_w=rows.w)).means
        remarks: Table = {
            "misses structure": misses_steps(residuals, self.spline.df()),
            "max_df reached": self.automatic_choice.is_at_limit
            & np.isclose(self.cutoff, self.automatic_choice.cutoff, rtol=0.05, atol=0),
            "too short for a season": (taken.sum(axis=1) < taken.shape[1]) & decomposition.lists_cycles,
            "REML did not converge": ~decomposition.converged(),
        }
        for text, series in remarks.items():
            status = remark(status, series, text)  # type: ignore[assignment]
        with np.errstate(over="ignore"):
            lam = np.exp(self.spline.log_lam)
        return {
            "lam": lam,
            "phi": np.fmax(neighbour_correlation(residuals, residuals.y)[0], 0),
            "seasons": season_labels(decomposition.cycles, taken),
            "status": status,
        }

    @property
    def _terms(self) -> tuple[str, ...]:
        return self.seasons + self.decomposition.step_names * self.has_trend

    @cached_property
    def automatic_choice(self) -> Choice:
        return self.choice or Grid.of(self.spline.batch, self.max_df).choose()

    def _unlimited(self, points: Points, derivative: int) -> Floats:
        terms = self.decomposition.values(self._terms, points, derivative)
        return terms + (
            self._along_x(self.spline, points, derivative) if self.has_trend else np.zeros(len(points.x))
        )

    def _along_x(self, spline: SplineFit, points: Points, derivative: int) -> Floats:
        if points.x is self.batch.x and not derivative:
            return spline.fitted()
        if self.warp is None:
            return spline.evaluate(points, derivative)
        warped, slope, curvature = self.warp.at(points)
        values = spline.evaluate(warped, derivative) * slope**derivative
        return values + spline.evaluate(warped, 1) * curvature if derivative == 2 else values

    def _variance(self, points: Points, derivative: int, is_white: bool) -> Floats:
        """The errors of the trend, of each step and of the seasons count as independent."""
        decomposition = self.decomposition
        variance = decomposition.variances(self.seasons, points, derivative, is_white)
        if not self.has_trend:
            return variance
        if self.warp is None:
            of_spline = self.spline.variance(points, derivative)
        else:
            warped, slope, curvature = self.warp.at(points)
            of_spline = self.spline.variance(warped, derivative) * slope ** (2 * derivative)
            of_spline += self.spline.variance(warped, 1) * curvature**2 if derivative == 2 else 0
        variance += of_spline if is_white else of_spline * points.per_row(self.automatic_choice.noise)
        count = points.n_series
        for name, position in zip(decomposition.step_names, decomposition.breaks, strict=True):
            # An error in a step's size matters only as far as the spline does not make up for it.
            step = SplineCandidates(replace(self.spline.batch, y=(self.batch.x >= position).astype(float)))
            smoothed = self._along_x(step.fit(self.spline.log_lam), points, derivative)
            of_size = decomposition.variances(
                [name], Points(np.full(count, position), np.arange(count + 1)), 0, is_white
            )
            variance += points.per_row(of_size) * ((points.x >= position) * (derivative == 0) - smoothed) ** 2
        return variance


def limits_of(batch: Batch) -> tuple[Floats, Floats] | None:
    """Return each series' floor and ceiling, if any series has one."""
    is_observed, starts = batch.given_w > 0, batch.offsets[:-1]
    y = batch.y if is_observed.all() else np.where(is_observed, batch.y, np.nan)
    n, lowest, highest = batch.total(is_observed), np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    mean = batch.total(batch.y if y is batch.y else np.where(is_observed, y, 0)) / n
    limits = []
    for side, end, other in (-1, lowest, highest), (1, highest, lowest):
        many = np.where(end == 0, 2, np.maximum(PILED_UP * n, 3))
        is_amount = (side * end <= 0) & (np.abs(mean) < NEAR_ZERO * np.abs(other))
        is_piled = batch.total(y == batch.per_row(end)) >= many
        limits.append(np.where(is_piled, end, np.where(is_amount, 0.0, side * np.inf)))
    return (limits[0], limits[1]) if np.isfinite(limits).any() else None
