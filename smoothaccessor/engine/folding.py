"""Fold x by a period, so that a periodic smoother sees a single turn.

Each series' phase starts at its own first observation. So nothing depends on the origin of x, not even where
a smoother puts its knots.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..smoothers.batch import Batch, Floats, Ints, Points
from ..smoothers.cycles import Cycle
from .layout import arrange


@dataclass(frozen=True, eq=False)
class Folding:
    cycle: Cycle
    starts: Floats

    @classmethod
    def of(cls, batch: Batch, period: Cycle | float) -> "Folding":
        observed, starts = batch.observed, np.zeros(batch.n_series)
        starts[observed.sizes > 0] = observed.x[observed.offsets[:-1][observed.sizes > 0]]
        cycle = period if isinstance(period, Cycle) else Cycle(float(period), str(period))
        return cls(cycle, cycle.uniform(starts))

    @property
    def period(self) -> float:
        return self.cycle.length

    def points(self, points: Points) -> tuple[Points, Ints]:
        """Return the phases of the points in `[0, period)`, sorted, and the row that each came from."""
        phase = (self.cycle.uniform(points.x) - points.per_row(self.starts)) % self.period
        phase[phase >= self.period - self._rounding(points)] = 0
        rows = arrange(phase, points.per_row(np.arange(points.n_series, dtype=np.int64)), points.n_series)
        return rows.points, rows.positions

    def batch(self, batch: Batch) -> Batch:
        phases, order = self.points(batch)
        # Noon of one day and of the next differ by rounding once folded; they must count as one x.
        starts_anew = np.diff(phases.x, prepend=-np.inf) > self._rounding(batch)
        starts_anew[batch.offsets[:-1][batch.sizes > 0]] = True
        return replace(batch.take(order, batch.offsets), x=phases.x[starts_anew][starts_anew.cumsum() - 1])

    def turns(self, batch: Batch) -> Floats:
        """Count the turns in which each series is observed."""
        observed = batch.observed
        turn = (
            self.cycle.uniform(observed.x) - observed.per_row(self.starts) + self._rounding(batch)
        ) // self.period
        return 1 + observed.total(np.diff(turn, prepend=0) > 0)

    def _rounding(self, points: Points) -> float:
        return float(16 * np.spacing(np.abs(points.x).max(initial=self.period)))
