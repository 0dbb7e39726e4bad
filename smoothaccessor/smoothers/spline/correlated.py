"""Series whose noise is AR(1), in continuous time.

The noise of a row is `sigma / sqrt(w)` times a process whose correlation over a gap is `phi ** (gap / step)`,
where the step is the series' median gap. Each row's noise then depends on the previous row's alone, which the
filter takes as a `Transition` with a `carry`. Rows that share an x are averaged first.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, frozen
from ..compiled import compiled
from ..records import PicklesFields, cached_property
from .passes import likelihood
from .state_space import StateSpace, state_space

SHORTEST_LAG = 0.5
"""In steps. Otherwise a single pair of unlike readings a moment apart would rule out any phi."""
FEW_KNOTS = 30
"""Up to this many distinct x cannot tell correlation from signal."""


class Correlated(NamedTuple):
    system: StateSpace
    log_det: Floats
    """Of the noise's correlation matrix."""
    phi: Floats


def effective_n(n: Floats, phi: Floats) -> Floats:
    """Return how many independent observations would fix a mean as well as these."""
    return n * (1 - phi) / (1 + phi)


@dataclass(frozen=True, eq=False)
class Knots(PicklesFields):
    """One row for each distinct observed x."""

    system: StateSpace
    """As if the noise were independent."""
    step: Floats
    """In the system's units."""
    tied_cost: Floats
    """The weighted squares of tied rows about their means, in the system's units."""
    tied_count: Floats
    """Their degrees of freedom."""

    @classmethod
    def of(cls, batch: Batch) -> "Knots":
        (x, y, w), offsets, squares, tied_count = _merge_ties(batch.x, batch.y, batch.w, batch.offsets)
        rows = slice(offsets[-1])
        system = state_space(Batch(x[rows], offsets, y[rows], w[rows], w[rows]))
        units = system.units
        return cls(system, system.median_gap(), (squares / units.y) ** 2 / units.w, tied_count)

    def of_series(self, chosen: Flags) -> "Knots":
        if chosen.all():
            return self
        whole = self.system
        system = state_space(Batch(whole.x, whole.offsets, whole.y, whole.w, whole.w).of_series(chosen))
        return Knots(system, self.step[chosen], self.tied_cost[chosen], self.tied_count[chosen])

    def correlated(self, phi: Floats) -> Correlated:
        system = self.system
        if not phi.any():
            return Correlated(system, np.zeros(len(phi)), phi)
        with np.errstate(divide="ignore"):
            correlation = np.exp(self._lags * np.log(phi).repeat(system.sizes))
        fresh = 1 - correlation * correlation
        linked = system._replace(w=frozen(system.w / fresh), carry=frozen(correlation * self._noise_ratios))
        return Correlated(linked, np.add.reduceat(np.log(fresh), system.offsets[:-1]), phi)

    def reml(self, correlated: Correlated, log_lam: Floats) -> tuple[Floats, Floats]:
        """Return the criterion, and the log determinant whose slope gives the df."""
        cost, log_det = likelihood(correlated.system, log_lam)
        known_cost, residual_df = self._evidence
        score = (
            residual_df[:, None] * np.log(cost + known_cost[:, None] + 1e-22)
            + log_det
            + correlated.log_det[:, None]
            - 1e-6 * log_lam
        )
        return score, log_det

    def noise_variance(self, system: StateSpace, log_lam: Floats) -> Floats:
        """Return REML's estimate for one of the `correlated` systems, in its units."""
        known_cost, residual_df = self._evidence
        return (least_cost(system, log_lam) + known_cost) / np.where(residual_df > 0, residual_df, np.nan)

    @cached_property
    def _evidence(self) -> tuple[Floats, Floats]:
        """The cost that no curve removes, and the degrees of freedom, from which the noise is judged.

        Tied rows may share much of their noise, as neighbouring stations do, so their scatter understates
        that of their mean. It counts only where there are too few means to do without it.
        """
        n = self.system.units.n
        counts = (n <= FEW_KNOTS) & (self.tied_cost > 1e-20)
        return self.tied_cost * counts, n - 2 + self.tied_count * counts

    @cached_property
    def _lags(self) -> Floats:
        system = self.system
        lags = np.diff(system.x, prepend=0) / (self.step * system.units.x).repeat(system.sizes)
        lags[system.offsets[:-1]] = math.inf
        return np.maximum(lags, SHORTEST_LAG)

    @cached_property
    def _noise_ratios(self) -> Floats:
        root = np.sqrt(self.system.w)
        return np.roll(root, 1) / root


def least_cost(system: StateSpace, log_lam: Floats) -> Floats:
    return likelihood(system, log_lam[:, None])[0][:, 0]


@compiled
def _merge_ties(x: Floats, y: Floats, w: Floats, offsets: Ints) -> tuple[Floats, Ints, Floats, Floats]:
    """Return x, y and w with their offsets, and each series' root of tied squares and count of ties."""
    count = len(offsets) - 1
    merged, new_offsets = np.empty((3, len(x))), np.zeros(count + 1, np.int64)
    roots, ties = np.zeros(count), np.zeros(count)
    knot = -1
    for series in range(count):
        latest = -math.inf
        for row in range(offsets[series], offsets[series + 1]):
            if w[row] > 0 and x[row] > latest:
                knot, latest = knot + 1, x[row]
                merged[0, knot], merged[1, knot], merged[2, knot] = x[row], y[row], w[row]
            elif w[row] > 0:
                residual, share = y[row] - merged[1, knot], w[row] / (merged[2, knot] + w[row])
                roots[series] = math.hypot(roots[series], residual * math.sqrt(share * merged[2, knot]))
                ties[series] += 1
                merged[1, knot] += share * residual
                merged[2, knot] += w[row]
        new_offsets[series + 1] = knot + 1
    return merged, new_offsets, roots, ties
