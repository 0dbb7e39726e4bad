"""The fit of an additive model to a batch, with each term as large as its series needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base import Fit, Table, remark
from ..batch import Batch, Flags, Floats, Ints, Points
from ..evenness import peak_cost
from ..records import cached_property
from ..threads import parallel_map
from ..ties import merge_ties
from .cross_products import CrossProducts
from .design import Design
from .formula import MAX_COEFFICIENTS, MAX_WAVE_SEGMENTS, Formula
from .inference import coefficient_table, term_tests
from .ordinary import NEGLIGIBLE_PHI, towards_ordinary
from .outline import Outline
from .regression import Curve, Groups, Regression, at_points, chosen_variances, groups_of, held_setting
from .reml import Search
from .seasons import season_labels
from .waves import missed_waves

SEARCH = Search(tolerance=2e-3, gamma=1.0)
MIN_SIGNAL = 3.0
"""The mean square of estimates over their standard errors, which is 1 for noise."""
MAX_ROWS_FOR_PRIOR = 2000
"""With more, the likelihood of phi outweighs any prior."""
CROWDED, FULL = 0.65, 0.85
"""A default basis doubles when a term's df are the first share of it. At the second, it limits the fit."""


def outlines_of(batch: Batch) -> list[Outline]:
    columns = batch.x.reshape(len(batch.x), -1).T
    return parallel_map(lambda column: Outline.of(Points(column, batch.offsets)), columns)


def fit_additive(formula: Formula, batch: Batch) -> "AdditiveFit":
    outlines, held = outlines_of(batch), held_setting(batch, "segments", len(formula.terms))
    segments = np.where(np.isnan(held), formula.first_segments(batch.sizes), held).astype(np.int64)
    formula.check_size(segments)
    seasons, groups = formula.season_sizes(outlines), []
    is_open, misses_wave = np.ones(batch.n_series, bool), np.zeros(batch.n_series, bool)
    while is_open.any():
        sizes = np.column_stack([is_open, segments, seasons.reshape(batch.n_series, -1)])
        widths, is_open = formula.widths(segments, seasons) * is_open, np.zeros(batch.n_series, bool)
        for chosen, leaders in groups_of(batch, sizes, widths):
            first, own = chosen.argmax(), batch.of_series(chosen)
            design = formula.design(
                [each.of_series(leaders) for each in outlines], segments[first], seasons[first]
            )
            centres = own.total(own.given_w * own.y) / own.total(own.given_w)
            sums = design.cross_products(own, leaders[chosen], centres)
            regression = solve_additive(formula, design, sums, centres, own)
            if np.any(phi_cost := cost_of_peaks(formula, regression, own)):
                regression = solve_additive(formula, design, sums, centres, own, phi_cost)
            counts = np.column_stack([each.counts[chosen] for each in outlines])
            waves = missed_waves(
                formula, regression, own, [each.of_series(chosen) for each in outlines], segments[chosen]
            )
            misses_wave[chosen] = waves.any(axis=1)
            larger = larger_segments(formula, regression, segments[chosen], counts, waves)
            larger = np.where(np.isnan(held[chosen]), larger, segments[chosen])
            grows = np.count_nonzero(larger > segments[chosen], axis=1) > 0
            is_open[chosen], segments[chosen] = grows, larger
            if not grows.all():
                groups.append((chosen & ~is_open, regression.of_series(~grows)))
    counts = np.column_stack([each.counts for each in outlines])
    return AdditiveFit(batch, formula, tuple(groups), segments, counts, misses_wave=misses_wave)


def solve_additive(
    formula: Formula,
    design: Design,
    sums: CrossProducts,
    centres: Floats,
    batch: Batch,
    phi_cost: Floats | float = 0.0,
) -> Regression:
    """Of the batch, only the settings and the dispersion are read."""
    regression = Regression.solving(
        design,
        sums,
        centres,
        variances=held_setting(batch, "variances", formula.n_variances),
        phi=held_setting(batch, "phi"),
        dispersion=batch.dispersion,
        search=SEARCH,
        keeps_root=True,
        phi_cost=phi_cost,
    )
    if len(formula.predictors) == 1 or not regression.solution.phi.any():
        return regression
    return replace(regression, solution=towards_ordinary(sums, regression.solution))


def cost_of_peaks(formula: Formula, regression: Regression, batch: Batch) -> Floats | float:
    """Return the prior cost of phi, where what a short series' fit took for correlated noise is a peak."""
    is_doubted = (regression.solution.phi > NEGLIGIBLE_PHI) & (batch.sizes <= MAX_ROWS_FOR_PRIOR)
    if formula.time is None or not (is_doubted & np.isnan(held_setting(batch, "phi"))).any():
        return 0.0
    if len(formula.predictors) > 1:  # The steps of the other terms are no peaks.
        time, residuals = batch.x[:, formula.time], batch.y - Curve(regression).values(batch, 0)
        order = np.lexsort((time, batch.per_row(np.arange(batch.n_series))))
        batch = replace(batch, x=time, y=residuals).take(order, batch.offsets)
    return is_doubted * peak_cost(merge_ties(batch.where(batch.w > 0))[0])


def larger_segments(
    formula: Formula, regression: Regression, segments: Ints, counts: Floats, waves: Flags | bool = False
) -> Ints:
    """Double the segments of each term that is crowded or misses a wave, as far as the limits allow.

    `counts` are of distinct values.
    """
    is_crowded = _are_crowded(formula, regression, segments, counts, CROWDED)
    most = np.where(waves, formula.most_segments(MAX_WAVE_SEGMENTS), formula.most_segments())
    larger = np.where(is_crowded | waves, np.maximum(np.minimum(2 * segments, most), segments), segments)
    return np.where(
        formula.term_widths(larger).sum(axis=1, keepdims=True) <= MAX_COEFFICIENTS, larger, segments
    )


