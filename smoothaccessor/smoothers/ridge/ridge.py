"""The settings of kernel ridge regression."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np

from ..base import Kind, Table
from ..batch import Batch, Floats, Predictor
from ..limits import check_size
from ..selection import Tunable
from ..settings import check_choice, check_flag, check_integer, check_number
from .bases import LAPLACIAN, POLYNOMIAL, RBF, Formula
from .candidates import RidgeCandidates
from .solver import EXACT_ROWS, MAX_GROWN_RANK, SEARCH_RANK, USUAL_RANK, Solver

KINDS = {"rbf": RBF, "laplacian": LAPLACIAN, "polynomial": POLYNOMIAL, "linear": POLYNOMIAL}
STEPS_PER_HOUR = 2e13
"""Rows times the rank squared."""


@dataclass(frozen=True, kw_only=True, repr=False)
class KernelRidge(Tunable):
    """Kernel ridge regression: the f that minimises ``sum(w * (y - f(x)) ** 2) + alpha * norm(f) ** 2``.

    It is a sum of kernels about the rows, with coefficients ``inv(K + alpha * diag(1 / w)) @ y``.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "polynomial", "linear"}, default "rbf"
        ``exp(-gamma * sum((x - z) ** 2))``, ``exp(-gamma * sum(abs(x - z)))``,
        ``(gamma * x @ z + coef0) ** degree`` or ``x @ z``. The last two take x as given, and times from 1970.
    gamma : float or list of floats, optional
        On a time axis, x is in ``time_unit``. The first two kernels also take one for each predictor, as the
        summary gives them. The default has the lowest leave-one-out error, with each predictor's width in
        proportion to its standard deviation. For the polynomial kernel it is one over the mean of ``x @ x``.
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
        is exact up to 4,096 rows, and has 512 such landmarks beyond, or up to 2,048 if the data need them.
    pooled : bool, default False
        Choose one gamma and one alpha for all series together.

    See Also
    --------
    Kernel : Local polynomials, with a bandwidth for each predictor.

    Notes
    -----
    In the summary, a ``rank`` below ``n`` shows that landmarks were used, and how many. Derivatives need one
    predictor, and a kernel other than the Laplacian.

    Examples
    --------
    >>> import numpy as np, pandas as pd, smoothaccessor
    >>> x = np.linspace(0, 6, 25)
    >>> pd.Series(np.sin(x), index=x).smooth.kernel_ridge(at=[1.6, 4.6]).round(3).tolist()
    [1.0, -0.994]
    """

    kernel: Literal["rbf", "laplacian", "polynomial", "linear"] = "rbf"
    gamma: float | Sequence[float] | None = None
    alpha: float | Literal["cv"] = "cv"
    degree: int = 3
    coef0: float = 1
    center: bool = True
    rank: int | None = None
    pooled: bool = False

    reports: ClassVar[Mapping[str, Kind]] = {
        "alpha": Kind.NUMBER,
        "gamma": Kind.NUMBER,
        "rank": Kind.COUNT,
        "gamma_": Kind.PER_PREDICTOR,
    }
    parameter = "alpha"
    takes_several_predictors: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, KINDS)
        if np.ndim(gammas := cast(Any, self.gamma)) == 1 and not self.takes_x_as_given:
            for each in gammas:
                check_number("gamma", each, above=0)
            vars(self)["gamma"] = tuple(map(float, gammas))
        elif self.gamma is not None:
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
        if isinstance(self.gamma, tuple) and len(self.gamma) != len(predictors):
            raise ValueError(
                f"gamma has {len(self.gamma)} values, but x is {[each.name for each in predictors]}. "
                "Give one for each predictor, or a single number."
            )
        if derivative and self.kernel == "laplacian":
            raise ValueError(
                f"derivative={derivative} does not exist for kernel='laplacian', whose curve has a corner at "
                "every row. Use kernel='rbf'."
            )

    @property
    def rule(self) -> str | None:
        return "cv" if self.alpha == "cv" or self._searches_gamma else None

    @property
    def has_default_basis(self) -> bool:
        return self.rank is None and self._searches_gamma

    def larger_basis(self, batch: Batch) -> Table:
        rank = _search_rank(batch)
        can_grow = (rank < MAX_GROWN_RANK) & (2 * rank < batch.sizes)
        return {"search_rank": np.where(can_grow, 2 * rank, np.nan)}

    def candidates(self, batch: Batch) -> RidgeCandidates:
        gamma = None if self.gamma is None or self.kernel == "linear" else np.array(self.gamma, float).ravel()
        return RidgeCandidates(batch, self._solver(batch), gamma, self._power, self._searches_gamma)

    def given_levels(self, batch: Batch) -> Floats | None:
        """A level is `[-log(inverse width), log(alpha)]`."""
        if "gamma" not in batch.settings:
            return None
        return np.column_stack(
            [-np.log(batch.settings["gamma"]) / self._power, np.log(batch.settings["alpha"])]
        )

    def settings_at(self, levels: Floats) -> Table:
        with np.errstate(over="ignore"):
            return {"gamma": np.exp(-self._power * levels[:, 0]), "alpha": np.exp(levels[:, 1])}

    @property
    def _searches_gamma(self) -> bool:
        return self.gamma is None and not self.takes_x_as_given

    @property
    def _power(self) -> int:
        """gamma is the inverse width to this power."""
        return 1 if self.kernel == "laplacian" else 2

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
            search_rank=int(_search_rank(batch).max()),
        )
        self._check_size(solver, int(batch.sizes.max()))
        if self.kernel == "polynomial" and self.gamma is not None:
            self._check_range(cast(float, self.gamma), float(np.abs(batch.x).max()))
        return solver

    def _check_size(self, solver: Solver, n_rows: int) -> None:
        rank = min(n_rows, solver.max_landmarks, solver.formula.n_monomials(solver.n_predictors))
        if self.rank is not None:
            check_size(
                f"rank={self.rank} on {n_rows:,} rows",
                f"Lower rank, or leave it out: beyond {EXACT_ROWS:,} rows it is then {USUAL_RANK}.",
                landmarks=rank,
                hours=n_rows * rank**2 / STEPS_PER_HOUR,
            )

    def _check_range(self, gamma: float, largest_x: float) -> None:
        if self.degree * math.log10(gamma * largest_x * largest_x + self.coef0 + 1) > 200:
            raise ValueError(
                f"gamma={gamma} makes the polynomial kernel overflow at x={largest_x:g}. "
                "Lower gamma, or leave it out."
            )


def _search_rank(batch: Batch) -> Floats:
    return np.fmax(batch.settings.get("search_rank", np.zeros(batch.n_series)), SEARCH_RANK)
