"""Fit one series in partitions by a smoother that looks only so far, with the rows around each partition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..smoothers.base import Fit, Smoother
from ..smoothers.batch import Batch, Floats
from ..smoothers.partitions import PartitionPlan
from .layout import arrange
from .observations import without_holes
from .surveys import Survey


@dataclass(frozen=True)
class Halos(PartitionPlan):
    """Each partition is fitted with its halo: the observations within `halo_width` of it.

    The width is measured from the fourth nearest x, since a Gaussian window stretches until it holds a cubic.
    """

    smoother: Smoother
    halo_width: float

    def reduce(self, partition: Batch) -> Batch:
        observed = without_holes(partition)
        x = observed.x
        if len(x):
            observed = observed.where(
                (x <= _fourth(x) + self.halo_width) | (x >= _fourth_last(x) - self.halo_width)
            )
        return observed

    def combine(self, reduced: Sequence[Batch]) -> list[tuple[Batch, Batch]]:
        edges = stacked(reduced)
        x, messages, start = edges.x, [], 0
        for edge in reduced:
            stop = start + len(edge.x)
            low = x.searchsorted(_fourth_last(x[:start]) - self.halo_width) if start else 0
            high = x.searchsorted(_fourth(x[stop:]) + self.halo_width, "right") if stop < len(x) else stop
            messages.append((_run(edges, int(low), start), _run(edges, stop, int(high))))
            start = stop
        return messages

    def within_halo(self, surveys: Sequence[Survey], outwards: range) -> list[int]:
        """Return the partitions on one side that may hold part of a halo."""
        chosen: list[int] = []
        far, distinct, anchor = int(outwards.step > 0), 1, np.nan
        for number in (number for number in outwards if surveys[number].n):
            ends = surveys[number].observed
            if distinct < 4:
                distinct, anchor = distinct + surveys[number].distinct - 1, ends[far]
            elif abs(ends[1 - far] - anchor) > self.halo_width:
                break
            chosen.append(number)
        return chosen

    def fit(self, partition: Batch, message: tuple[Batch, Batch]) -> Fit:
        return self.smoother.fit(stacked([message[0], without_holes(partition), message[1]]))


def _fourth(x: Floats) -> float:
    """Return the fourth distinct value of sorted x, or else the last."""
    value = x[0]
    for _ in range(3):
        value = x[min(x.searchsorted(value, "right"), len(x) - 1)]
    return value


def _fourth_last(x: Floats) -> float:
    value = x[-1]
    for _ in range(3):
        value = x[max(x.searchsorted(value) - 1, 0)]
    return value


def _run(batch: Batch, start: int, stop: int) -> Batch:
    return batch.take(slice(start, stop), np.array([0, stop - start]))


def stacked(partitions: Sequence[Batch]) -> Batch:
    """Join parts of one series, in the order of x."""
    x, y, w = (np.concatenate([getattr(partition, name) for partition in partitions]) for name in "xyw")
    rows = arrange(x)
    w.setflags(write=False)
    batch = Batch(x, rows.points.offsets, y, w, w, partitions[0].predictors)
    return batch if rows.order is None else batch.take(rows.order, batch.offsets)
