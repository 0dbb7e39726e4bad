"""The maximum of each curve in each period, and the start and end of its rise.

These are the threshold dates of phenology: on each side of the maximum, the nearest point at which the curve
has covered a share `level` of the way from its lowest value on that side. A grid with several points to each
degree of freedom brackets them. Parabolic interpolation then refines the extremes, and regula falsi the rest.
"""

from collections.abc import Callable

import numpy as np

from ..smoothers.batch import Flags, Floats, Ints, offsets_of
from ..smoothers.limits import check_size
from .diagnostics import Diagnostics
from .layout import arrange
from .query import Query

COLUMNS = ("position", "value", "start", "end")
POINTS_PER_DF, MIN_POINTS = 8, 32
BYTES_PER_POINT = 120
_ROUNDS = 4

Curve = Callable[[Floats], Floats]
"""Evaluates at one point for each period, or at several in a row for each."""


def peaks_of(fit: Diagnostics, edges: Floats, level: float) -> Floats:
    """Return the `COLUMNS` by (column, series, period). Each series has a row of `edges` between periods."""
    batch = fit.curves.batch
    observed, ends = batch.where(batch.w > 0), np.full((2, batch.n_series, 1), np.nan)
    has_data = observed.sizes > 0
    ends[:, has_data, 0] = observed.x[[observed.offsets[:-1][has_data], observed.offsets[1:][has_data] - 1]]
    if fit.curves.folding is not None:  # The curve has its df in every turn.
        extent = np.minimum(ends[1] - ends[0], fit.curves.folding.period)
    else:
        extent = ends[1] - ends[0]
    low = np.maximum(np.pad(edges, [(0, 0), (1, 0)], constant_values=-np.inf), ends[0])
    high = np.minimum(np.pad(edges, [(0, 0), (0, 1)], constant_values=np.inf), ends[1])
    found, is_covered = np.full((len(COLUMNS), *low.shape), np.nan), low < high
    if is_covered.any():
        series, low, high = np.nonzero(is_covered)[0], low[is_covered], high[is_covered]
        df = np.nan_to_num(fit.measures["df"][series]) * (high - low) / extent[series, 0]
        points = POINTS_PER_DF * df.sum()
        cure = "Fit a longer period, or fewer turns: the peak of each is the same."
        check_size(f"Searching {points:.3g} points for peaks", cure, gigabytes=points / 1e9 * BYTES_PER_POINT)
        counts = np.ceil(POINTS_PER_DF * df).astype(np.int64) + MIN_POINTS
        found[:, is_covered] = _search(fit, series, low, high, counts, level)
    return found


def _search(fit: Diagnostics, series: Ints, low: Floats, high: Floats, counts: Ints, level: float) -> Floats:
    def evaluate(x: Floats, of_series: Ints) -> Floats:
        rows, values = arrange(x, of_series, fit.curves.batch.n_series), np.full(len(x), np.nan)
        values[rows.positions] = fit.predict(rows.points, Query())[0]
        return values

    def curve(x: Floats) -> Floats:
        return evaluate(x.ravel(), series.repeat(x.size // len(series))).reshape(x.shape)

    firsts, step = offsets_of(counts)[:-1], (high - low) / (counts - 1)
    period = np.arange(len(counts)).repeat(counts)
    place = np.arange(len(period))
    x = np.minimum(low[period] + (place - firsts[period]) * step[period], high[period])
    values = evaluate(x, series[period])

    def first(holds: Flags) -> Ints:
        return np.minimum.reduceat(np.where(holds, place, len(place) - 1), firsts)

    def last(holds: Flags) -> Ints:
        return np.maximum.reduceat(np.where(holds, place, 0), firsts)

    def highest(heights: Floats) -> Ints:
        return first(heights == np.fmax.reduceat(heights, firsts)[period])

    top = highest(values)
    position, value = _refined(curve, x[top], values[top], step, low, high)
    crossings = []
    for side, nearest, limits in (-1, last, (low, position)), (1, first, (position, high)):
        is_beyond = side * (place - top[period]) >= 0
        bottom = highest(np.where(is_beyond, -values, np.nan))
        lowest = -_refined(lambda x: -curve(x), x[bottom], -values[bottom], step, *limits)[1]
        threshold = lowest + level * (value - lowest)
        is_below = is_beyond & (place != top[period]) & (values <= threshold[period])
        outer = nearest(is_below)
        inner = np.clip(outer - side, 0, len(place) - 1)
        inside = np.where(inner == top, [position, value], [x[inner], values[inner]])
        crossing = _crossing(curve, threshold, x[outer], values[outer], *inside)
        crossings.append(np.where(np.logical_or.reduceat(is_below, firsts), crossing, np.nan))
    is_known = np.logical_or.reduceat(np.isfinite(values), firsts)
    return np.where(is_known, [position, value, *crossings], np.nan)


def _refined(
    curve: Curve, x: Floats, value: Floats, step: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Move each point, which is the highest of a grid, to the maximum beside it."""
    for _ in range(_ROUNDS):
        before, after = curve(np.clip(x[:, None] + np.outer(step, [-1, 1]), low[:, None], high[:, None])).T
        with np.errstate(all="ignore"):
            shift = np.nan_to_num((after - before) / (2 * (2 * value - before - after))).clip(-1, 1)
        moved = np.clip(x + shift * step, low, high)
        there = curve(moved)
        x, value, step = np.where(there > value, moved, x), np.where(there > value, there, value), step / 4
    return x, value


def _crossing(
    curve: Curve, threshold: Floats, outer: Floats, below: Floats, inner: Floats, above: Floats
) -> Floats:
    for _ in range(_ROUNDS):
        with np.errstate(all="ignore"):
            x = outer + (inner - outer) * np.nan_to_num((threshold - below) / (above - below)).clip(0, 1)
        is_below = (value := curve(x)) <= threshold
        outer, below = np.where(is_below, x, outer), np.where(is_below, value, below)
        inner, above = np.where(is_below, inner, x), np.where(is_below, above, value)
    return x
