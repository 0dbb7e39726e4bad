"""What the plan for one series in partitions needs to know of each partition."""

from typing import NamedTuple

import numpy as np

from ..smoothers.base import Smoother
from ..smoothers.batch import Batch, Floats
from ..smoothers.ties import noise_variance
from .gaps import extremes
from .observations import without_holes


class Survey(NamedTuple):
    """One partition in brief."""

    rows: Floats
    """Its first and last x, if it has any."""
    observed: Floats
    """The same for its observations."""
    n: int
    distinct: int
    weight: float
    weighted_sum: float
    long_gaps: Floats
    """As in `Extent`."""
    noise_variance: float
    of_y: Floats
    """The extremes of its observations."""
    has_holes: bool

    def with_ends_of(self, batch: Batch) -> "Survey":
        """Count x from another origin, given the first and last rows and observations as counted from it."""
        return self._replace(rows=_ends(batch.x), observed=_ends(batch.x[batch.w > 0]))


def survey(smoother: Smoother, partition: Batch) -> Survey:
    observed = without_holes(partition)
    gaps = np.diff(observed.x)
    long_gaps = np.array(np.unique(gaps[gaps > (smoother.cutoff or np.inf)], return_counts=True), float)
    counts = len(observed.x), int(np.count_nonzero(gaps)) + min(len(observed.x), 1)
    return Survey(
        _ends(partition.x),
        _ends(observed.x),
        *counts,
        partition.w.sum(),
        float(partition.w @ partition.y),
        long_gaps,
        noise_variance(observed)[0],
        extremes(partition.y, partition.w, partition.offsets),
        len(observed.x) < len(partition.x),
    )


def _ends(x: Floats) -> Floats:
    return x[[0, -1]] if len(x) else np.empty(0)
