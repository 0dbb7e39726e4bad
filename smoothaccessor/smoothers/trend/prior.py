"""The prior of a trend's smoothness and of the correlation of its noise, as -2 log density.

`log(df - 2)` is normal below its mode and has Student's tail above, so that many clear cycles are followed.
A long series may also be a line in independent noise. `atanh(phi)` is exponential. The constants come from
simulation, and from how little one more row moves the past of real series.
"""

import numpy as np

from ..batch import Batch, Floats

USUAL_BENDS = 7.0
"""The mode of `df - 2`, for a long series."""
PRIOR_SD = 0.7
TAIL = 4.0
LINE_BINS = 200
"""With far fewer bins a line cannot be told from a gentle curve, and one more row would swap the two."""
LINE_COST = 8.0
CORRELATION_COST = 13.0
PEAK_COST = 60.0
"""All three are per unit of `atanh(phi)`. The last is added in full if one step makes up all the change."""
MIN_EVENNESS = 0.4
"""Of the steps between bins. That of normal noise is 0.64."""


def prior_scores(means: Batch, n: Floats, log_bends: Floats, atanh_phi: Floats) -> Floats:
    """Return them by (phi, series, df). `n` is a column, and the lowest of `log_bends` stands for a line."""
    atanh_phi = atanh_phi[:, None, None]
    z = (log_bends + np.log(1 / USUAL_BENDS + 2 / n)) / PRIOR_SD
    of_curve = np.exp(-np.where(z < 0, z * z, TAIL * np.log1p(z * z / TAIL)) / 2)
    of_line = (n / (n + LINE_BINS)) ** 2 * np.exp(-((z - z[:, :1]) ** 2) / 2)
    # Noise moves a series about as much everywhere, so change that is all in one place is a peak or a step.
    cost = CORRELATION_COST + PEAK_COST * np.fmax(1 - _evenness(means) / MIN_EVENNESS, 0)
    return cost[:, None] * atanh_phi - 2 * np.log(of_curve + of_line * np.exp(-LINE_COST * atanh_phi / 2))


def _evenness(means: Batch) -> Floats:
    """Return the squared mean size of each series' standardised steps, over their mean square."""
    y, w, starts, steps = means.y, means.w, means.offsets[:-1], np.empty(len(means.y))
    with np.errstate(all="ignore"):
        steps[1:] = np.abs(y[1:] - y[:-1]) * np.sqrt(np.minimum(w[1:], w[:-1]))
        steps[starts] = 0
        return (
            np.add.reduceat(steps, starts) ** 2 / np.add.reduceat(steps * steps, starts) / (means.sizes - 1)
        )
