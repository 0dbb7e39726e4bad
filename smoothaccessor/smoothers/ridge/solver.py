"""Which factorisation serves a stack of series, and the alpha that goes with it."""

from dataclasses import dataclass

import numpy as np

from ..batch import Floats
from ..search import minimise
from .bases import Formula
from .spectrum import Spectrum, on_all_rows, on_landmarks, on_monomials
from .stacks import SAMPLE_ROWS, Stack

EXACT_ROWS = 4096
USUAL_RANK = 512
SEARCH_RANK = 256
"""Each gamma on trial gets at most this many landmarks, until a series is found to need more."""
MAX_GROWN_RANK = 2048
ROUNDING = 1e-14
"""An alpha below this share of the kernel matrix's trace would be lost in its rounding."""


@dataclass(frozen=True)
class Solver:
    """The settings, with every default worked out. Methods take a stack and its designs' inverse widths."""

    formula: Formula
    is_linear: bool
    """Then the inverse width only keeps numbers in range, and alpha makes up for it."""
    alpha: float | None
    center: bool
    rank: int | None
    n_predictors: int
    search_rank: int

    @property
    def has_monomials(self) -> bool:
        return self.formula.n_monomials(self.n_predictors) <= (self.rank or USUAL_RANK)

    @property
    def max_exact_rows(self) -> int:
        """Longer series are fitted on `max_landmarks`, unless there are monomials."""
        return self.rank or EXACT_ROWS

    @property
    def max_landmarks(self) -> int:
        return self.rank or max(USUAL_RANK, self.search_rank)

    def is_dual(self, stack: Stack) -> bool:
        """Whether the fit has a coefficient for each row."""
        return stack.n_rows <= self.max_exact_rows and not self.has_monomials

    def spectrum(self, stack: Stack, inverse_width: Floats) -> Spectrum:
        if not self.is_dual(stack):
            return self._on_few_functions(stack, inverse_width, self.max_landmarks)
        # Smooth kernels have a low numerical rank, which is much quicker to work with.
        few = on_landmarks(stack, self.formula, inverse_width, stack.n_rows // 4 + 1, exactly=True)
        return few or on_all_rows(stack, self.formula, inverse_width)

    def trial_spectrum(self, stack: Stack, inverse_width: Floats) -> Spectrum:
        return self._on_few_functions(stack, inverse_width, min(self.max_landmarks, self.search_rank))

    def best_alpha(self, spectrum: Spectrum, inverse_width: Floats, log_alpha: Floats) -> Floats:
        """Return alpha by design and member, in the stack's unit. Choose it where `log_alpha` is NaN."""
        stack, shape = spectrum.stack, spectrum.stack.series.shape
        if self.alpha is not None:
            return np.broadcast_to(self.in_stack(np.log([self.alpha]), stack, inverse_width), shape)

        held = self.in_stack(log_alpha, stack, inverse_width)
        if not np.isnan(held).any():
            return held

        def score(candidates: Floats) -> Floats:
            return spectrum.leave_one_out(np.exp(candidates).reshape(*shape, -1)).reshape(candidates.shape)

        lower, upper = (limit.repeat(shape[1]) for limit in self.log_alpha_limits(stack, inverse_width))
        rounds = (64,) if stack.n_rows > SAMPLE_ROWS else (32, 16)  # A long series pays for each round.
        return np.where(np.isnan(held), np.exp(minimise(score, lower, upper, rounds)).reshape(shape), held)

    def log_alpha_limits(self, stack: Stack, inverse_width: Floats) -> tuple[Floats, Floats]:
        """Return the range worth searching for each design, in the stack's unit."""
        log_trace = np.log(self._trace(stack, inverse_width))
        lower = log_trace + np.log(1e-24 if self.has_monomials else 1e-10)
        return lower, log_trace + np.log(1e2)

    def in_stack(self, log_alpha: Floats, stack: Stack, inverse_width: Floats) -> Floats:
        """Return values of alpha in each design's unit, by design and value."""
        alpha = np.exp((log_alpha - self.log_unit(stack, inverse_width)[:, None]).clip(-600, 600))
        minimum = (not self.has_monomials) * ROUNDING * self._trace(stack, inverse_width)
        return np.maximum(alpha, minimum[:, None])

    def log_unit(self, stack: Stack, inverse_width: Floats) -> Floats:
        return np.log(stack.w_unit) - 2 * np.log(inverse_width) * self.is_linear

    def _on_few_functions(self, stack: Stack, inverse_width: Floats, maximum: int) -> Spectrum:
        if self.has_monomials:
            return on_monomials(stack, self.formula, inverse_width)
        spectrum = on_landmarks(stack, self.formula, inverse_width, maximum, exactly=False)
        assert spectrum is not None
        return spectrum

    def _trace(self, stack: Stack, inverse_width: Floats) -> Floats:
        return (self.formula.diagonal(stack.x, inverse_width) * stack.root_w**2).sum(axis=1) + 1e-200
