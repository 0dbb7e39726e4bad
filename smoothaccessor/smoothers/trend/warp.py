"""A shifted logarithm of x, for series that it spaces much more evenly, such as doses or frequencies."""

import math
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints, Points
from ..compiled import compiled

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
        found = _find(batch.x, batch.given_w, batch.offsets)
        return cls(*found) if found[1].any() else None

    def at(self, points: Points) -> tuple[Points, Floats, Floats]:
        """Return u, and its first and second derivative."""
        centre, bend, first, last = map(points.per_row, (self.centre, self.bend, self.first, self.last))
        inside = points.x.clip(first, last)
        stretch = bend * (inside - centre)
        slope = 1 / (1 + stretch)
        u = np.log1p(stretch) / np.where(bend == 0, 1, bend) + slope * (points.x - inside)
        curvature = -bend * slope**2 * (inside == points.x)
        return Points(np.where(bend == 0, points.x, u), points.offsets), slope, curvature


@compiled
def _find(x: Floats, w: Floats, offsets: Ints) -> Floats:
    found, distinct, deciles = np.zeros((4, len(offsets) - 1)), np.empty(len(x) + 1), np.empty(9)
    for series in range(len(offsets) - 1):
        count, latest = 0, -np.inf
        for row in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            if w[row] > 0 and x[row] > latest:
                distinct[count] = latest = x[row]
                count += 1
        if count < MIN_DISTINCT:
            continue
        for index in range(9):
            # Leaving out both ends, so that one stray row does not count.
            rank = 1 + (count - 3) * (0.1 * index + 0.1 if count > 20 else index / 8)
            below = int(rank)
            deciles[index] = distinct[below] + (rank - below) * (distinct[below + 1] - distinct[below])
        centre = deciles[4]
        lower, upper = centre - deciles[0], deciles[8] - centre
        if not max(lower, upper) > MIN_SKEW * min(lower, upper):
            continue
        # This spaces the three evenly, unless that would put the logarithm's pole among the data.
        bend = (upper - lower) / (upper * lower)
        if bend > 0:
            bend = min(bend, 1 / (centre - distinct[0] + (distinct[1] - distinct[0])))
        else:
            bend = max(bend, 1 / (centre - distinct[count - 1] - (distinct[count - 1] - distinct[count - 2])))
        plain = warped = 0.0
        span = math.log((1 + bend * upper) / (1 - bend * lower))
        for index in range(8):
            gap = deciles[index + 1] - deciles[index]
            plain += abs(gap / (lower + upper) - 1 / 8)
            warped += abs(math.log1p(bend * gap / (1 + bend * (deciles[index] - centre))) / span - 1 / 8)
        if warped < plain / 2:
            found[0, series], found[1, series] = centre, bend
            found[2, series], found[3, series] = distinct[0], distinct[count - 1]
    return found
