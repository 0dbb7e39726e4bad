"""A local polynomial in several predictors, by least squares at one query."""

from itertools import combinations_with_replacement

import numpy as np

from .dense_local import KERNELS

EXACT = 1e-9
"""Normal equations that keep a pivot of 1e-4 of its diagonal keep at least this much."""
SHAPES = KERNELS | {"uniform": lambda u: 1.0 * (np.abs(u) <= 1 + 1e-12)}


def hat_row(u, weights, degree):
    """Return each row's weight in the value at u = 0, with the terms that the rows support."""
    if not weights.any():
        return weights * np.nan
    terms = (
        each for size in range(degree + 1) for each in combinations_with_replacement(range(u.shape[1]), size)
    )
    n_values = [len(np.unique(values.round(9))) for values in u[weights > 0].T]
    terms = [term for term in terms if all(term.count(axis) < n_values[axis] for axis in term)]
    design = np.stack([u[:, list(term)].prod(axis=1) for term in terms], axis=1) * np.sqrt(weights)[:, None]
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return hat_row(u, weights, degree - 1)
    return np.linalg.pinv(design)[0] * np.sqrt(weights)
