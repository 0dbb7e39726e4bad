"""Read one series out of its fit, and label the axes that show it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.lines import Line2D

from ..containers.axes import Axis
from ..containers.source import FittedSeries
from ..engine.layout import arrange
from ..engine.outputs import answer
from ..engine.query import Query
from ..smoothers.batch import Floats

_MIN_POINTS, _MAX_POINTS = 1000, 20_000


def observations(fitted: FittedSeries) -> tuple[Floats, Floats]:
    batch = fitted.fit.curves.batch
    rows = slice(*batch.offsets[fitted.series : fitted.series + 2])
    observed = batch.w[rows] > 0
    return batch.x[rows][observed], batch.y[rows][observed]


def evaluate(fitted: FittedSeries, x: Floats, query: Query) -> Floats:
    """Return a row for each of the query's outputs. x may have a column for each predictor, even for one."""
    x = x[:, 0] if x.shape[1:] == (1,) else x
    rows = arrange(x, np.full(len(x), fitted.series, np.int64), fitted.fit.curves.batch.n_series)
    outputs = np.empty((len(query.outputs), len(x)))
    outputs[:, rows.positions] = answer(fitted.fit, rows.points, query)
    return outputs


def dense_grid(fitted: FittedSeries, x: Floats, stop: float) -> Floats:
    """Return enough points for every wiggle, and observed x too, since max_gap may leave little else."""
    count = np.clip(np.nan_to_num(8 * fitted.fit.measures["df"][fitted.series]), _MIN_POINTS, _MAX_POINTS)
    return np.union1d(np.linspace(x[0], stop, int(count)), x[:: 1 + len(x) // _MIN_POINTS])


def draw_points(ax: Axes, along: Any, y: Floats) -> Line2D:
    size = np.interp(np.log10(len(y)), [2, 4, 6], [4.5, 2, 1])
    opacity = np.interp(np.log10(len(y)), [2, 6], [0.7, 0.1])
    style: dict[str, Any] = {
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": opacity,
        "rasterized": len(y) > 5000,
    }
    return ax.plot(along, y, ".", color="0.45", zorder=1, **style)[0]


def draw_line(ax: Axes, along: Any, outputs: Floats, color: Any = None, width: float = 1.8) -> Line2D:
    """Draw a curve, and its band if the outputs have one."""
    fit, *band = outputs
    (line,) = ax.plot(
        along, fit, linewidth=width, zorder=3, color=color, marker="_" if len(fit) == 1 else None
    )
    if band:
        ax.fill_between(along, band[1], band[2], color=line.get_color(), alpha=0.25, linewidth=0, zorder=2)
    return line


def label_levels(ax: Axes, axis: Axis, codes: Floats) -> None:
    levels = [str(level) for level in axis.decode(codes)]
    is_crowded = sum(map(len, levels)) > 30
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    step = 1 + len(levels) // 20
    ax.set_xticks(range(0, len(levels), step), levels[::step], parse_math=False, usetex=False, **turned)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def positions(axis: Axis, x: Floats) -> Any:
    """Return x as matplotlib can draw it: times as the local clock shows them, and timedeltas as days."""
    labels = axis.decode(x)
    if isinstance(labels, pd.TimedeltaIndex):
        return labels / pd.Timedelta(days=1)
    return labels.tz_localize(None).to_numpy() if isinstance(labels, pd.DatetimeIndex) else labels


def label_axis(side: XAxis | YAxis, axis: Axis) -> None:
    example = axis.decode(np.zeros(1))
    name = "x" if axis.name is None else str(axis.name)
    label(side.set_label_text, f"{name} (days)" if isinstance(example, pd.TimedeltaIndex) else name)
    if isinstance(example, pd.DatetimeIndex):
        side.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        side.set_major_formatter(dates.ConciseDateFormatter(locator))


def y_name(fitted: FittedSeries, scale: str) -> str:
    family = fitted.binding.smoother.family if scale == "link" else "gaussian"
    link = {"gaussian": "", "binomial": "log odds of "}.get(family, "log ")
    return f"{link}{'y' if fitted.y_name is None else fitted.y_name}"


def add_legend(ax: Axes, lines: list[Line2D], names: list[str], **style: Any) -> None:
    for text in ax.legend(lines, names, **style).get_texts():
        text.set_parse_math(False)


def label(setter: Callable[..., Any], text: str, **style: Any) -> None:
    """Write users' text as it is: "$5 to $10" is no formula."""
    setter(text, parse_math=False, usetex=False, **style)
