"""Turn raw values into a batch: a row without a finite y and a positive weight becomes a hole."""

from functools import lru_cache

import numpy as np

from ..smoothers.batch import Batch, Floats, Ints, Points, Predictor
from ..smoothers.compiled import compiled

_MAX_SHARED = 1 << 18
_ones = lru_cache(4)(np.ones)
"""Tiles of one size share their unit weights, which are read-only."""


def observe(points: Points, y: Floats, w: Floats | None, predictors: tuple[Predictor, ...]) -> Batch:
    if w is None and np.count_nonzero(np.isfinite(y)) == len(y):
        weights = _ones(len(y)) if len(y) <= _MAX_SHARED else np.ones(len(y))
    else:
        values, weights = np.empty(len(y)), np.empty(len(y))
        weights[:] = 1.0 if w is None else w
        if _open_holes(y, values, weights):
            assert w is not None
            raise ValueError(
                f"weights must be finite and not negative; got {w[(w < 0) | (w == np.inf)][0]}. "
                "Give a row the weight 0 to leave it out."
            )
        y = values
    weights.setflags(write=False)
    return Batch(points.x, points.offsets, y, weights, weights, predictors)


def without_holes(batch: Batch) -> Batch:
    return batch.where(batch.given_w > 0)


def count_distinct(batch: Batch, maximum: int) -> Ints:
    """Count each series' distinct observed x, up to `maximum`; with several predictors, up to 1."""
    if batch.x.ndim > 1:
        return (batch.total(batch.w) > 0).astype(np.int64)
    counts = np.zeros(batch.n_series, np.int64)
    _count_distinct(batch.x, batch.w, batch.offsets, maximum, counts)
    return counts


@compiled
def _open_holes(y: Floats, values: Floats, weights: Floats) -> int:
    """Set the value and weight of each hole to 0, and count the weights that are not allowed."""
    faults = 0
    for row in range(len(y)):
        weight = weights[row]
        faults += (weight < 0) | (weight == np.inf)
        observed = (weight > 0) & (abs(y[row]) < np.inf)
        values[row] = y[row] if observed else 0.0
        weights[row] = weight if observed else 0.0
    return faults


@compiled
def _count_distinct(x: Floats, w: Floats, offsets: Ints, maximum: int, counts: Ints) -> None:
    for series in range(len(counts)):
        latest = -np.inf
        for row in range(offsets[series], offsets[series + 1]):
            if w[row] > 0 and x[row] > latest:
                latest = x[row]
                counts[series] += 1
                if counts[series] == maximum:
                    break
