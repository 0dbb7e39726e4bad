"""The prior of a trend's smoothness and of the correlation of its noise, as -2 log density.

`log(df - 2)` is normal below its mode and has Student's tail above, so that many clear cycles are followed.
A long series may also be a line in independent noise. `atanh(phi)` is exponential. The constants come from
simulation, and from how little one more row moves the past of real series.
"""

import numpy as np

from ..batch import Batch, Floats
from ..evenness import peak_cost

USUAL_BENDS = 7.0
"""The mode of `df - 2`, for a long series."""
PRIOR_SD = 0.7
TAIL = 4.0
LINE_BINS = 200
"""With far fewer bins a line cannot be told from a gentle curve, and one more row would swap the two."""
LINE_COST = 8.0
CORRELATION_COST = 13.0
"""Both are per unit of `atanh(phi)`."""


def prior_scores(means: Batch, n: Floats, log_bends: Floats, atanh_phi: Floats) -> Floats:
    """Return them by (phi, series, df). `n` is a column, and the lowest of `log_bends` stands for a line."""
    atanh_phi = atanh_phi[:, None, None]
    z = (log_bends + np.log(1 / USUAL_BENDS + 2 / n)) / PRIOR_SD
    of_curve = np.exp(-np.where(z < 0, z * z, TAIL * np.log1p(z * z / TAIL)) / 2)
    of_line = (n / (n + LINE_BINS)) ** 2 * np.exp(-((z - z[:, :1]) ** 2) / 2)
    cost = CORRELATION_COST + peak_cost(means)
    return cost[:, None] * atanh_phi - 2 * np.log(of_curve + of_line * np.exp(-LINE_COST * atanh_phi / 2))