def _are_crowded(
    formula: Formula, regression: Regression, segments: Ints, counts: Floats, share: float
) -> Flags:
    """Flag, by (series, term), those that use this share of their df, with signal in their roughest third.

    With very many rows REML frees all coefficients, though the rough ones may hold nothing but noise.
    """
    solution, flags = regression.solution, np.zeros(segments.shape, bool)
    with np.errstate(all="ignore"):
        shrunk = solution.prior_variance * solution.edf * (1 - solution.edf) * solution.noise[:, None]
        z2 = np.nan_to_num(solution.coefficients**2 / shrunk, posinf=1e300)
    for number, (term, own) in enumerate(zip(formula.terms, regression.design.slices[1:], strict=False)):
        if smooth := [index for index in term if formula.is_smooth(index)]:
            edf = solution.edf[:, own]
            roughest = np.take_along_axis(z2[:, own], edf.argsort()[:, : edf.shape[1] // 3 + 1], axis=1)
            has_room = counts[:, smooth].max(axis=1) > segments[:, number] + 1
            flags[:, number] = has_room & (edf.mean(axis=1) > share) & (roughest.mean(axis=1) > MIN_SIGNAL)
    return flags


@dataclass(frozen=True, eq=False)
class AdditiveFit(Fit):
    """It predicts and reports without its batch."""

    batch: Batch
    formula: Formula
    groups: Groups
    segments: Ints
    counts: Floats
    """Of the distinct values, by (series, predictor)."""
    term: str | None = None
    """The one term that it stands for, if it is a component."""
    misses_wave: Flags | bool = False
    """Whether each series' residuals still hold one."""

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return at_points(self._curves, points, lambda curve, own: curve.values(own, derivative))

    def without_and_with_seasons(self) -> tuple[Floats, Floats]:
        fitted, names = self.fitted(), self.formula.names[len(self.formula.terms) :]
        if not names:
            return fitted, fitted
        seasons = [(chosen, Curve(regression, names)) for chosen, regression in self.groups]
        return fitted - at_points(seasons, self.batch, lambda curve, own: curve.values(own, 0)), fitted

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return at_points(self._curves, points, lambda curve, own: curve.variances(own, derivative, True))

    def correlated_variance(self, points: Points, derivative: int = 0) -> Floats | None:
        if self.formula.time is None:
            return None
        return at_points(self._curves, points, lambda curve, own: curve.variances(own, derivative, False))

    def df(self) -> Floats:
        return self._by_series([curve.df() for _, curve in self._curves])

    def component(self, name: str) -> Fit:
        if name != "intercept" and name not in self.formula.names:
            raise KeyError(name)
        return replace(self, term=name)

    def smoothness(self) -> Table:
        unknown = np.full((len(self.segments), self.formula.n_variances), np.nan)
        phi = self._by_series([regression.solution.phi for _, regression in self.groups])
        return {
            "segments": self.segments.astype(float),
            "variances": chosen_variances(self.groups, unknown),
            "phi": phi,
        }

    def report(self) -> Table:
        formula, count = self.formula, len(self.segments)
        is_full, taken = np.zeros(count, bool), np.zeros((count, len(formula.cycles)), bool)
        for chosen, regression in self.groups:
            crowded = _are_crowded(formula, regression, self.segments[chosen], self.counts[chosen], FULL)
            is_full[chosen] = crowded.any(axis=1)
            taken[chosen] = [
                any(each.cycle == cycle for each in regression.design.seasons) for cycle in formula.cycles
            ]
        status = remark(np.full(count, "ok", object), is_full | self.misses_wave, "segments limit the fit")
        status = remark(
            status, (taken.sum(axis=1) < len(formula.cycles)) & formula.lists_cycles, "too short for a season"
        )
        converged = self._by_series([regression.solution.converged for _, regression in self.groups])
        report: dict[str, Any] = {"status": remark(status, ~converged, "REML did not converge")}
        report["seasons"] = season_labels(formula.cycles, taken)
        if formula.time is not None:
            report["phi"] = self._by_series([regression.solution.phi for _, regression in self.groups])
        return report

    def table(self, name: str) -> Table:
        tabulate = {"terms": self._terms, "coefficients": self._coefficients}[name]
        tables = []
        for chosen, regression in self.groups:
            table = tabulate(regression)
            tables.append(table | {"series": np.flatnonzero(chosen)[table["series"]]})
        return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}

    def _terms(self, regression: Regression) -> Table:
        names, count, design = self.formula.names, len(regression.n), regression.design
        df, p = np.zeros((count, len(names))), np.full((count, len(names)), np.nan)
        for block, own in zip(design.blocks[1:], design.slices[1:], strict=True):
            df[:, names.index(block.name)] = regression.solution.edf[:, own].sum(axis=1)
            p[:, names.index(block.name)] = term_tests(regression, own, len(block.priors))
        series, terms = np.arange(count).repeat(len(names)), np.tile(np.array(names, object), count)
        return {"series": series, "term": terms, "df": df.ravel(), "p": p.ravel()}

    def _coefficients(self, regression: Regression) -> Table:
        return coefficient_table(regression, self.formula.predictors)

    @cached_property
    def _curves(self) -> list[tuple[Flags, Curve]]:
        names = None if self.term is None else (self.term,)
        return [(chosen, Curve(regression, names, names is not None)) for chosen, regression in self.groups]

    def _by_series(self, values: Sequence[Any]) -> Any:
        result = np.empty(len(self.segments), values[0].dtype)
        for (chosen, _), own in zip(self.groups, values, strict=True):
            result[chosen] = own
        return result
