"""Tell a peak or a step from correlated noise, which moves a series about as much everywhere."""

import numpy as np

from .batch import Batch, Floats

PEAK_COST = 60.0
"""It applies in full if one step makes up all the change."""
MIN_EVENNESS = 0.4
"""Of the steps between rows. That of normal noise is 0.64."""


def peak_cost(means: Batch) -> Floats:
    """Return what each series adds to -2 log prior, per unit of `atanh(phi)`. It has no holes or ties."""
    return PEAK_COST * np.fmax(1 - _evenness(means) / MIN_EVENNESS, 0)


def _evenness(means: Batch) -> Floats:
    """Return the squared mean size of each series' standardised steps, over their mean square."""
    y, w, starts, steps = means.y, means.w, means.offsets[:-1], np.empty(len(means.y))
    with np.errstate(all="ignore"):
        steps[1:] = np.abs(y[1:] - y[:-1]) * np.sqrt(np.minimum(w[1:], w[:-1]))
        steps[starts] = 0
        return (
            np.add.reduceat(steps, starts) ** 2 / np.add.reduceat(steps * steps, starts) / (means.sizes - 1)
        )
