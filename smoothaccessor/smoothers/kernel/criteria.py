"""How local regressions are judged: the scores that choose a smoothness, and loess's residual scale.

AICc is that of Hurvich, Simonoff and Tsai (1998). The pseudo-values are those of Cleveland, Grosse and Shyu
(1992).
"""

from dataclasses import replace

import numpy as np

from ..batch import Batch, Floats, Ints
from ..order_statistics import quantile_of

RULES = ("aicc", "cv")

# Errors below this share of y's spread are rounding. Scoring them alike lets the smoothest exact fit win.
_ROUNDING = 1e-10
# Well above the score of fitting a standardised series by its mean.
_WORST_POOLED = 5.0


def standardised(batch: Batch) -> Batch:
    """Give each series' y a weighted mean of 0, and its y and weights a largest size of 1, for `score`."""
    starts = batch.offsets[:-1]
    w = batch.w / batch.per_row(np.maximum.reduceat(batch.w, starts))
    y = np.where(w > 0, batch.y - batch.per_row(batch.total(w * batch.y) / batch.total(w)), 0.0)
    spread = np.maximum.reduceat(np.abs(y), starts)
    return replace(batch, y=y / batch.per_row(np.where(spread > 0, spread, 1.0)), w=w, given_w=w)


def score(rule: str, squares: Floats, trace: Floats, n: Floats) -> Floats:
    """Return the criterion of standardised series on a log scale, or NaN where it is undefined.

    `squares` is the weighted sum of squared residuals, which for "cv" are those of leaving each row out.
    `n` counts the rows of positive weight. The arguments broadcast.
    """
    misfit = np.log(np.maximum(squares / n, _ROUNDING**2))
    if rule == "cv":
        return misfit
    spare = n - trace - 2
    return misfit + (n + trace) / np.where(spare > 0, spare, np.nan)


def pooled_total(scores: Floats, n: Floats) -> Floats:
    """Add up scores of shape (series, choices), each series counting by its length.

    Where a short series has no df to spare, its score is merely bad, so that it cannot overrule the others.
    """
    return n @ np.fmin(scores, _WORST_POOLED)


def neighbour_count(span: Floats | float, n: Ints) -> Ints:
    """Return how many rows a loess window holds. The nudge keeps 0.58 * 50 from counting as 28."""
    return np.clip(np.minimum(span, 1.0) * n + 1e-5, 1, n).astype(np.int64)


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
