"""What a family of smoothers says about its fits at any smoothness, and the criteria that judge them.

With n observations, the residual sum of squares RSS and df the trace of the hat matrix:

    GCV = n log(RSS / (n - df)²)                         (Craven and Wahba 1979)
    CV = n log(sum of squared errors of leaving each row out)
    AICc = n log RSS + n (n + df) / (n - df - 2)         (Hurvich, Simonoff and Tsai 1998)

A penalised fit with m unpenalised functions also has a least penalised sum of squares S, and the log
determinant L of its restricted likelihood (Wahba 1985). With derivatives in log lam, those two give the rest:

    REML = (n - m) log S + L        df = m - L'        RSS = S - S'

All are on the scale of -2 log-likelihood, so they add up over series. Where the dispersion is known, REML is
S / dispersion + L, and GCV becomes Mallows' RSS / dispersion + 2 df.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .base import Fit
from .batch import Batch, Floats
from .compiled import compiled
from .units import Units

DIFFERENCE_STEP = 1e-3
"""The half step of a derivative in log lam."""
ROUNDING = 1e-20
"""A mean square below this is the rounding error of an exact fit."""
TIE_BREAK = 1e-6
"""Favours the smoothest curve where a criterion is flat: with three points, every lam scores the same."""


class Candidates(ABC):
    """The fits of one batch at any smoothness.

    A *level* is a smoothness on a logarithmic scale on which higher is smoother, such as log lam. It is in
    the user's units, so that it means the same in every series. Statistics take a row of levels for each
    series, and give sums of squares in `units`. If a level has several coordinates, they lie along a further
    axis.
    """

    batch: Batch
    units: Units
    n_unpenalised = 0
    is_continuous = True
    """Whether the criteria vary smoothly with the level, and do not jump as rows enter a window."""
    margins = 0.0, 0.0
    """How far below and above its `limits` a level can still be fitted."""

    @abstractmethod
    def limits(self) -> tuple[Floats, Floats]:
        """Return each series' levels of nearly interpolating, and of nearly the smoothest curve."""

    @abstractmethod
    def fit(self, levels: Floats) -> Fit:
        """Fit each series at its level."""

    def likelihood(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return S and L."""
        raise NotImplementedError

    def rss_and_df(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return RSS and df."""
        both = np.concatenate([levels - DIFFERENCE_STEP, levels + DIFFERENCE_STEP], axis=1)
        (squares, log_det), count = self.likelihood(both), levels.shape[1]
        below, above = squares[:, :count], squares[:, count:]
        # With tanh the difference is exact close to interpolation, where S is proportional to lam.
        rss = (below + above) / 2 - (above - below) / (2 * math.tanh(DIFFERENCE_STEP))
        return np.maximum(rss, 0), self.n_unpenalised - (log_det[:, count:] - log_det[:, :count]) / (
            2 * DIFFERENCE_STEP
        )

    def left_out_rss(self, levels: Floats) -> Floats:
        """Return the weighted squares of the errors in predicting each row from the others."""
        raise NotImplementedError

    def level_at_cutoff(self, cutoff: Floats) -> Floats:
        """Return the level that halves waves of this length."""
        raise NotImplementedError

    def score(self, rule: str, levels: Floats) -> Floats:
        """Return a criterion; NaN where a series has too few residual df for it."""
        if rule == "reml":
            penalised_rss, log_det = self.likelihood(levels)
            n, noise = self.units.n - self.n_unpenalised, self._known_noise()
            scores = np.empty(penalised_rss.shape)
            _reml(
                np.ascontiguousarray(penalised_rss), np.ascontiguousarray(log_det), n, noise, levels, scores
            )
            return scores
        with np.errstate(all="ignore"):
            tie_break = TIE_BREAK * (levels if levels.ndim == 2 else levels.sum(axis=2))
            return np.ascontiguousarray(self._prediction_error(rule, levels) - tie_break)

    def best(self, rule: str, search: Callable[["Candidates", str], Floats]) -> Floats:
        """Return each series' best level. A family with a quicker way than the usual `search` takes that."""
        return search(self, rule)

    def _prediction_error(self, rule: str, levels: Floats) -> Floats:
        n = self.units.n[:, None]
        if rule == "cv":
            return n * np.log(self.left_out_rss(levels) / n + ROUNDING)
        rss, df = self.rss_and_df(levels)
        if rule == "aicc":
            return n * (np.log(rss / n + ROUNDING) + (n + df) / np.where(n - df > 2, n - df - 2, np.nan))
        if len(noise := self._known_noise()):
            return rss / noise[:, None] + 2 * df
        # With a single observation to spare every level scores the same, and rounding would choose.
        has_choice = (n - df > 1e-9) & (n > self.n_unpenalised + 1)
        return n * np.log((rss / n + ROUNDING) / np.where(has_choice, 1 - df / n, np.nan) ** 2)

    def _known_noise(self) -> Floats:
        dispersion, units = self.batch.dispersion, self.units
        return np.empty(0) if dispersion is None else dispersion / units.w / units.y**2 + ROUNDING


@compiled
def _reml(
    penalised_rss: Floats, log_det: Floats, n: Floats, noise: Floats, levels: Floats, scores: Floats
) -> None:
    for series in range(len(scores)):
        rounding = ROUNDING * max(n[series], 1.0)
        for index in range(scores.shape[1]):
            squares = penalised_rss[series, index] + rounding
            error = squares / noise[series] if len(noise) else n[series] * math.log(squares)
            scores[series, index] = error + log_det[series, index] - TIE_BREAK * levels[series, index]
