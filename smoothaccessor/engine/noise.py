"""What the residuals say about the noise: its size, its correlation, and how much they widen a band.

For a robust fit the scale is that of Huber's pseudo-residuals, psi(r) / mean psi'(r), with the bisquare psi
(Huber 1981). A quantile q is as noisy as a mean of values with variance q (1 - q) s², where s
is the slope of the residuals' quantile function (Siddiqui 1960), over the window of Hall and Sheather (1988).
"""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ..smoothers.batch import Batch, Floats, Ints
from ..smoothers.order_statistics import quantile_of
from .robust import rejection_limits


def pseudo_residuals(residuals: Batch, y: Floats, is_local: bool) -> Batch:
    """Replace the y of a batch of residuals."""
    is_observed, values = residuals.w > 0, np.zeros(len(y))
    rows = residuals.where(is_observed)
    squared = np.fmin(rows.w * (rows.y / rejection_limits(rows, y[is_observed], is_local)) ** 2, 1)
    slope = np.maximum(rows.total((1 - squared) * (1 - 5 * squared)) / rows.sizes, 0.1)
    values[is_observed] = np.where(squared < 1, rows.y, 0) * (1 - squared) ** 2 / rows.per_row(slope)
    return replace(residuals, y=values)


def quantile_noise(batch: Batch, residuals: Floats, quantile: float) -> Floats:
    """Return the variance, at unit weight, that sets the uncertainty of a quantile curve."""
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    n = batch.total(batch.given_w > 0)
    window = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / n) ** (1 / 3)
    low, high = np.maximum(quantile - window, 0), np.minimum(quantile + window, 1)
    scaled = residuals * np.sqrt(batch.given_w)
    slope = (quantile_of(batch, scaled, high) - quantile_of(batch, scaled, low)) / (high - low)
    return quantile * (1 - quantile) * slope**2


def allow_for_the_fit(correlation: Floats, count: Ints, share: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the noise's phi, its factor on the variance of a smooth, and one over that factor's df.

    A fit that uses this `share` of the degrees of freedom absorbs the slowest part of the noise: about
    `share (1 + phi) / (1 - phi)` of its variance, but none of its steps from row to row. Both the factor and
    the doubt about it grow from nothing as phi does.
    """
    phi = correlation
    for _ in range(3):
        phi = 1 - (1 - correlation) * (1 - np.minimum(share * (1 + phi) / (1 - phi), 0.5))
    positive = np.clip(np.nan_to_num(phi), 0, np.maximum(count - 2, 0) / (count + 1))
    doubt = np.minimum(positive * np.sqrt(count), 1) * 2 / np.maximum(count * (1 - positive**2), 1)
    return phi, (1 + positive) / (1 - positive), doubt


def inflation_when_folded(phi: Floats, rows_per_turn: Floats, df: Floats) -> Floats:
    """Bound that factor for a periodic fit, whose window holds only a few successive rows of each turn."""
    between_turns = np.maximum(phi, 0) ** rows_per_turn
    return np.maximum(rows_per_turn / df, 1) * (1 + between_turns) / (1 - between_turns)
