"""A period, and the clock on which it repeats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Clock = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""Maps x to a time, in the same unit, on which local days or calendar years are all equally long."""


@dataclass(frozen=True)
class Cycle:
    """A `period` or a season, once its axis is known. `float(cycle)` is its mean length."""

    length: float
    label: str
    """As the user wrote it, such as "7D"."""
    clock: Clock | None = None
    """None if every turn is as long as the others."""

    def __float__(self) -> float:
        return self.length

    def uniform(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return times on which the cycle repeats after exactly `length`."""
        return x if self.clock is None else self.clock(x)
