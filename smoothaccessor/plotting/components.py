"""A panel for each component: a time series' trend, seasons and residual, or an additive model's terms."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ..containers.source import FittedSeries
from ..engine.families import FAMILIES, LogLink
from ..engine.query import Query
from ..smoothers.additive.additive import Additive
from ..smoothers.batch import Floats
from .series import (
    add_legend,
    dense_grid,
    draw_line,
    draw_points,
    evaluate,
    label,
    label_axis,
    label_levels,
    observations,
    positions,
    y_name,
)

_GRID, _SURFACE_GRID, _MAX_CURVES = 400, 60, 10
_MAX_TURNS = 30
"""A season that repeats more often would be a blur, so only its last few turns are drawn."""


def decomposition_panels(fitted: FittedSeries, query: Query) -> Iterator[Callable[[Axes], None]]:
    binding = fitted.binding
    names = binding.smoother.components(binding.predictors)
    query = binding.query(replace(query, kind="components", components=names))
    x, y = observations(fitted)
    grid = np.union1d(dense_grid(fitted, x, x[-1]), x[:: 1 + len(x) // 20_000])
    curves = dict(zip(names, np.split(evaluate(fitted, grid, query), len(names)), strict=True))

    def draw(name: str, ax: Axes) -> None:
        along = positions(binding.axes[0], x)
        if name == "residual":
            (fit,) = evaluate(fitted, x, Query())
            is_factor = isinstance(FAMILIES.get(binding.smoother.family), LogLink)
            draw_points(ax, along, y / fit if is_factor else y - fit)
            ax.axhline(int(is_factor), color="C0", linewidth=1)
        else:
            draw_line(
                ax, positions(binding.axes[0], grid), curves[name], width=1.8 if name == "trend" else 0.8
            )
        if name == "trend" and query.scale == "response":
            draw_points(ax, along, y)
        label_axis(ax.xaxis, binding.axes[0])
        label(
            ax.set_ylabel,
            f"{y_name(fitted, query.scale)} and trend" if name == "trend" else name.replace("_", " "),
        )

    for name in ("trend", *(names[2:] or names[1:]), "residual"):
        yield partial(draw, name)


def term_panels(fitted: FittedSeries, query: Query) -> Iterator[Callable[[Axes], None]]:
    smoother = fitted.binding.smoother
    assert isinstance(smoother, Additive)
    formula = smoother.formula(fitted.binding.predictors)
    for name, term in zip(formula.names, formula.terms, strict=False):
        yield partial(_draw_term, fitted, _of_term(query, name), term, None)
    for name, cycle in zip(formula.names[len(formula.terms) :], formula.cycles, strict=True):
        assert formula.time is not None
        yield partial(_draw_term, fitted, _of_term(query, name), (formula.time,), float(cycle))


def _of_term(query: Query, name: str) -> Query:
    return replace(query, kind="components", components=(name,))


def _draw_term(
    fitted: FittedSeries, query: Query, term: tuple[int, ...], period: float | None, ax: Axes
) -> None:
    binding, (name,) = fitted.binding, query.components
    x = observations(fitted)[0]
    x = x.reshape(len(x), -1)
    # A number goes along the horizontal axis, if the term has one.
    first, *others = sorted(term, key=lambda index: binding.predictors[index].levels is not None)
    is_surface = bool(others) and binding.predictors[others[0]].levels is None

    def values_of(index: int) -> Floats:
        if binding.predictors[index].levels is not None:
            return np.unique(x[:, index])
        low, high = x[:, index].min(), x[:, index].max()
        if period is not None and high - low > _MAX_TURNS * period:
            low = high - 3 * period
        return np.linspace(low, high, _SURFACE_GRID if is_surface else _GRID * (1 if period is None else 5))

    def outputs(held: dict[int, float]) -> Floats:
        points = np.tile(x[0], (len(across), 1))
        points[:, first], points[:, list(held)] = across, list(held.values())
        return evaluate(fitted, points, query)

    across, axis = values_of(first), binding.axes[first]
    effect = f"{name.replace('_', ' ')}: effect" if period else "effect"
    effect += f" on {y_name(fitted, 'link')}"
    label_axis(ax.xaxis, axis)
    if is_surface:
        up, other = values_of(others[0]), binding.axes[others[0]]
        query = replace(query, interval=None)
        surface = np.array([outputs({others[0]: value})[0] for value in up])
        limit = max(np.nanmax(np.abs(surface)), 1e-300)
        mesh = ax.pcolormesh(
            positions(axis, across),
            positions(other, up),
            surface,
            cmap="RdBu_r",
            vmin=-limit,
            vmax=limit,
            rasterized=True,
        )
        label(ax.figure.colorbar(mesh, ax=ax).set_label, effect)
        label_axis(ax.yaxis, other)
        return
    levels = values_of(others[0])[:_MAX_CURVES] if others else [None]
    lines = []
    for level in levels:
        found = outputs({} if level is None else {others[0]: level})
        if binding.predictors[first].levels is None:
            lines.append(draw_line(ax, positions(axis, across), found))
        else:
            errors = found[3] - found[0] if len(found) > 1 else None
            lines.append(ax.errorbar(range(len(across)), found[0], errors, fmt="o")[0])
            label_levels(ax, axis, across)
    if binding.predictors[first].levels is None and not binding.predictors[first].calendar and not period:
        seen = np.unique(np.quantile(x[:, first], np.linspace(0, 1, _GRID), method="nearest"))
        ax.plot(
            positions(axis, seen), 0 * seen, "|", color="0.45", alpha=0.5, transform=ax.get_xaxis_transform()
        )
    if others:
        names = [str(level) for level in binding.axes[others[0]].decode(np.array(levels))]
        add_legend(ax, lines, names, fontsize="small")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    label(ax.set_ylabel, effect)
