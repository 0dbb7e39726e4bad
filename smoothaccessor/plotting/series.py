"""Read one series out of its fit, and label the axes that show it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axis import Axis as Spine

from ..containers.axes import Axis
from ..containers.source import FittedSeries
from ..engine.layout import arrange
from ..engine.query import Query
from ..smoothers.batch import Floats


def observations(fitted: FittedSeries) -> tuple[Floats, Floats]:
    batch = fitted.fit.curves.batch
    rows = slice(*batch.offsets[fitted.series : fitted.series + 2])
    observed = batch.w[rows] > 0
    return batch.x[rows][observed], batch.y[rows][observed]


def evaluate(fitted: FittedSeries, x: Floats, query: Query) -> Floats:
    """Return a row for each of the query's outputs."""
    rows = arrange(x, np.full(len(x), fitted.series, np.int64), fitted.fit.curves.batch.n_series)
    outputs = np.empty((len(query.outputs), len(x)))
    outputs[:, rows.positions] = fitted.fit.predict(rows.points, query)
    return outputs


def positions(axis: Axis, x: Floats) -> Any:
    """Return x as matplotlib can draw it: times as the local clock shows them, and timedeltas as days."""
    labels = axis.decode(x)
    if isinstance(labels, pd.TimedeltaIndex):
        return labels / pd.Timedelta(days=1)
    return labels.tz_localize(None).to_numpy() if isinstance(labels, pd.DatetimeIndex) else labels


def label_axis(spine: Spine, axis: Axis) -> None:
    example = axis.decode(np.zeros(1))
    name = "x" if axis.name is None else str(axis.name)
    label(spine.set_label_text, f"{name} (days)" if isinstance(example, pd.TimedeltaIndex) else name)
    if isinstance(example, pd.DatetimeIndex):
        spine.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        spine.set_major_formatter(dates.ConciseDateFormatter(locator))


def y_name(fitted: FittedSeries) -> str:
    return "y" if fitted.y_name is None else str(fitted.y_name)


def label(setter: Callable[..., Any], text: str, **style: Any) -> None:
    """Write users' text as it is: "$5 to $10" is no formula."""
    setter(text, parse_math=False, usetex=False, **style)
