"""Small least-squares systems, reduced row by row with square-root-free Givens rotations (Gentleman 1973).

A row `[weight, *coefficients, target]` is the cost `weight (coefficients . unknowns - target)^2`. A triangle
is one such row for each unknown, with a coefficient of 1 on that unknown and 0 on the earlier ones.
"""

from ..batch import Floats
from ..lanes import formula
from .kalman import DIFFUSE


@formula
def clear(triangle: Floats) -> None:
    for unknown in range(triangle.shape[0]):
        for column in range(triangle.shape[1]):
            triangle[unknown, column] = 0.0
        triangle[unknown, 0], triangle[unknown, unknown + 1] = DIFFUSE, 1.0


@formula
def absorb(triangle: Floats, row: Floats) -> float:
    """Add a row's cost to the triangle, zero the row, and return the part that no unknown can remove."""
    size, weight = len(triangle), row[0]
    for unknown in range(size):
        lead, row[unknown + 1] = row[unknown + 1], 0.0
        if lead != 0:
            total = triangle[unknown, 0] + weight * lead * lead
            kept, gain = triangle[unknown, 0] / total, weight * lead / total
            triangle[unknown, 0] = total
            weight *= kept
            for column in range(unknown + 2, size + 2):
                ours, theirs = triangle[unknown, column], row[column]
                triangle[unknown, column] = kept * ours + gain * theirs
                row[column] = theirs - lead * ours
    left_over, row[size + 1] = row[size + 1], 0.0
    return weight * left_over * left_over
