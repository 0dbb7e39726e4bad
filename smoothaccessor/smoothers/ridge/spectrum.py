"""Kernel ridge regression on the eigenvectors of its weighted kernel matrix, where every alpha is cheap.

Write W^½ K W^½ = P P', where the columns of P are orthogonal, with squared lengths λ. The hat matrix of the
weighted rows is then S = P diag(1 / (λ + alpha)) P', and leaving row i out divides its residual by 1 - S_ii
(Rifkin and Lippert 2007). P comes from monomials, from a Cholesky factor on landmarks, which is Nyström's
approximation if it stops early (Williams and Seeger 2001), or from the whole matrix.

Here alpha is in the stack's unit of weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..batch import Floats
from ..compiled import compiled
from ..threads import parallel_map, spans
from .bases import Formula, KernelBasis, Monomials, pick_landmarks
from .stacks import SAMPLE_ROWS, Stack, spread_places

BLOCK_ENTRIES = 1 << 21
CACHE_ENTRIES = 1 << 18
"""Kernel values in one thread's task."""
EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """The functions `basis @ transform`, whose weighted values at the rows are the columns of P."""

    basis: KernelBasis | Monomials
    transform: Floats
    values: Floats
    """λ, by design and axis."""
    of_ones: Floats
    """P' W^½ 1, through which the mean of y acts; zero without centring."""
    of_y: Floats
    """P' W^½ y, by design, member and axis."""

    def shrinkage(self, alpha: Floats) -> Floats:
        """Return 1 / (λ + alpha), with a last axis added to those of `alpha`."""
        return 1 / (self.values.reshape(len(alpha), *[1] * (alpha.ndim - 1), -1) + alpha[..., None])


@dataclass(frozen=True, eq=False)
class Spectrum:
    stack: Stack
    axes: Eigenbasis
    whole: Floats | None
    """P, by design, row and axis, unless it is too large to keep."""

    def leave_one_out(self, alpha: Floats) -> Floats:
        """Return the weighted sum of squared errors, by design, member and candidate, as `alpha` is laid out.

        Members that try the same candidates may share them. The mean is also taken without the row.
        """
        stack, axes, shrinkage = self.stack, self.axes, self.axes.shrinkage(alpha)
        scores = np.zeros((*stack.series.shape, alpha.shape[2]))
        of_y, of_ones = shrinkage * axes.of_y[:, :, None], shrinkage * axes.of_ones[:, None, None]
        total_w = np.square(stack.root_w).sum(axis=1) if stack.is_centred else np.full(len(alpha), np.inf)
        for rows, block in self._blocks():
            fits, ones = _at_rows(block, of_y), _at_rows(block, of_ones)
            leverage = _at_rows(np.square(block), shrinkage)
            _add_errors(stack.y, stack.root_w, total_w, rows.start, fits, ones, leverage, scores)
        return scores

    def residuals(self, alpha: Floats) -> Floats:
        """Return the weighted residuals, by design, member and row."""
        on_axes = self.axes.of_y * self.axes.shrinkage(alpha)
        fits = [on_axes @ block.swapaxes(1, 2) for _, block in self._blocks()]
        return self.stack.weighted_y() - np.concatenate(fits, axis=2)

    def dual_coef(self, alpha: Floats) -> Floats:
        """Solve (P P' + alpha) c = W^½ y by Woodbury's identity, by design, member and row."""
        assert self.whole is not None
        whole, transposed = self.whole, self.whole.swapaxes(1, 2)
        y, shrinkage, alpha = self.stack.weighted_y(), self.axes.shrinkage(alpha), alpha[:, :, None]
        coef = np.zeros(y.shape)
        for _ in range(3):  # The identity loses digits when alpha is small, and refinement wins them back.
            rest = y - coef @ whole @ transposed - alpha * coef
            coef += (rest - (rest @ whole * shrinkage) @ transposed) / alpha
        return coef

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        if self.whole is not None:
            yield slice(0, self.stack.n_rows), self.whole
        else:
            yield from _weighted_blocks(self.stack, self.axes.basis, self.axes.transform)


def on_monomials(stack: Stack, formula: Formula, inverse_width: Floats) -> Spectrum:
    """Monomials can be all but parallel, so they go through QR, and not through their Gram matrix."""
    basis = Monomials(formula, inverse_width, stack.x.shape[2])
    targets, products = _targets(stack), np.zeros(1)
    triangle: Any = np.empty((len(inverse_width), 0, basis.size))
    for rows, block in _weighted_blocks(stack, basis):
        triangle = np.linalg.qr(np.concatenate((triangle, block), axis=1), mode="r")
        products = products + targets[:, :, rows] @ block
    _, singular, rotation = np.linalg.svd(triangle, full_matrices=False)
    is_determined = singular > 16 * EPSILON * singular[:, :1]
    transform = rotation.swapaxes(1, 2) * is_determined[:, None]
    return _spectrum(stack, basis, transform, singular**2 * is_determined, products @ transform, None)


