"""Find the steps that a trend has rounded off. It leaves correlated residuals, so only jumps count."""

import numpy as np

from ..batch import Batch, Flags, Floats
from ..residuals import UNDERFIT

MIN_JUMP = 6.0
"""In mean absolute differences between neighbours."""
SQUARES_OF_A_STEP = 3 / 32
"""What a spline leaves of a unit step, per row and per degree of freedom (from Silverman's 1984 kernel)."""


def misses_steps(residuals: Batch, df: Floats) -> Flags:
    """Flag the series whose residuals are far larger than their noise, mostly because the level jumps.

    The residuals are the y of a batch without holes or ties. Correlated noise alone has no such jumps, and a
    spike does not last.
    """
    own = residuals.y
    earlier, before, after = (_shifted(residuals, own, lag) for lag in (2, 1, -1))
    differences = np.nan_to_num(own - before)
    lasting = np.maximum(
        np.minimum(own, after) - np.maximum(earlier, before),
        np.minimum(earlier, before) - np.maximum(own, after),
    )
    usual = residuals.per_row(residuals.total(np.abs(differences)) / np.maximum(residuals.sizes, 1))
    is_jump = lasting > MIN_JUMP * usual
    squares, rss = residuals.w * differences**2, residuals.total(residuals.w * own**2)
    of_jumps, of_noise = residuals.total(squares * is_jump), residuals.total(squares * ~is_jump) / 2
    of_steps = SQUARES_OF_A_STEP * of_jumps * residuals.sizes / df
    return (rss > UNDERFIT * of_noise) & (of_jumps > of_noise) & (of_steps > rss / 2)


def _shifted(batch: Batch, values: Floats, lag: int) -> Floats:
    """Return the value so many rows earlier in the same series, or NaN."""
    rows = np.arange(len(values)) - lag
    is_inside = (rows >= batch.per_row(batch.offsets[:-1])) & (rows < batch.per_row(batch.offsets[1:]))
    return np.where(is_inside, np.roll(values, lag), np.nan)
