"""Where the observations support a curve: inside their range, and outside their long gaps."""

from typing import NamedTuple

import numpy as np

from ..smoothers.base import Smoother
from ..smoothers.batch import Batch, Flags, Floats, Ints, Points
from ..smoothers.compiled import compiled, formula
from ..smoothers.kernel.surface.grid import find_grid
from ..smoothers.units import observed_ends
from ..smoothers.wanted import WantedPoints
from .observations import without_holes
from .query import Query


class Coverage(NamedTuple):
    points: Points
    """Where to evaluate: the points asked for, or under `extrapolate="nearest"` the nearest in range."""
    unsupported: Flags | None = None
    held: Flags | None = None
    """The points that were moved."""

    def apply(self, values: Floats, derivative: int) -> Floats:
        if self.held is not None and derivative:
            values = np.where(self.held, 0.0, values)
        return values if self.unsupported is None else np.where(self.unsupported, np.nan, values)


def cover(smoother: Smoother, batch: Batch, points: Points, query: Query) -> Coverage:
    """Apply `extrapolate` and `max_gap` to the points."""
    extrapolate = query.extrapolate
    if extrapolate is None:
        # A causal curve cannot know whether more data follow, and is NaN before the first by itself.
        extrapolate = smoother.causal or smoother.period is not None or not batch.lies_on_a_line
    if smoother.lag is not None:
        points = _lagged(batch, points, float(smoother.lag))  # type: ignore[arg-type]
    moved, unsupported, held = points, None, None
    if extrapolate == "nearest" or not extrapolate:
        outside, nearest = _beyond_range(batch, points, smoother.causal, bool(extrapolate))
        if outside is not None and extrapolate:
            moved, held = Points(nearest, points.offsets), outside
        else:
            unsupported = outside
    if query.max_gap is not None and points.x.ndim > 1:
        is_far = _far_from_data(smoother, batch, points, float(query.max_gap))  # type: ignore[arg-type]
        unsupported = is_far if unsupported is None else unsupported | is_far
        if unsupported.any():
            # A view, so that these are not taken for the batch's own rows, of which all would be fitted.
            moved = WantedPoints(moved.x.view(), moved.offsets, ~unsupported)
    elif query.max_gap is not None:
        in_gap = np.zeros(len(points.x), np.bool_)
        rounding, longest = batch.predictors[0].rounding, float(query.max_gap)  # type: ignore[arg-type]
        _mark_gaps(
            batch.x,
            batch.w,
            batch.offsets,
            points.x,
            points.offsets,
            rounding,
            longest,
            smoother.causal,
            in_gap,
        )
        unsupported = in_gap if unsupported is None else unsupported | in_gap
    return Coverage(moved, unsupported, held)


def _far_from_data(smoother: Smoother, batch: Batch, points: Points, max_gap: float) -> Flags:
    """Flag the points, among several predictors, that are farther than `max_gap` from any observation."""
    is_far = batch.given_w == 0 if points.x is batch.x else np.ones(len(points.x), np.bool_)
    if points.x is batch.x and not max_gap and find_grid(batch):  # No two cells share a place.
        return is_far
    if len(rows := np.flatnonzero(is_far)):
        is_far[rows] = smoother.nearest_rows(batch, points.subset(rows))[0] > max_gap * (1 + 1e-9)
    return is_far


def _lagged(batch: Batch, points: Points, lag: float) -> Points:
    """Move the points back. One that lands within rounding of a row lands on it."""
    at = points.x - lag
    _snap(batch.x, batch.offsets, at, points.offsets, 4 * batch.predictors[0].rounding, lag)
    return Points(at, points.offsets)


@compiled
def _snap(x: Floats, offsets: Ints, at: Floats, at_offsets: Ints, rounding: float, lag: float) -> None:
    for series in range(len(offsets) - 1):
        row = offsets[series]
        for point in range(at_offsets[series], at_offsets[series + 1]):
            slack = min(rounding * (abs(at[point]) + lag), lag / 2)
            while row < offsets[series + 1] and x[row] < at[point] - slack:
                row += 1
            if row < offsets[series + 1] and x[row] <= at[point] + slack:
                at[point] = x[row]


