"""Choose one smoothness for many series, by adding up their criteria.

The search is a fixed number of rounds, each of which measures every batch and then moves on. So the same
steps serve a loop over tiles and a dask graph. The first round finds the box to search; each later one lays a
grid over it and closes in on the best point. Under robust passes, a quantile or a family, the criteria are
those of the working rows that each series' own fit ends with.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..smoothers.base import Smoother, Table
from ..smoothers.batch import Batch, Floats
from ..smoothers.selection import Tunable
from ..smoothers.ties import without_repeats
from .curves import assign, fold
from .estimation import fit_centre

ROUNDS = 5
WORST_SCORE = 5.0
"""Per row: well above the score of fitting a series by its mean."""


def working_rows(smoother: Smoother, batch: Batch) -> list[Batch]:
    """Return the rows on which the series of a batch are scored."""
    batches = [own for _, method, own in assign(smoother, fold(smoother, batch)[1]) if method is smoother]
    if is_reweighted(smoother):
        batches = [fit_centre(smoother, smoother, own).fit.batch for own in batches]
    return [without_repeats(own) for own in batches]


def is_reweighted(smoother: Smoother) -> bool:
    return smoother.robust_passes > 0 or smoother.quantile is not None or smoother.family != "gaussian"


@dataclass(frozen=True, eq=False)
class Pooling:
    smoother: Tunable
    box: Floats | None = None
    """The lowest and highest level still in play."""
    best: Floats | None = None

    def measure(self, batch: Batch) -> Floats:
        """Return the box of some `working_rows`, or their total score at each level to try."""
        candidates = self.smoother.candidates(batch)
        lower, upper = (limit.reshape(batch.n_series, 1, -1) for limit in candidates.limits())
        if self.box is None:
            return np.array([lower.min(axis=(0, 1)), upper.max(axis=(0, 1))])
        # Beyond its own limits a series' criterion is flat, and would be lost to rounding.
        levels, rule = np.clip(self._levels(self.box)[0], lower, upper), str(self.smoother.rule)
        scores = candidates.score(
            rule, np.ascontiguousarray(levels[:, :, 0]) if levels.shape[2] == 1 else levels
        )
        if rule != "reml":  # A short series with no residual df must not overrule the others.
            scores = np.fmin(scores, WORST_SCORE * candidates.units.n[:, None])
        return scores.sum(axis=0)

    def advance(self, measurements: Iterable[list[Floats]]) -> "Pooling":
        measured = np.array([each for several in measurements for each in several])
        if not len(measured):
            return self
        if self.box is None:
            return replace(self, box=np.array([measured[:, 0].min(axis=0), measured[:, 1].max(axis=0)]))
        levels, spacing = self._levels(self.box)
        scores = np.nan_to_num(measured.sum(axis=0), nan=np.inf, posinf=np.inf)
        best = levels[::-1][scores[::-1].argmin()]  # Of equal scores, the smoothest.
        return replace(self, box=np.clip([best - spacing, best + spacing], *self.box), best=best)

    def chosen(self) -> Table:
        """Return the settings of one series at the best level."""
        if self.best is None:
            return {}
        return self.smoother.settings_at(self.best if len(self.best) == 1 else self.best[None])

    def _levels(self, box: Floats) -> tuple[Floats, Floats]:
        """Return the levels to try, and how far the optimum may lie from the best of them."""
        low, high = box
        if len(low) > 2:
            shares = scipy.stats.qmc.Sobol(len(low), scramble=False).random(256)
            return low + shares * (high - low), (high - low) / 4
        count = (32 if len(low) == 1 else 16) // (1 if self.best is None else 2)
        grid = np.meshgrid(*np.linspace(low, high, count).T, indexing="ij")
        return np.stack(grid, axis=-1).reshape(-1, len(low)), (high - low) / (count - 1)
