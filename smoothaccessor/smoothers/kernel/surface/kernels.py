"""The kernels of several predictors."""

from ...compiled import formula
from ..shapes import KERNELS, UNIFORM, compact_weight
from ..windows import EDGE

LOESS = len(KERNELS)
"""The code of a tricube of the Euclidean distance. The other kernels are products over the predictors."""


@formula
def edged_weight(code: int, u: float) -> float:
    """Return a compact kernel, whose edge rounding does not move."""
    if code == UNIFORM:
        return 1.0 if abs(u) <= 1 + EDGE else 0.0
    return compact_weight(code, u) if abs(u) < 1 - EDGE else 0.0
