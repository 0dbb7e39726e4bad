"""The smoothness of a trend under AR(1) noise, as a posterior mean.

Wiggles can be put down to the curve or to correlated noise, so the restricted likelihood (Wang 1998) often
has two basins, and its maximum jumps from one to the other as rows are added. A mean over both moves
continuously.

The likelihood is that of a few hundred bins, so that rows and their averages agree and a long series costs no
more. It is found by the Kalman filter on a grid of `log(df - 2)` and `atanh(phi)`, and interpolated. Here df
is that of the plain spline which halves the same frequency k as the generalised least-squares one. With k per
step, the latter has

    lam = density ((1 - phi)^2 + phi k^2) / k^4
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points, frozen
from ..compiled import compiled, subroutine
from ..criteria import ROUNDING
from ..lanes import LANES
from ..repeats import repeats
from ..spline.likelihood import likelihood
from ..spline.state_space import StateSpace, state_space
from .bins import merge
from .gains import shared_costs
from .prior import CORRELATION_COST, prior_scores

BINS = 400
MIN_EVENTS = 0.2
"""That a bin of counts expects. A run of emptier ones would pass for noise that is perfectly correlated."""
CORRELATION_COST_OF_BAND = 6.0
"""A band must also allow for the chance that a wiggle of the curve was noise after all."""
NEGLIGIBLE = 30.0
"""A point of the grid with a score this far above the lowest has no weight."""
MIN_BENDS = 0.25
MAX_FREQUENCY = 5.0
"""Per step. The curve then all but interpolates."""
FEW_BINS = 30
"""With no more bins than this, the scatter of replicates counts as evidence of the noise."""
ATANH_PHI = np.linspace(0, 2.7, 7)
FINER = 4
"""How many steps the interpolation puts into each of the grid's."""
MAX_HALF_STEPS = 64
MIN_SHARING = 8
"""The number of series to a design at which it pays to find its gains apart."""


def _bends_at(phase: Floats) -> Floats:
    """Return `df - 2` of a spline that halves the wave which turns by this angle over the series."""
    modes = (np.arange(1, 41) + 0.5) * np.pi
    exact = (1 / (1 + (modes / phase[:, None]) ** 4)).sum(axis=1)
    return np.where(phase < 12, exact, phase / math.sqrt(8) - 1)


