"""Choose all the variances of a linear mixed model together, by REML.

The model is `y = X b + noise`. The coefficients are independent, with variances `sigma^2 v`, where
`v[j] = sum_k theta[k] shape[k, j]`; a fixed effect has a vague prior instead. The noise has the precision
`Q(phi) / sigma^2` of `cross_products`.

After an exact solve, the likelihood as a function of any one `v[j]` is known (Tipping and Faul 2003):

    -2 log L = log(1 + v s) - v q^2 / (1 + v s) / sigma^2 + constant

The sum of these over j has the gradient of REML in theta, and nearly its curvature if the columns of X are
nearly orthogonal. So that sum is minimised, by Fisher scoring, before the next solve. Its fixed point is
exactly that of REML. A variance whose steps change direction, as happens among collinear terms, takes shorter
ones. The cosine and the sine of a harmonic enter that sum by their averages, so that no step depends on the
origin of time.

phi takes a step of EM after each solve, in which the posterior covariance counts by its effective df.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Flags, Floats, Ints
from ..compiled import compiled_sum, formula, subroutine_sum
from ..lanes import LANES
from ..records import aligned_zeros
from .cross_products import ATANH_PHI_STEP, CrossProducts, mixture
from .matrices import invert_factor, padded

VAGUE = 1e11
"""The largest prior variance, over that which the data alone would leave. It also keeps pivots positive."""
NEGLIGIBLE = 1e-8
"""The smallest such ratio, for a term that has vanished."""
ROUNDING = 1e-14
"""A residual sum of squares below this share of y's is rounding error."""
MAX_SOLVES = 200
MAX_SWEEPS = 12


class Prior(NamedTuple):
    shapes: Floats
    """Of shape (designs, variances, coefficients)."""
    spans: Ints
    """For each variance, the first coefficient that it bears on, and one past the last."""
    is_fixed: Flags
    partners: Ints
    """For a cosine its sine, and the reverse. Any other coefficient is its own partner."""


class Search(NamedTuple):
    tolerance: float
    """It ends when no coefficient's edf would move by more."""
    gamma: float
    """The noise counts this many times over. Above 1, a term that is not there vanishes more often."""


class Solution(NamedTuple):
    """Each array has a row for each series."""

    theta: Floats
    phi: Floats
    coefficients: Floats
    edf: Floats
    """The effective df of each coefficient."""
    prior_variance: Floats
    noise: Floats
    """`sigma^2`, the variance of an innovation at weight 1."""
    converged: Flags
    root: Floats
    """`sigma^2 root' root` is the covariance of the coefficients. It is empty unless it was asked for."""


class Posterior(NamedTuple):
    """The working arrays of one series."""

    variance: Floats
    sd: Floats
    edf: Floats
    retained: Floats
    """`1 - edf`, with its own digits."""
    scaled: Floats
    """The coefficients over their prior sd."""
    diagonal: Floats
    upper: Floats
    inverse: Floats


class Scoring(NamedTuple):
    """The working arrays of the search, by coefficient and then by variance."""

    s: Floats
    q2: Floats
    trial: Floats
    scratch: Floats
    limits: Floats
    steps: Floats
    """Those of `_damped`, from one solve to the next and from one sweep to the next."""
    proposal: Floats


