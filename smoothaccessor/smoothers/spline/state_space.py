"""Series as the Kalman filter reads them: runs of rows, each with units that bring x, y and w near 1.

Throughout this package `log_lam` is in these units. Only what a user gives or reads is converted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints, frozen, offsets_of
from ..compiled import compiled
from ..order_statistics import select
from ..units import Units, measure

MIN_LAM = 1e-60
"""Stands for zero."""
MAX_LOG_LAM = math.log(1e13)
"""Per observation. The curve is then straight to rounding, and more would only magnify that rounding."""
UNIFORM = frozen(np.empty(0))
"""The `q` of a spline that is equally smooth everywhere."""
MEDIAN_SAMPLE = 4096


class StateSpace(NamedTuple):
    """Runs of rows to be filtered. A run is a series, or a segment or a copy of one.

    Run `r` reads from row `start[r]` on, in a series that begins at `origin[r]`. Its results go to
    `offsets[r]:offsets[r + 1]`.
    """

    x: Floats
    y: Floats
    w: Floats
    origin: Ints
    start: Ints
    offsets: Ints
    units: Units
    q: Floats = UNIFORM
    """The process variance in the gap before each row, as a multiple of `1 / lam`, or `UNIFORM`."""

    @property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, runs: Ints) -> "StateSpace":
        """Pick or repeat runs, without copying rows."""
        return self._replace(
            origin=frozen(self.origin[runs]),
            start=frozen(self.start[runs]),
            offsets=frozen(offsets_of(self.sizes[runs])),
            units=Units(*(unit[runs] for unit in self.units)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, tuple(self)

    def finest_lam(self) -> Floats:
        """Return the median of `w gap^3`: about the lam at which the curve begins to follow single rows."""
        gaps, medians = np.empty(min(2 * MEDIAN_SAMPLE + 64, len(self.x))), np.empty(len(self.start))
        _finest_lams(self.x, self.w, self.offsets, self.units.x, self.units.w, gaps, medians)
        return medians


def _restore(*fields: Any) -> StateSpace:
    """Unpickling changes which arrays are writable, and each new mixture would be compiled anew."""
    *arrays, units, q = fields
    return StateSpace._make([*map(frozen, arrays), Units(*map(np.array, units)), frozen(q)])


def state_space(batch: Batch, units: Units | None = None) -> StateSpace:
    """Make a run of each series."""
    starts = batch.offsets[:-1]
    units = units or measure(batch, batch.w)
    return StateSpace(batch.x, batch.y, batch.w, starts, starts, batch.offsets, units)


def clip_log_lam(log_lam: Floats, units: Units) -> Floats:
    """Replace a lam that is zero or infinite for all purposes by the nearest that the filter can use."""
    return np.fmin(np.maximum(log_lam, math.log(MIN_LAM)), MAX_LOG_LAM + np.log1p(units.n))


@compiled
def _finest_lams(
    x: Floats, w: Floats, offsets: Ints, x_unit: Floats, w_unit: Floats, gaps: Floats, medians: Floats
) -> None:
    """Of a long series, take the median of evenly spread stretches of 64 gaps."""
    for series in range(len(medians)):
        start, stop = offsets[series], offsets[series + 1]
        per_x, per_w = 1 / x_unit[series], 1 / w_unit[series]
        skipped = 64 * max((stop - start) // MEDIAN_SAMPLE - 1, 0)
        count, previous, row = 0, math.inf, start
        while row < stop:
            position, weight = x[row], 0.0
            while row < stop and x[row] == position:  # Ties count together, so that their order does not.
                weight, row = weight + w[row], row + 1
            if weight > 0:
                gap, previous = (position - previous) * per_x, position
                if gap > 0:
                    gaps[count] = max(gap * gap * gap * (weight * per_w), MIN_LAM)
                    count += 1
                    if skipped and count % 64 == 0:
                        row, previous = row + skipped, math.inf
        medians[series] = select(gaps, count, (count - 1) // 2)[0] if count else 1.0
