"""Choose each series' bandwidth or span by AICc or leave-one-out cross-validation.

One pass over a series gives its fitted values and leverages, and with them either criterion.
"""

import math
from collections.abc import Callable

import numpy as np

from ..batch import Batch, Floats
from ..search import minimise
from ..threads import parallel_map
from .criteria import pooled_total, score, standardised
from .local import Design, LocalFit

DesignAt = Callable[[Batch, Floats], Design]
"""Gives the design for a batch, from the logarithm of each series' smoothness."""

_ROWS_PER_PASS = 1 << 14
_MIN_SLACK = 1e-4
"""Where a leverage is nearer to 1 than this, dividing by the difference would magnify rounding."""


def choose(
    batch: Batch, design_at: DesignAt, rule: str, lower: Floats, upper: Floats, *, is_smooth: bool
) -> Floats:
    """Return the logarithm of each series' best smoothness.

    A criterion that is not smooth jumps as rows enter the windows. It gets a finer grid, and the winner is a
    candidate that was scored, not the vertex of a parabola.
    """
    batch = standardised(batch)
    if is_smooth:
        return minimise(lambda candidates: _scores(batch, design_at, rule, candidates), lower, upper)
    series, best, lowest = np.arange(batch.n_series), upper.copy(), np.full(batch.n_series, np.inf)

    def score_and_remember(candidates: Floats) -> Floats:
        scores = np.nan_to_num(_scores(batch, design_at, rule, candidates), nan=np.inf)
        winners = candidates.shape[1] - 1 - scores[:, ::-1].argmin(axis=1)
        improves = scores[series, winners] < lowest
        best[improves], lowest[improves] = (
            candidates[series, winners][improves],
            scores[series, winners][improves],
        )
        return scores

    minimise(score_and_remember, lower, upper, rounds=(64, 16))
    return best


def pooled_scores(batch: Batch, design_at: DesignAt, rule: str, choices: Floats) -> Floats:
    """Return the criterion of all the series together at each of the choices, a column of logarithms."""
    candidates = np.broadcast_to(choices[:, 0], (batch.n_series, len(choices)))
    return pooled_total(_scores(standardised(batch), design_at, rule, candidates), batch.total(batch.w > 0))


def _scores(batch: Batch, design_at: DesignAt, rule: str, candidates: Floats) -> Floats:
    """Score candidates of shape (series, count). A small batch is repeated, to try several in one pass."""
    count = candidates.shape[1]
    repeats = math.gcd(count, 1 << max(_ROWS_PER_PASS // len(batch.x), 1).bit_length() - 1)
    n = batch.total(batch.w > 0)[:, None]
    batch = batch.repeated(repeats)

    def measure(group: Floats) -> tuple[Floats, Floats]:
        return _misfit(LocalFit(batch, design_at(batch, group)), rule)

    measured = parallel_map(measure, candidates.T.reshape(count // repeats, -1))
    squares, trace = (np.reshape(each, (count, -1)).T for each in zip(*measured, strict=True))
    return np.ascontiguousarray(score(rule, squares, trace, n))


def _misfit(fit: LocalFit, rule: str) -> tuple[Floats, Floats]:
    """Return each series' weighted sum of squared residuals, as the rule defines them, and its df."""
    batch, (fitted, leverages) = fit.batch, fit.fitted_and_leverages()
    residuals = np.subtract(batch.y, fitted, out=fitted)
    if rule == "cv":
        slack = 1 - leverages
        residuals /= np.maximum(slack, _MIN_SLACK)
        lonely = np.flatnonzero(slack < _MIN_SLACK)
        if len(lonely):
            # A row with no other in reach is predicted by the mean, 0, so that it cannot dictate the width.
            residuals[lonely] = batch.y[lonely] - np.nan_to_num(fit.left_out(lonely))
    residuals *= residuals
    residuals *= batch.w
    return batch.total(residuals), batch.total(leverages)
