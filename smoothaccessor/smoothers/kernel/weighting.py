"""The observations of a local regression, in the form that its sums take them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints, frozen, offsets_of
from ..compiled import compiled


class Rows(NamedTuple):
    """Two quantities to be added up over windows of `x`."""

    x: Floats
    w: Floats
    """The weight, scaled so that the largest in its series is about 1."""
    wy: Floats
    """`w * (y - level)`. Taking out a typical y keeps a large offset from costing digits."""
    offsets: Ints

    def with_weight(self) -> tuple["Rows", Ints | None]:
        """Drop the rows of no weight. If there are any, also count the kept rows before each old position."""
        kept = self.w > 0
        if kept.all():
            return self, None
        before = offsets_of(kept)
        x, w, wy = (frozen(column[kept]) for column in (self.x, self.w, self.wy))
        return Rows(x, w, wy, frozen(before[self.offsets])), before


def weigh(batch: Batch, *, causal: bool = False) -> tuple[Rows, Floats]:
    """Return the rows of a batch, and each series' level."""
    heaviest = np.maximum.reduceat(batch.w, batch.offsets[:-1])
    is_scaled = ((heaviest > 0.5) & (heaviest <= 1)).all()
    w = batch.w if is_scaled else frozen(batch.w / batch.per_row(np.where(heaviest > 0, heaviest, 1)))
    wy, levels = np.empty(len(w)), np.empty(batch.n_series)
    _weigh_y(batch.y, w, batch.offsets, bool(causal), wy, levels)
    return Rows(batch.x, w, frozen(wy), batch.offsets), frozen(levels)


@compiled
def _weigh_y(y: Floats, w: Floats, offsets: Ints, causal: bool, wy: Floats, levels: Floats) -> None:
    for series in range(len(levels)):
        start, stop = offsets[series], offsets[series + 1]
        first, middle, last = y[start], y[(start + stop) // 2], y[stop - 1]
        # The median of three, so that one wild value cannot become the level.
        level = levels[series] = first if causal else max(min(first, last), min(max(first, last), middle))
        for row in range(np.uint64(start), np.uint64(stop)):
            wy[row] = w[row] * (y[row] - level)


def wrapped(batch: Batch, period: float) -> tuple[Batch, Ints]:
    """Continue each folded series by half a period at both ends. Also return where its own rows now are."""
    turn, source = np.nonzero(
        (batch.x > 0.499 * period, np.ones(len(batch.x), bool), batch.x < 0.501 * period)
    )
    series = batch.per_row(np.arange(batch.n_series))[source]
    order = np.argsort(series, kind="stable")
    turn, longer = turn[order] - 1, batch.take(source[order], offsets_of(np.bincount(series)))
    return replace(longer, x=longer.x + period * turn), np.flatnonzero(turn == 0)
