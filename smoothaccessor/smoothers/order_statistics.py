"""The value of a given rank, by selection in linear time (Hoare 1961)."""

import numpy as np

from .batch import Floats
from .compiled import compiled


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
