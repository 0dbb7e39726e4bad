"""The stored form of a method that works from its rows: the last linear problem that its fit solved.

That is the smoothness, and the response and weights that robust, quantile or IRLS passes ended with. Solving
it again takes one pass and no search, so later changes to those rules and passes cannot move a stored curve.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..smoothers.base import Fit, Smoother, Table
from ..smoothers.batch import Batch, Floats, Ints, frozen
from ..smoothers.spline.adaptive import adaptive_posterior
from ..smoothers.spline.fit import CurveFit
from ..smoothers.spline.spline import Spline
from ..smoothers.trend.fit import TrendFit
from ..smoothers.trend.trend import Seasonal, Trend
from . import trend
from .columns import Ragged

RowOrder = Callable[[], Ints]
"""Returns the order that gives each series' rows as the data had them. Sorting by x leaves ties to chance."""


def store(method: Smoother, fit: Fit, given: Batch, order: RowOrder) -> dict[str, Any]:
    working = fit.batch
    changes = {
        "working_response": (working.y, given.y),
        "working_weights": (working.given_w, given.given_w),
        "final_weights": (working.w, working.given_w),
    }
    named: dict[str, Any] = {
        name: Ragged(given.sizes, values[order()])
        for name, (values, usual) in changes.items()
        if values is not usual and not np.array_equal(values, usual)
    }
    if working.dispersion is not None:
        named["working_dispersion"] = working.dispersion
    if isinstance(method, Spline) and method.adaptive:
        assert isinstance(fit, CurveFit)
        system = fit.curve.system
        level = np.exp(-fit.curve.log_lam - system.units.log_lam())
        named["process_variances"] = Ragged(system.sizes, system.q * level.repeat(system.sizes))
    if isinstance(fit, TrendFit):
        named |= trend.store(fit)
    return named


def restore(method: Smoother, named: dict[str, Any], given: Batch, smoothness: Table, order: RowOrder) -> Fit:
    def stored(name: str, usual: Floats) -> Floats:
        if name not in named or not len(named[name].values):
            return usual
        values = np.empty(len(usual))
        values[order()] = named[name].otherwise(Ragged(given.sizes, usual[order()]))
        return frozen(values)

    given_w = stored("working_weights", given.given_w)
    working = replace(
        given.holding(smoothness),
        y=stored("working_response", given.y),
        w=stored("final_weights", given_w),
        given_w=given_w,
        dispersion=named.get("working_dispersion"),
    )
    if isinstance(method, Spline) and method.adaptive:
        return CurveFit(working, adaptive_posterior(working, named["process_variances"].values))
    if isinstance(method, Trend | Seasonal):
        return trend.restore(method, named, working)
    return method.select(working).fit
