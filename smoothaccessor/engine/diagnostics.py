"""Curves with their bands and measures of fit. Nothing here is computed until it is asked for."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..smoothers.base import Table
from ..smoothers.batch import Flags, Floats, Points
from ..smoothers.least_squares.polynomial import PolynomialFit
from ..smoothers.records import PicklesFields, cached_property
from ..smoothers.trend.trend import Trend
from .curves import Curves, Part, fit_curves
from .extrapolation import cover
from .families import Family
from .measures import Measurement
from .query import Query
from .scale import LocalScale


@dataclass(eq=False)
class Diagnostics(PicklesFields):
    curves: Curves

    def predict(self, points: Points, query: Query) -> list[Floats]:
        """Return an array for each of `query.outputs`."""
        curves, derivative = self.curves, query.derivative
        coverage = cover(curves.smoother, curves.batch, points, query)
        points, family = coverage.points, curves.family if query.scale == "response" else None

        def curve(order: int) -> Floats:
            return coverage.apply(curves.evaluate(points, order, query.is_bare), order)

        def variance(order: int) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):  # The variance of a slope may be out of range.
                return np.maximum(coverage.apply(self.variance(points, query.noise, order), order), 0)

        eta = curve(derivative)
        if family is None and query.interval is None:
            return [eta]
        if family is None:
            of_noise = self.row_variance(points, query.noise) if query.interval_kind == "prediction" else 0
            return self._within_range(
                points, query, self.band(points, query, eta, variance(derivative) + of_noise)
            )
        if derivative:
            mu = family.inverse(curve(0))
            slope, curvature = family.slope(mu), family.curvature(mu)
            fit = slope * eta + (curvature * curve(1) ** 2 if derivative == 2 else 0)
            if query.interval is None:
                return [fit]
            # By the delta method, as if the errors in the level and in the derivative were independent.
            return self.band(
                points, query, fit, slope**2 * variance(derivative) + (curvature * eta) ** 2 * variance(0)
            )
        if query.interval is None:
            return [family.inverse(eta)]
        return self._band_of_a_mean(points, query, family, eta, variance(0))

    def variance(
        self, points: Points, noise: str, derivative: int = 0, component: str | None = None
    ) -> Floats:
        """Return the variance of the curve, or of one component, on the link's scale."""
        scale = self.measures["noise" if noise == "auto" else "white_noise"]

        def of_part(part: Part, own: Points) -> Floats:
            fit = part.linear if component is None or part.is_fallback else part.fit.component(component)
            modelled = fit.correlated_variance(own, derivative) if noise == "auto" else None
            if modelled is not None:
                return modelled
            return fit.variance(own, derivative) * own.per_row(scale[part.chosen])

        variance = self.curves.at(points, of_part)
        return (
            variance * self._relative_variance(points, self.local_scale.of_curve)
            if noise == "auto"
            else variance
        )

    def row_variance(self, points: Points, noise: str, w: Floats | None = None) -> Floats:
        """Return the dispersion of new rows over their weight, which by default is the mean one."""
        measures = self.measures
        w = points.per_row(measures["mean_weight"]) if w is None else w
        if noise == "white":
            return points.per_row(measures["dispersion"]) / w
        return (
            points.per_row(measures["row_noise"])
            * self._relative_variance(points, self.local_scale.of_noise)
            / w
        )

    @cached_property
    def measures(self) -> Table:
        """The columns of the summary, and what the bands need besides."""
        return self._measurement.table

    @cached_property
    def local_scale(self) -> LocalScale:
        return self._measurement.local_scale()

    @cached_property
    def with_seasons(self) -> "tuple[Flags, Diagnostics] | None":
        """The series whose trend has set seasons aside, and a fit of those that includes them."""
        smoother, batch = self.curves.smoother, self.curves.batch
        if not isinstance(smoother, Trend) or not (chosen := self.measures["seasons"] != "").any():
            return None
        own = replace(batch, settings={"cutoff": self.measures["cutoff"]}).of_series(chosen)
        return chosen, Diagnostics(fit_curves(smoother.with_seasons(), own))

    def tables(self, name: str, origin: float | None = None) -> list[Table]:
        """Return each part's table, its `series` numbered within the batch. Polynomials take an origin."""
        tables = []
        for part in self.curves.parts:
            if origin is not None and isinstance(part.fit, PolynomialFit):
                table = part.fit.powers_about(np.full(part.batch.n_series, origin))
            elif name == "coefficients" or not part.is_fallback:
                table = part.fit.table(name)
            else:
                continue
            series = table["series"] = np.flatnonzero(part.chosen)[table["series"]]
            if "variance" in table:
                with np.errstate(all="ignore"):
                    se = table["se"] = np.sqrt(table.pop("variance") * self.measures["noise"][series])
                    table["p"] = 2 * scipy.special.stdtr(
                        self.student_df("auto")[series], -np.abs(table["coef"] / se)
                    )
            tables.append(table)
        return tables

    def student_df(self, noise: str) -> Floats:
        """Return the degrees of freedom of Student's t. Below one, its quantiles soon overflow."""
        return np.clip(self.measures["noise_df" if noise == "auto" else "residual_df"], 1, 1e12)

    @cached_property
    def _measurement(self) -> Measurement:
        return Measurement(self.curves)

    def _relative_variance(self, points: Points, at_knots: Floats) -> Floats | float:
        if (folding := self.curves.folding) is None or not len(at_knots):
            return self.local_scale.at(points, at_knots)
        phases, order = folding.points(points)
        values = np.empty(len(order))
        values[order] = self.local_scale.at(phases, at_knots)
        return values

    def band(self, points: Points, query: Query, fit: Floats, variance: Floats) -> list[Floats]:
        assert query.interval is not None
        se = np.where(np.isnan(fit), np.nan, np.sqrt(variance))
        margin = (
            points.per_row(scipy.special.stdtrit(self.student_df(query.noise), (1 + query.interval) / 2)) * se
        )
        return [fit, se, fit - margin, fit + margin]

    def _band_of_a_mean(
        self, points: Points, query: Query, family: Family, eta: Floats, variance: Floats
    ) -> list[Floats]:
        assert query.interval is not None
        _, se, *ends = self._within_range(points, query, self.band(points, query, eta, variance))
        mu = family.inverse(eta)
        se = family.slope(mu) * se
        if query.interval_kind == "confidence":
            return [mu, se, *map(family.inverse, ends)]
        total = se**2 + family.variance(mu) * self.row_variance(points, query.noise)
        with np.errstate(all="ignore"):
            distribution, multiple = family.predictive(
                mu, total, points.per_row(self.measures["mean_weight"])
            )
            return [
                mu,
                np.sqrt(total),
                *(distribution.ppf((1 + side * query.interval) / 2) / multiple for side in (-1, 1)),
            ]

    def _within_range(self, points: Points, query: Query, band: list[Floats]) -> list[Floats]:
        """Keep a band on the right side of the fit's own floor and ceiling."""
        ranges = [(part.chosen, part.fit.value_range()) for part in self.curves.parts if not query.derivative]
        if not any(own for _, own in ranges):
            return band
        limits = np.tile([[-np.inf], [np.inf]], points.n_series)
        for chosen, own in ranges:
            limits[:, chosen] = own or limits[:, chosen]
        return [*band[:2], *(np.clip(end, *map(points.per_row, limits)) for end in band[2:])]
