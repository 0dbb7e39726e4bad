"""A shifted logarithm of x, for series that it spaces much more evenly, such as doses or frequencies."""

from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints, Points
from ..ties import distinct

MIN_SKEW = 3.0
"""The ratio of the distances from the median to the first and the last decile."""
MIN_DISTINCT = 6


@dataclass(frozen=True, eq=False)
class Warp:
    """`u = log(1 + bend (x - centre)) / bend` over the data, and straight on beyond them.

    Its slope is 1 at the centre, which is the median. A series with a `bend` of 0 keeps its x.
    """

    centre: Floats
    bend: Floats
    first: Floats
    last: Floats

    @classmethod
    def of(cls, batch: Batch) -> "Warp | None":
        own = distinct(batch.observed)
        series = np.flatnonzero(own.sizes >= MIN_DISTINCT)
        deciles = _deciles(own, series)
        lower, upper = deciles[:, 4] - deciles[:, 0], deciles[:, 8] - deciles[:, 4]
        is_skewed = np.maximum(lower, upper) > MIN_SKEW * np.minimum(lower, upper)
        if not is_skewed.any():
            return None
        series, deciles, lower, upper = (
            series[is_skewed],
            deciles[is_skewed],
            lower[is_skewed],
            upper[is_skewed],
        )
        starts, stops, centre = own.offsets[series], own.offsets[series + 1], deciles[:, 4]
        first, second, next_to_last, last = own.x[[starts, starts + 1, stops - 2, stops - 1]]
        # This spaces three deciles evenly, unless that would put the logarithm's pole among the data.
        bend = ((upper - lower) / (upper * lower)).clip(
            1 / (centre - last - (last - next_to_last)), 1 / (centre - first + (second - first))
        )
        warped = np.log1p(bend[:, None] * (deciles - centre[:, None]))
        helps = _unevenness(warped) < _unevenness(deciles) / 2
        parameters = np.zeros((4, batch.n_series))
        parameters[:, series[helps]] = np.array([centre, bend, first, last])[:, helps]
        return cls(*parameters) if helps.any() else None

    def at(self, points: Points) -> tuple[Points, Floats, Floats]:
        """Return u, and its first and second derivative."""
        centre, bend, first, last = map(points.per_row, (self.centre, self.bend, self.first, self.last))
        inside = points.x.clip(first, last)
        stretch = bend * (inside - centre)
        slope = 1 / (1 + stretch)
        u = np.log1p(stretch) / np.where(bend == 0, 1, bend) + slope * (points.x - inside)
        curvature = -bend * slope**2 * (inside == points.x)
        return Points(np.where(bend == 0, points.x, u), points.offsets), slope, curvature


def _deciles(points: Points, series: Ints) -> Floats:
    """Return a row of nine for some series. Both ends are left out, so that one stray row does not count."""
    sizes = points.sizes[series, None]
    ranks = 1 + (sizes - 3) * np.where(sizes > 20, 0.1 * np.arange(9) + 0.1, np.arange(9) / 8)
    below = points.offsets[series, None] + ranks.astype(np.int64)
    return points.x[below] + ranks % 1 * (points.x[below + 1] - points.x[below])


def _unevenness(deciles: Floats) -> Floats:
    return np.abs(np.diff(deciles) / (deciles[:, -1:] - deciles[:, :1]) - 1 / 8).sum(axis=1)
