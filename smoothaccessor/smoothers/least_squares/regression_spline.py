"""Regression splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..base import Fit, Smoother
from ..batch import Batch


@dataclass(frozen=True, kw_only=True, repr=False)
class RegressionSpline(Smoother):
    """Fit a piecewise polynomial by least squares."""

    knots: Sequence[Any] | None = None
    df: int | None = None
    degree: int = 3
    continuity: int | None = None
    natural: bool = False
    robust: bool | int = False
    pooled: bool = False

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
