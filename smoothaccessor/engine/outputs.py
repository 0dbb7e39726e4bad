"""Answer each kind of query: the fit, its components, or how new rows compare with it."""

from collections.abc import Callable

import numpy as np
import scipy

from ..smoothers.batch import Batch, Floats, Points
from .curves import Part
from .diagnostics import Diagnostics
from .extrapolation import cover
from .families import LogLink
from .query import Query


def answer(fit: Diagnostics, points: Points, query: Query) -> list[Floats]:
    """Return an array for each of `query.outputs`. If the query `needs_y`, the points are a batch."""
    if query.kind == "fit":
        return fit.predict(points, query)
    if query.kind == "components":
        return _components(fit, points, query)
    assert isinstance(points, Batch)
    if query.kind == "residuals":
        return [np.where(points.w > 0, points.y, np.nan) - _forecast(fit, points)]
    scores = _scores(fit, points, query)
    if fit.with_seasons is not None:  # A row is not unusual for following its season.
        chosen, seasonal = fit.with_seasons
        for place, own in enumerate(_scores(seasonal, points.of_series(chosen), query)):
            scores[place] = scores[place].copy()
            scores[place][points.per_row(chosen)] = own
    return scores


def _scores(fit: Diagnostics, points: Batch, query: Query) -> list[Floats]:
    """Return the mean, the residual, z and p."""
    curves, y, mean = fit.curves, np.where(points.w > 0, points.y, np.nan), _forecast(fit, points)
    w = (
        np.where(points.w > 0, points.w, 1)
        if query.weights is not None
        else points.per_row(fit.measures["mean_weight"])
    )
    of_curve, of_row = fit.variance(points, query.noise), fit.row_variance(points, query.noise, w)
    with np.errstate(all="ignore"):
        if (family := curves.family) is None:
            z = (y - mean) / np.sqrt(of_curve + of_row)
            return [
                mean,
                y - mean,
                z,
                2 * scipy.special.stdtr(points.per_row(fit.student_df(query.noise)), -np.abs(z)),
            ]
        family.check(points)
        variance = family.slope(mean) ** 2 * of_curve + family.variance(mean) * of_row
        distribution, multiple = family.predictive(mean, variance, w)
        count = np.rint(y * multiple) if family.has_counts else y
        # Half of a count's own probability goes to each tail, or p would be far too large for small counts.
        own = distribution.pmf(count) / 2 if family.has_counts else 0
        p = 2 * np.minimum(distribution.cdf(count) - own, distribution.sf(count) + own)
        return [mean, y - mean, (y - mean) / np.sqrt(variance), np.clip(p, 0, 1)]


def _forecast(fit: Diagnostics, points: Points) -> Floats:
    """Return the mean: beyond the data too, yet under the rule for gaps within them."""
    curves = fit.curves
    eta = curves.evaluate(cover(curves.smoother, curves.batch, points, Query(extrapolate=True)).points)
    return eta if curves.family is None else curves.family.inverse(eta)


def _components(fit: Diagnostics, points: Points, query: Query) -> list[Floats]:
    curves, derivative = fit.curves, query.derivative
    coverage = cover(curves.smoother, curves.batch, points, query)

    def band(name: str) -> list[Floats]:
        def values(part: Part, own: Points) -> Floats:
            if part.is_fallback and name != query.components[0]:  # A polynomial is all trend, or intercept.
                return np.zeros(len(own.x))
            return (part.fit if part.is_fallback else part.fit.component(name)).evaluate(own, derivative)

        value = coverage.apply(curves.at(coverage.points, values), derivative)
        if query.interval is None:
            return [value]
        variance = fit.variance(coverage.points, query.noise, derivative, name)
        return fit.band(points, query, value, np.maximum(coverage.apply(variance, derivative), 0))

    bands = {name: band(name) for name in query.components}
    if query.components[0] != "trend":
        return [array for each in bands.values() for array in each]
    family = curves.family if query.scale == "response" else None
    y = np.where(points.w > 0, points.y, np.nan) if isinstance(points, Batch) else np.nan
    if family is None:
        y = y if curves.family is None else curves.family.link(np.asarray(y))
        adjusted = y - bands["season"][0]
        residual = adjusted - bands["trend"][0]
    elif isinstance(family, LogLink):
        bands = {name: _mapped(each, family.inverse, family.inverse(each[0])) for name, each in bands.items()}
        adjusted = y / bands["season"][0]
        residual = adjusted / bands["trend"][0]
    else:
        # Seasons are given as differences from the trend, each in proportion to its share of the log odds.
        level, swing = bands["trend"][0], bands["season"][0]
        trend = family.inverse(level)
        with np.errstate(invalid="ignore"):
            gain = np.where(
                np.abs(swing) > 1e-8, (family.inverse(level + swing) - trend) / swing, family.slope(trend)
            )
        of_trend = _mapped(bands["trend"], family.inverse, family.slope(trend))
        bands = {name: [gain * array for array in each] for name, each in bands.items()} | {"trend": of_trend}
        adjusted = y - bands["season"][0]
        residual = adjusted - trend
    return [*(array for each in bands.values() for array in each), *([residual, adjusted] * query.needs_y)]


def _mapped(band: list[Floats], function: Callable[[Floats], Floats], slope: Floats) -> list[Floats]:
    """Carry a value and its bounds through a function, and its standard error by that function's slope."""
    return [slope * array if place == 1 else function(array) for place, array in enumerate(band)]
