"""Lay out a panel for each series, or for each effect of its predictors."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("Model.plot needs matplotlib. Install it, or smoothaccessor's extra 'plot'.") from error
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..containers.source import FittedSeries, Source
from ..engine.query import Query
from ..smoothers.batch import lie_on_a_line
from ..smoothers.settings import check_integer
from .curve import draw_curve
from .effects import draw_dependence, draw_surface, effects_of
from .series import label

Painter = Callable[[Axes], None]


def draw(source: Source, query: Query, max_panels: int, ax: Axes | None) -> Figure:
    check_integer("max_panels", max_panels, 1)
    painters = (painter for fitted in source.fitted_series() for painter in _painters(fitted, query))
    shown = list(islice(painters, max_panels + 1))
    if not shown:
        raise ValueError("The model has no series with data, so there is nothing to plot. See its summary().")
    if ax is not None:
        return _overlay(shown[:max_panels], ax)

    count = min(len(shown), max_panels)
    n_columns = (
        1
        if count <= 3 and lie_on_a_line(shown[0][0].binding.predictors)
        else min(count, 2 if count == 4 else 3)
    )
    n_rows = math.ceil(count / n_columns)
    size = (8, 1.6 + 2.2 * n_rows) if n_columns == 1 else (4 * n_columns, 0.4 + 2.8 * n_rows)
    figure = plt.figure(figsize=size, layout="constrained")
    for number, (fitted, paint) in enumerate(shown[:count], 1):
        panel = figure.add_subplot(n_rows, n_columns, number)
        paint(panel)
        label(panel.set_title, fitted.title, fontsize="medium")
    if len(shown) > count:
        total = "" if source.n_series is None else f" ({source.n_series:,} series in all)"
        figure.suptitle(f"Only the first panels{total}; max_panels shows more", fontsize="medium")
    return figure


def _painters(fitted: FittedSeries, query: Query) -> Iterator[tuple[FittedSeries, Painter]]:
    if not fitted.fit.measures["n"][fitted.series]:
        return
    binding = fitted.binding
    query = binding.query(query)
    if lie_on_a_line(binding.predictors):
        yield fitted, partial(draw_curve, fitted, query)
    elif len(binding.predictors) == 2 and not binding.smoother.takes_factors:
        yield fitted, partial(draw_surface, fitted, query)
    else:
        for effect in effects_of(fitted):
            yield fitted, partial(draw_dependence, fitted, effect)


def _overlay(shown: list[tuple[FittedSeries, Painter]], ax: Axes) -> Figure:
    if len(shown) > 1 and not lie_on_a_line(shown[0][0].binding.predictors):
        raise ValueError("This model needs a panel for each surface or predictor. Leave out ax.")
    curves = []
    for _, paint in shown:
        paint(ax)
        curves += ax.get_lines()[-1:]
    if len(shown) > 1:
        for text in ax.legend(curves, [fitted.label for fitted, _ in shown]).get_texts():
            text.set_parse_math(False)
    assert isinstance(ax.figure.figure, Figure)
    return ax.figure.figure
