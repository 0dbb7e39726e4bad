"""A series with several predictors: its surface, or its partial dependence on each (Friedman 2001)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ..containers.source import FittedSeries
from ..engine.panel import NO_ROWS
from ..engine.query import Query
from ..smoothers.batch import Floats
from .series import evaluate, label, label_axis, label_levels, observations, positions, y_name

_GRID = 80
_ROWS_AVERAGED = 200


class Effect(NamedTuple):
    predictor: int
    values: Floats
    means: Floats
    """The mean fit over the rows, with the predictor set to each value."""
    limits: tuple[float, float]


def draw_surface(fitted: FittedSeries, query: Query, ax: Axes) -> None:
    x, y = observations(fitted)
    across, up = np.linspace(x.min(axis=0), x.max(axis=0), _GRID).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    (fit,) = evaluate(fitted, points, replace(query, interval=None))
    first, second = fitted.binding.axes
    # Far from the rows a surface may run off, and would use up the colours.
    shown = np.clip([np.nanmin(fit), np.nanmax(fit)], y.min(), y.max())
    mesh = ax.pcolormesh(
        positions(first, across), positions(second, up), fit.reshape(_GRID, _GRID), rasterized=True
    )
    mesh.set_clim(*shown)
    if len(x) <= 2000:
        ax.plot(
            positions(first, x[:, 0]),
            positions(second, x[:, 1]),
            ".",
            color="white",
            markersize=2.5,
            markeredgewidth=0,
            alpha=0.8,
        )
    label(ax.figure.colorbar(mesh, ax=ax).set_label, y_name(fitted, query.scale))
    label_axis(ax.xaxis, first)
    label_axis(ax.yaxis, second)


def effects_of(fitted: FittedSeries, query: Query) -> Iterator[Effect]:
    """Yield the effects that are not flat, largest first, all with the same limits."""
    x, y = observations(fitted)
    if np.isnan(y).any():
        raise ValueError(NO_ROWS.format(need="Partial dependence"))
    x = x.reshape(len(x), -1)
    rows = x[np.random.default_rng(0).permutation(len(x))[:_ROWS_AVERAGED]]
    curves = []
    for number, (predictor, column) in enumerate(zip(fitted.binding.predictors, x.T, strict=True)):
        values = np.unique(column) if predictor.levels else np.linspace(column.min(), column.max(), _GRID)
        points = np.tile(rows, (len(values), 1))
        points[:, number] = values.repeat(len(rows))
        fit = evaluate(fitted, points, Query(scale=query.scale)).reshape(len(values), -1)
        curves.append((number, values, np.ma.masked_invalid(fit).mean(axis=1).filled(np.nan)))
    curves.sort(key=lambda curve: np.nanmin(curve[2]) - np.nanmax(curve[2]))
    everything = np.concatenate([means for _, _, means in curves])
    low, high = np.nanmin(everything), np.nanmax(everything)
    for rank, (number, values, means) in enumerate(curves):
        if rank == 0 or np.nanmax(means) - np.nanmin(means) > 1e-9 * (high - low) > 0:
            yield Effect(number, values, means, (low, high))


def draw_dependence(fitted: FittedSeries, query: Query, effect: Effect, ax: Axes) -> None:
    axis = fitted.binding.axes[effect.predictor]
    if fitted.binding.predictors[effect.predictor].levels:
        ax.plot(effect.means, "o")
        label_levels(ax, axis, effect.values)
    else:
        ax.plot(positions(axis, effect.values), effect.means, linewidth=1.8)
    ax.update_datalim([(0, limit) for limit in effect.limits], updatex=False)
    label_axis(ax.xaxis, axis)
    label(ax.set_ylabel, f"mean fitted {y_name(fitted, query.scale)}")
