"""Choose one smoothness for many series, by adding up their criteria.

The search is a fixed number of rounds, each of which measures every batch and then moves on. So the same
steps serve a loop over tiles and a dask graph. The first round finds the box to search; each later one lays a
grid over it and closes in on the best point.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..smoothers.base import Poolable, Smoother
from ..smoothers.batch import Batch, Floats
from .curves import assign, fold

ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Pooling:
    smoother: Poolable
    box: Floats | None = None
    """The lowest and highest choice still in play."""
    best: Floats | None = None

    def measure(self, batch: Batch) -> list[Floats]:
        _, batch = fold(self.smoother, batch)
        return [
            np.array(self.smoother.search_box(own))
            if self.box is None
            else self.smoother.pooled_score(own, self._choices(self.box)[0])
            for _, method, own in assign(self.smoother, batch)
            if method is self.smoother
        ]

    def advance(self, measurements: Iterable[list[Floats]]) -> "Pooling":
        measured = np.array([each for several in measurements for each in several])
        if not len(measured):
            return self
        if self.box is None:
            return replace(self, box=np.array([measured[:, 0].min(axis=0), measured[:, 1].max(axis=0)]))
        choices, spacing = self._choices(self.box)
        scores = np.nan_to_num(measured.sum(axis=0), nan=np.inf, posinf=np.inf)
        best = choices[::-1][scores[::-1].argmin()]  # Of equal scores, the smoothest.
        return replace(self, box=np.clip([best - spacing, best + spacing], *self.box), best=best)

    def chosen(self) -> Smoother:
        return self.smoother if self.best is None else self.smoother.at_choice(self.best)

    def _choices(self, box: Floats) -> tuple[Floats, Floats]:
        """Return the points to try, and how far the optimum may lie from the best of them."""
        low, high = box
        if len(low) > 2:
            shares = scipy.stats.qmc.Sobol(len(low), scramble=False).random(256)
            return low + shares * (high - low), (high - low) / 4
        count = (32 if len(low) == 1 else 16) // (1 if self.best is None else 2)
        grid = np.meshgrid(*np.linspace(low, high, count).T, indexing="ij")
        return np.stack(grid, axis=-1).reshape(-1, len(low)), (high - low) / (count - 1)
