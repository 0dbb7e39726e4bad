"""Choose lam and phi together by REML (Wang 1998), among curves of at most `max_df`.

Wiggles can be put down to the curve or to correlated noise, and REML alone too readily takes a step or a
short cycle for noise about a line. So the noise counts as independent unless all of this holds:

- The residuals of the best curve for independent noise are still correlated, or that curve needs `max_df`.
- The memory of the noise is much shorter than the series, and shorter than the waves of the curve.
- Correlation improves REML clearly.

With correlation, the criterion is also kept off the straight line, where a variance estimate would be zero
and the band far too narrow (Chung et al. 2013). The constants were set by simulation.

The criterion has a long, bent valley. So the best lam is found for each phi on a coarse grid of `atanh(phi)`,
and that grid is then halved about its best point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..batch import Flags, Floats, Ints
from ..compiled import compiled, compiled_sum
from ..lanes import LANES
from ..search import grid
from ..threads import parallel_map
from .correlated import FEW_KNOTS, Correlated, Knots, effective_n
from .passes import TASK_ROWS
from .posterior import Posterior

NEGLIGIBLE_CORRELATION = 0.02
"""Residuals count as correlated above this, and above one standard error."""
MIN_EFFECTIVE_N = 12
"""The fewest independent observations, `n (1 - phi) / (1 + phi)`, that a series may be taken to hold."""
MIN_GAIN = 4.0
"""In REML, which is -2 log-likelihood."""
REWARD_FOR_BENDING = 4.0
"""Times `log(df - 2)`."""
ROUNDING = 1e-24
COARSE_STEP = 0.5
HALVINGS = 3


class Choice(NamedTuple):
    score: Floats
    atanh_phi: Floats
    log_lam: Floats

    def or_better(self, other: "Choice") -> "Choice":
        return Choice(*np.where(other.score < self.score, other, self))


def select(knots: Knots, max_df: float) -> tuple[Floats, Floats]:
    """Return each series' phi and `log_lam`."""
    score, phi, log_lam = Search.over(knots, max_df).independent()
    suspect = knots.system.units.n > FEW_KNOTS
    if suspect.any():
        suspect &= _leaves_correlation(knots, log_lam, max_df)
    if suspect.any():
        rival = Search.over(knots.of_series(suspect), max_df).correlated()
        wins = rival.score + MIN_GAIN < score[suspect]
        winners = np.flatnonzero(suspect)[wins]
        phi[winners], log_lam[winners] = np.tanh(rival.atanh_phi[wins]), rival.log_lam[wins]
    return phi, log_lam


def max_atanh_phi(n: Floats) -> Floats:
    return np.where(n > FEW_KNOTS, 0.5 * np.log(np.maximum(n, 1) / MIN_EFFECTIVE_N), 0)


def allowed_df(correlated: Correlated, max_df: float) -> Floats:
    """With more df than independent observations, a curve would be quicker than its own noise."""
    return np.minimum(
        np.maximum(effective_n(correlated.system.units.n, correlated.phi), MIN_EFFECTIVE_N), max_df
    )


def is_at_limit(df: Floats, max_df: float) -> Flags:
    return df > 0.98 * max_df


@dataclass(frozen=True, eq=False)
class Search:
    knots: Knots
    max_df: float
    lower: Floats
    upper: Floats

    @classmethod
    def over(cls, knots: Knots, max_df: float) -> "Search":
        return cls(
            knots,
            float(max_df),
            np.log(knots.system.finest_lam() / 50),
            np.log(10 * knots.system.units.n + 10),
        )

    def independent(self) -> Choice:
        zeros = np.zeros(len(self.lower))
        return self._best_near(zeros, self.best_of_all(zeros, 0.0).log_lam, 0.5, 0.0)

    def correlated(self) -> Choice:
        """Its score is plain REML, without the reward."""
        maximum = max_atanh_phi(self.knots.system.units.n)
        count = np.ceil(maximum / COARSE_STEP)
        step = maximum / count
        coarse = [step * np.minimum(index + 1, count) for index in range(int(count.max()))]
        best = reduce(
            Choice.or_better, self._each(lambda at: self.best_of_all(at, REWARD_FOR_BENDING), coarse)
        )
        for _ in range(HALVINGS):
            step = step / 2
            sides = [best.atanh_phi - step, np.minimum(best.atanh_phi + step, maximum)]
            near = partial(self._best_near, log_lam=best.log_lam, reach=4.0, reward=REWARD_FOR_BENDING)
            best = reduce(Choice.or_better, self._each(near, sides), best)
        correlated = self.knots.correlated(np.tanh(best.atanh_phi))
        log_lam = self._lowest(correlated, best.log_lam - 0.5, best.log_lam + 0.5, REWARD_FOR_BENDING)[1]
        return Choice(self.knots.reml(correlated, log_lam[:, None].copy())[0][:, 0], best.atanh_phi, log_lam)

    def best_of_all(self, atanh_phi: Floats, reward: float) -> Choice:
        correlated = self.knots.correlated(np.tanh(atanh_phi))
        rough = self._lowest(correlated, self.lower, self.upper, reward)[1]
        reach = (self.upper - self.lower) / (LANES - 1)
        score, log_lam = self._lowest(correlated, rough - reach, rough + reach, reward)
        return Choice(score, atanh_phi, log_lam)

    def _each(self, choose: Callable[[Floats], Choice], atanh_phis: list[Floats]) -> list[Choice]:
        is_long = len(self.knots.system.x) > TASK_ROWS // 8
        return parallel_map(choose, atanh_phis) if is_long else list(map(choose, atanh_phis))

    def _best_near(self, atanh_phi: Floats, log_lam: Floats, reach: float, reward: float) -> Choice:
        correlated = self.knots.correlated(np.tanh(atanh_phi))
        score, log_lam = self._lowest(correlated, log_lam - reach, log_lam + reach, reward)
        return Choice(score, atanh_phi, log_lam)

    def _lowest(
        self, correlated: Correlated, lower: Floats, upper: Floats, reward: float
    ) -> tuple[Floats, Floats]:
        """Return the lowest score in one pass over a range, and its `log_lam`."""
        candidates = grid(np.maximum(lower, self.lower), np.minimum(upper, self.upper), LANES)
        max_df = allowed_df(correlated, self.max_df)
        return _lowest_allowed(candidates, *self.knots.reml(correlated, candidates), max_df, reward)