def solve(
    sums: CrossProducts,
    prior: Prior,
    theta: Floats,
    phi: Floats,
    dispersion: Floats,
    search: Search,
    keeps_root: bool,
    phi_cost: Floats | float = 0.0,
) -> Solution:
    """Choose each theta and phi that is NaN.

    `dispersion` is the variance of the noise, or NaN where that is to be estimated too. `phi_cost` is
    -2 log prior per unit of `atanh(phi)`.
    """
    count, size = len(phi), len(prior.is_fixed)
    solution = Solution(
        np.array(theta, float, order="C"),
        np.array(phi, float),
        np.empty((count, size)),
        np.empty((count, size)),
        np.empty((count, size)),
        np.empty(count),
        np.zeros(count, bool),
        np.empty((count * keeps_root, size, size)),
    )
    width, n_variances = padded(size), len(prior.spans)
    state = Posterior._make([*aligned_zeros((6, width)), *aligned_zeros((2, width, width))])
    by_variance = np.empty((n_variances, 2)), np.empty((2, n_variances, 2)), np.empty(n_variances)
    scoring = Scoring._make([*aligned_zeros((4, width)), *by_variance])
    diagonals = sums.gram.diagonal(axis1=2, axis2=3).swapaxes(1, 2)
    diagonals = np.ascontiguousarray(diagonals + diagonals[:, prior.partners]) / 2
    # The half settles phi on 0 where no two rows are neighbours.
    phi_costs = np.full(count, 0.5) + phi_cost
    _solve(sums, diagonals, prior, np.array(dispersion, float), phi_costs, search, state, scoring, solution)
    return solution


@compiled_sum
def _solve(
    sums: CrossProducts, all_diagonals: Floats, prior: Prior, dispersion: Floats, phi_costs: Floats,
    search: Search, state: Posterior, scoring: Scoring, solution: Solution,
) -> None:  # fmt: skip
    size, count = len(prior.is_fixed), len(prior.spans)
    s, q2, trial, scratch, limits, steps, proposal = scoring
    for series in range(len(dispersion)):
        design = sums.design_of[series]
        gram, shapes, theta = sums.gram[design], prior.shapes[design], solution.theta[series]
        moments, squares, n = sums.moments[series], sums.squares[series], sums.n[design]
        diagonals = all_diagonals[design]
        _start(shapes, gram[0, 0, 0], theta, limits, steps[0])
        chooses_phi = math.isnan(solution.phi[series]) and len(gram) > 1
        phi = 0.0 if math.isnan(solution.phi[series]) else solution.phi[series]
        for solves in range(MAX_SOLVES):
            _mix_variances(shapes, prior.spans, theta, state.variance)
            cost = _condition(gram, diagonals, moments, squares, phi, prior.is_fixed, state, scratch)
            fixed_df = 0.0
            for j in range(size):
                fixed_df += state.edf[j] * prior.is_fixed[j]
            noise = cost / max(n - fixed_df, 1e-3)
            new_phi, growth = phi, 1.0
            if chooses_phi:
                log_det, phi_cost = sums.log_det[design], phi_costs[series]
                new_phi, growth = _step_phi(
                    gram, diagonals, moments, squares, log_det, phi_cost, n, phi, noise, state, scoring
                )
            known = dispersion[series] * (1 - new_phi * new_phi)
            unit = search.gamma * (known if known > 0 else noise * growth)
            for j in range(size):
                s[j] = q2[j] = 0.0
                if state.sd[j] > 0 and state.diagonal[j] > 0 and not prior.is_fixed[j]:
                    other = prior.partners[j]
                    gain = 2 * _mixed(new_phi, diagonals[j]) / state.diagonal[j]
                    gain /= state.retained[j] + state.retained[other]
                    square = state.scaled[j] * state.scaled[j] + state.scaled[other] * state.scaled[other]
                    s[j] = gain * max(state.edf[j] + state.edf[other], 0.0) / (2 * state.variance[j])
                    q2[j] = gain * gain * square / (2 * state.variance[j] * unit)
            _score(shapes, prior.spans, limits, s, q2, theta, proposal, trial, steps[1], search.tolerance)

            change = abs(new_phi - phi) / (1 - phi * phi)
            for k in range(count):
                if limits[k, 0] > 0:
                    proposal[k] = _damped(theta[k], proposal[k], steps[0], k)
            _mix_variances(shapes, prior.spans, proposal, trial)
            _mix_variances(shapes, prior.spans, theta, scratch)
            for j in range(size):
                moved = abs(1 / (1 + trial[j] * s[j]) - 1 / (1 + scratch[j] * s[j]))
                # Where there is hardly any noise, even a slight shrinkage is a large part of the cost.
                change = max(change, moved, moved * q2[j] / (n * s[j]) if s[j] > 0 else 0.0)
            solution.converged[series] = not change > search.tolerance
            if solution.converged[series] or solves == MAX_SOLVES - 1:
                break
            phi = new_phi
            for k in range(count):
                theta[k] = proposal[k]

        solution.phi[series], solution.noise[series] = phi, noise
        for j in range(size):
            solution.coefficients[series, j] = state.sd[j] * state.scaled[j]
            solution.edf[series, j], solution.prior_variance[series, j] = state.edf[j], state.variance[j]
        if len(solution.root):
            for i in range(size):
                for j in range(size):
                    solution.root[series, i, j] = state.inverse[i, j] * state.sd[j]


