"""Robust and quantile fits of any smoother, by iteratively reweighted least squares.

With residuals r, a robust pass gives a row the bisquare weight (1 - z²)² for z = r / (6 median |r|) inside
(-1, 1), and 0 outside (Cleveland 1979). A pass towards the quantile q gives it q / |r| above the curve and
(1 - q) / |r| below, which turns squares into the check loss (Schlossmacher 1973; Koenker and Bassett 1978).
"""

from statistics import NormalDist

import numpy as np

from ..smoothers.base import Fit, Smoother
from ..smoothers.batch import Batch, Floats, Ints, frozen
from ..smoothers.compiled import compiled, compiled_sum
from ..smoothers.order_statistics import quantile_of

_MAX_QUANTILE_PASSES = 200
_SETTLED = 2e-4
"""A quantile curve has converged once a pass moves it by this share of the noise, on average."""
_CORNER = 1e-3
"""The check loss is rounded within this share of the noise, so that no weight is infinite."""


def fit_robustly(smoother: Smoother, fit: Fit) -> Fit:
    for _ in range(smoother.robust_passes):
        batch = fit.batch
        residuals = frozen(batch.y - fit.fitted())
        limit = rejection_limit(batch, residuals, smoother.reweights_exact_fits)
        if not (limit < np.inf).any():
            break
        weights = batch.w.copy()
        _bisquare(residuals, batch.given_w, batch.offsets, limit, weights)
        fit = smoother.refit(batch.reweighted(weights), fit)
    return fit


def rejection_limit(batch: Batch, residuals: Floats, by_mean_if_zero: bool = True) -> Floats:
    """Return six median absolute residuals.

    Where most rows are fitted exactly, use the mean over the rows that still have weight, if that is allowed
    and is not zero too. Otherwise return infinity.
    """
    sizes = frozen(np.abs(residuals))
    limit = 6 * quantile_of(batch, sizes, 0.5)
    _replace_if_negligible(sizes, batch.y, batch.w, batch.given_w, batch.offsets, by_mean_if_zero, limit)
    return limit


def fit_quantile(smoother: Smoother, fit: Fit, quantile: float) -> Fit:
    batch, fitted, normal = fit.batch, fit.fitted(), NormalDist()
    observed = batch.given_w > 0
    n = batch.total(observed)
    residuals = batch.y - fitted
    typical = quantile_of(batch, np.abs(residuals), 0.5)
    noise = np.where(typical > 0, typical, batch.total(np.abs(residuals) * observed) / n) / normal.inv_cdf(
        0.75
    )
    moving = noise > 0
    noise = np.where(moving, noise, 1.0)
    # Over the density at the quantile, the loss has the mean curvature of squares, so lam keeps its meaning.
    gain = batch.given_w * batch.per_row(noise / normal.pdf(normal.inv_cdf(quantile)))
    corner = batch.per_row(noise)
    residuals = residuals - batch.per_row(quantile_of(batch, residuals, quantile))
    for passes in range(_MAX_QUANTILE_PASSES):
        # A wide corner at first keeps the curve from sticking to the points that it starts on.
        width = max(0.5 * 0.7**passes, _CORNER)
        pull = np.where(residuals > 0, quantile, 1 - quantile) / np.fmax(np.abs(residuals), width * corner)
        weights = np.where(batch.per_row(moving), gain * pull, fit.batch.w)
        fit, previous = smoother.refit(batch.reweighted(weights), fit), fitted
        fitted = fit.fitted()
        residuals = batch.y - fitted
        if width == _CORNER:
            moving &= batch.total(np.abs(fitted - previous) * observed) > _SETTLED * n * noise
        if not moving.any():
            break
    return fit


@compiled_sum
def _replace_if_negligible(
    sizes: Floats, y: Floats, w: Floats, given_w: Floats, offsets: Ints, by_mean: bool, limit: Floats
) -> None:
    for series in range(len(limit)):
        rows = slice(offsets[series], offsets[series + 1])
        own_sizes, own_y, own_w, own_given = sizes[rows], y[rows], w[rows], given_w[rows]
        total, of_weighted, rounding, n = 0.0, 0.0, 0.0, 0
        for row in range(len(own_y)):
            counts = (own_given[row] > 0) & (own_sizes[row] < np.inf)
            total += own_sizes[row] if counts else 0.0
            of_weighted += own_sizes[row] if counts & (own_w[row] > 0) else 0.0
            rounding += 2e-14 * abs(own_y[row]) if counts else 0.0
            n += counts
        negligible = 1e-7 * total + rounding
        if not limit[series] * n > negligible:
            limit[series] = 6 * of_weighted / n if by_mean and 6 * of_weighted > negligible else np.inf


@compiled
def _bisquare(residuals: Floats, given_w: Floats, offsets: Ints, limit: Floats, weights: Floats) -> None:
    """Reweight the series that have a finite limit; the others keep their weights."""
    for series in range(len(limit)):
        if limit[series] < np.inf:
            rows = slice(offsets[series], offsets[series + 1])
            own_residuals, own_given, own_weights = residuals[rows], given_w[rows], weights[rows]
            scale = 1 / limit[series]
            for row in range(len(own_weights)):
                closeness = 1 - (scale * own_residuals[row]) ** 2
                own_weights[row] = own_given[row] * closeness**2 if closeness > 0 else 0.0
