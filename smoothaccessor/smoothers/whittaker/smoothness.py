"""Choose lam by a criterion, or find it from a df or a cutoff. Here lam is in units of a series' mean weight.

With n rows, REML is (n - d) log(penalised RSS) + log det(W + lam D'D) - rank log(lam) (Wahba 1985). GCV is
that of Craven and Wahba (1979). Far from the ends, a wave of P steps is damped by 1 / (1 + lam (2 sin(pi /
P))^2d / density), where the density is the share of the nodes that are observed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints, frozen
from ..lanes import LANES
from ..records import cached_property
from ..search import minimise, solve_decreasing
from ..threads import parallel_map
from .grid import Grid
from .nodes import Nodes, observed_extent
from .passes import MAX_LAM, MIN_LAM, likelihood_terms, residual_terms

# Errors below this share of y's spread are rounding. Scoring them alike lets the smoothest exact fit win.
_ROUNDING = 1e-13
# The smoothest also wins where a criterion is flat, as with one more row than the order.
_TIE_BREAK = 1e-8
_NODES_WORTH_THREADS = 1 << 17


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch on its grid, and how each lam would fit it."""

    batch: Batch
    grid: Grid
    merged: Nodes
    order: int

    def best_lam(self, rule: str) -> Floats:
        return np.exp(minimise(lambda log_lam: self.score(rule, log_lam), *self.log_lam_limits()))

    def lam_for_df(self, df: float | Floats) -> Floats:
        lower, upper = self.log_lam_limits()
        lam = np.exp(
            solve_decreasing(lambda log_lam: self._residual_terms(log_lam)[0], df, lower - 12, upper + 8)
        )
        return np.where(df <= self.order, MAX_LAM, np.where(df >= self.merged.n_observed, MIN_LAM, lam))

    def lam_for_cutoff(self, cutoff: float) -> Floats:
        """No wave is shorter than two steps. Below that, lam goes on falling as a power of the cutoff."""
        steps = np.clip(cutoff / self.grid.step, 1e-30, 1e30)
        reach = np.where(steps > 2, 0.5 / np.sin(np.pi / np.maximum(steps, 2)), steps / 4)
        return self._density() * reach ** (2 * self.order)

    def cutoff_for_lam(self, lam: Floats) -> Floats:
        reach = (lam / self._density()) ** (0.5 / self.order)
        return self.grid.step * np.where(
            reach > 0.5, np.pi / np.arcsin(0.5 / np.maximum(reach, 0.5)), 4 * reach
        )

    def log_lam_limits(self) -> tuple[Floats, Floats]:
        """Return where the shortest wave is damped by 1%, and where the longest is damped a thousandfold."""
        extent = observed_extent(self.merged.offsets, self.merged.w)
        upper = np.log(1e3 * self._density() * (1 + extent / np.pi) ** (2 * self.order))
        return np.full(len(upper), np.log(0.01 / 4**self.order)), upper

    def score(self, rule: str, log_lam: Floats) -> Floats:
        """Return the criterion, on the scale of -2 log likelihood, at a row of candidates for each series."""
        n = self._n_rows
        with np.errstate(all="ignore"):  # A series without spare rows has no score.
            if rule == "reml":
                misfit, log_determinant = self._in_lanes(likelihood_terms, log_lam)
                misfit += self._scatter_within_nodes + n * _ROUNDING**2
                scores = (n - self.order) * np.log(misfit) + log_determinant
            else:
                df, rss, left_out_rss = self._residual_terms(log_lam)
                misfit = left_out_rss if rule == "cv" else rss * (n / (n - df)) ** 2
                scores = n * np.log(misfit + n * (1e3 * _ROUNDING) ** 2)
        return np.where(self.merged.n_observed[:, None] > self.order, scores, 0.0) - _TIE_BREAK * log_lam

    def _residual_terms(self, log_lam: Floats) -> Floats:
        return self._in_lanes(residual_terms, log_lam, self.batch.y, self.batch.w, self._node_of_row)

    def _in_lanes(self, terms: Callable[..., Floats], log_lam: Floats, *rows: Floats | Ints) -> Floats:
        count = log_lam.shape[1]
        lams = np.exp(np.clip(log_lam, np.log(MIN_LAM), np.log(MAX_LAM)))

        def block(first: int) -> Floats:
            lanes = lams.take(np.arange(first, first + LANES), axis=1, mode="clip")
            return terms(tuple(range(self.order)), self.merged, lanes[:, None], *rows)

        firsts = range(0, count, LANES)
        blocks = (
            parallel_map(block, firsts) if len(self.merged.y) > _NODES_WORTH_THREADS else map(block, firsts)
        )
        return np.concatenate(list(blocks), axis=2)[:, :, :count]

    def _density(self) -> Floats:
        return np.maximum(self.merged.n_observed - 1, 1) / observed_extent(self.merged.offsets, self.merged.w)

    @cached_property
    def _node_of_row(self) -> Ints:
        return frozen(
            np.arange(len(self.batch.x)) if self.grid.node_of_row is None else self.grid.node_of_row
        )

    @cached_property
    def _n_rows(self) -> Floats:
        tied = self.grid.node_of_row is not None
        return (self.batch.total(self.batch.w > 0) if tied else self.merged.n_observed)[:, None]

    @cached_property
    def _scatter_within_nodes(self) -> Floats | float:
        """The part of the RSS that the filter, which sees each node's mean, does not."""
        batch, merged = self.batch, self.merged
        if self.grid.node_of_row is None:
            return 0.0
        deviations = np.where(batch.w > 0, batch.y - merged.y[self._node_of_row], 0) / batch.per_row(
            merged.spread
        )
        return (batch.total(batch.w * deviations**2) / merged.mean_weight)[:, None]
