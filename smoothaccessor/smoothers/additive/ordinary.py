"""Fall back on ordinary least squares where the generalised estimate does not describe the data.

Under strong AR(1) noise, generalised least squares learns a predictor's effect from its changes between
neighbouring rows. If its slow changes act otherwise, as in weather, that fit can be worse than the mean. The
ordinary estimate is consistent whatever the correlation, so their disagreement shows it (Hausman 1978). Each
coefficient is shrunk equally in both. The result moves from the one to the other as the sum of squares
suffers, and the distance that it has moved counts as a further error.
"""

import numpy as np

from .cross_products import CrossProducts
from .reml import Solution

EXCESS = (0.02, 0.12)
"""The relative excess in the residual sum of squares at which the move begins and ends."""
NEGLIGIBLE_PHI = 0.05


def towards_ordinary(sums: CrossProducts, solution: Solution) -> Solution:
    series = np.flatnonzero(solution.phi > NEGLIGIBLE_PHI)
    if not len(series):
        return solution
    designs, phi, generalised = (
        sums.design_of[series],
        solution.phi[series, None],
        solution.coefficients[series],
    )
    gram, moments = sums.gram[designs, 0], sums.moments[series, 0]
    white, steps, edges = sums.gram.diagonal(axis1=2, axis2=3)[designs].swapaxes(0, 1)
    information = (1 - phi) ** 2 * white + phi * steps + phi * (1 - phi) * edges
    sd = np.sqrt(solution.prior_variance[series] * np.maximum(information, 0) / np.where(white > 0, white, 1))
    system = sd[:, :, None] * gram * sd[:, None] + np.eye(gram.shape[1])
    ordinary = sd * np.linalg.solve(system, (sd * moments)[:, :, None])[:, :, 0]
    lowest, reached = (
        sums.squares[series, 0] + (each * ((gram @ each[:, :, None])[:, :, 0] - 2 * moments)).sum(axis=1)
        for each in (ordinary, generalised)
    )
    excess = np.maximum(reached - lowest, 0) / np.maximum(lowest, 1e-12 * sums.squares[series, 0] + 1e-300)
    shares = np.interp(excess, EXCESS, (0, 1))
    series, moves = series[shares > 0], ((ordinary - generalised) * shares[:, None])[shares > 0]
    coefficients, root = solution.coefficients.copy(), solution.root.copy()
    coefficients[series] += moves
    errors = moves / np.sqrt(np.maximum(solution.noise[series, None], 1e-300))
    root[series] = np.linalg.qr(np.concatenate([root[series], errors[:, None]], axis=1), mode="r")
    return solution._replace(coefficients=coefficients, root=root)
