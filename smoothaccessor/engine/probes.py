"""The rule for gaps on one series in partitions, each of which probes its own stretch of x."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..smoothers.base import Fit
from ..smoothers.batch import Batch, Floats, Ints, Points
from .gaps import PROBES, Gaps, extremes, joined_extremes, limits_of, no_extremes, wide_gaps


class Probes(NamedTuple):
    extremes: Floats
    """Of a partition's observations, and of the fit at them."""
    edges: Floats
    """Of each gap that may need a bridge."""
    values: Floats
    """The formula in those gaps; NaN where another partition answers for it."""


def probe(
    fit: Fit | None, partition: Batch, x: Floats, min_gap: float, territory: tuple[float, float], of_y: Floats
) -> Probes:
    """Probe the gaps between some observed x. `of_y` are the extremes of the whole series."""
    if fit is None:
        return Probes(no_extremes(1), np.empty((0, 2)), np.empty((0, PROBES)))
    edges = wide_gaps(x, np.ones(len(x)), np.array([0, len(x)]), np.array([min_gap]), None).x.reshape(-1, 2)
    at = np.linspace(edges[:, 0], edges[:, 1], PROBES, axis=1)
    values, is_own = np.full(at.shape, np.nan), (territory[0] < at) & (at <= territory[1])
    values[is_own] = fit.evaluate(Points(at[is_own], np.array([0, is_own.sum()])))
    low, high = limits_of(of_y, None)[0]
    is_open = ~((low <= values) & (values <= high)).all(axis=1)
    own = (extremes(each, partition.w, partition.offsets) for each in (partition.y, fit.evaluate(partition)))
    return Probes(joined_extremes(*own), edges[is_open], values[is_open])


class ProbedGaps(Gaps):
    def __init__(self, partitions: Sequence[Probes], ends: Floats) -> None:
        edges, which = np.unique(
            np.concatenate([each.edges for each in partitions]), axis=0, return_inverse=True
        )
        self.values = np.full((len(edges), PROBES), np.nan)
        np.fmax.at(self.values, which.ravel(), np.concatenate([each.values for each in partitions]))
        self.ends, self.edges = ends, Points(edges.ravel(), np.array([0, edges.size]))
        self.extremes = [each.extremes for each in partitions]
        self.limits = limits_of(joined_extremes(*self.extremes), None)

    def probe(self, gaps: Ints) -> Floats:
        return self.values[gaps]

    def before(self, number: int) -> Floats:
        """Return the extremes of the partitions before one."""
        return joined_extremes(no_extremes(1), *self.extremes[:number])
