"""The Whittaker smoother at any lam: its likelihood, its residuals, and its fit.

The filter gives the penalised RSS and `log det(W + lam D'D) - rank log(lam)` in one forward pass. The df and
the errors of leaving rows out take the backward pass too.
"""

from collections.abc import Callable

import numpy as np

from ..batch import Batch, Floats, Ints, frozen
from ..criteria import Candidates
from ..lanes import LANES
from ..records import cached_property
from ..threads import parallel_map
from .fit import WhittakerFit, log_density_per_step
from .grid import Grid
from .nodes import gather
from .passes import MAX_LAM, MIN_LAM, likelihood_terms, residual_terms, workspace

_NODES_WORTH_THREADS = 1 << 17


class WhittakerCandidates(Candidates):
    """A level is log lam."""

    margins = 9.9, 14.0

    def __init__(self, batch: Batch, grid: Grid, order: int) -> None:
        self.batch, self.grid, self.n_unpenalised = batch, grid, order
        self.nodes = gather(batch, grid)
        self.units = self.nodes.units
        if grid.node_of_row is not None:
            self.units = self.units._replace(n=batch.total(batch.w > 0))

    def limits(self) -> tuple[Floats, Floats]:
        """Return where the shortest wave is damped by 1%, and where the longest is damped a thousandfold."""
        units, order = self.nodes.units, self.n_unpenalised
        steps = np.where(units.x < np.inf, units.x / self.grid.step, 1)
        upper = np.log(1e3 * np.maximum(units.n - 1, 1) / steps * (1 + steps / np.pi) ** (2 * order))
        return np.log(units.w * 0.01 / 4**order), upper + np.log(units.w)

    def fit(self, levels: Floats) -> WhittakerFit:
        return WhittakerFit.solve(self.batch, self.grid, self.nodes, self.n_unpenalised, levels)

    def level_at_cutoff(self, cutoff: Floats) -> Floats:
        """A wave of P steps is damped by `1 / (1 + lam (2 sin(pi / P))^(2 order) / density)`.

        No wave is shorter than two steps. Below that, lam goes on falling as a power of the cutoff.
        """
        steps = np.clip(cutoff / self.grid.step, 1e-30, 1e30)
        width = np.where(steps > 2, 0.5 / np.sin(np.pi / np.maximum(steps, 2)), steps / 4)
        return log_density_per_step(self.batch, self.grid, steps) + 2 * self.n_unpenalised * np.log(width)

    def likelihood(self, levels: Floats) -> tuple[Floats, Floats]:
        penalised_rss, log_det = self._in_lanes(likelihood_terms, levels)
        has_choice = self.nodes.units.n[:, None] > self.n_unpenalised
        penalised_rss = penalised_rss + self._scatter_within_nodes
        return np.where(has_choice, penalised_rss, 1), np.where(has_choice, log_det, 0)

    def rss_and_df(self, levels: Floats) -> tuple[Floats, Floats]:
        df, rss, _ = self._residual_terms(levels)
        return rss, df

    def left_out_rss(self, levels: Floats) -> Floats:
        return self._residual_terms(levels)[2]

    def _residual_terms(self, levels: Floats) -> Floats:
        return self._in_lanes(residual_terms, levels, self.batch.y, self.batch.w, self._node_of_row)

    def _in_lanes(self, terms: Callable[..., Floats], levels: Floats, *rows: Floats | Ints) -> Floats:
        count = levels.shape[1]
        lams = np.exp(np.clip(levels - np.log(self.units.w)[:, None], np.log(MIN_LAM), np.log(MAX_LAM)))

        def block(first: int) -> Floats:
            lanes = lams.take(np.arange(first, first + LANES), axis=1, mode="clip")
            scratch = workspace(self.n_unpenalised, self.nodes.offsets)
            return terms(tuple(range(self.n_unpenalised)), self.nodes, lanes[:, None], *rows, *scratch)

        firsts = range(0, count, LANES)
        blocks = (
            parallel_map(block, firsts) if len(self.nodes.y) > _NODES_WORTH_THREADS else map(block, firsts)
        )
        return np.concatenate(list(blocks), axis=2)[:, :, :count]

    @cached_property
    def _node_of_row(self) -> Ints:
        return frozen(
            np.arange(len(self.batch.x)) if self.grid.node_of_row is None else self.grid.node_of_row
        )

    @cached_property
    def _scatter_within_nodes(self) -> Floats | float:
        """The part of the RSS that the filter, which sees each node's mean, does not."""
        batch, units = self.batch, self.units
        if self.grid.node_of_row is None:
            return 0.0
        deviations = np.where(batch.w > 0, batch.y - self.nodes.y[self._node_of_row], 0)
        deviations /= batch.per_row(units.y)
        return (batch.total(batch.w * deviations**2) / units.w)[:, None]
