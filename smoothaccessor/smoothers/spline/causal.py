"""The smoothing spline without look-ahead: at each point, the end of the spline of the rows up to it.

That is the forward Kalman filter alone, continued along its tangent. The units come from a series' first
rows, so that not even the rounding of a value depends on what follows it.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Floats, Ints, Points
from ..compiled import compiled
from ..density import MIN_LONG_GAP, log_density
from ..givens import DIFFUSE
from ..records import cached_property
from .fit import cutoff_at_lam
from .hermite import last_row_until
from .kalman import Information, predict, update

MAX_LOG_PROCESS_VARIANCE = math.log(1e45)
"""Stands for lam = 0, with room for gaps far from the first one, which is the unit."""
EDGE = 4 * np.finfo(np.float64).eps
"""An observation this little after a point, relatively, is at that point."""
_X, _VALUE, _SLOPE, _VALUE_VARIANCE, _COVARIANCE, _SLOPE_VARIANCE = range(6)


@dataclass(frozen=True, eq=False)
class CausalFit(Fit):
    batch: Batch
    log_lam: Floats
    """In the user's units."""
    cutoff: Floats
    """Where it is not NaN, lam is multiplied by the weight per unit of x so far."""

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._continue(points, derivative, False)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._continue(points, derivative, True)

    def df(self) -> Floats:
        return self.batch.total(np.where(self.batch.w > 0, self.batch.w * self.variance(self.batch), 0))

    def report(self) -> Table:
        batch, is_given = self.batch, ~np.isnan(self.cutoff)
        density = np.where(is_given, log_density(batch.x, batch.w, batch.offsets, self.cutoff), 0)
        cutoff = np.where(is_given, self.cutoff, cutoff_at_lam(batch, self.log_lam))
        return {"lam": np.exp(self.log_lam + density), "cutoff": cutoff}

    @cached_property
    def _states(self) -> Floats:
        batch = self.batch
        return _filter(batch.x, batch.y, batch.w, batch.offsets, self.log_lam.copy(), self.cutoff.copy())

    def _continue(self, points: Points, derivative: int, variance: bool) -> Floats:
        batch = self.batch
        return _continue(batch.x, batch.offsets, self._states, points.x, points.offsets, derivative, variance)


@compiled
def _filter(x: Floats, y: Floats, w: Floats, offsets: Ints, log_lam: Floats, cutoff: Floats) -> Floats:
    """Return, for each row, the state at the latest observation. One distinct x has no slope."""
    states = np.empty((len(x), 6))
    for series in range(len(offsets) - 1):
        state = Information(DIFFUSE, 0.0, 0.0, DIFFUSE, 0.0)
        first_x = latest_x = centre = per_x = per_w = base_variance = math.nan
        weight_so_far, exact_slope_weight, per_density = 0.0, 0.0, cutoff[series] > 0
        occupied = n_gaps = n_long = 0.0
        for row in range(offsets[series], offsets[series + 1]):
            if w[row] > 0:
                if weight_so_far == 0:
                    first_x, latest_x, centre, per_w = x[row], x[row], y[row], 1 / w[row]
                if x[row] > latest_x:
                    if latest_x == first_x:
                        per_x = 1 / (x[row] - first_x)
                        log_unit = (
                            -4 * math.log(per_x) if per_density else -3 * math.log(per_x) - math.log(per_w)
                        )
                        base_variance = math.exp(min(log_unit - log_lam[series], MAX_LOG_PROCESS_VARIANCE))
                    step = x[row] - latest_x
                    if n_gaps and step > max(cutoff[series], MIN_LONG_GAP * occupied / n_gaps):
                        n_long += 1
                    else:
                        occupied, n_gaps = occupied + step, n_gaps + 1
                    weight = weight_so_far * n_gaps / (n_gaps + n_long)
                    sparsity = occupied * per_x / weight if per_density else 1.0
                    gap, process_variance = (x[row] - latest_x) * per_x, base_variance * sparsity + DIFFUSE
                    state, latest_x = predict(state, gap, process_variance)[0], x[row]
                    # How well exact values would fix the slope. The rest is no variance of a natural spline.
                    sureness = exact_slope_weight * process_variance * gap
                    exact_slope_weight = 4 * (sureness + 3) / ((sureness + 4) * process_variance * gap)
                state = update(state, w[row] * per_w, 1.0, 0.0, y[row] - centre)[0]
                weight_so_far += w[row] * per_w
            slope_variance = 1 / state.slope_weight
            slope, covariance = state.slope_moment * slope_variance, state.lag * slope_variance
            states[row, _X] = latest_x
            states[row, _VALUE] = centre + (state.level + state.lag * slope)
            states[row, _SLOPE] = slope * per_x
            states[row, _VALUE_VARIANCE] = (1 / state.weight + state.lag * covariance) * per_w
            states[row, _COVARIANCE] = covariance * per_w * per_x
            of_spline = slope_variance - 1 / exact_slope_weight
            lost_to_rounding = of_spline < 1e-13 * slope_variance
            states[row, _SLOPE_VARIANCE] = math.nan if lost_to_rounding else of_spline * per_w * per_x * per_x
    return states


@compiled
def _continue(
    x: Floats, offsets: Ints, states: Floats, at: Floats, at_offsets: Ints, derivative: int, variance: bool
) -> Floats:
    results = np.empty(len(at))
    for series in range(len(offsets) - 1):
        row = offsets[series] - 1
        for point in range(at_offsets[series], at_offsets[series + 1]):
            row = last_row_until(x, at[point] + EDGE * abs(at[point]), row, offsets[series + 1])
            if row < offsets[series]:
                results[point] = math.nan
            elif derivative:
                results[point] = states[row, _SLOPE_VARIANCE if variance else _SLOPE]
            else:
                results[point] = states[row, _VALUE_VARIANCE if variance else _VALUE]
                ahead = at[point] - states[row, _X]
                if ahead > 0 and not math.isnan(states[row, _SLOPE]):
                    widening = 2 * states[row, _COVARIANCE] + ahead * states[row, _SLOPE_VARIANCE]
                    results[point] += ahead * (widening if variance else states[row, _SLOPE])
    return results
