"""The points, curve and band of a series with one predictor."""

import numpy as np
from matplotlib.axes import Axes

from ..containers.source import FittedSeries
from ..engine.query import Query
from .series import evaluate, label, label_axis, observations, positions, y_name

_MIN_POINTS, _MAX_POINTS = 1000, 20_000


def draw_curve(fitted: FittedSeries, query: Query, ax: Axes) -> None:
    (axis,) = fitted.binding.axes
    x, y = observations(fitted)
    if folding := fitted.fit.curves.folding:  # Lay all turns over the first.
        x = x[0] + (x - x[0]) % folding.period
    # Enough points for every wiggle, and the observed x too, since max_gap may leave little else.
    count = np.clip(np.nan_to_num(8 * fitted.fit.measures["df"][fitted.series]), _MIN_POINTS, _MAX_POINTS)
    grid = np.union1d(
        np.linspace(x[0], x[0] + folding.period if folding else x[-1], int(count)),
        x[:: 1 + len(x) // _MIN_POINTS],
    )
    fit, *band = evaluate(fitted, grid, query)
    along = positions(axis, grid)
    if not query.derivative:
        size, opacity = (
            np.interp(np.log10(len(x)), [2, 4, 6], [4.5, 2, 1]),
            np.interp(np.log10(len(x)), [2, 6], [0.7, 0.1]),
        )
        ax.plot(
            positions(axis, x),
            y,
            ".",
            color="0.45",
            markersize=size,
            markeredgewidth=0,
            alpha=opacity,
            zorder=1,
            rasterized=len(x) > 5000,
        )
    (curve,) = ax.plot(along, fit, linewidth=1.8, zorder=3, marker="_" if len(grid) == 1 else None)
    if band:
        ax.fill_between(along, band[1], band[2], color=curve.get_color(), alpha=0.25, linewidth=0, zorder=2)
    label_axis(ax.xaxis, axis)
    label(ax.set_ylabel, ("", "slope of ", "curvature of ")[query.derivative] + y_name(fitted))
