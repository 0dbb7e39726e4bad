"""No invented extremes: where there is no observation, a curve stays near the range of the data.

The limits are the range of the observed values and of the fit at them, widened by a tenth. Along one
predictor, each wide gap is probed at fixed points. If the method's formula leaves the limits there, a
straight line joins the curve at the gap's two edges; every other gap stays exactly as the formula has it.
Whatever else strays is held at the limit, as is a causal forecast, which knows only the range so far. On a
surface, a value that strays is drawn back towards the fit at the nearest observation. None of this depends on
which points are asked for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..smoothers.base import Fit
from ..smoothers.batch import Batch, Flags, Floats, Ints, Points, frozen, offsets_of
from ..smoothers.compiled import compiled, compiled_sum, formula
from ..smoothers.neighbours import nearest_rows
from ..smoothers.records import cached_property
from ..smoothers.units import observed_ends
from .families import Family

MARGIN = 0.1
WIDE_IN_STEPS, WIDE_IN_RANGE = 10.001, 1 / 30.001
"""A gap is wide beyond so many mean steps, or this share of the range.

Round numbers would let rounding decide.
"""
PROBES = 17
"""Per gap, with both its edges."""
_INFINITY, _ALL_BUT_SIGN = 0x7FF << 52, (1 << 63) - 1


class Gaps(ABC):
    """What the rule needs to know of some series along one predictor."""

    ends: Floats
    """Each series' first and last observed x, between which the rule applies."""
    edges: Points
    """The two edges of each wide gap."""
    limits: Floats
    """Each series' lower and upper limit, on the scale of the fit."""

    @property
    def inner_limits(self) -> Floats:
        """Limits that are no wider, and may be quicker to find."""
        return self.limits

    @abstractmethod
    def probe(self, gaps: Ints) -> Floats:
        """Return the formula at the `probe_points` of some gaps, a row for each."""

    def probe_points(self, gaps: Ints) -> Points:
        left, right = self.edges.x.reshape(-1, 2)[gaps].T
        return Points(
            np.linspace(left, right, PROBES, axis=1).ravel(),
            PROBES * gaps.searchsorted(self.edges.offsets // 2),
        )

    def restrain(self, points: Points, curve: Floats, values: Floats, derivative: int) -> Floats:
        """Apply the rule to `values`, which are a derivative of the formula's `curve` at the points."""
        inside, gaps = _enclosing_gaps(self.edges, points)
        hit, gaps = np.unique(gaps, return_inverse=True)
        probed = self.probe(hit) if len(hit) else np.empty((0, PROBES))
        arguments = points.x, points.offsets, frozen(curve), self.ends
        if not (
            _count_strays(*arguments, self.inner_limits) or self.leave(hit, probed, self.inner_limits).any()
        ):
            return values
        values = values.copy()
        _hold(*arguments, self.limits, derivative > 0, values)
        is_bridged = self.leave(hit, probed, self.limits)[gaps] & ~np.isnan(curve[inside])
        inside, gaps = inside[is_bridged], gaps[is_bridged]
        left, right = self.edges.x.reshape(-1, 2)[hit[gaps]].T
        start, stop = np.clip(probed[gaps][:, [0, -1]].T, *self.limits[self._series[hit[gaps]]].T)
        slope = (stop - start) / (right - left)
        values[inside] = (start + slope * (points.x[inside] - left), slope, 0 * slope)[derivative]
        return values

    def leave(self, gaps: Ints, probed: Floats, limits: Floats) -> Flags:
        """Say in which of some gaps the formula leaves the limits."""
        own = limits[self._series[gaps]]
        return np.count_nonzero((probed < own[:, :1]) | (probed > own[:, 1:]), axis=1) > 0

    def series_that_stray(self) -> Flags:
        """Say which series have a gap that needs a bridge."""
        gaps, strays = np.arange(len(self._series)), np.zeros(self.edges.n_series, bool)
        if len(gaps):
            strays[self._series[self.leave(gaps, self.probe(gaps), self.limits)]] = True
        return strays

    @cached_property
    def _series(self) -> Ints:
        return self.edges.per_row(np.arange(self.edges.n_series))[::2]


@dataclass(eq=False)
class FittedGaps(Gaps):
    """The gaps of a batch in memory. Rows that robust passes left out count as absent."""

    batch: Batch
    fit: Fit
    family: Family | None
    period: float | None
    is_robust: bool
    nearest_rows: Callable[[Batch, Points, Floats], tuple[Floats, Ints]] = nearest_rows

    def __post_init__(self) -> None:
        batch = self.batch
        self.of_y = extremes(batch.y, batch.given_w, batch.offsets)
        if batch.x.ndim == 1:
            w = self.fit.batch.w if self.is_robust else batch.given_w
            self.ends = (
                ends_of(batch) if self.period is None else np.tile([-np.inf, np.inf], (batch.n_series, 1))
            )
            self.edges = wide_gaps(batch.x, w, batch.offsets, np.full(batch.n_series, np.nan), self.period)

    @cached_property
    def inner_limits(self) -> Floats:  # type: ignore[override]
        return limits_of(self.of_y, self.family)

    @cached_property
    def limits(self) -> Floats:  # type: ignore[override]
        batch, working = self.batch, self.fit.batch
        w = (working.w > 0.5 * working.given_w).astype(float) if self.is_robust else batch.given_w
        fitted = extremes(self.fit.fitted(), w, batch.offsets)
        return limits_of(
            joined_extremes(self.of_y, fitted if self.family is None else self.family.inverse(fitted)),
            self.family,
        )

    def probe(self, gaps: Ints) -> Floats:
        return self.fit.evaluate(self.probe_points(gaps)).reshape(-1, PROBES)

    def restrain(self, points: Points, curve: Floats, values: Floats, derivative: int) -> Floats:
        if self.batch.x.ndim == 1:
            return super().restrain(points, curve, values, derivative)
        low, high = points.per_row(self.inner_limits).T
        if not ((curve < low) | (curve > high)).any():
            return values
        held = np.clip(curve, *points.per_row(self.limits).T)
        strays, batch = np.flatnonzero(np.abs(held - curve) > 0), self.batch
        extents = np.hstack([np.diff(extremes(column, batch.given_w, batch.offsets)) for column in batch.x.T])
        nearest = self.nearest_rows(batch, points.subset(strays), np.where(extents > 0, extents, 1))[1]
        near = np.clip(self.fit.fitted()[nearest], *points.per_row(self.limits)[strays].T)
        # At the limit this is the formula, and the further that strays the nearer it comes to the data.
        held[strays] = near + (held[strays] - near) ** 2 / (curve[strays] - near)
        return held


def restrain_forecasts(
    batch: Batch,
    fitted: Floats,
    earlier: Floats,
    points: Points,
    curve: Floats,
    values: Floats,
    derivative: int,
) -> Floats:
    """Hold a causal curve within the limits so far. `earlier` are the extremes before each series' rows."""
    values = values.copy()
    arrays = (
        batch.x,
        batch.y,
        frozen(fitted),
        batch.w,
        batch.offsets,
        frozen(earlier),
        points.x,
        points.offsets,
    )
    _hold_forecasts(*arrays, frozen(curve), derivative > 0, values)
    return values


def no_extremes(count: int) -> Floats:
    return np.tile([np.inf, -np.inf], (count, 1))


def extremes(values: Floats, w: Floats, offsets: Ints) -> Floats:
    """Return each series' least and greatest value among the rows that have weight."""
    ranks = np.empty((len(offsets) - 1, 2), np.int64)
    _extreme_ranks(frozen(values).view(np.int64), frozen(w), offsets, ranks)
    return _in_order(ranks).view(np.float64)


def joined_extremes(*parts: Floats) -> Floats:
    return np.column_stack([np.min(parts, axis=0)[:, 0], np.max(parts, axis=0)[:, 1]])


def limits_of(extremes: Floats, family: Family | None) -> Floats:
    low, high = extremes.T
    margin = MARGIN * (high - low) + 1e-12 * np.maximum(np.abs(low), np.abs(high))
    limits = np.column_stack([low - margin, high + margin])
    return limits if family is None else family.link(limits)


def ends_of(batch: Batch) -> Floats:
    """Return each series' first and last observed x."""
    ends = np.full((batch.n_series, 2), np.nan)
    _ends(batch.x, batch.given_w, batch.offsets, ends)
    return ends


@formula
def min_wide_gap(span: float, n: int) -> float:
    """Return the length beyond which a gap is wide, among `n` observations over this span."""
    return span * min(WIDE_IN_STEPS / max(n - 1, 1), WIDE_IN_RANGE)


def wide_gaps(x: Floats, w: Floats, offsets: Ints, min_gaps: Floats, period: float | None) -> Points:
    """Return the edges of the gaps beyond `min_gaps`, or where that is NaN beyond `min_wide_gap`."""
    edges, counts = np.empty(2 * len(x)), np.zeros(len(min_gaps), np.int64)
    _find_wide_gaps(x, w, offsets, min_gaps, period or 0.0, edges, counts)
    return Points(edges[: counts.sum()].copy(), offsets_of(counts))


def _enclosing_gaps(edges: Points, points: Points) -> tuple[Ints, Ints]:
    """Return the points that lie strictly inside a wide gap, and the gap of each."""
    if not len(edges.x):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    inside, gaps = np.empty((2, len(points.x)), np.int64)
    count = _find_enclosed(edges.x, edges.offsets, points.x, points.offsets, inside, gaps)
    return inside[:count], gaps[:count]


@compiled
def _find_enclosed(
    edges: Floats, edge_offsets: Ints, x: Floats, offsets: Ints, inside: Ints, gaps: Ints
) -> int:
    count = 0
    for series in range(len(offsets) - 1):
        point, stop = offsets[series], offsets[series + 1]
        for gap in range(edge_offsets[series] // 2, edge_offsets[series + 1] // 2 * (point < stop)):
            while point < stop and x[point] <= edges[2 * gap]:
                point += 1
            while point < stop and x[point] < edges[2 * gap + 1]:
                inside[count], gaps[count] = point, gap
                count, point = count + 1, point + 1
    return count


@compiled
def _ends(x: Floats, w: Floats, offsets: Ints, ends: Floats) -> None:
    for series in range(len(ends)):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        if first <= last:
            ends[series, 0], ends[series, 1] = x[first], x[last]


@formula
def _in_order(bits: Any) -> Any:
    """Turn the bits of floats into integers of the same order, or back."""
    return bits ^ (bits >> 63) & _ALL_BUT_SIGN


@compiled
def _extreme_ranks(bits: Ints, w: Floats, offsets: Ints, ranks: Ints) -> None:
    """Floats are compared by their bits, since only a minimum of integers runs in SIMD."""
    for series in range(len(ranks)):
        low, high = _INFINITY, ~_INFINITY
        for row in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            rank, counts = _in_order(bits[row]), (w[row] > 0) & (bits[row] & _ALL_BUT_SIGN <= _INFINITY)
            low, high = min(low, rank if counts else _INFINITY), max(high, rank if counts else ~_INFINITY)
        ranks[series, 0], ranks[series, 1] = low, high


@compiled
def _find_wide_gaps(
    x: Floats, w: Floats, offsets: Ints, min_gaps: Floats, period: float, edges: Floats, counts: Ints
) -> None:
    used = 0
    for series in range(len(counts)):
        first, last = observed_ends(w, offsets[series], offsets[series + 1])
        if first > last:
            continue
        rows, n, before = range(np.uint64(first), np.uint64(last + 1)), 0, used
        for row in rows:
            n += w[row] > 0
        min_gap = min_gaps[series] if min_gaps[series] >= 0 else min_wide_gap(period or x[last] - x[first], n)
        latest = x[first]
        for row in rows:
            if x[row] - latest > min_gap and w[row] > 0:
                edges[used], edges[used + 1], used = latest, x[row], used + 2
            latest = x[row] if w[row] > 0 else latest
        if period - x[last] > min_gap and period > 0:
            edges[used], edges[used + 1], used = x[last], period, used + 2
        counts[series] = used - before


@compiled_sum
def _count_strays(x: Floats, offsets: Ints, curve: Floats, ends: Floats, limits: Floats) -> int:
    count = 0
    for series in range(len(ends)):
        first, last, low, high = ends[series, 0], ends[series, 1], limits[series, 0], limits[series, 1]
        for point in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            count += ((curve[point] < low) | (curve[point] > high)) & (x[point] >= first) & (x[point] <= last)
    return count


@compiled
def _hold(
    x: Floats, offsets: Ints, curve: Floats, ends: Floats, limits: Floats, is_slope: bool, values: Floats
) -> None:
    for series in range(len(ends)):
        low, high = limits[series, 0], limits[series, 1]
        for point in range(offsets[series], offsets[series + 1]):
            if (curve[point] < low or curve[point] > high) and ends[series, 0] <= x[point] <= ends[series, 1]:
                values[point] = 0.0 if is_slope else min(max(curve[point], low), high)


@compiled
def _hold_forecasts(
    x: Floats, y: Floats, fitted: Floats, w: Floats, offsets: Ints, earlier: Floats, at: Floats,
    at_offsets: Ints, curve: Floats, is_slope: bool, values: Floats,
) -> None:  # fmt: skip
    for series in range(len(earlier)):
        row, low, high = offsets[series], earlier[series, 0], earlier[series, 1]
        for point in range(at_offsets[series], at_offsets[series + 1]):
            while row < offsets[series + 1] and x[row] <= at[point] + 1e-15 * abs(at[point]):
                if w[row] > 0:
                    low, high = min(low, y[row], fitted[row]), max(high, y[row], fitted[row])
                row += 1
            margin = MARGIN * (high - low)
            if low <= high and (curve[point] < low - margin or curve[point] > high + margin):
                values[point] = 0.0 if is_slope else min(max(curve[point], low - margin), high + margin)
