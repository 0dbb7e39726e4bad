"""The fits of a tile as `Columns`, and back. Each series' entries stand alone, whatever tile it was in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ..engine.curves import Curves, Part, fallback_for, fold, rows_for
from ..engine.diagnostics import Diagnostics
from ..engine.gaps import PROBES, Gaps, extremes
from ..engine.layout import Cut
from ..engine.measures import blank_column, summary_columns
from ..engine.quantile import SumFit
from ..engine.query import may_stray
from ..engine.scale import LocalScale
from ..smoothers.additive.additive import Additive
from ..smoothers.base import Fit, Smoother, Table
from ..smoothers.batch import Batch, Flags, Floats, Ints, Points, Predictor, frozen
from ..smoothers.least_squares.basis import Basis
from ..smoothers.least_squares.design import positions_within
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.least_squares.pspline import PSpline
from ..smoothers.least_squares.regression_spline import RegressionSpline
from ..smoothers.mars.mars import Mars
from . import additive, least_squares, mars, row_methods
from .columns import Columns, Ragged, in_section, section_of
from .row_methods import RowOrder

_FIXED_BASES: dict[type, Any] = {
    **dict.fromkeys([Polynomial, Basis, RegressionSpline, PSpline], least_squares),
    Mars: mars,
    Additive: additive,
}
"""The module that stores each method whose fit needs no rows."""
_SECTIONS = {1: "fit", 2: "fallback"}
"""By the column `method`, which is 0 for a series without data."""


def needs_rows(smoother: Smoother) -> bool:
    return type(smoother) not in _FIXED_BASES


def store_fits(fit: Diagnostics, cut: Cut, with_measures: bool) -> Columns:
    """Store a tile's fits. Leave the measures out only if the rows are kept, to work them out again."""
    curves, batch = fit.curves, fit.curves.batch
    tables, numbers = [], []
    for part in curves.parts:
        code, order = 1 + part.is_fallback, _row_order(curves.smoother, part.method, batch, part.chosen, cut)
        named = in_section(_SECTIONS[code], _store_part(part, order, with_measures))
        count = part.batch.n_series
        tables.append(Columns(count, {"method": np.full(count, code, np.int8), **named}))
        numbers.append(np.flatnonzero(part.chosen))
    numbers.append(empty := np.setdiff1d(np.arange(batch.n_series), np.concatenate([[], *numbers])))
    tables.append(Columns(len(empty), {"method": np.zeros(len(empty), np.int8)}))
    named = Columns.joined(tables).take(np.concatenate(numbers).argsort()).named
    if with_measures:
        # A fresh copy, so that the model is not left holding its residuals.
        named |= _store_measures(fit if "measures" in vars(fit) else Diagnostics(curves))
    if not needs_rows(curves.smoother):
        named["outline"] = _outline(batch)
    return Columns(batch.n_series, named)


def restore_fits(smoother: Smoother, columns: Columns, batch: Batch, cut: Cut) -> Diagnostics:
    folding, folded = fold(smoother, batch)
    parts = []
    for code, method in (1, smoother), (2, fallback_for(smoother)):
        if (chosen := columns.named["method"] == code).any():
            own, order = rows_for(method, folded, chosen), _row_order(smoother, method, batch, chosen, cut)
            named = Columns(columns.n_series, section_of(_SECTIONS[code], columns.named)).take(chosen).named
            parts.append(_restore_part(smoother, method, chosen, own, named, order))
    fit = Diagnostics(Curves(smoother, batch, tuple(parts), folding))
    if has_measures(columns):
        _restore_measures(fit, columns.named)
    return fit


def has_measures(columns: Columns) -> bool:
    return "summary.n" in columns.named


def outline_batch(columns: Columns, predictors: tuple[Predictor, ...]) -> Batch:
    """Make a few rows without a y that span the range of the fitted ones, which were not kept."""
    outline = columns.named["outline"]
    x = outline.values[:, 0] if len(predictors) == 1 else outline.values
    ones = frozen(np.ones(len(x)))
    return Batch(x, outline.offsets, np.full(len(x), np.nan), ones, ones, predictors)


def _outline(batch: Batch) -> Ragged:
    """Return points that hold each series' least and greatest observed numbers, and each of its levels."""
    is_observed, series = batch.w > 0, np.arange(batch.n_series)
    has_data, columns = batch.total(is_observed) > 0, []
    for predictor, x in zip(batch.predictors, batch.x.reshape(-1, len(batch.predictors)).T, strict=True):
        if predictor.levels is None:
            columns.append(Ragged(2 * has_data, extremes(x, batch.w, batch.offsets)[has_data].ravel()))
        else:
            count = len(predictor.levels)
            owners, levels = np.divmod(np.unique((batch.per_row(series) * count + x)[is_observed]), count)
            columns.append(Ragged(np.bincount(owners.astype(np.int64), minlength=len(series)), levels))
    sizes = np.max([each.sizes for each in columns], axis=0)
    owners, places = series.repeat(sizes), positions_within(sizes)
    points = [
        each.values[each.offsets[owners] + np.minimum(places, each.sizes[owners] - 1)] for each in columns
    ]
    return Ragged(sizes, np.column_stack(points))


