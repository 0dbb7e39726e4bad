"""A kernel ridge fit: for each stack of series, a basis and its coefficients.

With centring the fit is the mean m of y plus the ridge fit of y - m. In the notation of `spectrum`,
with a the axes at a point, D = diag(1 / (λ + alpha)) and p = P' W^½ 1, its variance is

    a' D diag(λ) D a + (1 - (a' D p)²) / Σw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from ..base import Fit, Table
from ..batch import Batch, Floats, Ints, Points, offsets_of
from ..blas import serial_blas
from ..threads import parallel_map, spans
from .bases import KernelBasis, Monomials
from .solver import Solver
from .spectrum import CACHE_ENTRIES, Eigenbasis, kernels_at_rows, on_landmarks, weighted_matrix
from .stacks import Stack, as_columns, stacked_series


@dataclass(frozen=True, eq=False)
class Solution:
    """The fit of one stack. Arrays are by design, and then by member unless they belong to the design."""

    series: Ints
    basis: KernelBasis | Monomials
    coef: Floats
    mean: Floats
    alpha: Floats
    """In the stack's unit, as is `total_w`."""
    log_unit: Floats
    total_w: Floats
    w_unit: Floats
    axes: Eigenbasis | None
    """Kept only where they are small beside the rows."""


Measure = Callable[[Floats, Ints, Ints], Floats]
"""Maps points, by chunk, point and predictor, and each chunk's design and member, to their values."""