def _beyond_range(
    batch: Batch, points: Points, causal: bool, wants_nearest: bool
) -> tuple[Flags | None, Floats]:
    """Flag the points outside their series' range, if any are, and find the nearest points inside."""
    if points.x.ndim > 1:
        nearest = _clip_to_box(without_holes(batch), points)
        rounding = [predictor.rounding for predictor in batch.predictors]
        return np.count_nonzero(np.abs(nearest - points.x) > np.abs(nearest) * rounding, axis=1) > 0, nearest
    if points.x is batch.x and np.count_nonzero(batch.w) == len(batch.w):
        return None, points.x
    outside = np.zeros(len(points.x), np.bool_)
    nearest = points.x.copy() if wants_nearest else np.empty(0)
    mark = _mark_after_latest if causal else _mark_ends
    count = mark(
        batch.x,
        batch.w,
        batch.offsets,
        points.x,
        points.offsets,
        batch.predictors[0].rounding,
        outside,
        nearest,
    )
    return outside if count else None, nearest


def _clip_to_box(batch: Batch, points: Points) -> Floats:
    observed = batch.sizes > 0
    low, high = np.full((2, batch.n_series, batch.x.shape[1]), [[[-np.inf]], [[np.inf]]])
    low[observed] = np.minimum.reduceat(batch.x, batch.offsets[:-1][observed])
    high[observed] = np.maximum.reduceat(batch.x, batch.offsets[:-1][observed])
    factors = [predictor.levels is not None for predictor in batch.predictors]
    low[:, factors], high[:, factors] = -np.inf, np.inf
    return points.x.clip(points.per_row(low), points.per_row(high))


@compiled
def _mark_ends(
    x: Floats,
    w: Floats,
    offsets: Ints,
    at: Floats,
    at_offsets: Ints,
    rounding: float,
    outside: Flags,
    nearest: Floats,
) -> int:
    count = 0
    for series in range(len(offsets) - 1):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        if first > last:
            continue
        slack = rounding * max(abs(x[first]), abs(x[last]))
        low, high = at_offsets[series], at_offsets[series + 1] - 1
        while low <= high and at[low] < x[first] - slack:
            outside[low], count = True, count + 1
            if len(nearest):
                nearest[low] = x[first]
            low += 1
        while low <= high and at[high] > x[last] + slack:
            outside[high], count = True, count + 1
            if len(nearest):
                nearest[high] = x[last]
            high -= 1
    return count


@formula
def _latest_observation(x: Floats, w: Floats, first: int, last: int, position: float) -> int:
    """Bisect for the last observed row at or before a position; failing that, the first."""
    low, high = first, last
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if x[middle] <= position else (low, middle - 1)
    while w[low] == 0:
        low -= 1
    return low


@compiled
def _mark_after_latest(
    x: Floats,
    w: Floats,
    offsets: Ints,
    at: Floats,
    at_offsets: Ints,
    rounding: float,
    outside: Flags,
    nearest: Floats,
) -> int:
    """Flag each point that is beyond the range seen so far: any that is not itself observed."""
    count = 0
    for series in range(len(offsets) - 1):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        for point in range(at_offsets[series], at_offsets[series + 1] if first <= last else 0):
            slack = rounding * abs(at[point])
            latest = x[_latest_observation(x, w, first, last, at[point] + slack)]
            if at[point] > latest + slack:
                outside[point], count = True, count + 1
                if len(nearest):
                    nearest[point] = latest
    return count


@compiled
def _mark_gaps(
    x: Floats,
    w: Floats,
    offsets: Ints,
    at: Floats,
    at_offsets: Ints,
    rounding: float,
    longest: float,
    causal: bool,
    in_gap: Flags,
) -> None:
    """Flag the points strictly inside a gap longer than `longest`. A causal gap ends at the point itself."""
    for series in range(len(offsets) - 1):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        if first > last or at_offsets[series] == at_offsets[series + 1]:
            continue
        before = after = _latest_observation(x, w, first, last, at[at_offsets[series]])
        for point in range(at_offsets[series], at_offsets[series + 1]):
            slack = rounding * max(abs(x[before]), abs(at[point]))
            while after <= last and (w[after] == 0 or x[after] <= at[point] + slack):
                before = after if w[after] > 0 else before
                after += 1
            gap_end = at[point] if causal else x[after] if after <= last else -np.inf
            slack = max(slack, rounding * abs(x[min(after, last)])) if not causal else slack
            in_gap[point] = at[point] > x[before] + slack and gap_end - x[before] > longest + slack
