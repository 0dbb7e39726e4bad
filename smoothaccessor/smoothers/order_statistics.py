"""Quantiles, and the value of a given rank, by selection in linear time (Hoare 1961)."""

import numpy as np

from .batch import Batch, Floats, Ints, frozen
from .compiled import compiled


def quantile_of(batch: Batch, values: Floats, share: float | Floats) -> Floats:
    """Return the quantile of each series' values at its observed rows, interpolating between ranks."""
    return _quantiles(frozen(values), batch.given_w, batch.offsets, np.full(batch.n_series, share))


@compiled
def _quantiles(values: Floats, w: Floats, offsets: Ints, shares: Floats) -> Floats:
    quantiles = np.full(len(offsets) - 1, np.nan)
    candidates = np.empty(len(values))
    for series in range(len(quantiles)):
        size = 0
        for row in range(offsets[series], offsets[series + 1]):
            candidates[size] = values[row]
            size += (w[row] > 0) & (values[row] == values[row])
        if size:
            rank = shares[series] * (size - 1)
            lower, upper = select(candidates, size, int(rank))
            quantiles[series] = lower + (rank - int(rank)) * (upper - lower) if rank > int(rank) else lower
    return quantiles


@compiled
def select(candidates: Floats, size: int, rank: int) -> tuple[float, float]:
    """Return the values of this rank and the next among the first `size` candidates, which it overwrites.

    Counting and sifting have no branches to mispredict.
    """
    successor, draw = np.inf, 1
    while True:
        draw = draw * 48271 % 2147483647  # Scattered pivots, so that no order of the data is slow.
        pivot = candidates[draw % size]
        below = not_above = 0
        for index in range(size):
            below += candidates[index] < pivot
            not_above += candidates[index] <= pivot
        if below <= rank < not_above:
            if rank + 1 < not_above:
                return pivot, pivot
            for index in range(size):
                successor = min(successor, candidates[index] if candidates[index] > pivot else np.inf)
            return pivot, successor
        if rank < below:
            side, successor = -1.0, pivot
        else:
            side, rank = 1.0, rank - not_above
        kept = 0
        for index in range(size):
            value = candidates[index]
            candidates[np.uint64(kept)] = value
            kept += side * value > side * pivot
        size = kept
