"""Apply a smoother's `family`, `robust` and `quantile` around the linear fit of its method."""

import numpy as np

from ..smoothers.base import Fit, Selection, Smoother, remark
from ..smoothers.batch import Batch, Flags, Floats
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.selection import Tunable
from .families import FAMILIES
from .gaps import FittedGaps
from .irls import fit_family
from .quantile import fit_quantile, fit_quantile_about
from .robust import fit_robustly

QUANTILE_CENTRE_PASSES = 2
MAX_LOSS = 0.2


def estimate(smoother: Smoother, method: Smoother, batch: Batch) -> Selection:
    """Fit a batch by a method, which is the smoother itself or its fallback, under the smoother's options."""
    quantile = smoother.quantile
    if quantile is None:
        selection = fit_centre(smoother, method, batch)
        if method.is_sum_of_terms and isinstance(method, Tunable) and method.rule and batch.lies_on_a_line:
            return _steadied(method, batch, selection)
        return selection
    if method.rule and method.is_linear:
        return fit_quantile_about(method, batch, fit_centre(smoother, method, batch), quantile)
    mean = fit_centre(smoother, method, batch) if method.rule else method.select(batch)
    return fit_quantile(method, batch, mean, quantile, mean.fit.fitted() if method.rule else None)


def fit_centre(smoother: Smoother, method: Smoother, batch: Batch) -> Selection:
    """Fit the mean under the smoother's family and robust passes; for a quantile, a robust centre."""
    family = FAMILIES.get(smoother.family)

    def fit(reweighted: Batch, previous: Selection | None) -> Selection:
        if family is not None:
            return fit_family(method, reweighted, family)
        if (
            previous is not None
            and not method.rule
            and method.df is None
            and (kept := previous.fit.refit(reweighted))
        ):
            return previous._replace(fit=kept)
        return method.select(reweighted)

    passes = QUANTILE_CENTRE_PASSES if smoother.quantile is not None else smoother.robust_passes
    return fit_robustly(smoother, batch, fit, passes) if passes else fit(batch, None)


def _steadied(smoother: Tunable, batch: Batch, chosen: Selection) -> Selection:
    """Keep a formula, which no bridge may replace, within the limits in its gaps by choosing it smoother.

    A series keeps its first choice if the smoother ones lose much of what that explained.
    """

    def strays(own: Batch, fit: Fit) -> Flags:
        return FittedGaps(own, fit, FAMILIES.get(smoother.family), None, False).series_that_stray()

    def at_levels(own: Batch, levels: Floats) -> Selection:
        return fit_centre(smoother, smoother, own.holding(smoother.settings_at(np.minimum(levels, 0))))

    if smoother.parameter in batch.settings or not (is_open := strays(batch, chosen.fit)).any():
        return chosen
    first = smoother.level_of(chosen.smoothness[smoother.parameter])
    lowest, highest = chosen.fit.mean_square(), Polynomial(degree=0).fit(chosen.fit.batch).mean_square()
    levels, allowed = first.copy(), lowest + MAX_LOSS * (highest - lowest)
    for step in np.arange(0.2, 0.2 - first.min(), 0.2):
        if not is_open.any():
            break
        own, series = batch.of_series(is_open), np.flatnonzero(is_open)
        fit = at_levels(own, first[series] + step).fit
        is_close, is_steady = fit.mean_square() <= allowed[series], ~strays(own, fit)
        levels[series[is_close & is_steady]] += step
        is_open[series] = is_close & ~is_steady
    if not (levels > first).any():
        return chosen
    # The others choose again: robust passes at a held smoothness would not end where theirs did.
    held = smoother.settings_at(np.minimum(levels, 0))
    held = {name: np.where(levels > first, values, np.nan) for name, values in held.items()}
    selection = fit_centre(smoother, smoother, batch.holding(held))
    return selection._replace(status=remark(selection.status, levels > first, "smoothed to stay in range"))
