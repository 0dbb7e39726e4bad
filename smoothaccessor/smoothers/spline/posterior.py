"""The spline of given rows at a given lam, open or periodic. Each pass runs when first needed."""

from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints, Points, frozen
from ..records import PicklesFields, cached_property
from ..units import measure
from . import scan
from .hermite import interpolate, interpolate_variance
from .kalman import CERTAIN
from .passes import OPEN_ENDS, Output, smooth
from .state_space import StateSpace, state_space


@dataclass(frozen=True, eq=False)
class Posterior(PicklesFields):
    """Variances here are those of the filter's random process, in the system's units."""

    system: StateSpace
    log_lam: Floats
    ends: Floats | None = None
    """The states that enter each run from beyond its ends, if there are any."""

    @cached_property
    def values(self) -> Floats:
        return self._smooth(Output.VALUE)[0]

    def at(self, points: Points, derivative: int) -> Floats:
        return interpolate(self.system, self._shape, points, derivative)

    def values_and_variances(self) -> tuple[Floats, Floats]:
        values, variances = self._smooth(Output.VALUE_AND_VARIANCE)
        return values, variances

    def variance_at(self, points: Points, derivative: int) -> Floats:
        return interpolate_variance(self.system, np.exp(-self.log_lam), self._states, points, derivative)

    @cached_property
    def _shape(self) -> Floats:
        return self._smooth(Output.VALUE_SLOPE_CURVATURE)

    @cached_property
    def _states(self) -> Floats:
        return self._smooth(Output.INFORMATION)

    @cached_property
    def _segments(self) -> scan.Segments:
        return scan.cut(self.system, self.log_lam)

    def _entering(self) -> Floats | None:
        # A copy, since an unpickled array may be read-only.
        return None if self.ends is None else self.ends.copy()

    def _smooth(self, output: Output) -> Floats:
        system, ends = self.system, self._entering()
        is_short = system.offsets[-1] <= scan.LONGEST_WHOLE or system.sizes.max() <= scan.LONGEST_WHOLE
        if is_short or len(system.q):
            return smooth(system, self.log_lam, OPEN_ENDS if ends is None else ends, output)
        segments = self._segments
        ends = scan.open_ends(len(self.log_lam)) if ends is None else ends
        return smooth(
            segments.system, segments.log_lam, scan.entering(segments.factors, segments.offsets, ends), output
        )


@dataclass(frozen=True, eq=False)
class PeriodicPosterior(Posterior):
    """A curve with the same state at both ends: the open curve, pinned to the best such state.

    That state is uncertain too. The curve is linear in it, so its variance adds that of two responses.
    """

    def values_and_variances(self) -> tuple[Floats, Floats]:
        values, variances = super().values_and_variances()
        return values, variances + sum(response.values**2 for response in self._responses)

    def variance_at(self, points: Points, derivative: int) -> Floats:
        to_own_units = points.per_row(self.system.units.x**derivative)
        of_ends = sum((response.at(points, derivative) * to_own_units) ** 2 for response in self._responses)
        return super().variance_at(points, derivative) + of_ends

    @cached_property
    def _triangles(self) -> Floats:
        return scan.close(scan.chain(self._segments.factors, self._segments.offsets), True)[0]

    @cached_property
    def _responses(self) -> list[Posterior]:
        """The curves, for y = 0, of two independent standard errors of the shared state."""
        system, triangles = self.system, self._triangles
        zeros = np.zeros(len(triangles))
        units = system.units._replace(y=zeros + 1, centre=zeros)
        silent = system._replace(y=frozen(np.zeros(len(system.y))), units=units)
        level, slope = triangles[:, :, 0].T ** -0.5
        errors = (level, zeros), (-triangles[:, 0, 2] * slope, slope)
        return [Posterior(silent, self.log_lam, _pinned(*error)) for error in errors]

    def _entering(self) -> Floats:
        triangles = self._triangles
        slope = triangles[:, 1, 3]
        return _pinned(triangles[:, 0, 3] - triangles[:, 0, 2] * slope, slope)


def periodic_state_space(batch: Batch, period: float) -> StateSpace:
    """Frame each series with rows of no weight at 0 and at the period, which hold the shared state."""
    framed = with_holes_at(batch, np.column_stack([batch.offsets[:-1], batch.offsets[1:]]), [0.0, period])
    return state_space(framed, measure(batch, batch.w)._replace(x=np.full(batch.n_series, period)))


def with_holes_at(batch: Batch, rows: Ints, positions: list[float]) -> Batch:
    """Give each series a hole at each of the positions, inserted before its entries in `rows`."""
    x = np.insert(batch.x, rows.ravel(), np.tile(positions, batch.n_series))
    y, w = (np.insert(column, rows.ravel(), 0.0) for column in (batch.y, batch.w))
    return Batch(x, batch.offsets + len(positions) * np.arange(batch.n_series + 1), y, w, w)


def _pinned(level: Floats, slope: Floats) -> Floats:
    ends = np.full((len(level), 2, 5), [CERTAIN, 0, 0, CERTAIN, 0])
    ends[:, :, 2] = level[:, None]
    ends[:, :, 4] = slope[:, None] * [CERTAIN, -CERTAIN]
    return ends
