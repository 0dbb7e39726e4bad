"""The distinct values of a predictor, from which its knots and seasons are laid out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..batch import Flags, Floats, Points
from ..order_statistics import gap_quantile
from ..ties import distinct

MAX_VALUES = 1 << 14
"""That an outline keeps when it is merged."""
_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Outline(Points):
    """Each series' distinct values, ascending. A merge of very many keeps evenly spaced quantiles of them."""

    counts: Floats
    """Of the distinct values."""
    steps: Floats
    """The median distance between neighbours; NaN if there are none."""

    @classmethod
    def of(cls, points: Points) -> "Outline":
        """Outline values in any order. Each series has at least one."""
        values, starts = points.x, points.offsets[:-1]
        falls = values[1:] < values[:-1]
        falls[starts[1:] - 1] = False
        if points.n_series == 1 and falls.any():
            values = np.sort(values)
        elif falls.any():
            order = values.argsort()
            series = points.per_row(np.arange(points.n_series, dtype=np.min_scalar_type(points.n_series)))
            values = values[order[series[order].argsort(kind="stable")]]
        own = distinct(Points(values, points.offsets))
        return cls(own.x, own.offsets, own.sizes.astype(float), gap_quantile(own, lambda count: count // 2))

    @classmethod
    def merged(cls, parts: Sequence["Outline"]) -> "Outline":
        """Join the outlines of parts of one series.

        The result is exact up to `MAX_VALUES` distinct values.
        """
        if len(parts) > _AT_ONCE:  # The cost grows with the square of the parts.
            firsts = range(0, len(parts), _AT_ONCE)
            return cls.merged([cls.merged(parts[first : first + _AT_ONCE]) for first in firsts])
        union = cls.of(
            Points(values := np.concatenate([part.x for part in parts]), np.array([0, len(values)]))
        )
        counts, steps, ranks = union.counts, union.steps, np.arange(float(len(union.x)))
        if any(part.counts[0] > len(part.x) for part in parts):
            ranks = np.add.reduce(
                [np.interp(union.x, part.x, np.linspace(0, part.counts[0], len(part.x))) for part in parts]
            )
            counts, steps = ranks[-1:], np.fmin.reduce([part.steps for part in parts])
        values = union.x
        if len(values) > MAX_VALUES:
            values = np.interp(np.linspace(0, ranks[-1], MAX_VALUES), ranks, values)
        return cls(values, np.array([0, len(values)]), counts, steps)

    @property
    def first(self) -> Floats:
        return self.x[self.offsets[:-1]]

    @property
    def last(self) -> Floats:
        return self.x[self.offsets[1:] - 1]

    def quantiles(self, shares: Floats) -> Floats:
        """Return a row for each series."""
        ranks = np.multiply.outer(self.sizes - 1, shares)
        below = self.offsets[:-1, None] + ranks.astype(np.int64)
        above = np.minimum(below + 1, self.offsets[1:, None] - 1)
        return self.x[below] + ranks % 1 * (self.x[above] - self.x[below])

    def of_series(self, chosen: Flags) -> "Outline":
        if chosen.all():
            return self
        own = super().of_series(chosen)
        return Outline(own.x, own.offsets, self.counts[chosen], self.steps[chosen])
