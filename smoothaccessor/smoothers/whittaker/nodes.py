"""The observations of a batch, gathered on the nodes of its grid."""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints, frozen
from ..compiled import compiled, compiled_sum
from .grid import Grid


class Nodes(NamedTuple):
    """What the filter reads, as `(y - centre) / spread` and `w / mean_weight` so that no scale matters."""

    offsets: Ints
    y: Floats
    """The weighted mean at each node."""
    w: Floats
    """The total at each node: zero where nothing was observed."""
    centre: Floats
    spread: Floats
    mean_weight: Floats
    n_observed: Floats
    """How many nodes have weight."""


def gather(batch: Batch, grid: Grid) -> Nodes:
    """Merge the rows of each node, and measure each series."""
    y, w, offsets = batch.y, batch.w, grid.nodes.offsets
    if grid.node_of_row is not None:
        y, w = map(frozen, _merge_rows(y, w, grid.node_of_row, offsets[-1]))
    return Nodes(offsets, y, w, *_measure(offsets, y, w))


@compiled
def observed_extent(offsets: Ints, w: Floats) -> Floats:
    """Return the steps from each series' first observed node to its last, at least one."""
    extents = np.empty(len(offsets) - 1)
    for series in range(len(extents)):
        first, last = offsets[series], offsets[series + 1] - 1
        while first < last and w[first] == 0:
            first += 1
        while first < last and w[last] == 0:
            last -= 1
        extents[series] = max(last - first, 1)
    return extents


@compiled
def _merge_rows(y: Floats, w: Floats, node_of_row: Ints, n_nodes: int) -> tuple[Floats, Floats]:
    means, totals = np.zeros(n_nodes), np.zeros(n_nodes)
    for row in range(len(y)):
        if w[row] > 0:
            node = node_of_row[row]
            totals[node] += w[row]
            means[node] += w[row] / totals[node] * (y[row] - means[node])
    return means, totals


@compiled_sum
def _measure(offsets: Ints, all_y: Floats, all_w: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    n_series = len(offsets) - 1
    centres, spreads = np.empty(n_series), np.empty(n_series)
    mean_weights, counts = np.empty(n_series), np.empty(n_series)
    for series in range(n_series):
        y, w = all_y[offsets[series] : offsets[series + 1]], all_w[offsets[series] : offsets[series + 1]]
        total, count = 0.0, 0
        for node in range(len(w)):
            total += w[node]
            count += w[node] > 0
        counts[series] = count
        if count == 0:
            centres[series], spreads[series], mean_weights[series] = math.nan, 1.0, 1.0
            continue
        # An observed value, unlike a mean, turns a constant series into exact zeros.
        typical = 0
        while w[typical] < 0.5 * total / count:
            typical += 1
        centre, per_total, spread = y[typical], 1 / total, 0.0
        for node in range(len(w)):
            spread += w[node] * per_total * abs(y[node] - centre)
        centres[series], mean_weights[series] = centre, total / count
        spreads[series] = spread if spread > 1e-300 else 1.0
    return centres, spreads, mean_weights, counts
