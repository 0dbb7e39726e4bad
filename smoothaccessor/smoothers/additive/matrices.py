"""Products and Cholesky factors of small matrices, in SIMD lanes and without the threads of a BLAS.

A matrix here has the shape (rows, blocks, `LANES`): its columns are padded with zeros to whole blocks.
"""

import math

import numpy as np

from ..batch import Floats
from ..compiled import formula, subroutine_sum
from ..lanes import LANES, load, spread, store


@formula
def blocks_for(columns: int) -> int:
    return (columns + LANES - 1) // LANES


@subroutine_sum
def add_product(
    target: Floats, left: Floats, right: Floats, row: int, block: int, start: int, stop: int, sign: float
) -> None:
    """Add `sign * left[start:stop].T @ right[start:stop]` to an even row and the next, in one block."""
    first = second = spread(0.0)
    field, lane = np.uint64(row // LANES), np.uint64(row % LANES)
    for inner in range(np.uint64(start), np.uint64(stop)):
        lanes = load(right, inner, block)
        first = first + left[inner, field, lane] * lanes
        second = second + left[inner, field, lane + np.uint64(1)] * lanes
    store(target, row, block, load(target, row, block) + sign * first)
    store(target, row + 1, block, load(target, row + 1, block) + sign * second)


@subroutine_sum
def invert_factor(upper: Floats, inverse: Floats, size: int, shortfall: Floats) -> None:
    """Given the upper triangle of A, which is overwritten, find the inverse of L, where `L L' = I + A`.

    `shortfall` is 1 less the diagonal of `(I + A)^-1`. It keeps its digits where A is tiny.
    """
    blocks = blocks_for(size)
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
            excess = max(upper[row, own, row % LANES], 0.0)
            scale = 1 / math.sqrt(1 + excess)
            for block in range(own, blocks):
                store(upper, row, block, scale * load(upper, row, block))
            for block in range(own + 1):
                store(inverse, row, block, scale * load(inverse, row, block))
            inverse[row, own, row % LANES], shortfall[row] = scale, excess / (1 + excess)
            if row == pair:
                share = upper[row, own, row % LANES + 1]
                for block in range(own, blocks):
                    store(
                        upper, row + 1, block, load(upper, row + 1, block) - share * load(upper, row, block)
                    )
                for block in range(own + 1):
                    store(
                        inverse,
                        row + 1,
                        block,
                        load(inverse, row + 1, block) - share * load(inverse, row, block),
                    )
    flat = inverse.reshape(len(inverse), -1)
    for row in range(size):
        for column in range(np.uint64(row)):
            shortfall[column] -= flat[row, column] * flat[row, column]
