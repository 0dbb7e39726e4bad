"""Small least-squares systems, reduced row by row with square-root-free Givens rotations (Gentleman 1973).

A row `[weight, *coefficients, target]` is the cost `weight (coefficients . unknowns - target)^2`. A triangle
is one such row for each unknown, with a coefficient of 1 on that unknown and 0 on the earlier ones.
"""

from .batch import Floats
from .compiled import formula
from .lanes import Lanes

DIFFUSE = 1e-100
"""The weight of knowing nothing. Unlike zero, it needs no special case before the first observations."""


@formula
def rotate(pivot: Lanes, weight: Lanes, lead: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Rotate a row of this weight and leading entry into a row of the triangle, whose weight is `pivot`.

    Return the new pivot, and the cosine and sine: each entry of the triangle's row becomes
    `cosine * own + sine * incoming`, and the incoming row's weight is multiplied by the cosine.
    """
    grown = pivot + weight * lead * lead
    inverse = 1 / grown
    return grown, pivot * inverse, weight * lead * inverse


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
            triangle[unknown, 0], cosine, sine = rotate(triangle[unknown, 0], weight, lead)
            weight *= cosine
            for column in range(unknown + 2, size + 2):
                ours, theirs = triangle[unknown, column], row[column]
                triangle[unknown, column] = cosine * ours + sine * theirs
                row[column] = theirs - lead * ours
    left_over, row[size + 1] = row[size + 1], 0.0
    return weight * left_over * left_over