@subroutine_sum
def _start(shapes: Floats, weight: float, theta: Floats, limits: Floats, steps: Floats) -> None:
    """Begin each open variance where about half of its coefficients are free. The others get the limits 0."""
    for k in range(len(theta)):
        lowest, highest = math.inf, 0.0
        for shape in shapes[k]:
            if shape > 0:
                lowest, highest = min(lowest, shape), max(highest, shape)
        limits[k, 0], steps[k, 0], steps[k, 1] = 0.0, 0.0, 1.0
        if math.isnan(theta[k]) and highest > 0 and weight > 0:
            limits[k, 0], limits[k, 1] = NEGLIGIBLE / (weight * highest), VAGUE / (weight * lowest)
            theta[k] = 10 / (weight * lowest**0.7 * highest**0.3)


@subroutine_sum
def _mix_variances(shapes: Floats, spans: Ints, theta: Floats, variance: Floats) -> None:
    for j in range(len(variance)):
        variance[j] = 0.0
    for k in range(len(theta)):
        if theta[k] > 0:
            for j in range(np.uint64(spans[k, 0]), np.uint64(spans[k, 1])):
                variance[j] += theta[k] * shapes[k, j]


@subroutine_sum
def _condition(
    gram: Floats,
    diagonals: Floats,
    moments: Floats,
    squares: Floats,
    phi: float,
    is_fixed: Flags,
    state: Posterior,
    scratch: Floats,
) -> float:
    """Find the posterior for `state.variance`, and return the least penalised sum of squares."""
    size, mix, sd, upper, inverse = len(is_fixed), mixture(phi), state.sd, state.upper, state.inverse
    total = _mixed(phi, squares)
    for j in range(size):
        diagonal, moment = _mixed(phi, diagonals[j]), _mixed(phi, moments[:, j])
        if not diagonal > 0:
            state.variance[j] = 0.0
        elif is_fixed[j]:
            state.variance[j] = VAGUE / diagonal
        else:
            state.variance[j] = min(state.variance[j], VAGUE / max(diagonal, mix[0] * gram[0, 0, 0]))
        sd[j] = math.sqrt(state.variance[j])
        state.diagonal[j], scratch[j] = diagonal, sd[j] * moment
        state.scaled[j] = state.retained[j] = 0.0
    for i in range(size):
        columns = range(np.uint64(i // LANES * LANES), np.uint64(size))
        if len(gram) == 1:
            for j in columns:
                upper[i, j] = gram[0, i, j] * sd[i] * sd[j]
        else:
            for j in columns:
                entry = mix[0] * gram[0, i, j] + mix[1] * gram[1, i, j] + mix[2] * gram[2, i, j]
                upper[i, j] = entry * sd[i] * sd[j]
    if size % 2:
        for j in range(len(sd)):
            upper[size, j] = 0.0
    invert_factor(upper, inverse, size, state.edf)

    cost = total
    for i in range(size):
        projection = 0.0
        for j in range(np.uint64(i + 1)):
            projection += inverse[i, j] * scratch[j]
        cost -= projection * projection
        for j in range(np.uint64(i + 1)):
            state.scaled[j] += inverse[i, j] * projection
            state.retained[j] += inverse[i, j] * inverse[i, j]
    return max(cost, ROUNDING * total, 1e-300)


@subroutine_sum
def _step_phi(
    gram: Floats,
    diagonals: Floats,
    moments: Floats,
    squares: Floats,
    log_det: Floats,
    phi_cost: float,
    n: float,
    phi: float,
    noise: float,
    state: Posterior,
    scoring: Scoring,
) -> tuple[float, float]:
    """Return the phi that best fits the expected squares of the noise, and its factor on sigma^2."""
    size, expected, scores, coefficients = gram.shape[1], scoring.s, scoring.q2, scoring.trial
    for j in range(size):
        coefficients[j] = state.sd[j] * state.scaled[j]
    for part in range(3):
        rss, trace = squares[part], 0.0
        for i in range(size):
            product = 0.0
            for j in range(np.uint64(i)):
                product += gram[part, i, j] * coefficients[j]
            rss += coefficients[i] * (2 * product + gram[part, i, i] * coefficients[i] - 2 * moments[part, i])
            trace += state.edf[i] * diagonals[i, part] / max(state.diagonal[i], 1e-300)
        expected[part] = max(rss, 0.0) + noise * trace
    if not expected[0] > 1e4 * ROUNDING * squares[0]:
        return 0.0, 1.0

    best = 0
    for index in range(len(log_det)):
        atanh_phi = index * ATANH_PHI_STEP
        scores[index] = n * math.log(_mixed(math.tanh(atanh_phi), expected)) - log_det[index]
        scores[index] += phi_cost * atanh_phi
        best = index if scores[index] < scores[best] else best
    middle, place = min(max(best, 1), len(log_det) - 2), float(best)
    bend = scores[middle + 1] - 2 * scores[middle] + scores[middle - 1]
    if bend > 0:
        place = middle - (scores[middle + 1] - scores[middle - 1]) / (2 * bend)
    new_phi = math.tanh(min(max(place, 0.0), len(log_det) - 1.0) * ATANH_PHI_STEP)
    return new_phi, _mixed(new_phi, expected) / _mixed(phi, expected)


@formula
def _mixed(phi: float, parts: Floats) -> float:
    """Return a sum under Q(phi), given that under W alone or those under its three parts."""
    mix = mixture(phi)
    return mix[0] * parts[0] + (mix[1] * parts[1] + mix[2] * parts[2] if len(parts) > 1 else 0.0)


@subroutine_sum
def _score(
    shapes: Floats,
    spans: Ints,
    limits: Floats,
    s: Floats,
    q2: Floats,
    theta: Floats,
    proposal: Floats,
    variance: Floats,
    steps: Floats,
    tolerance: float,
) -> None:
    """Minimise the sum of the coefficients' own likelihoods, by Fisher scoring in one variance at a time."""
    for k in range(len(theta)):
        proposal[k], steps[k, 0], steps[k, 1] = theta[k], 0.0, 1.0
    _mix_variances(shapes, spans, theta, variance)
    for _ in range(MAX_SWEEPS):
        largest = 0.0
        for k in range(len(theta)):
            if limits[k, 0] == 0:
                continue
            own = range(np.uint64(spans[k, 0]), np.uint64(spans[k, 1]))
            slope = information = 0.0
            for j in own:
                retained = 1 / (1 + variance[j] * s[j])
                slope += shapes[k, j] * retained * (q2[j] * retained - s[j])
                information += (shapes[k, j] * retained * s[j]) ** 2
            if information > 0:
                target = max(proposal[k] + slope / information, proposal[k] / 8, limits[k, 0])
                move = _damped(proposal[k], min(target, limits[k, 1]), steps, k) - proposal[k]
                proposal[k] += move
                largest = max(largest, move * move * information)
                for j in own:
                    variance[j] += move * shapes[k, j]
        if largest < tolerance * tolerance / 16:
            break


@subroutine_sum
def _damped(value: float, target: float, steps: Floats, k: int) -> float:
    """Go part of the way to a target.

    `steps[k]` keeps the latest move and the part, which halves at each turn.
    """
    move = target - value
    steps[k, 1] = steps[k, 1] / 2 if move * steps[k, 0] < 0 else min(1.25 * steps[k, 1], 1.0)
    steps[k, 0] = move
    return target if steps[k, 1] == 1 else value + steps[k, 1] * move
