"""How well each series is fitted: the columns of the summary, and what the bands need besides."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..smoothers.base import Kind, Smoother, Table, remark
from ..smoothers.batch import Batch, frozen
from ..smoothers.order_statistics import quantile_of
from ..smoothers.residuals import misses_structure, neighbour_correlation
from ..smoothers.settings import InBatch, is_number
from .curves import Curves, Part
from .irls import pearson_dispersion
from .noise import allow_for_the_fit, inflation_when_folded, pseudo_residuals, quantile_noise
from .scale import LocalScale

_MEASURES = dict.fromkeys(["df", "sigma", "rss", "gcv", "r2", "phi"], Kind.NUMBER)
_OF_A_FAMILY = {"deviance": Kind.NUMBER, "dispersion": Kind.NUMBER}


def summary_columns(smoother: Smoother) -> dict[str, Kind]:
    counts = dict.fromkeys(["n", "n_dropped", "n_outliers"], Kind.COUNT)
    of_family = _OF_A_FAMILY if "family" in smoother.__dataclass_fields__ else {}
    return {**counts, **_MEASURES, **of_family, "status": Kind.TEXT, **smoother.reports}


def blank_column(kind: Kind, size: int, n_predictors: int) -> Any:
    if kind in (Kind.LENGTH, Kind.PER_PREDICTOR) and n_predictors > 1:
        return np.full((size, n_predictors), np.nan)
    if kind is Kind.TEXT:
        return np.full(size, "", object)
    return np.zeros(size, np.int64) if kind is Kind.COUNT else np.full(size, np.nan)


class Measurement:
    """Works out `table`, whose further columns are for bands:

    - `white_noise` and `noise`: what multiplies the variance of the curve, under `noise="white"` and
      `"auto"`;
    - `residual_df` and `noise_df`: the degrees of freedom of each;
    - `row_noise`: the variance of a new row at weight 1, and `mean_weight`.
    """

    def __init__(self, curves: Curves) -> None:
        self.curves, self.batch, self.smoother = curves, curves.batch, curves.smoother
        self.table: Table = {
            name: blank_column(kind, self.batch.n_series, len(self.batch.predictors))
            for name, kind in summary_columns(self.smoother).items()
        }
        with np.errstate(all="ignore"):  # Series without data, or without residual df, give NaN.
            self.reports = [
                (part.chosen, self._report(part)) for part in curves.parts if not part.is_fallback
            ]
            self._count()
            self.residuals = self._measure_fit()
            self.noise = self._measure_noise(self.residuals)
            self._allow_for_correlation()
            self._judge()
            for name in self.smoother.reports:
                self._settle(name, self.table[name])

    def local_scale(self) -> LocalScale:
        """Counts get none: where they are few, the size of their residuals says nothing of the dispersion."""
        curves, family = self.curves, self.curves.family
        if not self.batch.lies_on_a_line or (family is not None and family.has_counts):
            return LocalScale.uniform(self.batch.n_series)
        noise, phi = self.noise, self.table["phi"]
        level = np.ones(len(phi))
        if self.smoother.robust_passes and self.smoother.has_cleveland_passes:
            # Their one scale takes a noisy stretch for outliers, and so understates the mean variance.
            noise = pseudo_residuals(self.residuals, self.batch.y, is_local=True)
            with np.errstate(all="ignore"):
                level = (
                    noise.total(noise.w * noise.y**2) / self.table["residual_df"] / self.table["row_noise"]
                )
            level[~np.isfinite(level)] = 1
        # Pseudo-residuals shrink where the noise is large, so take the inliers' own.
        if self.smoother.robust_passes:
            noise = self.residuals.reweighted(np.where(noise.y == 0, 0, noise.w))
        if curves.folding is not None:
            noise, phi = curves.folding.batch(noise), np.zeros(len(phi))
        return LocalScale.of(noise, phi, self.table["df"], level)

    def _report(self, part: Part) -> Table:
        report = part.smoothness | part.fit.report()
        if (cutoff := self.smoother.cutoff) is not None and "cutoff" in self.smoother.reports:
            report["cutoff"] = cutoff if is_number(cutoff) else part.batch.settings["cutoff"]
        return report

    def _settle(self, name: str, usual: Any) -> Any:
        """Record a measure, giving way to the method's own."""
        for chosen, report in self.reports:
            if name in report:
                usual[chosen] = report[name]
        self.table[name] = usual
        return usual

    def _count(self) -> None:
        table, batch = self.table, self.batch
        table["n"] = batch.total(batch.w > 0).astype(np.int64)
        table["mean_weight"] = batch.total(batch.w) / table["n"]
        for part in self.curves.parts:
            table["df"][part.chosen] = part.linear.df()
            if self.smoother.robust_passes:
                table["n_outliers"][part.chosen] = part.batch.total(
                    (part.batch.w > 0) & (part.fit.batch.w == 0)
                )
        residual_df = self._settle("residual_df", table["n"] - table["df"])
        residual_df[~(residual_df > 1e-9)] = np.nan

    def _measure_fit(self) -> Batch:
        """Return the residuals as the y of a batch; under a family, the working ones with their weights."""
        table, batch, family = self.table, self.batch, self.curves.family
        is_observed, n, eta = batch.w > 0, table["n"], self.curves.evaluate(batch)
        mu = eta if family is None else family.inverse(eta)
        residuals = np.where(is_observed, batch.y - mu, 0)
        mean = batch.total(batch.w * batch.y) / batch.total(batch.w)
        spread = batch.total(batch.w * (batch.y - batch.per_row(mean)) ** 2)
        table["rss"] = table["deviance"] = rss = np.where(n > 0, batch.total(batch.w * residuals**2), np.nan)
        table["r2"] = np.where(spread > 0, 1 - rss / spread, np.nan)
        self._settle("gcv", np.where(n - table["df"] > 1e-9, n * rss / (n - table["df"]) ** 2, np.nan))
        if family is None:
            return replace(batch, y=residuals)
        deviances = np.where(is_observed, batch.w * family.deviance(batch.y, mu), 0)
        table["deviance"] = np.where(n > 0, batch.total(deviances), np.nan)
        w = frozen(np.where(is_observed, batch.w * family.information(mu), 0))
        return replace(batch, y=np.where(is_observed, residuals / family.slope(mu), 0), w=w, given_w=w)

    def _measure_noise(self, residuals: Batch) -> Batch:
        """Rid the residuals of what is not noise: outliers, or a quantile's distance from the mean."""
        table, batch, smoother, family = self.table, self.batch, self.smoother, self.curves.family
        noise = residuals
        if smoother.quantile is not None:
            median = quantile_of(batch, residuals.y, 0.5)
            noise = replace(residuals, y=np.where(batch.w > 0, residuals.y - batch.per_row(median), 0))
        if smoother.robust_passes or smoother.quantile is not None:
            noise = pseudo_residuals(noise, batch.y, is_local=not smoother.has_cleveland_passes)
        sigma = self._settle("sigma", np.sqrt(batch.total(noise.w * noise.y**2) / table["residual_df"]))
        table["row_noise"] = table["white_noise"] = table["noise"] = table["dispersion"] = sigma**2
        if smoother.quantile is not None:
            table["white_noise"] = table["noise"] = quantile_noise(batch, residuals.y, smoother.quantile)
        elif family is not None:
            is_binary = family.is_binary(batch) & (table["n"] > 0)
            table["dispersion"] = table["white_noise"] = np.where(is_binary, 1, sigma**2)
            steady = pearson_dispersion(noise, noise.y, table["df"], family.is_counted(batch))
            table["row_noise"] = table["noise"] = np.where(is_binary, 1, steady)
            table["residual_df"] = np.where(is_binary, np.inf, table["residual_df"])
        return noise

    def _allow_for_correlation(self) -> None:
        table, batch, folding = self.table, self.batch, self.curves.folding
        correlation, count = np.full(batch.n_series, np.nan), np.zeros(batch.n_series, np.int64)
        if batch.lies_on_a_line:
            correlation, count = neighbour_correlation(self.noise, self.noise.y)
        phi, inflation, doubt = allow_for_the_fit(correlation, count, table["df"] / count)
        if folding is not None:
            per_turn = count / np.maximum(folding.turns(batch), 1)
            inflation = np.fmin(inflation, inflation_when_folded(phi, per_turn, table["df"]))
        has_own_model = np.zeros(batch.n_series, bool)
        for chosen, report in self.reports:
            has_own_model[chosen] = "phi" in report
        self._settle("phi", phi)
        table["noise"] = table["noise"] * inflation
        table["noise_df"] = 1 / (1 / table["residual_df"] + np.where(has_own_model, 0, doubt))

    def _judge(self) -> None:
        table, smoother = self.table, self.smoother
        status = np.full(self.batch.n_series, "no data", object)
        for name, values in self.batch.settings.items():
            if getattr(smoother, name, None) is InBatch.VALUES:
                status[np.isnan(values)] = f"no {name} given"
        for part in self.curves.parts:
            status[part.chosen] = "too few distinct x" if part.is_fallback else "ok"
        status = self._settle("status", status)
        for part in self.curves.parts:
            own = status[part.chosen]
            if part.status is not None:
                own = remark(own, part.status != "ok", part.status)
            if smoother.rule and part.batch.lies_on_a_line and smoother.quantile is None:
                is_poor = misses_structure(part.fit) & (table["r2"][part.chosen] < 0.99)
                own = remark(own, is_poor, "misses structure")
                if smoother.is_sum_of_terms:
                    own = remark(own, part.gaps.series_that_stray(), "overshoots in a gap")
            status[part.chosen] = own
