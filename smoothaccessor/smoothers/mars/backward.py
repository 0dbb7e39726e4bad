"""The backward pass of MARS (Friedman 1991, algorithm 3), which never touches the rows.

For a model Q R with effects z = Q'y, let S be the inverse of R. The coefficients are S z and their
covariance is S S'. Removing term j adds (S_j.z)² / S_j.S_j to the residual sum of squares, and leaves the
other rows of S without their part along S_j.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints
from ..compiled import compiled
from .state import EXACT, QR, TIE


class Pruned(NamedTuple):
    """The nested models, by series and size less one, and the one that is kept."""

    last_column: Ints
    """The column that the next smaller model lacks."""
    rss: Floats
    size: Ints
    coef: Floats
    """By series and place in `last_column`."""
    root: Floats
    """The rows of S, in the same places."""


def backward_pass(qr: QR, sizes: Ints, penalty: float, prune: bool) -> Pruned:
    """Remove terms one by one. Keep the model with the lowest GCV, or else the whole one."""
    shape = len(sizes), qr.n_columns.max()
    columns = np.arange(shape[1])[None].repeat(len(sizes), axis=0)
    pruned = Pruned(
        columns, np.zeros(shape), qr.n_columns.copy(), np.zeros(shape), np.zeros((*shape, shape[1]))
    )
    _remove(qr, pruned, np.ones(len(sizes), np.int64))
    if prune:
        scores = gcv(pruned.rss, np.arange(1, shape[1] + 1), sizes[:, None], penalty)
        scores[pruned.rss <= EXACT * pruned.rss[:, :1]] = 0
        # Enough terms fit anything exactly, so only a line may use up all the rows.
        maximum = np.minimum(qr.n_columns, np.maximum(sizes - 1, 2))
        scores[np.arange(shape[1]) >= maximum[:, None]] = np.inf
        pruned.size[:] = scores.argmin(axis=1) + 1
    _remove(qr, pruned, pruned.size)
    return pruned


def gcv(rss: Floats, n_terms: Ints, n_rows: Ints, penalty: float) -> Floats:
    """Return the generalised cross-validation score, which is infinite once the terms cost all the rows."""
    residual_df = n_rows - n_terms - penalty * (n_terms - 1) / 2
    return np.divide(
        rss * n_rows, residual_df * residual_df, out=np.full(rss.shape, np.inf), where=residual_df > 0
    )


@compiled
def _remove(qr: QR, pruned: Pruned, final_sizes: Ints) -> None:
    """Shrink each whole model to its final size. A second run keeps the order that the first found."""
    for series in range(len(final_sizes)):
        n_columns, triangle, effects = qr.n_columns[series], qr.triangle[series], qr.effects[series]
        root, coef, columns = pruned.root[series], pruned.coef[series], pruned.last_column[series]
        for row in range(n_columns):
            for column in range(n_columns):
                remainder = 1.0 * (columns[row] == column)
                for between in range(columns[row], column):
                    remainder -= root[row, between] * triangle[column, between]
                root[row, column] = remainder / triangle[column, column]

        rss, rounding = qr.rss[series, n_columns - 1], EXACT * qr.rss[series, 0]
        for last in range(n_columns - 1, final_sizes[series] - 2, -1):
            pruned.rss[series, last] = rss
            weakest, min_loss, weakest_length = last, math.inf, 0.0
            for row in range(last, -1, -1):
                length = value = 0.0
                for column in range(n_columns):
                    length += root[row, column] ** 2
                    value += root[row, column] * effects[column]
                coef[row] = value
                if row and value**2 / length * TIE + rounding < min_loss:
                    weakest, min_loss, weakest_length = row, value**2 / length, length
            if last < final_sizes[series]:
                break

            rss += min_loss
            columns[weakest], columns[last] = columns[last], columns[weakest]
            for column in range(n_columns):
                root[weakest, column], root[last, column] = root[last, column], root[weakest, column]
            for row in range(last):
                overlap = 0.0
                for column in range(n_columns):
                    overlap += root[row, column] * root[last, column]
                overlap /= weakest_length
                for column in range(n_columns):
                    root[row, column] -= overlap * root[last, column]
