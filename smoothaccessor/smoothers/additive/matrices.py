"""Products and Cholesky factors of small matrices, in SIMD lanes and without the threads of a BLAS.

The columns of a matrix here are padded with zeros to whole blocks of `LANES`.
"""

import math

import numpy as np

from ..batch import Floats
from ..compiled import formula, subroutine_sum
from ..lanes import LANES, load, spread, store


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


@subroutine_sum
def add_product(
    target: Floats, left: Floats, right: Floats, row: int, block: int, start: int, stop: int, sign: float
) -> None:
    """Add `sign * left[start:stop].T @ right[start:stop]` to an even row and the next, in one block."""
    first = second = spread(0.0)
    for inner in range(np.uint64(start), np.uint64(stop)):
        lanes = load(right, inner, block)
        first = first + left[inner, np.uint64(row)] * lanes
        second = second + left[inner, np.uint64(row + 1)] * lanes
    store(target, row, block, load(target, row, block) + sign * first)
    store(target, row + 1, block, load(target, row + 1, block) + sign * second)


@subroutine_sum
def invert_factor(upper: Floats, inverse: Floats, size: int, shortfall: Floats) -> None:
    """Given the upper triangle of A, which is overwritten, find the inverse of L, where `L L' = I + A`.

    `shortfall` is 1 less the diagonal of `(I + A)^-1`. It keeps its digits where A is tiny.
    """
    blocks = upper.shape[1] // LANES
    for pair in range(0, size, 2):
        own = pair // LANES
        for block in range(own, blocks):
            add_product(upper, upper, upper, pair, block, 0, pair, -1.0)
        for block in range(blocks):
            store(inverse, pair, block, spread(0.0))
            store(inverse, pair + 1, block, spread(0.0))
        for block in range(own + 1):
            add_product(inverse, upper, inverse, pair, block, block * LANES, pair, -1.0)
        for row in range(pair, pair + 2):
            excess = max(upper[row, row], 0.0)
            scale = 1 / math.sqrt(1 + excess)
            inverse[row, row], shortfall[row] = 1.0, excess / (1 + excess)
            share = scale * upper[pair, pair + 1]
            _finish_row(upper, row, own, blocks, scale, share)
            _finish_row(inverse, row, 0, own + 1, scale, share)
    for row in range(size):
        for column in range(np.uint64(row)):
            shortfall[column] -= inverse[row, column] * inverse[row, column]


@formula
def _finish_row(matrix: Floats, row: int, start: int, stop: int, scale: float, share: float) -> None:
    """Scale some blocks of a row. From the first of a pair, also eliminate a share in the second."""
    for block in range(start, stop):
        scaled = scale * load(matrix, row, block)
        store(matrix, row, block, scaled)
        if row % 2 == 0:
            store(matrix, row + 1, block, load(matrix, row + 1, block) - share * scaled)
