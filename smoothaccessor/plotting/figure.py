"""Lay out a panel for each series, or for each effect of its predictors."""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("Model.plot needs matplotlib. Install it, or smoothaccessor's extra 'plot'.") from error
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..containers.source import FittedSeries, Source
from ..engine.query import Query
from ..smoothers.additive.additive import Additive
from ..smoothers.batch import lie_on_a_line
from ..smoothers.settings import check_flag, check_integer
from ..smoothers.trend.trend import Seasonal
from .components import decomposition_panels, term_panels
from .curve import draw_curve
from .effects import draw_dependence, draw_surface, effects_of
from .series import add_legend, label

Painter = Callable[[Axes], Any]
_LETTERS_PER_INCH = 9
_MAX_PANELS = 1000


def draw(source: Source, query: Query, max_panels: int, ax: Axes | None, components: bool) -> Figure:
    check_integer("max_panels", max_panels, 1)
    check_flag("components", components)
    if not (ax is None or isinstance(ax, Axes)):
        raise TypeError(
            f"ax must be one matplotlib Axes; got a {type(ax).__name__}. To fill several, call "
            "model.sel(...).plot(ax=...) for each."
        )
    with_data = (fitted for fitted in source.fitted_series() if fitted.fit.measures["n"][fitted.series])
    # A derivative and a prediction band are of the whole fit.
    splits = components and ax is None and not query.derivative and query.interval_kind == "confidence"
    panels = ((fitted, paint) for fitted in with_data for paint in _painters(fitted, query, splits))
    shown = list(islice(panels, min(max_panels, _MAX_PANELS) + 1))
    if min(len(shown), max_panels) > _MAX_PANELS:
        raise ValueError(
            f"max_panels={max_panels} would draw more than {_MAX_PANELS:,} panels or curves. Ask for fewer, "
            "or pick some series with sel."
        )
    if not shown:
        raise ValueError("The model has no series with data, so there is nothing to plot. See its summary().")
    if ax is not None:
        return _overlay(shown[:max_panels], query, ax)

    first, count = shown[0][0], min(len(shown), max_panels)
    per_series = sum(fitted is first for fitted, _ in shown[:count])
    is_stacked = splits and isinstance(first.binding.smoother, Seasonal)
    if is_stacked:  # Each series has a column of its own.
        n_columns = min(count // per_series, 3)
        count = per_series * n_columns
    elif count <= 3 and lie_on_a_line(first.binding.predictors):
        n_columns = 1
    else:
        n_columns = min(count, 2 if count == 4 else 3)
    n_rows = math.ceil(count / n_columns)
    width = 8 if n_columns == 1 else 4
    height = (
        0.8 + 1.8 * n_rows if is_stacked else 1.6 + 2.2 * n_rows if n_columns == 1 else 0.4 + 2.8 * n_rows
    )
    figure = plt.figure(figsize=(width * n_columns, height), layout="constrained")
    for number, (fitted, paint) in enumerate(shown[:count]):
        row, column = divmod(number, n_rows)[::-1] if is_stacked else divmod(number, n_columns)
        above = figure.axes[-1] if is_stacked and row else None
        panel = figure.add_subplot(n_rows, n_columns, 1 + row * n_columns + column, sharex=above)
        paint(panel)
        if above is None:
            title = textwrap.fill(fitted.title, _LETTERS_PER_INCH * width, max_lines=3, placeholder="...")
            label(panel.set_title, title, fontsize="medium")
        else:
            above.tick_params(labelbottom=False)
            above.xaxis.get_offset_text().set_visible(False)
            above.set_xlabel("")
    if len(shown) > count:
        total = "" if source.n_series is None else f" ({source.n_series:,} series in all)"
        figure.suptitle(f"Only the first panels{total}; max_panels shows more", fontsize="medium")
    return figure


def _painters(fitted: FittedSeries, query: Query, splits: bool) -> Iterator[Painter]:
    binding = fitted.binding
    if splits and isinstance(binding.smoother, Seasonal):
        yield from decomposition_panels(fitted, query)
    elif splits and isinstance(binding.smoother, Additive):
        yield from term_panels(fitted, binding.query(query))
    elif lie_on_a_line(binding.predictors):
        yield partial(draw_curve, fitted, binding.query(query))
    elif len(binding.predictors) == 2 and not binding.smoother.takes_factors:
        yield partial(draw_surface, fitted, binding.query(query))
    elif query.interval_kind == "prediction":
        raise ValueError("A prediction band can be drawn only for one predictor. Use predict(interval=...).")
    else:
        for effect in effects_of(fitted, binding.query(query)):
            yield partial(draw_dependence, fitted, query, effect)


def _overlay(shown: list[tuple[FittedSeries, Painter]], query: Query, ax: Axes) -> Figure:
    if lie_on_a_line(shown[0][0].binding.predictors):
        # Beyond matplotlib's own cycle, colours would repeat.
        has_own = len(shown) > len(plt.rcParams["axes.prop_cycle"])
        colors = (
            plt.colormaps["turbo"](np.linspace(0.05, 0.95, len(shown))) if has_own else [None] * len(shown)
        )
        curves = [
            draw_curve(
                fitted, fitted.binding.query(query), ax, color, shares_axes=len(shown) > 1 or ax.has_data()
            )
            for (fitted, _), color in zip(shown, colors, strict=True)
        ]
        if len(shown) > 1:
            add_legend(ax, curves, [fitted.label for fitted, _ in shown])
    elif len(shown) > 1:
        raise ValueError("This model needs a panel for each surface or predictor. Leave out ax.")
    else:
        shown[0][1](ax)
    assert isinstance(ax.figure.figure, Figure)
    return ax.figure.figure