def on_landmarks(
    stack: Stack, formula: Formula, inverse_width: Floats, maximum: int, exactly: bool
) -> Spectrum | None:
    """Use at most `maximum` landmarks. With `exactly`, give None unless they span the whole kernel matrix."""
    n_candidates = min(stack.n_rows, stack.n_rows if exactly else max(SAMPLE_ROWS, 2 * maximum))
    candidates = spread_places(stack.n_rows, n_candidates, np.arange(n_candidates))
    x, is_real = stack.x[:, candidates], np.sign(stack.root_w[:, candidates])
    landmarks, factor, is_whole = pick_landmarks(
        formula, x, is_real, inverse_width, min(maximum, n_candidates)
    )
    if exactly and not is_whole:
        return None

    basis = KernelBasis(formula, inverse_width, x[stack.designs[:, None], landmarks].swapaxes(1, 2).copy())
    to_factor = _invert_triangles(factor[stack.designs[:, None], :, landmarks].swapaxes(1, 2).copy())
    if n_candidates == stack.n_rows:
        factor *= stack.root_w[:, None]
        values, rotation = np.linalg.eigh(factor @ factor.swapaxes(1, 2))
        whole = factor.swapaxes(1, 2) @ rotation
        return _spectrum(stack, basis, to_factor @ rotation, values.clip(0), _targets(stack) @ whole, whole)

    targets, products, gram = _targets(stack), np.zeros(1), np.zeros(to_factor.shape)
    for rows, block in _weighted_blocks(stack, basis, to_factor):
        gram += block.swapaxes(1, 2) @ block
        products = products + targets[:, :, rows] @ block
    values, rotation = np.linalg.eigh(gram)
    return _spectrum(stack, basis, to_factor @ rotation, values.clip(0), products @ rotation, None)


def on_all_rows(stack: Stack, formula: Formula, inverse_width: Floats) -> Spectrum:
    basis = kernels_at_rows(stack, formula, inverse_width)
    values, vectors = np.linalg.eigh(weighted_matrix(stack, basis), "U")
    values = np.maximum(values, EPSILON * values[:, -1:] + np.finfo(float).tiny)
    roots = np.sqrt(values)[:, None]
    transform, whole = vectors * stack.root_w[:, :, None] / roots, vectors * roots
    return _spectrum(stack, basis, transform, values, _targets(stack) @ whole, whole)


def kernels_at_rows(stack: Stack, formula: Formula, inverse_width: Floats) -> KernelBasis:
    return KernelBasis(formula, inverse_width, stack.x.swapaxes(1, 2).copy())


def weighted_matrix(stack: Stack, basis: KernelBasis) -> Floats:
    """Return W^½ K W^½. Of a lone matrix only the upper triangle is filled in."""
    matrix = np.zeros((len(stack.x), stack.n_rows, stack.n_rows))
    is_weighted = (stack.root_w != 1).any()

    def fill(rows: slice) -> None:
        columns = slice(rows.start, None)
        block = replace(basis, centres=basis.centres[:, :, columns]).at(stack.x[:, rows], stack.designs)
        if is_weighted:
            block *= stack.root_w[:, None, columns]
            block *= stack.root_w[:, rows, None]
        matrix[:, rows, columns] = block

    rows_per_task = stack.n_rows if len(matrix) > 1 else CACHE_ENTRIES // stack.n_rows
    parallel_map(fill, spans(stack.n_rows, rows_per_task))
    return matrix


def _targets(stack: Stack) -> Floats:
    """Return the weighted vector of ones, and after it the members' weighted y."""
    return np.concatenate((stack.root_w[:, None] * stack.is_centred, stack.weighted_y()), axis=1)


def _spectrum(
    stack: Stack,
    basis: KernelBasis | Monomials,
    transform: Floats,
    values: Floats,
    products: Floats,
    whole: Floats | None,
) -> Spectrum:
    return Spectrum(stack, Eigenbasis(basis, transform, values, products[:, 0], products[:, 1:]), whole)


def _weighted_blocks(
    stack: Stack, basis: KernelBasis | Monomials, transform: Floats | None = None
) -> Iterator[tuple[slice, Floats]]:
    for rows in spans(stack.n_rows, max(BLOCK_ENTRIES // (len(stack.x) * max(basis.size, 256)), 1)):
        block = basis.at(stack.x[:, rows], stack.designs)
        block = block if transform is None else block @ transform
        block *= stack.root_w[:, rows, None]
        yield rows, block


def _at_rows(block: Floats, on_axes: Floats) -> Floats:
    """Turn an array by design, member, candidate and axis into one by design, row, member and candidate."""
    n_designs, n_members, n_candidates, n_axes = on_axes.shape
    product = block @ on_axes.reshape(n_designs, -1, n_axes).swapaxes(1, 2)
    return np.ascontiguousarray(product).reshape(n_designs, -1, n_members, n_candidates)


@compiled
def _add_errors(
    y: Floats, root_w: Floats, total_w: Floats, start: int, fits: Floats, ones: Floats, leverage: Floats,
    scores: Floats,
) -> None:  # fmt: skip
    """Add a block's squared errors to the scores, given the weighted fits of y and of a vector of ones."""
    for design in range(len(fits)):
        for row in range(fits.shape[1]):
            root = root_w[design, start + row]
            other_w = total_w[design] - root * root
            for member in range(fits.shape[2]):
                own, shared = y[design, member, start + row], min(member, ones.shape[2] - 1)
                fall_of_mean = root * root * own / other_w if other_w > 0 else 0.0
                for candidate in range(fits.shape[3]):
                    error = root * own - fits[design, row, member, candidate]
                    error += fall_of_mean * (root - ones[design, row, shared, candidate])
                    residual_df = 1 - leverage[design, row, shared, candidate]
                    scores[design, member, candidate] += (
                        (error / residual_df) ** 2 if residual_df > 1e-10 else np.inf
                    )


@compiled
def _invert_triangles(upper: Floats) -> Floats:
    """Invert each upper triangle as far as its diagonal is not zero."""
    inverse = np.zeros(upper.shape)
    for design in range(len(upper)):
        for row in range(upper.shape[1] - 1, -1, -1):
            if upper[design, row, row] == 0:
                continue
            solved, scale = inverse[design, row], 1 / upper[design, row, row]
            solved[row] = scale
            for later in range(row + 1, len(solved)):
                share, known = upper[design, row, later] * scale, inverse[design, later, later:]
                tail = solved[later:]
                for column in range(len(tail)):
                    tail[column] -= share * known[column]
    return inverse
