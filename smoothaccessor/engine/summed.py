"""One additive model of more rows than fit in memory, from cross-products that are summed over partitions.

The fit of a sample gives the first basis and, under a family, the first working response. Each pass then sums
the cross-products of all rows, and solves them by REML (Wood, Goude and Shaw 2015). Passes go on while a
basis grows, because it is crowded or misses a wave, or the curve moves. A last pass sums the
residuals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from ..smoothers.additive.additive import Additive
from ..smoothers.additive.cross_products import CrossProducts
from ..smoothers.additive.design import Design
from ..smoothers.additive.fit import AdditiveFit, cost_of_peaks, larger_segments, outlines_of, solve_additive
from ..smoothers.additive.outline import Outline
from ..smoothers.additive.waves import MAX_ROWS, missed_waves
from ..smoothers.base import Remarks, Table, remark
from ..smoothers.batch import Batch, Floats
from ..smoothers.records import cached_property
from .curves import Curves, Part, fit_curves
from .diagnostics import Diagnostics
from .families import FAMILIES
from .halos import stacked
from .irls import linearised, pearson_dispersion
from .observations import without_holes

MAX_PASSES = 10
MAX_WORKING_RESIDUAL = 100
"""In the first pass, a row beyond this starts from its own y and not from the sample's fit."""
TOLERANCE = 0.3
"""In standard errors. Newton's method converges quadratically, so a step this short leaves nothing to do."""


class Outlines(NamedTuple):
    n: int
    predictors: list[Outline]


class Sums(NamedTuple):
    products: CrossProducts
    pearson: float
    sample: Batch
    """Evenly spaced rows, in whose residuals to look for waves."""


def outline(partition: Batch) -> Outlines | None:
    observed = without_holes(partition)
    if not len(observed.y):
        return None
    return Outlines(len(observed.y), [Outline.merged([each]) for each in outlines_of(observed)])


