"""Polynomial regression."""

from dataclasses import dataclass

from ..base import Fit, Smoother
from ..batch import Batch
from ..settings import check_integer


@dataclass(frozen=True, kw_only=True, repr=False)
class Polynomial(Smoother):
    """Fit a polynomial by least squares."""

    degree: int = 1
    robust: bool | int = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 0)

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
