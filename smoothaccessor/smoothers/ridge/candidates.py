"""Kernel ridge regression at any gamma and alpha."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..batch import Batch, Floats
from ..blas import serial_blas
from ..criteria import Candidates
from ..records import cached_property
from ..units import Units, measure
from .fit import RidgeFit, fit_ridge
from .search import choose_inverse_width, inverse_width_limits, per_series
from .solver import Solver
from .stacks import Stack, standard_order, thinned


class RidgeCandidates(Candidates):
    """A level is `[-log(inverse width), log(alpha)]`. What is given has no room to move.

    Once a matrix is factorised every alpha is cheap. So `best` may leave alpha as NaN, for `fit` to choose.
    """

    def __init__(
        self, batch: Batch, solver: Solver, gamma: Floats | None, power: int, searches: bool
    ) -> None:
        self.batch, self.solver, self.gamma, self.power, self.searches = batch, solver, gamma, power, searches
        self.scales = _deviations(batch) if searches and batch.x.ndim > 1 else None
        if gamma is not None and len(gamma) > 1:
            # The kernel takes the first, and the scales make up the rest.
            self.scales = np.tile((gamma[0] / gamma) ** (1 / power), (batch.n_series, 1))
        self.scaled = batch if self.scales is None else replace(batch, x=batch.x / batch.per_row(self.scales))

    @cached_property
    def units(self) -> Units:  # type: ignore[override]
        return measure(self.batch, self.batch.w)

    def limits(self) -> tuple[Floats, Floats]:
        solver, (widest, narrowest) = self.solver, self._width_limits(self._sample)

        def alpha_limits(stack: Stack, inverse_width: Floats) -> Floats:
            limits = np.stack(solver.log_alpha_limits(stack, inverse_width), axis=1)
            return (limits + solver.log_unit(stack, inverse_width)[:, None])[:, None]

        if solver.alpha is None:
            log_alpha = per_series(solver, self._sample, np.exp(widest), alpha_limits, 2)
        else:
            log_alpha = np.full((len(widest), 2), np.log(solver.alpha))
        return np.column_stack([-narrowest, log_alpha[:, 0]]), np.column_stack([-widest, log_alpha[:, 1]])

    def left_out_rss(self, levels: Floats) -> Floats:
        solver, squares = self.solver, np.empty(levels.shape[:2])
        spectrum_of = solver.trial_spectrum if self.searches else solver.spectrum
        widths, which = np.unique(levels[:, :, 0], axis=1, return_inverse=True)
        for number, width in enumerate(widths.T):
            tried = which.ravel() == number

            def errors(
                stack: Stack, inverse_width: Floats, log_alpha: Floats = levels[:, tried, 1]
            ) -> Floats:
                alpha = solver.in_stack(log_alpha[stack.series[:, 0]], stack, inverse_width)
                return spectrum_of(stack, inverse_width).leave_one_out(alpha[:, None])

            with serial_blas(self.batch):
                squares[:, tried] = per_series(solver, self._sample, np.exp(-width), errors, tried.sum())
        return squares

    def best(self, rule: str, search: Callable[[Candidates, str], Floats]) -> Floats:
        if not self.searches:
            log_inverse_width = self._width_limits(self.batch)[0]
        else:
            with serial_blas(self.batch):
                log_inverse_width = np.log(choose_inverse_width(self.solver, self._sample))
        levels = np.column_stack([-log_inverse_width, np.full(self.batch.n_series, np.nan)])
        if self.solver.alpha is None and not self.batch.w.all():  # These are not the rows that get fitted.
            levels[:, 1] = np.log(self.fit(levels).smoothness()["alpha"])
        return levels

    def fit(self, levels: Floats) -> RidgeFit:
        solver, inverse_width = self.solver, np.exp(-levels[:, 0])
        has_landmarks = self.batch.sizes.max() > solver.max_exact_rows and not solver.has_monomials
        order = standard_order(self.scaled) if has_landmarks or self.searches else None
        with serial_blas(self.batch):
            solutions, at_rows = fit_ridge(solver, self.scaled, order, inverse_width, levels[:, 1])
        return RidgeFit(self.batch, self.scales, solver, self._gammas(levels), solutions, at_rows)

    def _gammas(self, levels: Floats) -> Floats:
        """Return them in the user's units: by series and predictor."""
        with np.errstate(over="ignore"):
            gammas = np.exp(-self.power * levels[:, :1])
            gammas = gammas if self.scales is None else gammas / self.scales**self.power
        if self.gamma is not None or self.solver.is_linear:
            gammas = np.full(1, np.nan) if self.gamma is None else self.gamma
        return np.broadcast_to(gammas, (len(levels), self.solver.n_predictors))

    @cached_property
    def _sample(self) -> Batch:
        observed = self.scaled.where(self.scaled.w > 0)
        return thinned(observed, standard_order(observed))

    def _width_limits(self, batch: Batch) -> tuple[Floats, Floats]:
        if self.gamma is None:
            return inverse_width_limits(self.solver, batch)
        given = np.full(batch.n_series, np.log(self.gamma[0]) / self.power)
        return given, given


def _deviations(batch: Batch) -> Floats:
    """Return each series' standard deviation of each predictor, or 1 where that is constant."""
    starts = batch.offsets[:-1]
    x = batch.x - batch.per_row(np.minimum.reduceat(batch.x, starts))
    extent = np.maximum.reduceat(x, starts)
    x /= batch.per_row(np.where(extent > 0, extent, 1))
    x -= batch.per_row(np.add.reduceat(x, starts) / batch.sizes[:, None])
    return np.where(extent > 0, extent * np.sqrt(np.add.reduceat(x * x, starts) / batch.sizes[:, None]), 1)
