"""The residual scale of loess, on pseudo-values if it is robust (Cleveland, Grosse and Shyu 1992)."""

import numpy as np

from ..batch import Batch, Floats
from ..order_statistics import quantile_of


def pseudo_values(batch: Batch, fitted: Floats) -> Floats:
    """Return y with its outliers pulled in, so that a plain fit's residuals measure a robust fit's noise."""
    residuals, robustness = batch.y - fitted, batch.w / batch.given_w
    sizes = np.abs(residuals) * np.sqrt(batch.given_w)
    cutoff = batch.per_row(6 * quantile_of(batch, sizes, 0.5))
    relative = np.divide(sizes, cutoff, out=np.zeros(len(sizes)), where=(cutoff > 0) & (robustness > 0))
    mean_slope = batch.total((1 - 5 * relative**2) * np.sqrt(robustness)) / batch.sizes
    return fitted + robustness * residuals / batch.per_row(np.where(mean_slope > 0, mean_slope, 1.0))


def residual_scale(batch: Batch, residuals: Floats, residual_df: Floats) -> Floats:
    """Return loess's sigma, given `trace((I - S)'(I - S))`; NaN for a fit that interpolates."""
    sizes = np.abs(residuals) * np.sqrt(batch.given_w)
    largest = np.maximum.reduceat(sizes, batch.offsets[:-1])
    squares = batch.total((sizes / batch.per_row(np.where(largest > 0, largest, 1.0))) ** 2)
    return largest * np.sqrt(squares / np.where(residual_df > 1e-6, residual_df, np.nan))
