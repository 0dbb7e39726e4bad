"""What a triangular factor says of the values that it gives: their variance, and which are undetermined."""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Flags, Floats, Ints, Points, frozen, offsets_of
from ..compiled import compiled
from .banded import Factor
from .design import Block, Design, map_blocks, positions_within
from .reduction import RIDGE

LOOSE_COEFFICIENT, LOOSE_VALUE = 1e-4, 1e-9
"""A coefficient, or a value, that moves by more than this share of the pull is undetermined."""


class NullSpace(NamedTuple):
    """Two random vectors in the null space of each series' design. A value is undetermined if they move it.

    Each is the move of the coefficients when the ridge pulls them elsewhere than to zero: they follow it only
    in directions that the data leave free. One alone might miss a free value by chance.
    """

    is_deficient: Flags
    """Whether each series has a free direction. If not, its moves are zero."""
    unit: Floats
    """The size of each coefficient's pull."""
    moves: tuple[Floats, ...]

    @classmethod
    def of(cls, factor: Factor, column_weight: Floats) -> "NullSpace":
        starts, sizes = factor.columns[:-1], np.diff(factor.columns)
        unit = 1 / np.sqrt(column_weight)
        angles = np.arange(1.0, sizes.max() + 1) ** 2
        within_series = positions_within(sizes)
        moves = []
        for direction in (np.sin(angles), np.cos(angles)):
            pull = RIDGE * column_weight * unit * direction[within_series]
            _substitute_forwards(factor.upper, factor.columns, pull)
            moves.append(factor.solve(pull / factor.pivot))
        is_loose = abs(moves[0]) + abs(moves[1]) > LOOSE_COEFFICIENT * unit
        is_deficient = np.logical_or.reduceat(is_loose, starts)
        counted = is_deficient.repeat(sizes)
        return cls(is_deficient, frozen(unit), tuple(frozen(move * counted) for move in moves))


class Covariance(NamedTuple):
    """A triangular square root of the covariance of every window of consecutive coefficients.

    Roots keep a small variance accurate beside huge ones; the recurrence for the covariance itself does not.
    """

    windows: Ints
    """Where each series' roots start."""
    roots: Floats

    @classmethod
    def of(cls, factor: Factor, design: Design) -> "Covariance":
        windows = offsets_of(np.maximum(design.sizes - design.width, 0) + 1)
        roots = np.empty((windows[-1], design.width, factor.upper.shape[1]))
        _propagate_roots(factor.upper, factor.pivot, factor.columns, windows, roots)
        return cls(frozen(windows), frozen(roots))

    def at(self, design: Design, points: Points, same_design: Flags, derivative: int = 0) -> Floats:
        """Return the variance of the curve, in the units of `Scaling`."""
        variance = np.empty(len(points.x))

        def fill(block: Block) -> None:
            windows, out = self.windows[block.series], variance[block.rows]
            _square_norms(
                block.values, block.first, block.value_offsets, block.offsets, windows, self.roots, out
            )

        map_blocks(fill, design, points, same_design, derivative)
        return variance


@compiled
def _substitute_forwards(upper: Floats, columns: Ints, values: Floats) -> None:
    for series in range(len(columns) - 1):
        end = columns[series + 1]
        for column in range(columns[series], end):
            for later in range(1, min(upper.shape[1], end - column)):
                values[column + later] -= upper[column, later] * values[column]


@compiled
def _propagate_roots(upper: Floats, pivot: Floats, columns: Ints, windows: Ints, roots: Floats) -> None:
    """Go backwards: each coefficient is independent noise, less its row of `upper` times the later ones."""
    width = upper.shape[1]
    for series in range(len(columns) - 1):
        root = np.zeros((width, width + 1))
        for column in range(columns[series + 1] - 1, columns[series] - 1, -1):
            for source in range(width - 1, -1, -1):
                inherited = 0.0
                for row in range(width - 1, 0, -1):
                    root[row, source + 1] = root[row - 1, source]
                    inherited -= upper[column, row] * root[row, source + 1]
                root[0, source + 1] = inherited
            root[0, 0] = 1 / math.sqrt(pivot[column])
            # The window has lost its last coefficient; rotate that one's noise into the other columns.
            for row in range(width - 1, -1, -1):
                length = math.sqrt(root[row, row] ** 2 + root[row, width] ** 2)
                if length > 0:
                    cosine, sine = root[row, row] / length, root[row, width] / length
                    for above in range(row + 1):
                        kept, dropped = root[above, row], root[above, width]
                        root[above, row] = cosine * kept + sine * dropped
                        root[above, width] = cosine * dropped - sine * kept
            window = windows[series] + column - columns[series]
            if window < windows[series + 1]:
                for row in range(roots.shape[1]):
                    for source in range(width):
                        roots[window, row, source] = root[row, source]


@compiled
def _square_norms(
    values: Floats, first: Ints, value_offsets: Ints, offsets: Ints, windows: Ints, roots: Floats, out: Floats
) -> None:
    for series in range(len(value_offsets)):
        for row in range(offsets[series], offsets[series + 1]):
            point = np.uint64(value_offsets[series] + row - offsets[series])
            window, total = np.uint64(windows[series] + first[point]), 0.0
            for source in range(roots.shape[2]):
                share = 0.0
                for place in range(min(source + 1, len(values))):
                    share += values[place, point] * roots[window, place, source]
                total += share * share
            out[row] = total
