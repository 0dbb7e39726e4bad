"""Tables of coefficients: a curve restated in powers of x and truncated powers at its knots."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .. import terms
from ..base import Fit
from ..batch import Floats, Ints, Points

TABLES = {"coefficients": terms.COEFFICIENTS}
MAX_CANCELLATION = 1e6
"""Raw powers of x are used unless their terms could be this many times as large as their sum."""


def taylor(fit: Fit, points: Points, degree: int) -> Floats:
    """Return the curve's Taylor coefficients to the right of each point, as (points, degree + 1)."""
    return np.column_stack(
        [fit.evaluate(points, power) / math.factorial(power) for power in range(degree + 1)]
    )


def shifted(coefficients: Floats, distance: Floats) -> Floats:
    """Restate Taylor coefficients about points that lie `distance` further on."""
    result, degree = coefficients.copy(), coefficients.shape[1] - 1
    with np.errstate(over="ignore", invalid="ignore"):
        for settled in range(degree):
            for power in range(degree - 1, settled - 1, -1):
                result[:, power] += distance * result[:, power + 1]
    return result


def origins(low: Floats, high: Floats, degrees: Ints | int) -> Floats:
    """Return 0 where raw powers would keep the fit on [low, high], else a round number near its middle."""
    middle, half_width = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)
    lost_digits = degrees * np.log10(1 + 2 * abs(middle) / half_width)
    decimals = 1 - np.floor(np.log10(half_width)).astype(int)
    origin = np.zeros(len(low))
    far = np.flatnonzero(lost_digits > math.log10(MAX_CANCELLATION))
    origin[far] = list(map(round, middle[far].tolist(), decimals[far].tolist()))
    return origin


def power_term(name: str, origin: float, power: int) -> str:
    base = f"({terms.difference(name, origin)})" if origin else terms.variable(name)
    return _raised(base, power) if power else "1"


def truncated_term(name: str, knot: float, power: int, sign: int = 1) -> str:
    """Spell a power of the distance beyond a knot: to its right or, with a sign of -1, to its left."""
    if power == 0:
        return f"({terms.variable(name)}{'>=' if sign > 0 else '<'}{terms.number(knot)})"
    return _raised(terms.hinge(name, knot, sign), power)


def spelt(
    spell: Callable[[str, float, int], str], name: str, positions: Floats, powers: Ints
) -> NDArray[np.object_]:
    """Spell many terms, each distinct one once."""
    distinct, which = np.unique(positions + 1j * powers, return_inverse=True)
    return np.array([spell(name, each.real, int(each.imag)) for each in distinct], object)[which]


def _raised(base: str, power: int) -> str:
    return base if power == 1 else f"{base}**{power}"