@dataclass(eq=False)
class StoredGaps(Gaps):
    fit: Fit
    ends: Floats
    edges: Points
    limits: Floats

    def probe(self, gaps: Ints) -> Floats:
        return self.fit.evaluate(self.probe_points(gaps)).reshape(-1, PROBES)


def _store_part(part: Part, order: RowOrder, with_measures: bool) -> dict[str, Any]:
    smoother, fit = part.smoother, part.fit

    def store(fit: Fit) -> dict[str, Any]:
        if needs_rows(smoother):
            return row_methods.store(part.method, fit, part.batch, order)
        return _FIXED_BASES[type(part.method)].store(fit)

    named = store(fit.centre if isinstance(fit, SumFit) else fit) | in_section("smoothness", part.smoothness)
    if isinstance(fit, SumFit):
        named |= in_section("offset", store(fit.offset) | in_section("smoothness", fit.offset_smoothness))
    if smoother.quantile is not None and not needs_rows(smoother):
        named |= in_section("mean", store(part.linear))
    if not with_measures:
        return named if part.status is None else named | {"status": part.status.astype(object)}
    if may_stray(smoother) and not smoother.causal:
        gaps = part.gaps
        named["gap_limits"] = gaps.limits
        if not needs_rows(smoother):
            named |= {"gap_range": gaps.ends, "gap_edges": Ragged(gaps.edges.sizes, gaps.edges.x)}
    return named


def _restore_part(
    smoother: Smoother, method: Smoother, chosen: Flags, batch: Batch, named: dict[str, Any], order: RowOrder
) -> Part:
    def restore(named: dict[str, Any], batch: Batch) -> tuple[Fit, Table]:
        smoothness = section_of("smoothness", named)
        if needs_rows(smoother):
            return row_methods.restore(method, named, batch, smoothness, order), smoothness
        return _FIXED_BASES[type(method)].restore(method, named, batch), smoothness

    fit, smoothness = restore(named, batch)
    if offset := section_of("offset", named):
        fit = SumFit(batch, fit, *restore(offset, batch))
    status = np.where(named["status"] == "", "ok", named["status"]) if "status" in named else None
    part = Part(smoother, chosen, batch, fit, smoothness, status, method is not smoother)
    if mean := section_of("mean", named):
        vars(part)["linear"] = restore(mean, batch)[0]
    if "gap_edges" in named:
        edges = Points(named["gap_edges"].values, named["gap_edges"].offsets)
        vars(part)["gaps"] = StoredGaps(fit, named["gap_range"], edges, named["gap_limits"])
    elif "gap_limits" in named:
        vars(part.gaps).update(limits=named["gap_limits"], inner_limits=named["gap_limits"])
    return part


def _store_measures(fit: Diagnostics) -> dict[str, Any]:
    scale = fit.local_scale
    at_knots = {"x": scale.knots.x, "of_noise": scale.of_noise, "of_curve": scale.of_curve}
    summary = {name: each for name, each in fit.measures.items() if name != "n_dropped"}
    ragged = {name: Ragged(scale.knots.sizes, each) for name, each in at_knots.items()}
    return in_section("summary", summary) | in_section("local_scale", ragged)


def _restore_measures(fit: Diagnostics, named: dict[str, Any]) -> None:
    batch, scale = fit.curves.batch, section_of("local_scale", named)
    # A column that a later release adds to the summary is blank in an earlier file.
    measures = {
        name: blank_column(kind, batch.n_series, len(batch.predictors))
        for name, kind in summary_columns(fit.curves.smoother).items()
    }
    knots = Points(scale["x"].values, scale["x"].offsets)
    vars(fit).update(
        measures=measures | section_of("summary", named),
        local_scale=LocalScale(knots, scale["of_noise"].values, scale["of_curve"].values),
    )


def _row_order(
    smoother: Smoother, method: Smoother, batch: Batch, chosen: Flags, cut: Cut
) -> Callable[[], Ints]:
    @cache
    def order() -> Ints:
        own = rows_for(method, fold(smoother, replace(batch, y=cut.positions.astype(float)))[1], chosen)
        series = own.per_row(np.arange(own.n_series))
        return (series * (int(own.y.max()) + 1) + own.y.astype(np.int64)).argsort(kind="stable")

    return order