@dataclass(frozen=True, eq=False)
class Summing:
    """The state between passes. Its fit's batch has one row, so that it is light to send."""

    smoother: Additive
    outlines: Outlines
    fit: AdditiveFit
    centres: Floats
    coefficients: Floats | None = None
    """Those of the last pass, if the next has the same basis."""
    is_first: bool = True
    has_converged: bool = False
    status: Remarks | None = None

    @classmethod
    def of(cls, smoother: Additive, sample: Batch, partitions: Sequence[Outlines | None]) -> Self | None:
        filled = [each for each in partitions if each is not None]
        if not filled:
            return None
        (part,) = fit_curves(smoother, sample).parts
        fit = part.fit
        assert isinstance(fit, AdditiveFit)
        merged = [Outline.merged(parts) for parts in zip(*(each.predictors for each in filled), strict=True)]
        n, working, status = sum(each.n for each in filled), fit.batch, None
        if (time := fit.formula.time) is not None:
            # Neighbours in time are linked only within a partition.
            spans = sum(each.predictors[time].last - each.predictors[time].first for each in filled)
            is_split_by_level = any(predictor.levels for predictor in sample.predictors)
            are_mixed = (spans > 2 * (merged[time].last - merged[time].first)) & (not is_split_by_level)
            status = remark(None, are_mixed, "partitions overlap in time")
        few = working.where(np.arange(len(working.y)) == 0)
        segments = np.maximum(fit.segments, fit.formula.first_segments(np.array([n])))
        counts = np.column_stack([each.counts for each in merged])
        fit = replace(fit, batch=few, segments=segments, counts=counts)
        centres = working.total(working.w * working.y) / working.total(working.w)
        return cls(smoother, Outlines(n, merged), fit, centres, status=status)

    @property
    def design(self) -> Design:
        formula, outlines = self.fit.formula, self.outlines.predictors
        return formula.design(outlines, self.fit.segments[0], formula.season_sizes(outlines)[0])

    def reduce(self, partition: Batch) -> Sums | None:
        working, pearson = without_holes(partition), 0.0
        if not len(working.y):
            return None
        if (family := FAMILIES.get(self.smoother.family)) is not None:
            family.check(working)
            is_counted, is_binary = family.is_counted(working), family.is_binary(working)
            eta = self.fit.evaluate(working)
            eta = np.where(np.isfinite(eta), eta, self.centres)
            if self.is_first:  # Where a sample has few rows, its fit may be too far out for Newton's method.
                mu = family.inverse(eta)
                is_far = ~(np.abs(working.y - mu) < MAX_WORKING_RESIDUAL * family.slope(mu))
                eta = np.where(is_far, family.link(family.start(working)), eta)
            working = linearised(working, family, eta, family.inverse(eta))
            dispersion = np.where(
                is_binary, 1, pearson_dispersion(working, working.y - eta, np.zeros(1), is_counted)
            )
            pearson = len(eta) * dispersion[0]
        products = self.design.cross_products(working, np.ones(1, bool), self.centres)
        return Sums(products, pearson, _spaced(working, self.outlines.n))

    def revised(self, partitions: Sequence[Sums | None]) -> Self:
        filled, old = [each for each in partitions if each is not None], self.fit
        has_family = self.smoother.family != "gaussian"
        dispersion = (
            np.array([sum(each.pearson for each in filled) / self.outlines.n]) if has_family else None
        )
        products = reduce(CrossProducts.plus, (each.products for each in filled))
        few = replace(old.batch, dispersion=dispersion, settings={})
        regression = solve_additive(old.formula, self.design, products, self.centres, few)
        sample = stacked([each.sample for each in filled])
        if len(sample.y) == self.outlines.n and np.any(
            cost := cost_of_peaks(old.formula, regression, sample)
        ):
            regression = solve_additive(old.formula, self.design, products, self.centres, few, cost)
        waves = missed_waves(old.formula, regression, sample, self.outlines.predictors, old.segments)
        fit = replace(old, groups=((np.ones(1, bool), regression),), misses_wave=np.array([waves.any()]))
        larger = larger_segments(old.formula, regression, old.segments, old.counts, waves)
        if (larger > old.segments).any():
            return replace(self, fit=replace(fit, segments=larger), coefficients=None, is_first=False)
        coefficients, has_converged = regression.solution.coefficients[0], not has_family
        if self.coefficients is not None and dispersion is not None:
            step = coefficients - self.coefficients
            has_converged = step @ products.gram[0, 0] @ step < TOLERANCE**2 * dispersion[0]
        return replace(
            self, fit=fit, coefficients=coefficients, is_first=False, has_converged=bool(has_converged)
        )

    def measure(self, partition: Batch) -> Floats:
        """Return the sums that `diagnostics` needs."""
        rows, family = without_holes(partition), FAMILIES.get(self.smoother.family)
        if not len(rows.y):
            return np.zeros(6)
        eta = self.fit.evaluate(rows)
        mu = eta if family is None else family.inverse(eta)
        squares, centred = (rows.y - mu) ** 2, rows.y - self._level
        deviances, pearson = (
            (squares, squares)
            if family is None
            else (family.deviance(rows.y, mu), squares / family.variance(mu))
        )
        return np.array(
            [rows.w.sum(), *(rows.w @ each for each in (centred, centred**2, squares, deviances, pearson))]
        )

    def diagnostics(self, sample: Batch, measured: Sequence[Floats]) -> Diagnostics:
        weight, total, squares, rss, deviance, pearson = np.sum(measured, axis=0)
        fit, n = replace(self.fit, batch=without_holes(sample)), self.outlines.n
        status = remark(self.status, np.array([not self.has_converged]), "not converged")
        part = Part(self.smoother, np.ones(1, bool), fit.batch, fit, fit.smoothness(), status, False)
        residual_df = n - fit.df()[0]
        exact = {
            "n": n,
            "mean_weight": weight / n,
            "rss": rss,
            "r2": 1 - rss / (squares - total**2 / weight),
            "gcv": n * rss / residual_df**2,
            "deviance": deviance,
            "sigma": np.sqrt(pearson / residual_df),
            "residual_df": residual_df,
        }
        columns = {name: np.array([value]) for name, value in exact.items()}
        return SummedDiagnostics(Curves(self.smoother, sample, (part,), None), columns)

    @property
    def _level(self) -> Floats:
        family = FAMILIES.get(self.smoother.family)
        return self.centres if family is None else family.inverse(self.centres)


def _spaced(rows: Batch, n_in_all: int) -> Batch:
    """Take a partition's share of the `MAX_ROWS` in which waves are looked for."""
    size = len(rows.y)
    count = min(-(-size * MAX_ROWS // n_in_all), size)
    return rows.take(np.arange(count) * size // count, np.array([0, count]))


@dataclass(eq=False)
class SummedDiagnostics(Diagnostics):
    """Its curves hold a sample, which says how the noise varies along a single predictor."""

    exact: Table

    @cached_property
    def measures(self) -> Table:  # type: ignore[override]
        table, exact = self._measurement.table, dict(self.exact)
        if np.isinf(table["residual_df"]).all():  # A y of 0 and 1 has no dispersion to estimate.
            del exact["residual_df"]
            return table | exact
        ratio = np.nan_to_num((exact["sigma"] / table["sigma"]) ** 2, nan=1)
        scaled = {name: ratio * table[name] for name in ("dispersion", "white_noise", "noise", "row_noise")}
        return table | exact | scaled | {"noise_df": table["noise_df"] * exact["n"] / table["n"]}
