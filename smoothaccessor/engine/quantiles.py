"""Quantiles of each series."""

import numpy as np

from ..smoothers.batch import Batch, Floats, Ints, frozen
from ..smoothers.compiled import compiled
from ..smoothers.order_statistics import select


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
