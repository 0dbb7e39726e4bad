"""Numbers that fill the unit interval evenly, for samples that are the same in every run."""

import math
from typing import Any

from .compiled import formula

GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@formula
def quasirandom(index: Any) -> Any:
    """Return the terms of Weyl's sequence at a whole number, or at an array of them."""
    return index * GOLDEN_RATIO % 1