def _interpolation(count: int, nodes: int) -> Floats:
    """Return the matrix from an even grid to the finer one, by polynomials through so many nodes."""
    places = np.arange((count - 1) * FINER + 1) / FINER
    first, matrix = (
        (places.astype(int) + 1 - nodes // 2).clip(0, count - nodes),
        np.zeros((len(places), count)),
    )
    for node in range(nodes):
        others = [(places - first - other) / (node - other) for other in range(nodes) if other != node]
        matrix[np.arange(len(places)), first + node] = np.prod(others, axis=0)
    return matrix


_LOG_PHASES = np.linspace(0, 16, 161)
_LOG_BENDS = np.log(_bends_at(np.exp(_LOG_PHASES)))
_ALONG_PHI, _ALONG_DF = _interpolation(len(ATANH_PHI), 4), _interpolation(LANES, 4).T.copy()
_STRAIGHT_ALONG_PHI = _interpolation(len(ATANH_PHI), 2)
_FINE_ATANH_PHI = _STRAIGHT_ALONG_PHI @ ATANH_PHI
_FOR_BAND = np.exp((CORRELATION_COST - CORRELATION_COST_OF_BAND) * _FINE_ATANH_PHI / 2)


class Choice(NamedTuple):
    cutoff: Floats
    noise: Floats
    """The variance of independent noise, at weight 1, that would disturb the trend as much."""
    is_at_limit: Flags


class Grid(NamedTuple):
    """-2 log posterior and the logarithm of `Choice.noise`, by (series, phi, df)."""

    scores: Floats
    log_noise: Floats
    log_bends: Floats
    """`log(df - 2)`, by (series, df)."""
    length: Floats
    max_noise: Floats
    max_df: float

    @classmethod
    def of(cls, batch: Batch, max_df: float) -> "Grid":
        """`batch.dispersion`, if there is one, is the least variance that the noise can have."""
        min_weight = 0.0 if batch.dispersion is None else np.where(batch.dispersion >= 1, MIN_EVENTS, 0.0)
        bins = merge(replace(batch, given_w=batch.w), max(BINS, 4 * max_df), min_weight)
        means, count = bins.means, batch.n_series
        system = state_space(means)
        units, n_steps = system.units, np.maximum(system.units.n - 1, 1)
        length, y_unit = np.where(bins.length > 0, bins.length, 1.0), units.w * units.y**2
        top = np.minimum(
            math.log(max_df - 2), np.interp(np.log(MAX_FREQUENCY * n_steps), _LOG_PHASES, _LOG_BENDS)
        )
        bottom = np.minimum(math.log(MIN_BENDS), top - 1)
        log_bends = bottom[:, None] + np.multiply.outer(top - bottom, np.arange(LANES) / (LANES - 1))
        log_phase = np.interp(log_bends, _LOG_BENDS, _LOG_PHASES)
        frequency2 = (np.exp(log_phase) / n_steps[:, None]) ** 2
        share = length / np.where(units.x < np.inf, units.x, 1.0)
        plain_log_lam = (np.log(n_steps) + 3 * np.log(share))[:, None] - 4 * log_phase

        # Stations that share a time also share their noise, so replicates count only where they are needed.
        counts = (units.n <= FEW_BINS) & (bins.residual_df > 1.5 * units.n) & (bins.rss > ROUNDING * y_unit)
        residual_df = np.maximum(units.n - 2 + counts * bins.residual_df, 1e-9)[:, None]
        known_cost = (counts * bins.rss / y_unit + ROUNDING * units.n)[:, None]
        floor = np.zeros((count, 1)) if batch.dispersion is None else (batch.dispersion / y_unit)[:, None]

        phi = np.tanh(ATANH_PHI)[:, None, None]
        log_lam = plain_log_lam + np.log((1 - phi) ** 2 + phi * frequency2)
        cost, log_det = _likelihoods(means, system, log_lam, length / n_steps)
        cost += known_cost
        variance = np.maximum(cost / residual_df, floor * (1 - phi**2))
        scores = residual_df * np.log(variance) + cost / variance + log_det
        scores += prior_scores(means, residual_df + 2, log_bends, ATANH_PHI)
        # The spectrum of the noise, at a frequency in the middle of those that pass.
        log_noise = np.log(
            variance * y_unit[:, None] / ((1 - phi) ** 2 + phi * np.minimum(frequency2 / 4, 2))
        )
        spread = np.maximum.reduceat(means.y, means.offsets[:-1]) - np.minimum.reduceat(
            means.y, means.offsets[:-1]
        )
        scores, log_noise = (np.ascontiguousarray(each.swapaxes(0, 1)) for each in (scores, log_noise))
        return cls(scores, log_noise, log_bends, length, (spread / 4) ** 2 * units.w * units.n, max_df)

    def choose(self) -> Choice:
        place, noise = np.empty((2, len(self.scores)))
        half, fine = (
            np.empty((len(ATANH_PHI), _ALONG_DF.shape[1])),
            np.empty((2, len(_ALONG_PHI), _ALONG_DF.shape[1])),
        )
        interpolation = _ALONG_DF, _ALONG_PHI, _STRAIGHT_ALONG_PHI
        _posterior_means(self.scores, self.log_noise, *interpolation, half, fine[0], fine[1], place, noise)
        log_bends = self.log_bends[:, 0] + place * (self.log_bends[:, -1] - self.log_bends[:, 0])
        phase = np.exp(np.interp(log_bends, _LOG_BENDS, _LOG_PHASES))
        # Noise with a long memory may not make the band at the ends wider than the range of the data.
        white = np.exp(self.log_noise[np.arange(len(place)), 0, np.rint(place * (LANES - 1)).astype(int)])
        noise = np.minimum(noise, np.maximum(self.max_noise / (1 + math.sqrt(2) * phase), white))
        return Choice(math.tau * self.length / phase, noise, 2 + np.exp(log_bends) > 0.95 * self.max_df)

    def cutoffs(self) -> Floats:
        """Return those of the grid, which descend."""
        return math.tau * self.length[:, None] / np.exp(np.interp(self.log_bends, _LOG_BENDS, _LOG_PHASES))

    def scores_at(self, cutoffs: Floats) -> Floats:
        """Return -2 log posterior, with phi integrated out, at a row of cutoffs for each series."""
        fine = _ALONG_PHI @ self.scores @ _ALONG_DF
        lowest = fine.min(axis=1)
        marginal = lowest - 2 * np.log(np.exp((lowest[:, None] - fine) / 2).sum(axis=1))
        log_bends = np.interp(np.log(math.tau * self.length[:, None] / cutoffs), _LOG_PHASES, _LOG_BENDS)
        bottom, top, last = self.log_bends[:, :1], self.log_bends[:, -1:], marginal.shape[1] - 1
        places = (last * (log_bends - bottom) / (top - bottom)).clip(0, last)
        below = np.minimum(places.astype(int), last - 1)
        left, right = (np.take_along_axis(marginal, below + side, axis=1) for side in (0, 1))
        return left + (places - below) * (right - left)


def _likelihoods(means: Batch, system: StateSpace, log_lam: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Return the cost and the log determinant, by (phi, series, df)."""
    is_leader = ~repeats(means.offsets, means.x, means.w, among=np.diff(steps, prepend=np.nan) == 0)
    is_shared = MIN_SHARING * is_leader.sum() <= len(steps) and means.w.all()
    designs = system
    if is_shared:
        means, log_lam, steps = means.of_series(is_leader), log_lam[:, is_leader], steps[is_leader]
        designs = state_space(means)
    lags, firsts = _half_steps(means, steps), np.flatnonzero(np.append(is_leader, True))
    costs, log_dets = [], []
    for phi, own_log_lam in zip(np.tanh(ATANH_PHI), log_lam, strict=True):
        w, carry, of_noise = _innovations(means, lags, phi)
        own = designs._replace(w=frozen(w))
        cost, log_det = likelihood(own, own_log_lam, carry)
        costs.append(shared_costs(own, own_log_lam, carry, system, firsts) if is_shared else cost)
        log_dets.append(log_det + of_noise[:, None])
    return np.array(costs), np.repeat(log_dets, np.diff(firsts) if is_shared else 1, axis=1)


def _half_steps(points: Points, steps: Floats) -> Ints:
    """Return each row's distance from the one before, in half steps; 0 if that is too far to matter."""
    lags = np.zeros(len(points.x))
    lags[1:] = np.maximum(2 * np.diff(points.x) / points.per_row(steps)[1:] + 0.4999137, 1)
    lags[points.offsets[:-1][points.sizes > 0]] = 0
    return np.where(lags < MAX_HALF_STEPS, lags, 0).astype(np.int64)


def _innovations(batch: Batch, lags: Ints, phi: float) -> tuple[Floats, Floats, Floats]:
    """Return the weight of each row's innovation, its carry, and each series' log determinant.

    The weights do not scale the carry: if they did, a pattern of weights would shift the level.
    """
    carries: Floats = np.power(math.sqrt(phi), np.arange(MAX_HALF_STEPS))
    carries[0] = 0
    gains = (1 - phi * phi) * (1 + carries**2) / (1 - carries**2)
    weights, carry, log_det = np.empty(len(lags)), carries.take(lags), np.zeros(batch.n_series)
    _weigh_innovations(batch.w, batch.offsets, lags, carry, gains, weights, log_det)
    return weights, carry, log_det


@compiled
def _weigh_innovations(
    w: Floats, offsets: Ints, lags: Ints, carry: Floats, gains: Floats, weights: Floats, log_det: Floats
) -> None:
    for series in range(len(log_det)):
        product, previous = 1.0, 1.0
        for row in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            share = gains[lags[row]] * previous / (previous + carry[row] * carry[row] * w[row])
            weights[row], previous, product = share * w[row], w[row], product * share
            if not 1e-100 < product < 1e100:
                log_det[series], product = log_det[series] - math.log(product), 1.0
        log_det[series] -= math.log(product)


@compiled
def _posterior_means(
    scores: Floats, log_noise: Floats, along_df: Floats, along_phi: Floats, straight_along_phi: Floats,
    half: Floats, fine_scores: Floats, fine_log_noise: Floats, places: Floats, noises: Floats,
) -> None:  # fmt: skip
    """Write each series' mean place along df, from 0 to 1, and its mean noise."""
    n_phi, n_df = fine_scores.shape
    for series in range(len(scores)):
        _multiply(log_noise[series], along_df, half)
        _multiply(straight_along_phi, half, fine_log_noise)
        _multiply(scores[series], along_df, half)
        _multiply(along_phi, half, fine_scores)
        lowest = math.inf
        for score in fine_scores.flat:
            lowest = score if score < lowest else lowest
        total = place = mean = band_total = 0.0
        for i in range(n_phi):
            for j in range(n_df):
                if fine_scores[i, j] < lowest + NEGLIGIBLE:
                    # The weight falls to zero at the threshold, so that crossing it changes nothing.
                    weight = math.exp((lowest - fine_scores[i, j]) / 2) - math.exp(-NEGLIGIBLE / 2)
                    weight *= 1.0 if i else 0.5
                    total, place = total + weight, place + weight * j
                    band_total += _FOR_BAND[i] * weight
                    mean += _FOR_BAND[i] * weight * math.exp(fine_log_noise[i, j])
        places[series], noises[series] = place / total / (n_df - 1) if total > 0 else 0.0, mean / band_total


@subroutine
def _multiply(left: Floats, right: Floats, product: Floats) -> None:
    for i in range(len(left)):
        for j in range(right.shape[1]):
            product[i, j] = 0.0
        for k in range(len(right)):
            factor = left[i, k]
            for j in range(right.shape[1] if factor != 0 else 0):
                product[i, j] += factor * right[k, j]
