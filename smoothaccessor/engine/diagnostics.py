"""How well each series is fitted, and how sure its curve is. Nothing here is computed until asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ..smoothers.base import Kind, Smoother, Table
from ..smoothers.batch import Floats, Ints, Points
from ..smoothers.records import PicklesFields, cached_property
from .curves import Curves, Part
from .extrapolation import cover
from .noise import (
    allow_for_the_fit,
    inflation_when_folded,
    neighbour_correlation,
    pseudo_residuals,
    quantile_noise,
)
from .query import Query, lie_on_a_line

_MEASURES = dict.fromkeys(["df", "sigma", "rss", "gcv", "r2", "phi"], Kind.NUMBER)


def summary_columns(smoother: Smoother) -> dict[str, Kind]:
    return {"n": Kind.COUNT, "n_dropped": Kind.COUNT, **_MEASURES, "status": Kind.TEXT, **smoother.reports}


def blank_column(kind: Kind, size: int, n_predictors: int) -> Any:
    if kind is Kind.LENGTH and n_predictors > 1:
        return np.full((size, n_predictors), np.nan)
    if kind is Kind.TEXT:
        return np.full(size, "", object)
    return np.zeros(size, np.int64) if kind is Kind.COUNT else np.full(size, np.nan)


@dataclass(eq=False)
class Diagnostics(PicklesFields):
    """Curves, with their bands and measures of fit."""

    curves: Curves

    def predict(self, points: Points, query: Query) -> list[Floats]:
        """Return an array for each of `query.outputs`."""
        curves = self.curves
        coverage = cover(curves.smoother, curves.batch, points, query)
        fit = coverage.apply(curves.evaluate(coverage.points, query.derivative), query.derivative)
        if query.interval is None:
            return [fit]
        with np.errstate(over="ignore", invalid="ignore"):  # The variance of a slope may be out of range.
            variance = coverage.apply(self._variance(coverage.points, query), query.derivative)
        se = np.where(np.isnan(fit), np.nan, np.sqrt(np.maximum(variance, 0)))
        t = scipy.special.stdtrit(self.measures["residual_df"], (1 + query.interval) / 2)
        margin = points.per_row(t) * se
        return [fit, se, fit - margin, fit + margin]

    def _variance(self, points: Points, query: Query) -> Floats:
        measures = self.measures
        scale = measures["curve_noise"] * (measures["inflation"] if query.noise == "auto" else 1)

        def variance(part: Part, own: Points) -> Floats:
            modelled = (
                part.linear.correlated_variance(own, query.derivative) if query.noise == "auto" else None
            )
            if modelled is not None:
                return modelled
            return part.linear.variance(own, query.derivative) * own.per_row(scale[part.chosen])

        of_curve = self.curves.at(points, variance)
        if query.interval_kind == "confidence":
            return of_curve
        return of_curve + points.per_row(measures["sigma"] ** 2 / measures["mean_weight"])

    @cached_property
    def measures(self) -> Table:
        """The columns of the summary, and what the bands need besides."""
        with np.errstate(all="ignore"):  # Series without data, or without spare df, give NaN.
            return self._measure()

    def _measure(self) -> Table:
        curves, batch, smoother = self.curves, self.curves.batch, self.curves.smoother
        measures = {
            name: blank_column(kind, batch.n_series, len(batch.predictors))
            for name, kind in summary_columns(smoother).items()
        }
        reports = [(part.chosen, part.fit.report()) for part in curves.parts if not part.is_fallback]

        def settle(name: str, usual: Any) -> Any:
            """Record a measure, giving way to the method's own."""
            for chosen, report in reports:
                if name in report:
                    usual[chosen] = report[name]
            measures[name] = usual
            return usual

        observed = batch.w > 0
        measures["n"] = n = batch.total(observed).astype(np.int64)
        df, status = measures["df"], np.full(batch.n_series, "no data", object)
        for part in curves.parts:
            df[part.chosen] = part.linear.df()
            status[part.chosen] = "too few distinct x" if part.is_fallback else "ok"
        settle("status", status)
        spare = settle("residual_df", n - df)
        spare[~(spare > 1e-9)] = np.nan

        residuals = np.where(observed, batch.y - curves.evaluate(batch), 0)
        weight = batch.total(batch.w)
        spread = batch.total(
            batch.w * (batch.y - batch.per_row(batch.total(batch.w * batch.y) / weight)) ** 2
        )
        measures["rss"] = rss = np.where(n > 0, batch.total(batch.w * residuals**2), np.nan)
        measures["r2"] = np.where(spread > 0, 1 - rss / spread, np.nan)
        measures["mean_weight"] = weight / n
        settle("gcv", np.where(n - df > 1e-9, n * rss / (n - df) ** 2, np.nan))

        noise = self._noise(residuals)
        sigma = settle("sigma", np.sqrt(batch.total(batch.w * noise**2) / spare))
        if smoother.quantile is None:
            measures["curve_noise"] = sigma**2
        else:
            measures["curve_noise"] = quantile_noise(batch, residuals, smoother.quantile)
        correlation, count = self._correlation(noise)
        phi, measures["inflation"] = allow_for_the_fit(correlation, count, df / count)
        settle("phi", phi)
        if curves.folding is not None:
            per_turn = count / np.maximum(curves.folding.turns(batch), 1)
            measures["inflation"] = np.fmin(measures["inflation"], inflation_when_folded(phi, per_turn, df))
        for name in smoother.reports:
            settle(name, measures[name])
        return measures

    def _noise(self, residuals: Floats) -> Floats:
        """Rid the residuals of what is not noise: outliers, or a quantile's distance from the mean."""
        batch, smoother = self.curves.batch, self.curves.smoother
        if smoother.quantile is not None:
            mean = batch.total(batch.w * residuals) / batch.total(batch.w)
            return np.where(batch.w > 0, residuals - batch.per_row(mean), 0)
        return pseudo_residuals(batch, residuals) if smoother.robust_passes else residuals

    def _correlation(self, noise: Floats) -> tuple[Floats, Ints]:
        batch = self.curves.batch
        if lie_on_a_line(batch.predictors):
            return neighbour_correlation(batch, noise)
        return np.full(batch.n_series, np.nan), np.zeros(batch.n_series, np.int64)

    def tables(self, name: str) -> list[Table]:
        """Return each part's table, its `series` numbered within the batch."""
        parts = [part for part in self.curves.parts if name == "coefficients" or not part.is_fallback]
        tables = [part.fit.table(name) for part in parts]
        return [
            table | {"series": np.flatnonzero(part.chosen)[table["series"]]}
            for part, table in zip(parts, tables, strict=True)
        ]
