"""Tables of coefficients: a curve restated in powers of x and truncated powers at its knots."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from .. import terms
from ..base import Fit, Kind, Table
from ..batch import Floats, Ints, Points

TABLES = {"coefficients": {"term": Kind.TEXT, "coef": Kind.NUMBER}}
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
    middle, reach = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)
    lost_digits = degrees * np.log10(1 + 2 * abs(middle) / reach)
    decimals = 1 - np.floor(np.log10(reach)).astype(int)
    origin = np.zeros(len(low))
    far = np.flatnonzero(lost_digits > math.log10(MAX_CANCELLATION))
    origin[far] = list(map(round, middle[far].tolist(), decimals[far].tolist()))
    return origin


def power_term(name: str, origin: float, power: int) -> str:
    base = f"({terms.difference(name, origin)})" if origin else terms.variable(name)
    return _raised(base, power) if power else "1"


def truncated_term(name: str, knot: float, power: int) -> str:
    if power == 0:
        return f"({terms.variable(name)}>={terms.number(knot)})"
    return _raised(terms.hinge(name, knot), power)


def table_of(
    spell: Callable[[str, float, int], str],
    name: str,
    series: Ints,
    positions: Floats,
    coefficients: Floats,
    listed: NDArray[np.bool_],
) -> Table:
    """List the terms of some positions. `coefficients` and `listed` have a column for each power."""
    distinct, which = np.unique(positions, return_inverse=True)
    every_power = range(coefficients.shape[1])
    spelt = np.array([[spell(name, at, power) for power in every_power] for at in distinct], object)
    rows, powers = np.nonzero(np.broadcast_to(listed, coefficients.shape))
    spelt = spelt.reshape(len(distinct), len(every_power))
    return {"series": series[rows], "term": spelt[which[rows], powers], "coef": coefficients[rows, powers]}


def merged(tables: Sequence[Table]) -> Table:
    """Bring each series' rows together, in the order of the tables."""
    order = np.concatenate([table["series"] for table in tables]).argsort(kind="stable")
    return {column: np.concatenate([table[column] for table in tables])[order] for column in tables[0]}


def _raised(base: str, power: int) -> str:
    return base if power == 1 else f"{base}**{power}"
