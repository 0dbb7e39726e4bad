"""Quantiles, by selection in linear time (Hoare 1961), and running medians."""

from collections.abc import Callable

import numpy as np

from .batch import Batch, Floats, Ints, Points, frozen
from .compiled import compiled, subroutine
from .lanes import LANES, if_less, load, spread, store

GAP_SAMPLE = 1024


def quantile_of(batch: Batch, values: Floats, share: float | Floats) -> Floats:
    """Return the quantile of each series' values at its observed rows, interpolating between ranks."""
    shares, quantiles = np.full(batch.n_series, share), np.full(batch.n_series, np.nan)
    _quantiles(frozen(values), batch.given_w, batch.offsets, shares, np.empty(len(values)), quantiles)
    return quantiles


def gap_quantile(points: Points, ranks: Callable[[Ints], Ints]) -> Floats:
    """Return the gap between neighbours that has a rank, given the count of gaps; NaN if there are none.

    A long series has only a sample of its gaps counted.
    """
    counts, gaps = np.minimum(points.sizes - 1, GAP_SAMPLE), np.full(points.n_series, np.nan)
    _ranked_gaps(points.x, points.offsets, ranks(counts), np.empty(GAP_SAMPLE), gaps)
    return gaps


def running_median(batch: Batch, values: Floats, window: int) -> Floats:
    """Return the median of an odd number of rows around each, in a batch without holes.

    Near an end the window stops moving, and a shorter series gets its own median. Tied rows first take their
    joint median, so that their order does not matter.
    """
    return medians_of_ties(batch, _running_medians(medians_of_ties(batch, values), batch.offsets, window))


def medians_of_ties(batch: Batch, values: Floats) -> Floats:
    """Give the rows at each x the median of their values."""
    return frozen(_medians_of_ties(batch.x, frozen(values), batch.offsets))


@compiled
def _ranked_gaps(x: Floats, offsets: Ints, ranks: Ints, sample: Floats, gaps: Floats) -> None:
    for series in range(len(gaps)):
        count = offsets[series + 1] - offsets[series] - 1
        sampled = min(count, GAP_SAMPLE)
        for index in range(sampled):
            # A large prime scatters the sample, so that it cannot fall in step with a pattern of gaps.
            row = offsets[series] + (index * 2147483647 % count if count > sampled else index)
            sample[index] = x[np.uint64(row + 1)] - x[np.uint64(row)]
        if count > 0:
            gaps[series] = select(sample, sampled, ranks[series])[0]


@compiled
def _medians_of_ties(x: Floats, values: Floats, offsets: Ints) -> Floats:
    n_tied = 0
    for row in range(1, len(x)):
        n_tied += x[row] == x[row - 1]
    medians = values.copy()
    for series in range(len(offsets) - 1 if n_tied else 0):
        first = offsets[series]
        for row in range(first + 1, offsets[series + 1] + 1):
            if row == offsets[series + 1] or x[row] != x[first]:
                if row > first + 1:
                    _fill_with_median(medians[first:row])
                first = row
    return medians


@subroutine
def _fill_with_median(values: Floats) -> None:
    lower, upper = select(values, len(values), (len(values) - 1) // 2)
    for row in range(len(values)):
        values[row] = lower if len(values) % 2 else (lower + upper) / 2


@compiled
def _running_medians(values: Floats, offsets: Ints, window: int) -> Floats:
    """Each lane slides a sorted window along its own stretch of all the rows.

    The series' ends are mended after.
    """
    n, half = len(values), window // 2
    length = -(-n // LANES) | 1  # Odd, or the lanes would crowd one set of the cache.
    medians, ring, ranked = (
        np.empty(n),
        np.full((1, window, LANES), np.inf),
        np.full((1, window + 1, LANES), np.inf),
    )
    slot = 0
    for step in range(-half, length + half):
        leaving = load(ring, 0, slot)
        for lane in range(LANES):
            ring[0, slot, lane] = values[np.uint64(min(max(lane * length + step, 0), n - 1))]
        entering, lower = load(ring, 0, slot), spread(-np.inf)
        for rank in range(window):
            own = load(ranked, 0, rank)
            kept = if_less(own, leaving, own, load(ranked, 0, rank + 1))
            upper = if_less(kept, entering, kept, entering)
            store(ranked, 0, rank, if_less(upper, lower, lower, upper))
            lower = kept
        slot = slot + 1 if slot + 1 < window else 0
        for lane in range(LANES if step >= half else 0):
            if lane * length + step - half < n:
                medians[np.uint64(lane * length + step - half)] = ranked[0, half, lane]
    for series in range(len(offsets) - 1):
        start, stop = offsets[series], offsets[series + 1]
        if stop - start >= window:
            for row in range(half):
                medians[start + row], medians[stop - 1 - row] = (
                    medians[start + half],
                    medians[stop - 1 - half],
                )
        elif stop > start:
            for row in range(start, stop):
                medians[row] = values[row]
            _fill_with_median(medians[start:stop])
    return medians


@compiled
def _quantiles(
    values: Floats, w: Floats, offsets: Ints, shares: Floats, candidates: Floats, quantiles: Floats
) -> None:
    for series in range(len(quantiles)):
        size = 0
        for row in range(offsets[series], offsets[series + 1]):
            candidates[size] = values[row]
            size += (w[row] > 0) & (values[row] == values[row])
        if size:
            rank = shares[series] * (size - 1)
            lower, upper = select(candidates, size, int(rank))
            quantiles[series] = lower + (rank - int(rank)) * (upper - lower) if rank > int(rank) else lower


@subroutine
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
