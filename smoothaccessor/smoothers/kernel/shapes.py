"""The six kernels, each scaled to be 1 at its centre.

`u` is a distance in bandwidths: the standard deviation of the Gaussian, and the half-width of the others.
"""

import math

import numpy as np

from ..compiled import formula

KERNELS = ("gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform")
"""A kernel's position here is its code in compiled loops."""
GAUSSIAN, EPANECHNIKOV, TRICUBE, BIWEIGHT, TRIANGULAR, UNIFORM = range(6)

POLYNOMIALS = {
    EPANECHNIKOV: (1, 0, -1),
    TRICUBE: (1, 0, 0, -3, 0, 0, 3, 0, 0, -1),
    BIWEIGHT: (1, 0, -2, 0, 1),
    TRIANGULAR: (1, -1),
    UNIFORM: (1,),
}
"""The compact kernels' coefficients in powers of `abs(u)`."""

GAUSSIAN_REACH = 9.0
"""Beyond this many bandwidths the Gaussian is below 3e-18."""

_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(12, -1, -1))
_LOG_2 = math.log(2)
# Adding this rounds a float to a whole number, and leaves that number's exponent field in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023


@formula
def decay(exponent: float) -> float:
    """Return `exp(-exponent)`, or 0 beyond 700. Unlike a call of `math.exp`, it runs in SIMD."""
    rounded = _ROUNDER - exponent * (1 / _LOG_2)
    bits = np.float64(rounded).view(np.int64)
    # Read back from the bits, since a loop that may reorder sums would cancel `rounded - _ROUNDER`.
    rest = (1023 - (bits & 2047)) * _LOG_2 - exponent
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int64(bits << 52).view(np.float64) if exponent < 700 else 0.0


@formula
def compact_weight(code: int, u: float) -> float:
    """Return a kernel other than the Gaussian, for `abs(u) <= 1`."""
    distance = abs(u)
    base = 1 - distance * (1.0 if code == TRIANGULAR else distance) * (distance if code == TRICUBE else 1.0)
    square = base * base
    return (
        square * base if code == TRICUBE else square if code == BIWEIGHT else 1.0 if code == UNIFORM else base
    )