@compiled
def _lowest_allowed(
    candidates: Floats, scores: Floats, log_det: Floats, max_df: Floats, reward: float
) -> tuple[Floats, Floats]:
    """Interpolate each row's lowest score with at most `max_df`, and its place among the even candidates."""
    lowest, places = np.empty(len(scores)), np.empty(len(scores))
    last = scores.shape[1] - 1
    bending, rewarded = np.empty(last), np.empty(last + 1)
    for series in range(len(scores)):
        # A difference gives log(df - 2) at mid-step, and that is nearly straight. Places are in steps.
        step = candidates[series, 1] - candidates[series, 0]
        for index in range(last):
            bending[index] = math.log(max((log_det[series, index] - log_det[series, index + 1]) / step, 1e-9))
        for index in range(last + 1):
            left = min(max(index - 1, 0), last - 2)
            at_index = bending[left] + (index - left - 0.5) * (bending[left + 1] - bending[left])
            rewarded[index] = scores[series, index] - reward * at_index
        left, maximum = last - 2, math.log(max_df[series] - 2)
        while left > 0 and bending[left] <= maximum:
            left -= 1
        drop = bending[left] - bending[left + 1]
        floor = max(left + 0.5 + (bending[left] - maximum) / drop, 0.0) if drop > 1e-6 else 0.0

        best, place = math.inf, float(last)
        for index in range(last, -1, -1):
            low, high = max(index - 0.5, floor), min(index + 0.5, float(last))
            if low <= high:
                middle = min(max(index, 1), last - 1)
                before, here, after = rewarded[middle - 1], rewarded[middle], rewarded[middle + 1]
                slope, bend = (after - before) / 2, after - 2 * here + before
                vertex = middle - slope / bend if bend > 0 else low if slope > 0 else high
                offset = min(max(vertex, low), high) - middle
                score = here + offset * (slope + offset * bend / 2)
                if score < best:
                    best, place = score, middle + offset
        lowest[series], places[series] = best, candidates[series, 0] + place * step
    return lowest, places


def _leaves_correlation(knots: Knots, log_lam: Floats, max_df: float) -> Flags:
    """Whether the curve for independent noise has failed to make the residuals so."""
    system = knots.system
    values, variances = Posterior(system, log_lam).values_and_variances()
    n, weights = system.units.n, system.w / system.units.w.repeat(system.sizes)
    df = np.add.reduceat(weights * variances, system.offsets[:-1])
    residuals = (system.y - values) * np.sqrt(weights) / system.units.y.repeat(system.sizes)
    found = _clipped_correlation(residuals, system.offsets)
    # A smoother takes out the slowest df of n frequencies, leaving even independent noise anticorrelated.
    share = df / n
    expected = -share / (1 + share * share / 3)
    return (found - expected > np.maximum(n**-0.5, NEGLIGIBLE_CORRELATION)) | is_at_limit(df, max_df)


@compiled_sum
def _clipped_correlation(residuals: Floats, offsets: Ints) -> Floats:
    """Return each series' lag-one correlation, clipped so that one sharp turn cannot make it.

    The residuals of an exact fit have none.
    """
    correlations = np.empty(len(offsets) - 1)
    for series in range(len(correlations)):
        own = residuals[offsets[series] : offsets[series + 1]]
        size = products = squares = 0.0
        for row in range(len(own)):
            size += abs(own[row]) / len(own)
        for row in range(len(own) - 1):
            this, following = min(max(own[row] / size, -1.0), 1.0), min(max(own[row + 1] / size, -1.0), 1.0)
            products += this * following
            squares += this * this
        correlations[series] = products / squares if size * size > ROUNDING else math.nan
    return correlations