@dataclass(frozen=True, eq=False)
class RidgeFit(Fit):
    batch: Batch
    scales: Floats | None
    """What each series' predictors are divided by."""
    solver: Solver
    gammas: Floats
    """By series and predictor, for the summary."""
    solutions: tuple[Solution, ...]
    at_rows: Floats
    """The fitted values that came free with the solution, and NaN for the others."""

    def fitted(self) -> Floats:
        return self.evaluate(self.batch) if np.isnan(self.at_rows).any() else self.at_rows

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        def measure_for(solution: Solution) -> Measure:
            def values(x: Floats, designs: Ints, members: Ints) -> Floats:
                sums = solution.basis.at(x, designs, derivative) @ solution.coef[designs, members, :, None]
                return sums[:, :, 0] + (0 if derivative else solution.mean[designs, members, None])

            return values

        return self._in_chunks(points, measure_for)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        def measure_for(solution: Solution) -> Measure:
            axes = self._axes(solution)
            shrinkage = axes.shrinkage(solution.alpha)

            def variances(x: Floats, designs: Ints, members: Ints) -> Floats:
                transform = axes.transform if len(axes.transform) == 1 else axes.transform[designs]
                shrunk = axes.basis.at(x, designs, derivative) @ transform * shrinkage[designs, members, None]
                of_ridge = np.square(shrunk) @ axes.values[designs, :, None]
                of_ones = shrunk @ axes.of_ones[designs, :, None]
                of_mean = (self.solver.center and not derivative) - of_ones**2
                total = of_ridge[:, :, 0] + of_mean[:, :, 0] / solution.total_w[designs, None]
                return np.maximum(total, 0) / solution.w_unit[designs, None]

            return variances

        return self._in_chunks(points, measure_for)

    def df(self) -> Floats:
        df = np.empty(self.batch.n_series)
        for solution in self.solutions:
            axes = self._axes(solution)
            shares = axes.values - axes.of_ones**2 / solution.total_w[:, None]
            df[solution.series] = (axes.shrinkage(solution.alpha) * shares[:, None]).sum(axis=2)
        return df + self.solver.center

    def smoothness(self) -> Table:
        alpha = np.full(self.batch.n_series, self.solver.alpha or np.nan)
        for solution in self.solutions if self.solver.alpha is None else ():
            with np.errstate(over="ignore"):
                alpha[solution.series] = solution.alpha * np.exp(solution.log_unit)[:, None]
        return {"alpha": alpha, "search_rank": np.full(len(alpha), float(self.solver.search_rank))}

    def report(self) -> Table:
        rank = self.batch.sizes
        for solution in self.solutions:
            if solution.axes is not None and not self.solver.has_monomials:
                rank[solution.series] = solution.axes.transform.any(axis=2).sum(axis=1, keepdims=True)
        first = self.gammas[:, 0]  # Relative to this, the geometric mean of equal values is exact.
        with np.errstate(all="ignore"):
            mean = first * np.exp(np.nan_to_num(np.log(self.gammas / first[:, None])).mean(axis=1))
        return {"rank": rank, "gamma": mean, "gamma_": self.gammas if self.gammas.shape[1] > 1 else first}

    def _scaled_x(self, points: Points) -> Floats:
        return points.x if self.scales is None else points.x / points.per_row(self.scales)

    def _axes(self, solution: Solution) -> Eigenbasis:
        if solution.axes is not None:
            return solution.axes
        scaled = replace(self.batch, x=self._scaled_x(self.batch))
        stack = Stack.of(scaled, solution.series, self.solver.center)
        with serial_blas(self.batch):
            return self.solver.spectrum(stack, solution.basis.inverse_width).axes

    def _in_chunks(self, points: Points, measure_for: Callable[[Solution], Measure]) -> Floats:
        x, sizes, results = as_columns(self._scaled_x(points)), points.sizes, np.empty(len(points.x))

        def fill(solution: Solution) -> None:
            counts = sizes[solution.series.ravel()]
            if not counts.any():
                return
            measure, max_points = measure_for(solution), max(CACHE_ENTRIES // solution.basis.size, 128)
            length = min(-(-int(counts.sum()) // int(np.count_nonzero(counts))), max_points)
            owners, places = _chunks(counts, length)

            def fill_block(chunks: slice) -> None:
                designs, members = np.divmod(owners[chunks], solution.series.shape[1])
                series = solution.series[designs, members, None]
                # A short chunk repeats its last point.
                within = np.minimum(places[chunks, None] * length + np.arange(length), sizes[series] - 1)
                rows = points.offsets[series] + within
                with np.errstate(over="ignore", invalid="ignore"):  # A polynomial, very far out.
                    results[rows] = measure(x[rows], designs, members)

            parallel_map(fill_block, spans(len(owners), max_points // length))

        with serial_blas(self.batch):
            parallel_map(fill, self.solutions)
        return results


def _chunks(counts: Ints, length: int) -> tuple[Ints, Ints]:
    """Cut runs of so many points into chunks, and return each chunk's run and its place in that run."""
    n_chunks = -(-counts // length)
    owners = np.arange(len(counts)).repeat(n_chunks)
    return owners, np.arange(len(owners)) - offsets_of(n_chunks)[owners]


def fit_ridge(
    solver: Solver, batch: Batch, order: Ints | None, inverse_width: Floats, log_alpha: Floats
) -> tuple[tuple[Solution, ...], Floats]:
    """Return the solutions, and the fitted values that came with them. A `log_alpha` of NaN is chosen."""
    at_rows = np.full(len(batch.y), np.nan)

    def solve(series: Ints) -> Solution:
        stack, own_inverse_width = Stack.of(batch, series, solver.center, order), inverse_width[series[:, 0]]
        basis: KernelBasis | Monomials
        if solver.is_dual(stack):
            alpha, dual = _solve_dual(solver, stack, own_inverse_width, log_alpha[series])
            _write_fitted(stack, alpha, dual, at_rows)
            axes, basis = None, kernels_at_rows(stack, solver.formula, own_inverse_width)
            coef = dual * stack.root_w[:, None]
        else:
            spectrum = solver.spectrum(stack, own_inverse_width)
            axes, alpha = spectrum.axes, solver.best_alpha(spectrum, own_inverse_width, log_alpha[series])
            basis, coef = axes.basis, axes.of_y * axes.shrinkage(alpha) @ axes.transform.swapaxes(1, 2)
        coef *= stack.y_unit[:, :, None]
        log_unit, total_w = solver.log_unit(stack, own_inverse_width), np.square(stack.root_w).sum(axis=1)
        return Solution(series, basis, coef, stack.mean, alpha, log_unit, total_w, stack.w_unit, axes)

    solutions = parallel_map(solve, stacked_series(batch, inverse_width, solver.max_exact_rows))
    return tuple(solutions), at_rows


def _solve_dual(
    solver: Solver, stack: Stack, inverse_width: Floats, log_alpha: Floats
) -> tuple[Floats, Floats]:
    """Return alpha, and the c that solves (W^½ K W^½ + alpha) c = W^½ y, by design and member."""
    if solver.alpha is None:
        spectrum = solver.spectrum(stack, inverse_width)
    elif few := on_landmarks(stack, solver.formula, inverse_width, _cheap_rank(stack.n_rows), exactly=True):
        spectrum = few
    else:
        alpha = solver.in_stack(np.log([solver.alpha]), stack, inverse_width)
        matrix = weighted_matrix(stack, kernels_at_rows(stack, solver.formula, inverse_width))
        matrix.reshape(len(matrix), -1)[:, :: stack.n_rows + 1] += alpha
        return np.broadcast_to(alpha, stack.series.shape), _solve_positive(matrix, stack.weighted_y())
    alpha = solver.best_alpha(spectrum, inverse_width, log_alpha)
    return alpha, spectrum.dual_coef(alpha)


def _cheap_rank(n_rows: int) -> int:
    """Return how many landmarks cost little beside factorising the whole matrix."""
    return min(n_rows // 6, 48 + n_rows // 32) + 1


def _solve_positive(matrices: Floats, targets: Floats) -> Floats:
    """Solve for each design's rows of `targets`. Only a lone matrix can have Cholesky's method, in place."""
    if len(matrices) > 1:
        return np.asarray(np.linalg.solve(matrices, targets.swapaxes(1, 2)), np.float64).swapaxes(1, 2)
    lower, _ = scipy.linalg.cho_factor(matrices[0].T, lower=True, overwrite_a=True, check_finite=False)
    solve = partial(scipy.linalg.solve_triangular, lower, lower=True, check_finite=False)
    return solve(solve(targets[0].T), trans="T").T[None]


def _write_fitted(stack: Stack, alpha: Floats, dual: Floats, at_rows: Floats) -> None:
    """Find y less its residuals, which are alpha c / root(w). Skip light rows: rounding would show."""
    is_heavy = np.broadcast_to(stack.root_w[:, None] > 1e-4, dual.shape)
    residuals = alpha[:, :, None] * dual / np.maximum(stack.root_w[:, None], 1e-4)
    fitted = stack.mean[:, :, None] + stack.y_unit[:, :, None] * (stack.y - residuals)
    at_rows[stack.rows[is_heavy]] = fitted[is_heavy]
