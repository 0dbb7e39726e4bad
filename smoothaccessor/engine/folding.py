"""Fold x by a period, so that a periodic smoother sees a single turn."""

from dataclasses import replace

import numpy as np

from ..smoothers.batch import Batch, Ints, Points
from .rows import arrange


def fold(points: Points, period: float) -> tuple[Points, Ints]:
    """Return the phases of the points in `[0, period)`, sorted, and the row that each came from."""
    rounding = _rounding(points, period)
    phase = points.x % period
    phase[phase >= period - rounding] = 0
    rows = arrange(phase, points.per_row(np.arange(points.n_series, dtype=np.int64)), points.n_series)
    return rows.points, rows.positions


def fold_batch(batch: Batch, period: float) -> Batch:
    phases, order = fold(batch, period)
    # Noon of one day and of the next differ by rounding once folded; they must count as one x.
    starts_anew = np.diff(phases.x, prepend=-np.inf) > _rounding(batch, period)
    starts_anew[batch.offsets[:-1][batch.sizes > 0]] = True
    return replace(batch.take(order, batch.offsets), x=phases.x[starts_anew][starts_anew.cumsum() - 1])


def _rounding(points: Points, period: float) -> float:
    return float(4 * np.spacing(np.abs(points.x).max(initial=period)))
