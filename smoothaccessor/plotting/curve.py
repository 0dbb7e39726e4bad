"""The points, curve and band of a series with one predictor."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..containers.source import FittedSeries
from ..engine.query import Query
from .series import (
    dense_grid,
    draw_line,
    draw_points,
    evaluate,
    label,
    label_axis,
    observations,
    positions,
    y_name,
)


def draw_curve(
    fitted: FittedSeries, query: Query, ax: Axes, color: Any = None, shares_axes: bool = False
) -> Line2D:
    """On axes that it shares with others, a series' points have the colour of its curve."""
    (axis,) = fitted.binding.axes
    x, y = observations(fitted)
    if folding := fitted.fit.curves.folding:  # Lay all turns over the first.
        x = x[0] + (x - x[0]) % folding.period
    grid = dense_grid(fitted, x, x[0] + folding.period if folding else x[-1])
    shows_y = not query.derivative and query.scale == "response"
    points = draw_points(ax, positions(axis, x), y) if shows_y else None
    line = draw_line(ax, positions(axis, grid), evaluate(fitted, grid, query), color)
    if points is not None and shares_axes:
        points.set_color(line.get_color())
    label_axis(ax.xaxis, axis)
    label(ax.set_ylabel, ("", "slope of ", "curvature of ")[query.derivative] + y_name(fitted, query.scale))
    return line
