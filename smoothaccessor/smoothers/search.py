"""The search for a smoothness, for all the series of a batch at once.

A coarse grid over the whole range finds the basin of the global minimum; finer grids and a parabola then
locate it. Grids come in multiples of 16 so that a back end can score them in SIMD lanes. Coordinates are
logarithmic, which makes the search blind to the unit of x.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .batch import Floats
from .compiled import compiled

Score = Callable[[Floats], Floats]
"""Maps candidates of shape (series, count) to scores of that shape. NaN marks a candidate as unusable."""


def minimise(score: Score, lower: Floats, upper: Floats, rounds: Sequence[int] = (32, 16)) -> Floats:
    """Return each series' best coordinate within its limits, after grids of the sizes in `rounds`.

    Of equal scores the highest coordinate wins, so let that be the smoothest.
    """
    lower, upper, best = lower.copy(), upper.copy(), np.empty(len(lower))
    for count in rounds:
        candidates = grid(lower, upper, count)
        _narrow(candidates, score(candidates), lower, upper, best)
    return best


def minimise_jagged(score: Score, lower: Floats, upper: Floats) -> Floats:
    """Like `minimise`, for a score that jumps. The winner is a candidate that was scored, not a vertex."""
    tried = []

    def record(candidates: Floats) -> Floats:
        tried.append((candidates, np.nan_to_num(score(candidates), nan=np.inf, posinf=np.inf)))
        return tried[-1][1]

    minimise(record, lower, upper, rounds=(64, 16))
    candidates, scores = np.concatenate(tried, axis=2)
    return np.where(scores == scores.min(axis=1, keepdims=True), candidates, -np.inf).max(axis=1)


def solve_decreasing(function: Score, target: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return where each decreasing function meets its target, or the nearer limit, and its value there."""
    lower, upper, crossing = lower.copy(), upper.copy(), np.empty(len(lower))
    for _ in range(3):
        candidates = grid(lower, upper, 16)
        values = np.ascontiguousarray(function(candidates))
        _bracket(candidates, values, target.astype(float), lower, upper, crossing)
    return crossing, np.clip(target, np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1))


def grid(lower: Floats, upper: Floats, count: int) -> Floats:
    """Return a row of evenly spaced candidates for each series."""
    candidates = np.empty((len(lower), count))
    _space_evenly(lower, upper, candidates)
    return candidates


@compiled
def _space_evenly(lower: Floats, upper: Floats, candidates: Floats) -> None:
    count = candidates.shape[1]
    for series in range(len(lower)):
        step = (upper[series] - lower[series]) / (count - 1)
        for index in range(count):
            candidates[series, index] = lower[series] + index * step


@compiled
def _narrow(candidates: Floats, scores: Floats, lower: Floats, upper: Floats, best: Floats) -> None:
    """Close the limits in on the neighbours of the lowest score, and put `best` at the parabola's vertex."""
    last = candidates.shape[1] - 1
    for series in range(len(candidates)):
        winner, lowest = last, math.inf
        for index in range(last, -1, -1):
            if scores[series, index] < lowest:
                winner, lowest = index, scores[series, index]
        left, right = max(winner - 1, 0), min(winner + 1, last)
        lower[series], upper[series] = candidates[series, left], candidates[series, right]
        best[series] = candidates[series, winner]
        left_rise, right_rise = scores[series, left] - lowest, scores[series, right] - lowest
        if left < winner < right and 0 < left_rise + right_rise < math.inf:
            width = upper[series] - lower[series]
            best[series] += width / 4 * (left_rise - right_rise) / (left_rise + right_rise)


@compiled
def _bracket(
    candidates: Floats, values: Floats, targets: Floats, lower: Floats, upper: Floats, crossing: Floats
) -> None:
    """Close the limits in on the step that crosses the target, and interpolate the crossing."""
    last = candidates.shape[1] - 1
    for series in range(len(candidates)):
        left, target = last - 1, targets[series]
        while left > 0 and values[series, left] < target:
            left -= 1
        lower[series], upper[series] = candidates[series, left], candidates[series, left + 1]
        drop = values[series, left] - values[series, left + 1]
        excess = values[series, left] - target
        share = 1.0 if excess >= drop else excess / drop if excess > 0 else 0.0
        crossing[series] = lower[series] + share * (upper[series] - lower[series])
