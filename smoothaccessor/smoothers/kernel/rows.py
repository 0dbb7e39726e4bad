"""The observations of a local regression, in the form that its sums take them."""

from typing import NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints, frozen, offsets_of
from ..compiled import compiled


class Rows(NamedTuple):
    """Two quantities to be added up over windows of `x`."""

    x: Floats
    mass: Floats
    """The weight, as a share of the largest in its series."""
    load: Floats
    """`mass * (y - level)`. Taking out a typical y keeps a large offset from costing digits."""
    offsets: Ints

    def with_mass(self) -> tuple["Rows", Ints | None]:
        """Drop the rows of no mass. If there are any, also count the kept rows before each old position."""
        kept = self.mass > 0
        if kept.all():
            return self, None
        before = offsets_of(kept)
        return Rows(
            *map(frozen, (self.x[kept], self.mass[kept], self.load[kept], before[self.offsets]))
        ), before


def weigh(batch: Batch, *, causal: bool = False) -> tuple[Rows, Floats]:
    """Return the rows of a batch, and each series' level."""
    mass, load, levels = np.empty(len(batch.x)), np.empty(len(batch.x)), np.empty(batch.n_series)
    heaviest = np.maximum.reduceat(batch.w, batch.offsets[:-1])
    _weigh(batch.y, batch.w, batch.offsets, heaviest, bool(causal), mass, load, levels)
    return Rows(batch.x, frozen(mass), frozen(load), batch.offsets), frozen(levels)


@compiled
def _weigh(
    y: Floats,
    w: Floats,
    offsets: Ints,
    heaviest: Floats,
    causal: bool,
    mass: Floats,
    load: Floats,
    levels: Floats,
) -> None:
    for series in range(len(levels)):
        start, stop = offsets[series], offsets[series + 1]
        first, middle, last = y[start], y[(start + stop) // 2], y[stop - 1]
        # The median of three, so that one wild value cannot become the level.
        level = levels[series] = first if causal else max(min(first, last), min(max(first, last), middle))
        scale = 1 / heaviest[series] if heaviest[series] > 0 else 0.0
        for row in range(np.uint64(start), np.uint64(stop)):
            mass[row] = share = w[row] * scale
            load[row] = share * (y[row] - level)


def wrapped(batch: Batch, period: float, reach: Floats) -> tuple[Batch, Ints]:
    """Continue each folded series by its `reach` at both ends. Also return where its own rows now are."""
    margin = batch.per_row(np.minimum(reach, period / 2)) + 1e-6 * period
    turns = (batch.x > period - margin, np.ones(len(batch.x), bool), batch.x < margin)
    turn, source = np.nonzero(turns)
    series = batch.per_row(np.arange(batch.n_series))[source]
    order = np.argsort(series, kind="stable")
    turn, longer = turn[order] - 1, batch.take(source[order], offsets_of(np.bincount(series)))
    return Batch(
        longer.x + period * turn, longer.offsets, longer.y, longer.w, longer.given_w
    ), np.flatnonzero(turn == 0)
