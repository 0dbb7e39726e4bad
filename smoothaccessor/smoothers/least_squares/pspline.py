"""P-splines."""

from dataclasses import dataclass

from ..base import Fit, Smoother
from ..batch import Batch
from ..settings import Length


@dataclass(frozen=True, kw_only=True, repr=False)
class PSpline(Smoother):
    """Fit B-splines under a difference penalty."""

    segments: int | None = None
    degree: int = 3
    order: int = 2
    lam: float | str = "reml"
    df: float | None = None
    period: Length | None = None
    robust: bool | int = False
    quantile: float | None = None
    shape: str | None = None
    bounds: tuple[float | None, float | None] | None = None
    pooled: bool = False

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
