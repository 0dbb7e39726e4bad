"""The settings of kernel ridge regression."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..base import Fit, Kind, Poolable, Smoother
from ..batch import Batch, Floats, Predictor
from ..settings import check_choice, check_flag, check_integer, check_number
from .bases import LAPLACIAN, POLYNOMIAL, RBF, Formula
from .blas import serial_blas
from .fit import fit_ridge
from .search import choose_inverse_width, inverse_width_limits, per_series
from .solver import EXACT_ROWS, USUAL_RANK, Solver
from .stacks import Stack, standard_order, thinned

KINDS = {"rbf": RBF, "laplacian": LAPLACIAN, "polynomial": POLYNOMIAL, "linear": POLYNOMIAL}
MAX_RANK = 10_000
MAX_STEPS = 2e13
"""Rows times the rank squared."""


@dataclass(frozen=True, kw_only=True, repr=False)
class KernelRidge(Poolable):
    """Kernel ridge regression: the f that minimises ``sum(w * (y - f(x)) ** 2) + alpha * norm(f) ** 2``.

    It is a sum of kernels about the rows, with coefficients ``inv(K + alpha * diag(1 / w)) @ y``.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "polynomial", "linear"}, default "rbf"
        ``exp(-gamma * sum((x - z) ** 2))``, ``exp(-gamma * sum(abs(x - z)))``,
        ``(gamma * x @ z + coef0) ** degree`` or ``x @ z``. The last two take x as given, and times from 1970.
    gamma : float, optional
        On a time axis, x is in ``time_unit``. The default has the lowest leave-one-out error; for the
        polynomial kernel it is one over the mean of ``x @ x``.
    alpha : float or "cv", default "cv"
        The penalty. "cv" takes the one with the lowest leave-one-out error.
    degree : int, default 3
        The polynomial kernel's power.
    coef0 : float, default 1
        The polynomial kernel's constant.
    center : bool, default True
        Take the weighted mean off y and add it back, so that the curve shrinks towards it and not towards 0.
        False equals scikit-learn.
    rank : int, optional
        Fit a series of more rows than this on so many of them, by Nyström's approximation. By default the fit
        is exact up to 4,096 rows, and has up to 512 such landmarks beyond.
    pooled : bool, default False
        Choose one gamma and one alpha for all series together.

    Notes
    -----
    In the summary, a ``rank`` below ``n`` shows that landmarks were used, and how many. One gamma serves all
    predictors, so put them on comparable scales. Derivatives need one predictor, and a kernel other than the
    Laplacian.

    Examples
    --------
    >>> import numpy as np, pandas as pd, smoothaccessor
    >>> x = np.linspace(0, 6, 25)
    >>> pd.Series(np.sin(x), index=x).smooth.kernel_ridge(at=[1.6, 4.6]).round(3).tolist()
    [1.0, -0.994]
    """

    kernel: str = "rbf"
    gamma: float | None = None
    alpha: float | str = "cv"
    degree: int = 3
    coef0: float = 1
    center: bool = True
    rank: int | None = None
    pooled: bool = False

    reports: ClassVar[Mapping[str, Kind]] = {"alpha": Kind.NUMBER, "gamma": Kind.NUMBER, "rank": Kind.COUNT}
    takes_several_predictors: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, KINDS)
        if self.gamma is not None:
            check_number("gamma", self.gamma, above=0)
        check_number("alpha", self.alpha, above=0, rules=("cv",))
        check_integer("degree", self.degree, 1, 20)
        check_number("coef0", self.coef0, minimum=0)
        check_flag("center", self.center)
        if self.rank is not None:
            check_integer("rank", self.rank, 1)

    @property
    def takes_x_as_given(self) -> bool:
        return KINDS[self.kernel] == POLYNOMIAL

    @property
    def min_distinct_x(self) -> int:
        return 3 if self.alpha == "cv" or self._searches_gamma else 1

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        if derivative and self.kernel == "laplacian":
            raise ValueError(
                f"derivative={derivative} does not exist for kernel='laplacian', whose curve has a corner at "
                "every row. Use kernel='rbf'."
            )

    def fit(self, batch: Batch) -> Fit:
        with serial_blas(batch):
            return self._fit(batch)

    def _fit(self, batch: Batch) -> Fit:
        solver = self._solver(batch)
        has_landmarks = batch.sizes.max() > solver.max_exact_rows and not solver.has_monomials
        order = standard_order(batch) if has_landmarks or self._searches_gamma else None
        if order is not None and self._searches_gamma:
            inverse_width = choose_inverse_width(solver, thinned(batch, order))
        else:
            inverse_width = np.exp(self._inverse_width_limits(solver, batch)[0])
        with np.errstate(over="ignore"):
            gamma = (
                inverse_width**self._power
                if self.gamma is None
                else np.full(batch.n_series, float(self.gamma))
            )
        return fit_ridge(solver, batch, order, inverse_width, gamma * (np.nan if solver.is_linear else 1))

    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        """A choice is `[-log(inverse_width), log(alpha)]`. What is given has no room to move."""
        solver, sample = self._solver(batch), thinned(batch, standard_order(batch))
        minimum, maximum = self._inverse_width_limits(solver, sample)

        def alpha_limits(stack: Stack, inverse_width: Floats) -> Floats:
            limits = np.stack(solver.log_alpha_limits(stack, inverse_width), axis=1)
            return (limits + solver.log_unit(stack, inverse_width)[:, None])[:, None]

        if solver.alpha is None:
            log_alpha = per_series(solver, sample, np.exp(minimum), alpha_limits, 2)
        else:
            log_alpha = np.log([solver.alpha])
        return np.array([-maximum.max(), log_alpha.min()]), np.array([-minimum.min(), log_alpha.max()])

    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        solver, sample = self._solver(batch), thinned(batch, standard_order(batch))
        spectrum_of = solver.trial_spectrum if self._searches_gamma else solver.spectrum

        def errors(log_alpha: Floats, stack: Stack, inverse_width: Floats) -> Floats:
            return spectrum_of(stack, inverse_width).leave_one_out(
                solver.in_stack(log_alpha, stack, inverse_width)[:, None]
            )

        scores = np.empty(len(choices))
        for width in np.unique(choices[:, 0]):
            tried = choices[:, 0] == width
            inverse_width = np.full(batch.n_series, math.exp(-width))
            each = per_series(solver, sample, inverse_width, partial(errors, choices[tried, 1]), tried.sum())
            scores[tried] = sample.sizes @ np.log(each + np.finfo(float).tiny)
        return scores

    def at_choice(self, choice: Floats) -> Smoother:
        gamma = math.exp(-self._power * choice[0]) if self.gamma is None else self.gamma
        alpha = math.exp(choice[1]) if self.alpha == "cv" else self.alpha
        return replace(self, gamma=gamma, alpha=alpha, pooled=False)

    @property
    def _searches_gamma(self) -> bool:
        return self.gamma is None and not self.takes_x_as_given

    @property
    def _power(self) -> int:
        """gamma is the inverse_width to this power."""
        return 1 if self.kernel == "laplacian" else 2

    def _inverse_width_limits(self, solver: Solver, batch: Batch) -> tuple[Floats, Floats]:
        if self.gamma is None or solver.is_linear:
            return inverse_width_limits(solver, batch)
        given = np.full(batch.n_series, math.log(self.gamma) / self._power)
        return given, given

    def _solver(self, batch: Batch) -> Solver:
        is_linear = self.kernel == "linear"
        degree, coef0 = (1, 0.0) if is_linear else (int(self.degree), float(self.coef0))
        solver = Solver(
            formula=Formula(KINDS[self.kernel], degree, coef0),
            is_linear=is_linear,
            alpha=None if self.alpha == "cv" else float(self.alpha),
            center=bool(self.center),
            rank=self.rank,
            n_predictors=len(batch.predictors),
            minds_gaps=self._searches_gamma and self.kernel == "rbf" and len(batch.predictors) == 1,
        )
        self._check_size(solver, int(batch.sizes.max()))
        if self.kernel == "polynomial" and self.gamma is not None:
            self._check_range(self.gamma, float(np.abs(batch.x).max()))
        return solver

    def _check_size(self, solver: Solver, n_rows: int) -> None:
        rank = min(n_rows, solver.max_landmarks, solver.formula.n_monomials(solver.n_predictors))
        if self.rank is not None and (rank > MAX_RANK or n_rows * rank**2 > MAX_STEPS):
            raise ValueError(
                f"rank={self.rank} on {n_rows:,} rows means a matrix of {8e-9 * n_rows * rank:.3g} GB, "
                "which takes too much memory or time. Lower rank, or leave it out: "
                f"beyond {EXACT_ROWS:,} rows it is then {USUAL_RANK}."
            )

    def _check_range(self, gamma: float, largest_x: float) -> None:
        if self.degree * math.log10(gamma * largest_x * largest_x + self.coef0 + 1) > 200:
            raise ValueError(
                f"gamma={gamma} makes the polynomial kernel overflow at x={largest_x:g}. "
                "Lower gamma, or leave it out."
            )
