"""Choose gamma by the leave-one-out error, with alpha at its best for each.

The search runs over the logarithm of the inverse width, from a kernel much wider than the data to one that
barely touches a row's neighbours. It sees at most `SAMPLE_ROWS` rows of a series, through a few landmarks.
Candidates lie on a lattice, so that series with the same x share the factorisations.
"""

import math
from collections.abc import Callable

import numpy as np

from ..batch import Batch, Flags, Floats, Ints
from ..threads import parallel_map
from ..ties import mean_log_gap
from .bases import POLYNOMIAL
from .solver import Solver
from .stacks import Stack, as_columns, stacked_series

OCTAVE = math.log(2)
TIE = 1 + 1e-9
"""A later candidate must be better by this factor, lest rounding decide."""


def choose_inverse_width(solver: Solver, sample: Batch) -> Floats:
    """Return each series' inverse width. The sample's rows are in standard order."""
    lower, upper = inverse_width_limits(solver, sample)
    best, lowest = lower.copy(), np.full(sample.n_series, np.inf)
    leaves_noise = np.zeros(sample.n_series, bool)
    noise = per_series(solver, sample, np.exp(lower), _noise_bound) if sample.x.ndim == 1 else -np.inf

    def best_score(stack: Stack, inverse_width: Floats) -> Floats:
        if solver.alpha is None:
            alpha = np.exp(np.linspace(*solver.log_alpha_limits(stack, inverse_width), 32, axis=1))
        else:
            alpha = solver.in_stack(np.log([solver.alpha]), stack, inverse_width)
        spectrum = solver.trial_spectrum(stack, inverse_width)
        scores = spectrum.leave_one_out(alpha[:, None])
        residuals = spectrum.residuals(np.take_along_axis(alpha, scores.argmin(axis=2), axis=1))
        return np.stack([scores.min(axis=2), _are_uncorrelated(stack, residuals)], axis=2)

    def attempt(log_inverse_width: Floats) -> None:
        inverse_width = np.where(
            (lower <= log_inverse_width) & (log_inverse_width <= upper + 1e-6),
            np.exp(log_inverse_width),
            np.nan,
        )
        scores, are_uncorrelated = per_series(solver, sample, inverse_width, best_score, 2).T
        is_better = scores * TIE < lowest
        best[is_better], lowest[is_better] = log_inverse_width[is_better], scores[is_better]
        if sample.x.ndim == 1:
            leaves_noise[is_better] = ((scores <= noise) | (are_uncorrelated > 0))[is_better]

    for step in range(int((upper - lower).max() / OCTAVE + 1e-3) + 1):
        log_inverse_width = lower + step * OCTAVE
        # Narrow kernels cost the most, and are of no use once two have failed and only noise is left.
        is_settled = (log_inverse_width > best + 2.5 * OCTAVE) & leaves_noise
        attempt(np.where(is_settled, np.nan, log_inverse_width))
    for distance in OCTAVE / 2, OCTAVE / 4:
        for neighbour in best - distance, best + distance:
            attempt(neighbour)
    return np.exp(best)


def inverse_width_limits(solver: Solver, sample: Batch) -> tuple[Floats, Floats]:
    """Return the range worth searching for each series. A polynomial kernel has just one value."""
    x, starts = as_columns(sample.x), sample.offsets[:-1]
    if solver.formula.kind != POLYNOMIAL:
        x = x - sample.per_row(np.minimum.reduceat(x, starts))
        x = x - sample.per_row(np.add.reduceat(x, starts) / sample.sizes[:, None])
    unit = np.maximum.reduceat(np.abs(x).max(axis=1), starts)
    unit[unit == 0] = 1
    mean_square = sample.total(np.square(x / sample.per_row(unit)[:, None]).sum(axis=1)) / sample.sizes
    usual = -np.log(unit) - np.log(np.where(mean_square > 0, mean_square, 1)) / 2
    if solver.formula.kind == POLYNOMIAL:
        return usual, usual
    highest = usual + 4 * OCTAVE if x.shape[1] > 1 else -_log_spacing(sample, solver.search_rank) - OCTAVE / 2
    return usual - 5 * OCTAVE, highest.clip(usual, usual + 14 * OCTAVE)


def per_series(
    solver: Solver,
    batch: Batch,
    inverse_width: Floats,
    measure: Callable[[Stack, Floats], Floats],
    *shape: int,
) -> Floats:
    """Measure each stack, by design and member. A series whose inverse width is NaN gets NaN."""
    results = np.full((batch.n_series, *shape), np.nan)

    def fill(series: Ints) -> None:
        results[series] = measure(Stack.of(batch, series, solver.center), inverse_width[series[:, 0]])

    parallel_map(fill, stacked_series(batch, inverse_width, solver.max_exact_rows))
    return results


def _noise_bound(stack: Stack, inverse_width: Floats) -> Floats:
    """Return the score that noise alone could give, judging by the differences between neighbouring rows."""
    w = stack.root_w[:, None] ** 2
    pairs = w[..., 1:] * w[..., :-1] / (w[..., 1:] + w[..., :-1] + 1e-300)
    return (pairs * np.diff(stack.y) ** 2).sum(axis=2) * (1 + 2 / np.sqrt(np.count_nonzero(w, axis=2)))


def _are_uncorrelated(stack: Stack, residuals: Floats) -> Flags:
    """Test the residuals of neighbouring rows. Unlike `_noise_bound`, this holds whatever the weights."""
    n_rows = np.count_nonzero(stack.root_w, axis=1)[:, None]
    products = (residuals[..., 1:] * residuals[..., :-1]).sum(axis=2)
    return products * np.sqrt(n_rows) < np.square(residuals).sum(axis=2)


def _log_spacing(sample: Batch, rank: int) -> Floats:
    """Return the typical distance between landmarks. A geometric mean overlooks gaps between clusters."""
    log_gap, n_gaps = mean_log_gap(sample, sample.x, np.ones(sample.n_series), 0.0)
    return log_gap + np.log(np.maximum(n_gaps / rank, 1))
