"""Regression on given functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..base import Fit, Smoother
from ..batch import Batch, Floats


@dataclass(frozen=True, kw_only=True, repr=False)
class Basis(Smoother):
    """Fit given functions of x by least squares."""

    functions: Sequence[Callable[[Floats], Any]]
    robust: bool | int = False

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
