"""The observations of a batch, merged on the nodes of its grid."""

from typing import NamedTuple

from ..batch import Batch, Floats, Ints
from ..ties import merge_rows
from ..units import Units, measure
from .grid import Grid


class Nodes(NamedTuple):
    """What the filter reads. It takes y and w in `units`, so that no scale matters."""

    offsets: Ints
    y: Floats
    """The weighted mean at each node."""
    w: Floats
    """The total at each node: zero where nothing was observed."""
    units: Units


def gather(batch: Batch, grid: Grid) -> Nodes:
    """Merge the rows of each node, and measure each series."""
    y, w, offsets = batch.y, batch.w, grid.nodes.offsets
    if grid.node_of_row is not None:
        y, w = merge_rows(y, w, grid.node_of_row, offsets[-1])
    return Nodes(offsets, y, w, measure(Batch(grid.nodes.x, offsets, y, w, w), w))
